"""The route of Aravind et al.: solve a relaxation, then project its policies."""

from dataclasses import dataclass
from typing import Any

from pycal.blocks.centrality import Coupling
from pycal.blocks.metadata import find_metadata
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, one_of
from pycal.methods.heuristics import nlp
from pycal.solvers import Highs
from pycal.transformations.base import Relaxed

_CENTRES = ("mean", "cross")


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

    def __post_init__(self) -> None:
        one_of("centre", self.centre, _CENTRES)
        one_of("bounds", self.bounds, ("paper", "tight"))

    def run(self, job: Job) -> str | None:
        return _relax_and_project(job, self.centre, "pycal.mccormick", bounds=self.bounds)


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

    def __post_init__(self) -> None:
        one_of("centre", self.centre, _CENTRES)

    def run(self, job: Job) -> str | None:
        return _relax_and_project(job, self.centre, self.transformation)


def _relax_and_project(job: Job, choice: str, transformation: str, **options: Any) -> str | None:
    job.watch.activity = "relaxation"
    model = job.transformed(transformation, **options)
    if len(find_metadata(model, Relaxed)) < len(find_metadata(model, Coupling)):
        raise InputError(f"{transformation} is no relaxation, so its value would be no bound")
    program = job.compile(model)
    outcome = job.solve(program, job.solver or Highs(), job.proving(transformation))
    job.prove_from(outcome, transformation)
    if outcome.point is not None:
        relaxed = job.recover(program, outcome.point)
        candidate = relaxed.around_mean(job.instance.stack.weights) if choice == "mean" else relaxed
        if nlp.offer_or_repair(job, candidate) is None and choice == "mean":
            nlp.solve_for_cross_policy(job, relaxed)
    return outcome.reason
