"""The sizes and times by which the methods choose their algorithms."""

import time
from dataclasses import dataclass

from pycal.blocks.cost_classes import is_unit_box
from pycal.blocks.model import nonzeros
from pycal.engine.job import Job


@dataclass(frozen=True)
class Tuning:
    """Thresholds that were measured on the benchmarks. Sizes are summed over all environments.

    Attributes:
        max_pairs: A problem with more state-action pairs is large. Projected policy gradient is
            then far quicker than Ipopt.
        max_nonzeros: A problem with more transition and feature entries is large too.
        max_lifted_size: Up to this `lifted_size`, the lifted bound takes only seconds.
        max_refining_work: Above this product of the pairs and `lifted_size`, Ipopt and the lifted
            bound take tens of times as long as policy gradient and the aggregated bound. They
            improve the objective by about 0.1% and the bound by about 10%.
        max_search_size: Above this `lifted_size`, not even the root LP of a search would finish.
        max_cost_nonzeros: With known costs, the McCormick LP is solved up to this many transition
            and feature entries.
        max_expanded_nonzeros: With a finite horizon and more entries than this, the aggregated
            bound is not tried, as it needs a copy of the transitions for each period.
        tiny_variables: A model with at most this many variables goes to SCIP first, because there
            it pays to branch on the cross policy alone, as SCIP does.
        tiny_seconds: The time that SCIP gets for such a model.
        brief_products: With at most this many products, even a brief branch-and-cut branches.
        brief_nodes: The number of nodes that it then visits.
        node_bytes: The memory in which open nodes keep their cuts and bases.
        solver_seconds_per_pair: A generous estimate of the time that Ipopt and the lifted bound
            need for each state-action pair.
        solver_slowdown: Another such estimate, as a multiple of the time that a solve has taken
            before they start.
        min_bound_seconds: The aggregated bound may take this long, however quickly the policies
            were found.
        milp_seconds: The time for a relaxation that keeps integers or nonlinear constraints.
        relaxation_nodes: The nodes that SCIP may visit in such a relaxation, if it is nonlinear.
        first_integer_work: The work of the integer search before that relaxation, about seconds.
        integer_share: The most of its time that `global` gives the integer search.
        restart_share: The most of its time that `global` gives further starts of local methods.
        trial_seconds: The length of a solver's first run, after which the heuristics get a turn.
        advance_seconds: The heuristics then get their share of at most this much of the time left.
        mccormick_seconds: The time that `global` gives the McCormick MILP, before the lifted one.
        feasibility_seconds: The time that `auto` gives SCIP to find any feasible point at all.
        tie_work: The limit on iterations × pairs in choosing the cross policy, about a second.
        tie_seconds: Ipopt may take this long to choose the cross policy of an extended model, or
            as long as the solve has taken so far.
        grace_seconds: The time for choosing the cross policy, even after the time limit.
    """

    max_pairs: int = 5_000
    max_nonzeros: int = 100_000
    max_lifted_size: int = 25_000
    max_refining_work: int = 10_000_000
    max_search_size: int = 250_000
    max_cost_nonzeros: int = 150_000
    max_expanded_nonzeros: int = 20_000_000
    tiny_variables: int = 200
    tiny_seconds: float = 10
    brief_products: int = 700
    brief_nodes: int = 25
    node_bytes: int = 10**9
    solver_seconds_per_pair: float = 0.02
    solver_slowdown: float = 100
    min_bound_seconds: float = 1
    milp_seconds: float = 10
    relaxation_nodes: int = 20
    first_integer_work: float = 5
    integer_share: float = 0.5
    restart_share: float = 0.1
    trial_seconds: float = 3
    advance_seconds: float = 60
    mccormick_seconds: float = 120
    feasibility_seconds: float = 30
    tie_work: int = 1_500_000
    tie_seconds: float = 2
    grace_seconds: float = 0.5


CURRENT = Tuning()
"""The thresholds in use. Read them as `tuning.CURRENT`, so that they can be replaced as a whole."""


def is_large(job: Job) -> bool:
    """Whether the problem is so large that general solvers are a last resort."""
    return _pairs(job) > CURRENT.max_pairs or nonzeros(job.problem) > CURRENT.max_nonzeros


def is_slow_to_refine(job: Job) -> bool:
    """Whether general solvers would take long to add little to what first-order methods find.

    The aggregated bound is near the lifted one only for the plain box on the pairs themselves. At
    ε = 1 one LP finds the optimum.
    """
    mdps = job.problem.mdps.values()
    usual = is_unit_box(job.problem.first.cost) and all(m.feature_names is None for m in mdps)
    slow = _pairs(job) * lifted_size(job) > CURRENT.max_refining_work
    return slow and usual and not job.extended and job.epsilon < 1


def is_short_of_time(job: Job) -> bool:
    """Whether general solvers might not finish in the time that is left."""
    by_size = CURRENT.solver_seconds_per_pair * _pairs(job)
    return job.budget.seconds < max(by_size, CURRENT.solver_slowdown * seconds_taken(job))


def seconds_taken(job: Job) -> float:
    """How long the solve has run so far."""
    return time.monotonic() - job.watch.started


def lifted_size(job: Job) -> int:
    """The number of transitions times the number of actions, which measures the lifted model."""
    return sum(mdp.nonzeros for mdp in job.problem.mdps.values()) * len(job.problem.actions)


def _pairs(job: Job) -> int:
    return int(job.problem.available.sum()) * len(job.problem.mdps)
