"""The route of Aravind et al.: solve a relaxation, then project its policies."""

from dataclasses import dataclass
from typing import Any

from pycal.blocks.centrality import couplings
from pycal.data.dynamics import UNVISITED, shares
from pycal.errors import InputError
from pycal.methods.base import METHODS
from pycal.methods.job import Job
from pycal.methods.steps import mean_policy, solve_at_centre
from pycal.registry import unknown
from pycal.solvers import Highs, compile_model


@METHODS.register
@dataclass(frozen=True)
class McCormick:
    """The outer LP (24), whose value is the bound, then a projection of its policies.

    Attributes:
        centre: What to project around: `"mean"` of the LP's policies, or its `"cross"` policy.
        bounds: `"paper"` or `"tight"`, as for `pycal.mccormick`.
    """

    centre: str = "mean"
    bounds: str = "paper"

    name = "mccormick"

    def run(self, job: Job) -> None:
        _relax_and_project(job, self.centre, "pycal.mccormick", bounds=self.bounds)


@METHODS.register
@dataclass(frozen=True)
class Relaxation:
    """The same route through any registered relaxation.

    Attributes:
        transformation: Its name. It must keep every feasible point, as its value becomes the bound.
        centre: As for `McCormick`.
    """

    transformation: str = "pycal.lifted"
    centre: str = "mean"

    name = "relaxation"

    def run(self, job: Job) -> None:
        _relax_and_project(job, self.centre, self.transformation)


def _relax_and_project(job: Job, choice: str, transformation: str, **options: Any) -> None:
    if choice not in ("mean", "cross"):
        raise unknown("centre", choice, ("mean", "cross"))
    job.activity = "relaxation"
    model = job.transformed(transformation, **options)
    _require_relaxation(model, transformation)
    outcome = job.run(compile_model(model), job.solver or Highs(), job.reporting_bounds())
    job.note(outcome)
    job.prove_from(outcome)
    if outcome.point is None:
        return
    measures, cross = job.workspace.read(model)
    centre = mean_policy(measures, cross) if choice == "mean" else cross
    values = [each.value for each in model.pycal_variables]
    # A projection knows nothing of a user's constraints. The exact model at a centre does.
    found = job.offer(shares(measures, centre, UNVISITED), centre, values) or solve_at_centre(
        job, centre
    )
    if found is None and choice == "mean":
        solve_at_centre(job, cross)


def _require_relaxation(model: Any, name: str) -> None:
    """Refuse a transformation that does not call `replace_products`, such as `pycal.inner`."""
    relaxed = [each.block.component("relaxation") is not None for each in couplings(model)]
    if not all(relaxed):
        raise InputError(f"{name} is no relaxation, so its value would be no bound")
