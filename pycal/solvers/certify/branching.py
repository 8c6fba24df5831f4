"""A plain branch-and-bound over integers, in which every node's bound is proved by duality."""

import heapq
import math
from dataclasses import replace
from itertools import count

import numpy as np

from pycal.solvers.highs_lp import HighsLp
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

WHOLE = 1e-12
"""The integrality tolerance. It is tiny, because a large M may multiply the fractional part."""

_NEGLIGIBLE = 1e-7  # an absolute gap this small, in the objective's unit, counts as closed


def branch_and_bound(
    program: Program, budget: Budget, start: np.ndarray | None, most_nodes: int
) -> Outcome:
    """Solve a scaled program that is linear or conic apart from its integers.

    The search has no cuts or heuristics, so it needs a good `start` on all but small programs.
    """
    lp = HighsLp(program, replace(budget, on_bound=lambda bound: None), {})
    best, value, order = None, math.inf, count()

    def consider(point: np.ndarray | None) -> float:
        """Keep a better point, and return the bound at which a node can be closed."""
        nonlocal best, value
        found = None if point is None else program.objective_at(program.snapped(point))
        if point is not None and found is not None and found < value:
            best, value = program.snapped(point), found
        margin = max(budget.gap / 10 * abs(value), _NEGLIGIBLE) if best is not None else 0
        return min(budget.cutoff, value - margin)

    cutoff, closed, stopped = consider(start), math.inf, StopReason.OPTIMAL
    heap: list[tuple[float, int, tuple]] = [(-math.inf, 0, ())]  # with each node's branches
    for _ in range(most_nodes):
        if not heap or heap[0][0] >= cutoff or budget.spent:
            break
        bound, _, branches = heapq.heappop(heap)
        box = program.box
        for end, column, limit in branches:
            box[end, column] = limit
        lp.set_bounds(box)
        outcome = lp.run_with_cones()
        proved = outcome.proved_bound
        bound, cutoff = bound if proved is None else max(bound, proved), consider(outcome.point)
        point = np.clip(0.5 if outcome.point is None else outcome.point, *box)
        fraction = np.abs(point - point.round()) * program.integer
        if bound >= cutoff or fraction.max() <= WHOLE:
            closed = min(closed, bound)
            stopped = stopped if bound >= cutoff else outcome.stopped
            continue
        column = fraction.argmax()
        for branch in ((1, column, np.floor(point[column])), (0, column, np.ceil(point[column]))):
            heapq.heappush(heap, (bound, -next(order) - 1, (*branches, branch)))

    bound = min(closed, heap[0][0] if heap else math.inf)
    if bound == math.inf and best is None:
        return Outcome(StopReason.INFEASIBLE)
    if heap and heap[0][0] < cutoff:
        stopped = budget.spent or StopReason.NODE_LIMIT
    proved = min(bound, value) if bound > -math.inf else None
    return Outcome(stopped, best, None if best is None else value, proved)
