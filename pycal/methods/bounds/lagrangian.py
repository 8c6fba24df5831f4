"""A bound at any size, by ascent on the dual of the pooled relaxation. It needs no Pyomo model."""

import math

import numpy as np

from pycal.algorithms.aggregated_lp.matrices import saddle_of
from pycal.algorithms.aggregated_lp.pdhg import ascend
from pycal.algorithms.aggregated_lp.relaxation import AggregatedLp
from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.data import Bound, Candidate
from pycal.engine.job import Job
from pycal.solvers.certify.safe_bounds import CANCELLED

SOURCE = "pooled bound"
TOLERANCE = 2e-3
_FEWEST_ROUNDS = 40  # the bound often rests for a while in the early ones


def bound_by_ascent(
    job: Job,
    start: Candidate,
    prices: np.ndarray | None = None,
    seconds: float = math.inf,
    tolerance: float = TOLERANCE,
) -> None:
    """Ascend until the later half of the rounds gains no more than `tolerance` of the objective.

    Args:
        job: What its model adds is left out, unless there are `prices`.
        start: Good policies.
        prices: Multipliers of `job.linear_rows`, with which those join the objective.
        seconds: The most that it may take.
        tolerance: See above.
    """
    stack, rows, budget = job.instance.stack, job.linear_rows, job.budget.at_most(seconds)
    constant = math.nan
    if rows is not None and prices is not None:
        prices, constant = _lagrangian(rows, prices)
    if not math.isfinite(constant):
        if job.additions.objective != "mismatch" or job.additions.changed:
            return
        rows = LinearConstraints.weighted_sum(stack.weights, stack.available.size)
        prices, constant = np.ones(1), 0.0
    if job.done or rows is None or prices is None:
        return
    job.watch.activity, bounds = SOURCE, list[float]()
    with job.watch.solving():
        costs = np.append(prices @ rows.measures, prices @ rows.centre)
        lp = AggregatedLp(stack, job.epsilon, prices @ rows.mismatch, costs)
        if budget.spent:
            return
        for duals in ascend(saddle_of(lp, start.filled(), start.centre), lambda: budget.spent):
            bounds.append(max([rows.unit * (constant + lp.bound(duals)), *bounds[-1:]]))
            job.prove(Bound(bounds[-1], SOURCE, job.epsilon))
            size = (
                job.incumbent.size if job.best else abs(bounds[-1]) + job.verifier.scale.objective
            )
            stalled = bounds[-1] - bounds[len(bounds) // 2] <= tolerance * size
            if job.done or (stalled and len(bounds) >= _FEWEST_ROUNDS):
                return


def _lagrangian(rows: LinearConstraints, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """Usable multipliers near these, and the least that the sides and the own variables then add.

    A row on the cross policy alone is dropped: the relaxation can mix cross policies to meet it,
    so the exact model's multiplier would only cost. Least squares bring the reduced cost of an
    unbounded variable from nearly 0 to 0.
    """
    others = (rows.mismatch != 0).any(axis=1) | (
        np.diff(rows.measures.indptr + rows.own.indptr) > 0
    )
    prices = np.append(1, (prices * others)[1:])
    sizes, priced = np.abs(prices) @ abs(rows.own), np.flatnonzero(prices)[1:]
    free = np.isinf(rows.box).any(axis=0) & (np.abs(prices @ rows.own) <= 1e-4 * sizes)
    if free.any() and len(priced):
        block = rows.own[priced][:, free].toarray()
        prices[priced] -= np.linalg.lstsq(block.T, (prices @ rows.own)[free])[0]
    reduced = prices @ rows.own
    reduced[np.abs(reduced) <= CANCELLED * sizes] = 0
    lower, upper = rows.sides[:, priced]
    sides = np.where(prices[priced] > 0, upper, lower)
    ends = np.where(reduced == 0, 0, np.where(reduced > 0, *rows.box))
    constant = float(rows.offset - prices[priced] @ sides + reduced @ ends)
    return prices, constant if (prices @ rows.mismatch >= 0).all() else math.nan
