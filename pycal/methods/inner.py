"""The inner approximation of Aravind et al."""

import math
from dataclasses import dataclass

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.methods.subproblems import solve_and_offer
from pycal.solvers import Highs, StopReason


@METHODS.register
@dataclass(frozen=True)
class Inner:
    """The method `"inner"`, which solves the paper's inner approximation, the LP (26).

    Every point of that LP is feasible for the exact model, so it gives policies but no bound. It is
    infeasible unless the environments are much alike. It has no settings, and its default solver
    is HiGHS.
    """

    name = "inner"

    def run(self, job: Job) -> str | None:
        program = job.compile(job.transformed("pycal.inner"))
        solver = job.solver or Highs()
        outcome = solve_and_offer(job, program, solver, job.budget, offer=Job.offer, below=math.inf)
        infeasible = outcome.stopped is StopReason.INFEASIBLE
        return "the inner approximation is infeasible" if infeasible else outcome.reason
