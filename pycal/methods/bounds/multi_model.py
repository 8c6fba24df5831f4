"""Bounds and policies for a multi-model MDP, which is a weighted cost at ε = 0.

The search itself is in `pycal.algorithms.multi_model`. It needs no Pyomo model.
"""

import math
from dataclasses import replace
from itertools import count

import numpy as np

from pycal.algorithms.multi_model.descent import CoordinateDescent
from pycal.algorithms.multi_model.tree import Search
from pycal.engine.job import Job
from pycal.methods import tuning
from pycal.methods.heuristics.known_costs import is_multi_model
from pycal.methods.heuristics.policy_gradient import improve_by_policy_gradient

SOURCE = "multi-model search"

# The most multiplications in one pass for the ranges of the visits, in a brief search and in a full
# one. A pass then takes about a second, and about ten.
_BRIEF_WORK, _MOST_WORK = 5 * 10**9, 3 * 10**10
_MOST_ENTRIES = 3 * 10**7  # The limit on the largest array, and on the entries of the LP.
_LONGEST = 1000  # Value iteration gives useful ranges up to this many discounted steps.
# A brief search solves nodes until their LPs or their passes add up to this much, about a second.
_BRIEF_ENTRIES, _BRIEF_PASSES = 500_000, 10**9
_SWEEPS = 40  # About how many sweeps of value iteration a pass takes without a finite horizon.


def applies(job: Job, brief: bool) -> bool:
    """Whether the job is a multi-model MDP, of a size that the search can take."""
    problem = job.problem
    if not is_multi_model(job) or (problem.periods is None and problem.discount > 1 - 1 / _LONGEST):
        return False
    largest = _dense_entries(job) * max(problem.periods or 1, len(problem.actions))
    if problem.periods is None:  # A capped region has a corner for each two actions.
        largest = max(largest, 3 * len(problem.states) * len(problem.actions) ** 3)
    fits = max(largest, 3 * _entries(job)) <= _MOST_ENTRIES
    return fits and _work(job) <= (_BRIEF_WORK if brief else _MOST_WORK)


def search(job: Job, brief: bool) -> None:
    """Prove the tight McCormick bound, and branch on from there: briefly, or to the end."""
    if job.done or job.best is None:
        return
    stack, ((weights,), (constant,)) = job.instance.stack, job.instance.cost_sums
    descent, visited = CoordinateDescent(stack, weights), count()

    def visit(policy: np.ndarray) -> None:
        """Offer a node's policy, and now and then the one that descent reaches from it."""
        before = job.incumbent.cutoff()
        job.offer(np.broadcast_to(policy, stack.shape), policy)
        if next(visited) % 20 == 0:
            policy = descent.improve(policy)[1]
            job.offer(np.broadcast_to(policy, stack.shape), policy)
        if job.best is not None and job.best.objective < before and job.problem.periods is None:
            improve_by_policy_gradient(job, job.best, warm_start=True)
            job.watch.activity = SOURCE

    job.watch.activity = SOURCE
    budget = replace(job.budget, on_bound=lambda bound: job.prove(bound - constant, SOURCE))
    limits = tuning.CURRENT
    few = min(_BRIEF_ENTRIES / _entries(job), _BRIEF_PASSES / _work(job), limits.brief_nodes)
    nodes = max(few, 1) if brief else math.inf
    with job.watch.solving():
        tree = Search(stack, weights, job.best.centre)
        tree.run(budget, lambda: job.incumbent.cutoff() + constant, visit, nodes, limits.node_bytes)
    root_bound = tree.root_bound - constant
    job.watch.record(nodes=tree.nodes, iterations=tree.iterations, root_bound=root_bound)


def _entries(job: Job) -> int:
    return sum(mdp.nonzeros + mdp.available.size for mdp in job.problem.mdps.values())


def _dense_entries(job: Job) -> int:
    return len(job.problem.mdps) * math.prod(job.problem.first.kernel.shape)


def _work(job: Job) -> int:
    """Count the multiplications in one pass for the ranges of the visits."""
    periods, states = job.problem.periods, job.problem.first.kernel.shape[1]
    return _dense_entries(job) * states * (periods**2 if periods else 2 * _SWEEPS)
