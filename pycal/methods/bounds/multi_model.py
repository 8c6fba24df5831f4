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
_BRIEF_WORK, _MOST_WORK = 3 * 10**9, 3 * 10**10
_MOST_ENTRIES = 3 * 10**7  # The limit on the largest array, and on the entries of the LP.
_LONGEST = 1000  # Value iteration gives useful ranges up to this many discounted steps.
_BRIEF_ENTRIES = 500_000  # A brief search solves nodes until their LPs add up to this size.
_SWEEPS = 40  # About how many sweeps of value iteration a pass takes without a finite horizon.


def applies(job: Job, brief: bool) -> bool:
    """Whether the job is a multi-model MDP, of a size that the search can take."""
    problem = job.problem
    if not is_multi_model(job) or (problem.periods is None and problem.discount > 1 - 1 / _LONGEST):
        return False
    periods, (pairs, states) = problem.periods or 1, problem.first.kernel.shape
    dense = len(problem.mdps) * pairs * states
    work = dense * states * (periods**2 if problem.periods else 2 * _SWEEPS)
    entries = max(dense * max(periods, len(problem.actions)), 3 * _entries(job))
    return work <= (_BRIEF_WORK if brief else _MOST_WORK) and entries <= _MOST_ENTRIES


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
    nodes = min(_BRIEF_ENTRIES / _entries(job), limits.brief_nodes) if brief else math.inf
    with job.watch.solving():
        tree = Search(stack, weights, job.best.centre)
        tree.run(budget, lambda: job.incumbent.cutoff() + constant, visit, nodes, limits.node_bytes)
    job.watch.record(
        nodes=tree.nodes, iterations=tree.iterations, root_bound=tree.root_bound - constant
    )


def _entries(job: Job) -> int:
    return sum(mdp.nonzeros + mdp.available.size for mdp in job.problem.mdps.values())
