"""Descent in policy space, for models too large for a solver."""

from dataclasses import dataclass

from pycal.errors import InputError, number
from pycal.solving.job import Job
from pycal.solving.method import METHODS
from pycal.steps import bounds, centre, descent, policies


@METHODS.register
@dataclass(frozen=True)
class FirstOrder:
    """Projected descent with sparse factorisations. It builds no Pyomo model.

    Attributes:
        tolerance: It stops once progress and the error of smoothing are this small, relatively.
    """

    tolerance: float = descent.TOLERANCE

    name = "first-order"

    def run(self, job: Job) -> str | None:
        job.require_plain(self.name)
        if job.solver is not None:
            raise InputError(f"{self.name} uses no solver; leave the solver out")
        return descend_from_experts(job, number("tolerance", self.tolerance))[1]


def descend_from_experts(job: Job, tolerance: float = descent.TOLERANCE) -> tuple[bool, str | None]:
    """The steps of this method. It returns whether the policies were accepted, and why it ended."""
    bounds.prove_floor(job)
    start = policies.offer_starts(job)
    found, reason = descent.improve_by_descent(job, start, tolerance, job.instance.resumes)
    centre.recentre(job)
    return found is not None, reason
