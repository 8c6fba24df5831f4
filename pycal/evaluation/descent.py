"""Projected descent in policy space.

The mismatch max_w w·r is smoothed around an anchor w₀, to max_w w·r − τ/2 ‖w − w₀‖². For the
maximiser w, the gradient in π(s,a) is y(s) Q(s,a) with the cost Ψw, which takes one factorisation.
Steps are scaled by 1/y(s), carry momentum, and have a length for each state: a few stiff states
would otherwise hold back all the others. After each stage the anchor moves to w, as in the method
of multipliers, and τ shrinks once progress is no longer large beside the error of smoothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycal.data.flow import Flow
from pycal.evaluation.regions import Region
from pycal.evaluation.stack import Stack

# All of these were tuned on the problems of benchmarks/large.py and benchmarks/quality.py.
_STAGE = 20  # steps between two moves of the anchor
_SMOOTHING, _SHRINK = 1.5, 0.65  # the first τ, in mean visits of a state, and its factor
_MOMENTUM = 0.95  # the most of the last step that is repeated
_GROW, _CUT = 1.05, 0.6  # the step's factor after a success and after a failure
_GROW_IN_STATE, _CUT_IN_STATE, _SPREAD = 1.1, 0.8, 100  # likewise in one state, and the limit


class Iterate(NamedTuple):
    """A feasible point, with its true objective and what the next step needs."""

    point: np.ndarray
    objective: float
    residual: np.ndarray
    flow: Flow
    visits: np.ndarray


def descend(
    stack: Stack, region: Region, start: np.ndarray, tolerance: float, near: bool = False
) -> Iterator[Iterate]:
    """Yield the current iterate after each factorisation, from a feasible start.

    It ends when, for two stages running, both the stage's progress and the error of smoothing are
    within `tolerance` of the objective: the point is then nearly stationary for weights that are
    nearly the worst. From a start that is `near` an optimum, it begins with little smoothing.
    """

    def visit(point: np.ndarray) -> Iterate:
        flow, measures = stack.flow(region.policies(point))
        residual = stack.residual(measures)
        return Iterate(point, stack.mismatch(residual), residual, flow, measures.sum(axis=2))

    def smoothed(iterate: Iterate) -> tuple[float, np.ndarray]:
        weights = stack.project_weights(anchor + iterate.residual / smoothing)
        terms = weights * iterate.residual - smoothing * (weights - anchor) ** 2 / 2
        return stack.importance @ terms, weights

    current, previous = visit(start), start
    yield current
    unit = float(abs(stack.features).max()) or 1.0
    smoothing = _SMOOTHING * unit * max(stack.expert.sum(axis=2).mean(), 1 / stack.shape[1])
    smoothing *= 0.02 if near else 1
    anchor = stack.project_weights(1.0 * ~stack.can_fall_short)
    step, in_state = 1 / (stack.horizon * unit), np.ones(stack.shape[1])
    streak, calm = 0, 0
    while calm < 2:
        value, weights = smoothed(current)
        opening, fresh = value, True
        for _ in range(_STAGE):
            if fresh:
                values = stack.action_values(current.flow, region.policies(current.point), weights)
                share = stack.weights[:, None] * (current.visits + 1e-12)
                share /= share.sum(axis=0)
                last = current.point - previous
                slope = np.einsum("is,isa->s", share, values * region.policies(last))
                moved = np.abs(last).max(axis=0).max(axis=1) > 1e-9
                change = np.where(slope > 0, _CUT_IN_STATE, _GROW_IN_STATE)
                in_state = np.where(moved, in_state * change, in_state).clip(1 / _SPREAD, _SPREAD)
                last *= (slope <= 0)[:, None]
            ahead = current.point + min(_MOMENTUM, streak / (streak + 3)) * last
            trial = visit(region.move(ahead, values, share, step * in_state))
            trial_value, trial_weights = smoothed(trial)
            fresh = trial_value <= value
            if fresh:
                previous, current, value, weights = current.point, trial, trial_value, trial_weights
            streak = streak + 1 if fresh else streak // 2
            step = np.clip(step * (_GROW if fresh else _CUT), 1e-12 / unit, 1e3 / unit)
            yield current
        progress = opening - value
        error = current.objective - stack.importance @ (weights * current.residual)
        negligible = tolerance * abs(current.objective) + 1e-8 * unit * stack.weights.min()
        calm = calm + 1 if max(progress, error) <= negligible else 0
        anchor = weights
        if progress < 3 * error:
            smoothing *= _SHRINK
