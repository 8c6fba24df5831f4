"""Policies for known costs, by dynamic programming and coordinate descent.

Every built-in cost objective rises with each environment's cost. So once the cross policy is
fixed, the best policies are those that each environment finds alone within ε of it.
"""

import numpy as np

from pycal.algorithms.multi_model.descent import CoordinateDescent
from pycal.algorithms.multi_model.planning import best_within
from pycal.data import Candidate
from pycal.engine.job import Job


def is_multi_model(job: Job) -> bool:
    """Whether the job is a multi-model MDP: one policy, one weighted cost, and no constraints."""
    plain = job.instance.minimises_costs and not job.additions and job.problem.limits is None
    return plain and job.epsilon == 0 and len(job.instance.cost_sums[1]) == 1


def offer_cost_policies(job: Job) -> Candidate:
    """Offer each environment's own best policy, and one good policy for all. Return a start."""
    stack, weights = job.instance.stack, job.instance.cost_sums[0].mean(axis=0)
    with job.watch.solving():
        job.watch.activity = "dynamic programming"
        alone = Candidate(plan_alone(job)[0], job.problem.first.uniform).around_mean(weights)
        if job.epsilon > 0:
            job.offer(alone)
        if job.done:
            return alone
        job.watch.activity = "coordinate descent"
        least, shared = np.inf, alone.centre
        for cost, policy in CoordinateDescent(stack, weights).from_several_starts(job.budget.seed):
            if cost < least:
                least, shared = cost, policy
                job.offer(np.broadcast_to(shared, stack.shape), shared)
            if job.done:
                break
    if is_multi_model(job):
        return Candidate(np.broadcast_to(shared, stack.shape), shared)
    job.watch.activity = "dynamic programming"
    starts = [offer_best_responses(job, each) for each in (alone.centre, shared)]
    return min(starts, key=lambda each: job.instance.score(stack.occupations(each.policies)))


def offer_best_responses(job: Job, cross_policy: np.ndarray) -> Candidate:
    """Offer, and return, the policies of least cost within ε of a cross policy."""
    job.offer(found := _best_responses(job, cross_policy))
    return found


def lower_other_costs(job: Job) -> None:
    """Give every environment its least cost, where the objective sees only the worst of them."""
    instance, best = job.instance, job.best
    if best is not None and instance.minimises_costs and len(instance.cost_sums[1]) > 1:
        moved = job.verify(_best_responses(job, best.centre).policies, best.centre, best.values)
        if moved is not None and moved.objective <= best.objective + 1e-10 * job.incumbent.size:
            job.incumbent.exchange(moved)


def _best_responses(job: Job, cross_policy: np.ndarray) -> Candidate:
    stack, verifier = job.instance.stack, job.verifier
    policies, cross = verifier.projected(np.broadcast_to(cross_policy, stack.shape), cross_policy)
    if job.epsilon > 0 or job.additions.changed:
        with job.watch.solving():
            policies = best_within(stack, *verifier.widest.around(cross, verifier.leeway))[0]
    return Candidate(policies, cross)


def plan_alone(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Return the policies of least cost without centrality, and a bound on each one's cost."""
    memory, key = job.instance.memory, "each environment's least cost"
    known, lower, upper = memory.get(key), *job.verifier.widest[:2]
    if known is None or job.problem.limits is not None:
        known = memory[key] = best_within(job.instance.stack, lower[:-1], upper[:-1])
    return known
