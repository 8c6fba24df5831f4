"""A local optimum of the exact model."""

from dataclasses import dataclass

from pycal.solving.job import Job
from pycal.solving.method import METHODS
from pycal.steps import bounds, centre, policies


@METHODS.register
@dataclass(frozen=True)
class Local:
    """Ipopt on the exact model. It looks for no bound, unless it finds no policies."""

    name = "local"

    def run(self, job: Job) -> str | None:
        outcome = policies.solve_locally(job, job.solver, policies.offer_starts(job))
        if job.best is None and not job.done:
            bounds.bound_by_mccormick(job)
        centre.recentre(job)
        return outcome.reason
