"""A Lagrangian bound at any size, by PDHG on the aggregated relaxation.

PDHG is the primal-dual hybrid gradient method. This bound needs no Pyomo model.
"""

import math

import numpy as np

from pycal.algorithms import pdhg
from pycal.algorithms.aggregated_lp import matrices, relaxation
from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.blocks.model import nonzeros
from pycal.engine.job import Job
from pycal.methods import tuning
from pycal.methods.heuristics.policy_gradient import GradientRun
from pycal.solvers.certify.safe_bounds import CANCELLED

SOURCE = "aggregated bound"
# The bound is often flat at first, so some rounds are always run: as many as multiply this many
# entries of the matrix, which takes about half a second, but at least 8 and at most 40.
_FIRST_WORK, _FIRST_ROUNDS = 5e6, (8, 40)
_EARLY_ROUNDS = 100  # Before this many rounds, the bound often falls for a dozen and then recovers.
_RECENCY = 4  # The newest multipliers weigh about this many times as much as in a plain mean.


def bound_briefly(job: Job, run: GradientRun) -> None:
    """Prove the aggregated bound, in about as much time as the solve has taken so far.

    If less than a tenth of that time is left, it is not tried, as it would not rise above 0.
    """
    if job.budget.seconds > (taken := tuning.seconds_taken(job)) / 10:
        bound_by_pdhg(job, run, max(taken, tuning.CURRENT.min_bound_seconds))


def bound_by_pdhg(
    job: Job, run: GradientRun, seconds: float = math.inf, tolerance: float = 1e-2
) -> None:
    """Run PDHG until the bound stalls, and prove the bound after each round.

    It proves nothing if a finite horizon makes the transitions too many to hold for every period.

    Args:
        job: The job that receives the bounds.
        run: How policy gradient ended. If it has multipliers, the user's constraints join the
            objective with them. Otherwise the relaxation leaves those constraints out.
        seconds: The most time that it may take.
        tolerance: The bound has stalled once the later half of the rounds has gained no more than
            this share of the gap that is left.
    """
    if job.problem.periods and nonzeros(job.problem) > tuning.CURRENT.max_expanded_nonzeros:
        return
    stack, budget = job.instance.stack, job.budget.at_most(seconds)
    linear, constant = job.linear_rows, math.nan
    if linear is not None and run.multipliers is not None:
        multipliers, constant = _dualise(linear, run.multipliers)
    if linear is None or not math.isfinite(constant):
        if not job.additions.keep_objective:
            return
        linear = LinearConstraints.weighted_sum(stack)
        multipliers, constant = np.ones(1), 0.0
    if job.done:
        return
    job.watch.activity = SOURCE
    unit = job.verifier.scale.objective
    start, bounds = job.best or run.candidate, list[float]()
    with job.watch.solving():
        costs = np.append(multipliers @ linear.measures, multipliers @ linear.cross_policy)
        lp = relaxation.AggregatedLp(stack, job.epsilon, multipliers @ linear.mismatch, costs)
        if budget.spent:
            return
        saddle = matrices.saddle_problem(lp, start.filled(), start.centre)
        least = np.clip(_FIRST_WORK / saddle.matrix.nnz, *_FIRST_ROUNDS)
        mean: np.ndarray | float = 0.0
        for number, (_, duals) in enumerate(pdhg.iterate(saddle, lambda: budget.spent)):
            # The iterates circle the optimum, so their mean proves more than the last one does.
            mean = mean + (duals - mean) * (_RECENCY / (number + _RECENCY))
            bounds.append(linear.unit * (constant + lp.bound(np.asarray(mean))))
            job.prove(best := max(bounds), SOURCE)
            job.watch.record(iterations=pdhg.ROUND, root_bound=best)
            gap = job.best.objective - best if job.best else abs(best) + unit
            if job.done or (len(bounds) >= least and _has_stalled(bounds, tolerance * gap)):
                return


def _has_stalled(bounds: list[float], negligible: float) -> bool:
    """Return whether the later half of the rounds has gained next to nothing.

    An early bound that falls will often rise again, so it must also have come to rest. A late one
    need not, as rounding errors may keep it moving for ever.
    """
    middle = len(bounds) // 2
    at_rest = len(bounds) >= _EARLY_ROUNDS or np.ptp(bounds[middle:]) <= negligible
    return bool(at_rest and max(bounds) - max(bounds[: middle + 1]) <= negligible)


def _dualise(linear: LinearConstraints, multipliers: np.ndarray) -> tuple[np.ndarray, float]:
    """Move the user's constraints into the objective, with multipliers near the given ones.

    A constraint on the cross policy alone is dropped. The relaxation can mix cross policies to meet
    it, so the exact model's multiplier would only lower the bound. Least squares bring the reduced
    cost of an unbounded auxiliary variable from nearly 0 to 0.

    Returns:
        The multipliers, and the least that the right-hand sides and the auxiliary variables then
        add to the Lagrangian. That constant is not finite if the multipliers prove nothing.
    """
    auxiliary = linear.auxiliary
    kept = linear.mismatch.any(axis=1) | (np.diff(linear.measures.indptr + auxiliary.indptr) > 0)
    multipliers = np.append(1, (multipliers * kept)[1:])
    sizes, active = np.abs(multipliers) @ abs(auxiliary), np.flatnonzero(multipliers)[1:]
    free = np.isinf(linear.box).any(axis=0) & (np.abs(multipliers @ auxiliary) <= 1e-4 * sizes)
    if free.any() and len(active):
        block = auxiliary[active][:, free].toarray()
        multipliers[active] -= np.linalg.lstsq(block.T, (multipliers @ auxiliary)[free])[0]
    reduced = multipliers @ auxiliary
    reduced[np.abs(reduced) <= CANCELLED * sizes] = 0
    lower, upper = linear.rhs[:, active]
    rhs = np.where(multipliers[active] > 0, upper, lower)
    ends = np.where(reduced == 0, 0, np.where(reduced > 0, *linear.box))
    constant = float(linear.offset - multipliers[active] @ rhs + reduced @ ends)
    return multipliers, constant if (multipliers @ linear.mismatch >= 0).all() else math.nan
