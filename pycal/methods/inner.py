"""The inner approximation of Aravind et al."""

from dataclasses import dataclass

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.solvers import Highs


@METHODS.register
@dataclass(frozen=True)
class Inner:
    """The LP (26). It gives no bound, and is infeasible unless the environments are much alike."""

    name = "inner"

    def run(self, job: Job) -> str | None:
        job.watch.activity = "inner approximation"
        program = job.compile(job.transformed("pycal.inner"))
        outcome = job.solve(program, job.solver or Highs())
        if outcome.point is not None and outcome.objective is not None:
            job.offer(job.recover(program, outcome.point))
        infeasible = outcome.stopped == "infeasible"
        return "the inner approximation is infeasible" if infeasible else outcome.reason
