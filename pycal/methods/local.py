"""A local optimum of the exact model."""

from dataclasses import dataclass

from pycal.methods.base import METHODS
from pycal.methods.bounds import bound_by_mccormick
from pycal.methods.centre import recentre
from pycal.methods.job import Job
from pycal.methods.steps import offer_experts, solve_locally
from pycal.solvers import Ipopt


@METHODS.register
@dataclass(frozen=True)
class Local:
    """Ipopt on the exact model. It looks for no bound, unless it finds no policies."""

    name = "local"

    def run(self, job: Job) -> None:
        offer_experts(job)
        solve_locally(job, job.solver or Ipopt())
        if job.best is None and not job.done:
            bound_by_mccormick(job)
        recentre(job)
