"""Policies from descent in policy space."""

import numpy as np

from pycal.data import Candidate, Solution
from pycal.evaluation.descent import Iterate, descend
from pycal.evaluation.projection import Leeway, within
from pycal.evaluation.regions import AroundCentre, OnePolicy, Region
from pycal.solving.job import Job

TOLERANCE = 3e-4  # of `descend`; on the windy benchmarks it then ends within 1% of Ipopt
_OFFER_EVERY = 25  # iterations; an offer costs about as much as one


def improve_by_descent(
    job: Job, start: Candidate, tolerance: float = TOLERANCE, near: bool = False
) -> tuple[Solution | None, str | None]:
    """Descend on the problem's own objective. A tenth of the time is left for what follows.

    Descent knows nothing of what a model adds, so its policies may be refused.

    Returns:
        The best of its policies, unless they were refused, and why it stopped.
    """
    if job.done:
        return None, None
    job.watch.activity = "descent"
    available, budget = job.problem.available, job.budget.at_most(0.9 * job.budget.seconds)
    policies = within(start.filled(), start.centre, Leeway(job.epsilon, job.epsilon), available)
    region: Region = AroundCentre(available, job.epsilon)
    point = np.concatenate([policies, start.centre[None]])
    if job.epsilon == 0:
        region, point = OnePolicy(0.0 * available, 1.0 * available), point[-1:]

    def offer(iterate: Iterate) -> Solution | None:
        own = np.broadcast_to(region.policies(iterate.point), policies.shape)
        return job.offer(own, iterate.point[-1])

    iterates = descend(job.instance.stack, region, point, tolerance, near)
    with job.watch.solving():
        best = next(iterates)
        for number, iterate in enumerate(iterates, 1):
            best = iterate if iterate.objective < best.objective else best
            if number % _OFFER_EVERY == 0 and not job.additions:
                offer(best)
            if job.done or budget.spent:
                break
    return offer(best), budget.spent or "converged"
