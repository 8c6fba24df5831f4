"""Infeasibility: finding it before any search, and explaining it."""

import math

from pycal.data import Conflict
from pycal.engine.job import Job


def prove_contradiction(job: Job) -> bool:
    """Prove infeasibility if the model contradicts itself, and return whether it does."""
    if found := bool(job.additions) and job.program.contradiction:
        job.prove(math.inf, "the model's own bounds and constants")
    return found


def find_conflict(job: Job) -> Conflict | None:
    """Return the user's constraints and bounds that clash, if the model is infeasible."""
    if job.incumbent.status != "infeasible":
        return None
    added = job.additions
    parts = (*added.linear_rows, *added.nonlinear_rows, *added.bounds)
    return Conflict((each.name for each in parts), minimal=False)
