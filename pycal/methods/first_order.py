"""Descent in policy space, for models too large for a solver."""

from dataclasses import dataclass

import numpy as np

from pycal.errors import InputError, number
from pycal.evaluation.descent import descend
from pycal.evaluation.regions import AroundCentre, OnePolicy, Region
from pycal.methods.base import METHODS
from pycal.methods.bounds import prove_floor
from pycal.methods.centre import recentre
from pycal.methods.job import Job
from pycal.methods.ledger import Solution
from pycal.methods.steps import offer_experts


@METHODS.register
@dataclass(frozen=True)
class FirstOrder:
    """Projected descent with sparse factorisations. It builds no Pyomo model.

    Attributes:
        tolerance: It stops once progress and the error of smoothing are this small, relatively.
    """

    tolerance: float = 3e-4

    name = "first-order"

    def run(self, job: Job) -> None:
        job.require_plain(self.name)
        if job.solver is not None:
            raise InputError(f"{self.name} uses no solver; leave the solver out")
        prove_floor(job)
        offer_experts(job)
        assert job.best is not None
        improve_by_descent(job, job.best, number("tolerance", self.tolerance))
        recentre(job)


def improve_by_descent(job: Job, start: Solution, tolerance: float, near: bool = False) -> None:
    """Descend from a solution of a plain problem. A tenth of the time is left for what follows."""
    if job.done:
        return
    job.activity, job.stopped = "descent", "converged"
    available, budget = job.problem.available, job.budget.at_most(0.9 * job.budget.seconds)
    region: Region = AroundCentre(available, job.epsilon)
    point = np.concatenate([start.policies, start.centre[None]])
    if job.epsilon == 0:
        region, point = OnePolicy(0.0 * available, 1.0 * available), point[-1:]
    before = job.best
    try:
        with job.solving():
            for iterate in descend(job.workspace.stack, region, point, tolerance, near):
                policies = np.broadcast_to(region.policies(iterate.point), start.policies.shape)
                job.keep(Solution(policies, iterate.point[-1], float(iterate.objective)))
                if job.done or budget.spent:
                    job.stopped = budget.spent
                    break
    finally:  # iterates are kept as they come, for the history; the best one still gets verified
        found = job.best
        if found is not None and found is not before:
            job.adopt(job.verify(found.policies, found.centre))
