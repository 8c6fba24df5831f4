"""Descent in policy space, for models too large for a solver."""

import time
from dataclasses import dataclass

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, number
from pycal.methods.bounds import lagrangian, relaxations
from pycal.methods.heuristics import nlp, policy_gradient, tie_breaking

_LEAST_SECONDS_TO_BOUND = 1


@METHODS.register
@dataclass(frozen=True)
class FirstOrder:
    """Projected descent for the policies, and ascent on a dual for the bound. It takes no solver.

    Attributes:
        tolerance: It stops once progress and the error of smoothing are this small, relatively.
    """

    tolerance: float = policy_gradient.TOLERANCE

    name = "first-order"

    def __post_init__(self) -> None:
        number("tolerance", self.tolerance)

    def check_solver(self, solver: object) -> None:
        """Refuse any."""
        if solver is not None:
            raise InputError(f"{self.name} takes no solver; leave the solver out")

    def run(self, job: Job) -> str | None:
        if job.linear_rows is None:
            raise InputError(
                f"{self.name} takes continuous variables and linear rows on the measures, the "
                "mismatches and the cross policy. This model has more; use auto, local or global"
            )
        self.check_solver(job.solver)
        ended = descend_from_starts(job, self.tolerance)
        tie_breaking.choose_cross_policy(job)
        bound_briefly(job, ended)
        return ended.reason


def descend_from_starts(
    job: Job, tolerance: float = policy_gradient.TOLERANCE
) -> policy_gradient.Ended:
    """The cheapest route to good policies."""
    relaxations.prove_trivial_bound(job)
    inherited, start = job.best, nlp.offer_starts(job)
    near = job.instance.resumes or start is inherited
    return policy_gradient.improve_by_policy_gradient(job, start, tolerance, near)


def bound_briefly(job: Job, ended: policy_gradient.Ended) -> None:
    """The pooled bound, in about the time that the policies took. In a tenth of it, it is 0."""
    taken = time.monotonic() - job.watch.started
    if job.budget.seconds > taken / 10:
        seconds = max(taken, _LEAST_SECONDS_TO_BOUND)
        lagrangian.bound_by_ascent(job, job.best or ended.policies, ended.prices, seconds)
