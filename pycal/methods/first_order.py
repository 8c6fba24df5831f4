"""Descent in policy space, for models too large for a solver."""

from dataclasses import dataclass

import numpy as np

from pycal.errors import InputError, number
from pycal.evaluation.descent import descend
from pycal.evaluation.regions import AroundCentre, OnePolicy, Region
from pycal.methods.base import METHODS
from pycal.methods.centre import recentre
from pycal.methods.job import Job
from pycal.methods.ledger import Solution
from pycal.methods.steps import offer_experts, prove_floor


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
        improve_by_descent(job, number("tolerance", self.tolerance))
        recentre(job)


def improve_by_descent(job: Job, tolerance: float) -> None:
    """Descend from the best solution of a plain problem. A tenth of the time is left over."""
    if job.best is None or job.done:
        return
    job.activity = "descent"
    available, budget = job.problem.available, job.budget.at_most(0.9 * job.budget.seconds)
    region: Region = AroundCentre(available, job.epsilon)
    start = np.concatenate([job.best.policies, job.best.centre[None]])
    if job.epsilon == 0:
        region, start = OnePolicy(0.0 * available, 1.0 * available), start[-1:]
    before, job.stopped = job.best, "converged"
    for iterate in descend(job.workspace.stack, region, start, tolerance):
        policies = np.broadcast_to(region.policies(iterate.point), before.policies.shape)
        job.keep(Solution(policies, iterate.point[-1], float(iterate.objective)))
        if job.done or budget.spent:
            job.stopped = budget.spent
            break
    found, job.best = job.best, before
    job.offer(found.policies, found.centre)
