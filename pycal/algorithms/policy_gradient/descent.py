"""The iterations of projected policy gradient.

The mismatch max_w w·r is smoothed around an anchor w₀, to max_w w·r − τ/2 ‖w − w₀‖². For the
maximiser w, the gradient in π(s,a) is y(s) Q(s,a) with the cost Ψw, which takes two linear solves.
Steps are scaled by 1/y(s), carry momentum, and have a length for each state, because a few states
of high curvature would otherwise hold back all the others. After each stage the anchor moves to w,
as in the method of multipliers, and τ shrinks once progress is no longer large compared with the
error of smoothing.

A user's constraints have multipliers of their own. They add to that cost, and are updated whenever
the anchor moves.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from pycal.algorithms.policy_gradient import augmented_lagrangian
from pycal.algorithms.policy_gradient.augmented_lagrangian import LagrangianValue, LinearConstraints
from pycal.algorithms.policy_gradient.feasible_sets import (
    FeasibleSet,
    FixedCrossPolicy,
    Gradient,
    policies_at,
)
from pycal.mdp.linear_system import Flow
from pycal.mdp.stacked import StackedMdp

# All of these were tuned on the problems of benchmarks/large.py and benchmarks/quality.py. Less
# smoothing or quicker growth suits short paths, but fails on paths of hundreds of steps.
_STAGE = 10  # The steps between two moves of the anchor.
_SMOOTHING, _SHRINK = 1.2, 0.8  # The first τ, in mean visits of a state, and its factor.
_IF_WARM = 0.015  # The factor on that first τ for a warm start.
_MOMENTUM = 0.95  # The largest share of the last step that is repeated.
_GROW, _CUT = 1.05, 0.4  # The factors on the step length after a success and after a failure.
# The same factors for the step length of one state, and how far that may differ from the others.
_GROW_IN_STATE, _CUT_IN_STATE, _SPREAD = 1.25, 0.6, 100
_DOUBTED = 3  # After this many failures in a row, the current point's own value is checked.
_KEPT = 0.3  # The least share of its step length that a stage hands on to the next.
_PENALTY = 40  # The first penalty parameter, relative to the curvature of the smoothed mismatch.
_CROSS_STEP = 0.5  # How far a multiplier of 1 moves the cross policy in a state with one visit.
_CALM, _MAX_STAGES, _RESTORATION_STAGES = 2, 300, 30  # A run ends after `_CALM` calm stages.
_CHUNK = 60_000  # The policy entries that move at once, so that they stay in the processor's cache.


class Iterate(NamedTuple):
    """A feasible point, with its true mismatches and what the next step needs."""

    point: np.ndarray
    mismatches: np.ndarray
    residual: np.ndarray
    flow: Flow
    measures: np.ndarray


class PolicyGradient:
    """Projected policy gradient on the weighted mismatch, or on a user's linear objective.

    Args:
        stack: The MDPs of all environments.
        feasible_set: The set onto which each step is projected.
        start: A point of that set.
        warm_start: Whether the start is near an optimum, so that little smoothing is needed.
        linear: The objective and constraints. By default they are those of the plain problem.

    Attributes:
        current: The latest iterate.
        evaluation: The smoothed augmented Lagrangian there, with the constraints' multipliers.
    """

    def __init__(
        self,
        stack: StackedMdp,
        feasible_set: FeasibleSet,
        start: np.ndarray,
        warm_start: bool = False,
        linear: LinearConstraints | None = None,
    ) -> None:
        linear = linear or LinearConstraints.weighted_sum(stack)
        self._stack, self.feasible_set, self._linear = stack, feasible_set, linear
        self._on_cross = abs(linear.cross_policy[1:])  # The sizes of the constraints' coefficients.
        self.current, self._previous = self._iterate_at(start), start
        self._values: np.ndarray | None = None  # The action values in the last gradient.
        features = float(abs(stack.features).max()) or 1.0
        visits = max(stack.expert.sum(axis=2).mean(), 1 / stack.shape[1])
        self._smoothing = _SMOOTHING * features * visits * (_IF_WARM if warm_start else 1)
        self._anchor = stack.project_weights(1.0 * ~stack.can_fall_short)
        # What a visit costs in each environment. Steps are in proportion to it.
        costs = np.maximum(features * linear.mismatch[0], 0)
        self._unit = costs if costs.all() else np.full(len(costs), _typical_cost(linear, features))
        self._step, self._state_steps, self._streak = 1 / stack.horizon, np.ones(stack.shape[1]), 0
        penalty = _PENALTY / self._mobility(_SMOOTHING * visits, features)
        self._lagrangian = augmented_lagrangian.AugmentedLagrangian(linear, penalty)
        self._begin_stage()

    def run(self, tolerance: float) -> Iterator[Iterate]:
        """Yield the current iterate after each step.

        A stage is calm if its progress and the error of smoothing are both below `tolerance` times
        the objective. The run ends after a few calm stages in a row. The point is then nearly
        stationary, for cost weights that are nearly the worst.
        """
        calm = 0
        for _ in range(_MAX_STAGES):
            opening = self.evaluation.value
            yield from self._steps()
            progress = opening - self.evaluation.value
            weights = self.evaluation.multipliers @ self._linear.mismatch
            linearised = self._stack.by_environment(self._weights * self.current.residual)
            error = weights @ (self.current.mismatches - linearised)
            size = abs(weights @ self.current.mismatches) or abs(self.evaluation.value)
            negligible = tolerance * size + 1e-8 * self._unit.min()
            unsettled = self._lagrangian.error(self.evaluation).sum()
            calm = calm + 1 if max(progress, error, unsettled) <= negligible else 0
            if calm == _CALM:
                return
            self._lagrangian.advance(self.evaluation, max(negligible, 3 * error, 3 * progress))
            self._anchor = self._weights
            if progress < 3 * error and unsettled < error:
                self._smoothing *= _SHRINK
            self._begin_stage()

    def restore_feasibility(self, stop: Callable[[], object]) -> None:
        """Take steps with ever larger penalties, until the constraints hold or `stop()` is true."""
        for _ in range(_RESTORATION_STAGES):
            if self._is_feasible():
                return
            self._lagrangian.tighten(self.evaluation)
            self._begin_stage()
            self._step, self._streak = self._step / 2, 0
            if any(stop() or self._is_feasible() for _ in self._steps()):
                return

    def move_to(self, feasible_set: FeasibleSet, point: np.ndarray) -> None:
        """Continue from another point, in another feasible set."""
        self.feasible_set = feasible_set
        self.current, self._previous = self._iterate_at(point), point
        self._begin_stage()

    def _begin_stage(self) -> None:
        """Shift the smoothed mismatches so that they equal the true ones at the current point."""
        self._shift = self.current.mismatches - self._smooth_mismatches(self.current)[0]
        self.evaluation, self._weights = self._smoothed(self.current)

    def _steps(self) -> Iterator[Iterate]:
        """Take the steps of one stage. A step that raises the objective is undone and shortened."""
        gradient, first, failures = None, self._step, 0
        for _ in range(_STAGE):
            fresh, gradient = gradient is None, gradient or self._gradient()
            trial = self._iterate_at(self._moved(gradient, fresh), self.current.measures)
            evaluation, weights = self._smoothed(trial)
            if better := evaluation.value <= self.evaluation.value:
                self._previous, self.current = self.current.point, trial
                self.evaluation, self._weights, gradient = evaluation, weights, None
            failures = 0 if better else failures + 1
            if failures == _DOUBTED and self._stack.system.iterative:
                self._refine()
            self._streak = self._streak + 1 if better else self._streak // 2
            self._step = np.clip(self._step * (_GROW if better else _CUT), 1e-12, 1e3)
            yield self.current
        # At a stationary point every step fails, yet the next stage has another objective.
        self._step = max(self._step, _KEPT * first)

    def _refine(self) -> None:
        """Solve again for the current measures, which sweeps from a guess give only roughly.

        An error that flatters the current point would otherwise make every step from it fail.
        """
        self.current = self._iterate_at(self.current.point, self.current.measures)
        self.evaluation, self._weights = self._smoothed(self.current)

    def _iterate_at(self, point: np.ndarray, near: np.ndarray | None = None) -> Iterate:
        flow, measures = self._stack.flow(policies_at(point), near)
        residual = self._stack.residual(measures)
        return Iterate(point, self._stack.mismatches(residual), residual, flow, measures)

    def _smooth_mismatches(self, iterate: Iterate) -> tuple[np.ndarray, np.ndarray]:
        """Each environment's smoothed mismatch, and the cost weights that attain it."""
        weights = self._stack.project_weights(self._anchor + iterate.residual / self._smoothing)
        terms = weights * iterate.residual - self._smoothing / 2 * (weights - self._anchor) ** 2
        return self._stack.by_environment(terms), weights

    def _smoothed(self, iterate: Iterate) -> tuple[LagrangianValue, np.ndarray]:
        mismatches, weights = self._smooth_mismatches(iterate)
        mismatches += self._shift
        return self._lagrangian.evaluate(mismatches, iterate.measures, iterate.point[-1]), weights

    def _is_feasible(self) -> bool:
        """Whether the current iterate meets the hard constraints, with its true mismatches."""
        point, mismatches, *_, measures = self.current
        true = self._lagrangian.evaluate(mismatches, measures, point[-1])
        return self._lagrangian.violation(true).max() <= augmented_lagrangian.FEASIBLE

    def _gradient(self) -> Gradient:
        stack, linear, current = self._stack, self._linear, self.current
        multipliers = self.evaluation.multipliers
        cost = (stack.features @ self._weights).reshape(stack.shape)
        cost *= (multipliers @ linear.mismatch / self._unit)[:, None, None]
        if linear.measures.nnz:
            cost += (multipliers @ linear.measures).reshape(stack.shape) / self._unit[:, None, None]
        policies = policies_at(current.point)
        self._values = values = stack.action_values(current.flow, policies, cost, self._values)
        mass = self._unit[:, None] * (np.einsum("isa->is", current.measures) + 1e-12)
        total = mass.sum(axis=0)
        cross, curvature = np.zeros(stack.shape[1:]), np.zeros(len(total))
        if linear.cross_policy.nnz:
            cross = (multipliers @ linear.cross_policy).reshape(cross.shape)
            bend = self._lagrangian.penalty[1:] * self._on_cross.sum(axis=1) @ self._on_cross
            curvature = bend.reshape(cross.shape).max(axis=1)
        return Gradient(values, mass / total, cross / total[:, None], curvature / total)

    def _moved(self, gradient: Gradient, fresh: bool) -> np.ndarray:
        """The next point to try. The projection splits by state, so the states move in chunks."""
        point, momentum = self.current.point, min(_MOMENTUM, self._streak / (self._streak + 3))
        moved, count = np.empty_like(point), max(_CHUNK // point[:, 0].size, 1)
        for states in (slice(first, first + count) for first in range(0, point.shape[1], count)):
            part, last = gradient.of(states), point[:, states] - self._previous[:, states]
            rising = part.along(policies_at(last), last[-1]) > 0
            if fresh:
                change = np.where(rising, _CUT_IN_STATE, _GROW_IN_STATE)
                change[np.einsum("lsa,lsa->s", last, last) < 1e-18] = 1
                change *= self._state_steps[states]
                self._state_steps[states] = change.clip(1 / _SPREAD, _SPREAD)
            ahead = point[:, states] + (momentum * ~rising)[:, None] * last
            step = self._step * self._state_steps[states]
            step /= 1 + part.curvature * np.maximum(step, 1 / self._stack.horizon)
            moved[:, states] = self.feasible_set.move(ahead, part, step, states)
        return moved

    def _mobility(self, smoothing: float, features: float) -> np.ndarray:
        """An estimate of how far each constraint's left-hand side moves for a multiplier of 1."""
        linear, stack, unit = self._linear, self._stack, self._unit.mean()
        on_measures = linear.measures.power(2).sum(axis=1)
        on_measures += np.square(features * linear.mismatch).sum(axis=1) * stack.shape[1]
        visits = stack.expert.sum(axis=(0, 2)) + smoothing
        on_cross = linear.cross_policy.power(2) @ np.repeat(_CROSS_STEP / visits, stack.shape[2])
        mobility = (smoothing * on_measures + on_cross) / unit
        return np.where(mobility > 0, mobility, 1 / unit)


def descend_within(
    stack: StackedMdp, policies: np.ndarray, lower: np.ndarray, upper: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Take a few steps between fixed bounds. Return each environment's best policy and mismatch."""
    within = FixedCrossPolicy(policies[0], lower, upper)  # The cross policy plays no part.
    optimiser = PolicyGradient(stack, within, np.vstack([policies, policies[:1]]))
    least = optimiser.current.mismatches
    for point, mismatches, *_ in islice(optimiser.run(tolerance=0), steps):
        policies = np.where((mismatches < least)[:, None, None], point[:-1], policies)
        least = np.minimum(least, mismatches)
    return policies, least


def _typical_cost(linear: LinearConstraints, features: float) -> float:
    """The typical cost of a visit, for an objective that leaves out some environment's mismatch."""
    indirect = abs(linear.auxiliary[[0]]).sum() * np.abs(linear.mismatch[1:]).max(initial=0)
    sizes = features * (linear.mismatch[0].sum() + indirect) / linear.mismatch.shape[1]
    on_measures, on_cross = abs(linear.measures[[0]]).max(), abs(linear.cross_policy[[0]]).max()
    return float(max(sizes, on_measures) or on_cross or 1)
