"""Steps that several methods share."""

from typing import Any

import numpy as np

from pycal.data.dynamics import UNVISITED, shares
from pycal.evaluation.projection import project
from pycal.methods.job import Job
from pycal.methods.ledger import Solution
from pycal.methods.workspace import fixing
from pycal.solvers import Ipopt, Solver, compile_model


def mean_policy(measures: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The mean of the measures' policies, in each state over those that visit it."""
    return shares(shares(measures, 0.0, UNVISITED).sum(axis=0), otherwise)


def offer_around_mean(
    job: Job, measures: np.ndarray, values: list | None = None
) -> Solution | None:
    """Offer the measures' policies, projected to within ε of their mean."""
    centre = mean_policy(measures, job.problem.first.uniform)
    return job.offer(shares(measures, centre, UNVISITED), centre, values)


def offer_experts(job: Job) -> None:
    """Offer the experts' own policies, so that there is an answer however soon the method stops."""
    offer_around_mean(job, np.array([mdp.expert for mdp in job.problem.mdps.values()]))


def solve_locally(job: Job, solver: Solver) -> None:
    """Run a solver on the exact model, from the best policies so far."""
    job.activity = "local solve"
    solver.check(job.program)
    if job.best is not None:
        job.load(job.best)
    outcome = job.run(job.program, solver)
    job.note(outcome)
    job.prove_from(outcome)
    if outcome.point is not None:
        recover(job, job.model)


def polish(job: Job) -> None:
    """Run Ipopt from the best solution, with a barrier too low to forget it."""
    if not job.done:
        solve_locally(job, Ipopt.warm())


def recover(job: Job, model: Any) -> None:
    """Offer a solver's point. If making it exact breaks a constraint, solve at its centre."""
    _, centre = job.workspace.read(model)
    if job.offer_model(model) is None:
        solve_at_centre(job, centre)


def solve_at_centre(job: Job, centre: np.ndarray) -> Solution | None:
    """Offer the best policies for this cross policy. They are exact LPs, unless extended."""
    job.activity = "solving at the centre"
    if job.budget.spent:
        return None
    available, variables = job.problem.available, list(job.model.cross_policy.values())
    centre = project(centre, 0.0, 1.0 * available)
    for variable, value in zip(variables, centre[available].tolist(), strict=True):
        if not variable.fixed:
            variable.set_value(value, skip_validation=True)
    with fixing(variables):
        outcome = job.run(compile_model(job.model))
    return None if outcome.point is None else job.offer_model(job.model)
