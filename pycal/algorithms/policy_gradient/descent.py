"""Projected descent in policy space.

The mismatch max_w w·r is smoothed around an anchor w₀, to max_w w·r − τ/2 ‖w − w₀‖². For the
maximiser w, the gradient in π(s,a) is y(s) Q(s,a) with the cost Ψw, which takes one factorisation.
Steps are scaled by 1/y(s), carry momentum, and have a length for each state: a few stiff states
would otherwise hold back all the others. After each stage the anchor moves to w, as in the method
of multipliers, and τ shrinks once progress is no longer large beside the error of smoothing.

A user's rows have multipliers of their own, which add to that cost and move with the anchor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycal.algorithms.policy_gradient.augmented_lagrangian import (
    FEASIBLE,
    LinearConstraints,
    Penalty,
    Priced,
)
from pycal.algorithms.policy_gradient.feasible_sets import Region, Slope
from pycal.mdp.linear_system import Flow
from pycal.mdp.stacked import StackedMdp

# All of these were tuned on the problems of benchmarks/large.py and benchmarks/quality.py. Less
# smoothing or quicker growth suits short paths, but fails on paths of hundreds of steps.
_STAGE = 10  # steps between two moves of the anchor
_SMOOTHING, _SHRINK = 1.2, 0.8  # the first τ, in mean visits of a state, and its factor
_IF_NEAR = 0.015  # the factor on that first τ, for a start near an optimum
_MOMENTUM = 0.95  # the most of the last step that is repeated
_GROW, _CUT = 1.05, 0.4  # the step's factor after a success and after a failure
_GROW_IN_STATE, _CUT_IN_STATE, _SPREAD = 1.25, 0.6, 100  # likewise in one state, and the limit
_KEPT = 0.3  # the least share of its step that a stage hands on
_STIFFNESS = 40  # a row's first penalty, beside one that is as stiff as the smoothed mismatch
_CENTRE = 0.5  # how far the centre moves in a state with one visit, for a price of 1
_CALM, _MOST_STAGES, _STAGES_TO_MEND = 2, 300, 30
_CHUNK = 60_000  # policies' entries that move at once, which keeps them in the processor's cache


class Iterate(NamedTuple):
    """Policies within ε, with their true mismatches and what the next step needs."""

    point: np.ndarray
    mismatches: np.ndarray
    residual: np.ndarray
    flow: Flow
    measures: np.ndarray


class Descent:
    """From a start in a region. One that is `near` an optimum begins with little smoothing.

    Attributes:
        current: The latest iterate.
        region: Where it moves.
        priced: The smoothed objective there, with the prices of the `rows`.
    """

    def __init__(
        self,
        stack: StackedMdp,
        region: Region,
        start: np.ndarray,
        near: bool = False,
        rows: LinearConstraints | None = None,
    ) -> None:
        self._stack, self.region = stack, region
        self._rows = rows = rows or LinearConstraints.weighted_sum(
            stack.weights, stack.available.size
        )
        self._on_centre = abs(rows.centre[1:])  # the sizes of the constraints' coefficients
        self.current, self._previous = self._visit(start), start
        features = float(abs(stack.features).max()) or 1.0
        visits = max(stack.expert.sum(axis=2).mean(), 1 / stack.shape[1])
        self._smoothing = _SMOOTHING * features * visits * (_IF_NEAR if near else 1)
        self._anchor = stack.project_weights(1.0 * ~stack.can_fall_short)
        # What a visit costs in each environment. Steps are in proportion to it.
        costs = np.maximum(features * rows.mismatch[0], 0)
        self._unit = costs if costs.all() else np.full(len(costs), _typical_cost(rows, features))
        self._step, self._in_state, self._streak = 1 / stack.horizon, np.ones(stack.shape[1]), 0
        self._penalty = Penalty(rows, _STIFFNESS / self._mobility(_SMOOTHING * visits, features))
        self.priced: Priced
        self._begin_stage()

    @property
    def violation(self) -> float:
        """By how much the current iterate breaks a row that the user's variables cannot mend."""
        return float(self._penalty.violation(self._truly()).max())

    def run(self, tolerance: float) -> Iterator[Iterate]:
        """Yield the current iterate after each factorisation.

        It ends when, for some stages running, both the stage's progress and the error of smoothing
        are within `tolerance` of the objective: the point is then nearly stationary for weights
        that are nearly the worst.
        """
        calm = 0
        for _ in range(_MOST_STAGES):
            opening = self.priced.value
            yield from self._steps()
            progress = opening - self.priced.value
            weights = self.priced.prices @ self._rows.mismatch
            linear = self._stack.by_environment(self._weights * self.current.residual)
            error = weights @ (self.current.mismatches - linear)
            size = abs(weights @ self.current.mismatches) or abs(self.priced.value)
            negligible = tolerance * size + 1e-8 * self._unit.min()
            unsettled = self._penalty.error(self.priced).sum()
            calm = calm + 1 if max(progress, error, unsettled) <= negligible else 0
            if calm == _CALM:
                return
            self._penalty.advance(self.priced, max(negligible, 3 * error, 3 * progress))
            self._anchor = self._weights
            if progress < 3 * error and unsettled < error:
                self._smoothing *= _SHRINK
            self._begin_stage()

    def mend(self) -> Iterator[Iterate]:
        """Likewise, with ever stiffer rows, until they hold."""
        for _ in range(_STAGES_TO_MEND):
            if self.violation <= FEASIBLE:
                return
            self._penalty.insist(self.priced)
            self._begin_stage()
            self._step, self._streak = self._step / 2, 0
            for iterate in self._steps():
                yield iterate
                if self.violation <= FEASIBLE:
                    return

    def move_to(self, region: Region, point: np.ndarray) -> None:
        """Go on from another point, in another region."""
        self.region, self.current, self._previous = region, self._visit(point), point
        self._begin_stage()

    def _steps(self) -> Iterator[Iterate]:
        slope, first = None, self._step
        for _ in range(_STAGE):
            fresh, slope = slope is None, slope or self._slope()
            trial = self._visit(self._moved(slope, fresh))
            priced, weights = self._smoothed(trial)
            if better := priced.value <= self.priced.value:
                self._previous, self.current = self.current.point, trial
                self.priced, self._weights, slope = priced, weights, None
            self._streak = self._streak + 1 if better else self._streak // 2
            self._step = np.clip(self._step * (_GROW if better else _CUT), 1e-12, 1e3)
            yield self.current
        # At a stationary point every step fails, yet the next stage has another objective.
        self._step = max(self._step, _KEPT * first)

    def _visit(self, point: np.ndarray) -> Iterate:
        flow, measures = self._stack.flow(self.region.policies(point))
        residual = self._stack.residual(measures)
        return Iterate(point, self._stack.mismatches(residual), residual, flow, measures)

    def _begin_stage(self) -> None:
        """Rows see the smoothed mismatches, raised to be the true ones at this point."""
        self._raised = self.current.mismatches - self._smooth_mismatches(self.current)[0]
        self.priced, self._weights = self._smoothed(self.current)

    def _smooth_mismatches(self, iterate: Iterate) -> tuple[np.ndarray, np.ndarray]:
        weights = self._stack.project_weights(self._anchor + iterate.residual / self._smoothing)
        terms = weights * iterate.residual - self._smoothing / 2 * (weights - self._anchor) ** 2
        return self._stack.by_environment(terms), weights

    def _smoothed(self, iterate: Iterate) -> tuple[Priced, np.ndarray]:
        mismatches, weights = self._smooth_mismatches(iterate)
        priced = self._penalty.at(mismatches + self._raised, iterate.measures, iterate.point[-1])
        return priced, weights

    def _truly(self) -> Priced:
        point, mismatches, *_, measures = self.current
        return self._penalty.at(mismatches, measures, point[-1])

    def _slope(self) -> Slope:
        stack, rows, prices, current = self._stack, self._rows, self.priced.prices, self.current
        cost = (stack.features @ self._weights).reshape(stack.shape)
        cost *= (prices @ rows.mismatch / self._unit)[:, None, None]
        if rows.measures.nnz:
            cost += (prices @ rows.measures).reshape(stack.shape) / self._unit[:, None, None]
        values = stack.action_values(current.flow, self.region.policies(current.point), cost)
        mass = self._unit[:, None] * (np.einsum("isa->is", current.measures) + 1e-12)
        total = mass.sum(axis=0)
        centre, stiffness = np.zeros(stack.shape[1:]), np.zeros(len(total))
        if rows.centre.nnz:
            centre, sizes = (prices @ rows.centre).reshape(centre.shape), self._on_centre
            bend = self._penalty.stiffness[1:] * sizes.sum(axis=1) @ sizes
            stiffness = bend.reshape(centre.shape).max(axis=1)
        return Slope(values, mass / total, centre / total[:, None], stiffness / total)

    def _moved(self, slope: Slope, fresh: bool) -> np.ndarray:
        """The next point to try. States do not touch, so they move in chunks."""
        point, momentum = self.current.point, min(_MOMENTUM, self._streak / (self._streak + 3))
        moved, count = np.empty_like(point), max(_CHUNK // point[:, 0].size, 1)
        for states in (slice(first, first + count) for first in range(0, point.shape[1], count)):
            own, last = slope.of(states), point[:, states] - self._previous[:, states]
            rising = own.along(self.region.policies(last), last[-1]) > 0
            if fresh:
                change = np.where(rising, _CUT_IN_STATE, _GROW_IN_STATE)
                change[np.einsum("lsa,lsa->s", last, last) < 1e-18] = 1
                change *= self._in_state[states]
                self._in_state[states] = change.clip(1 / _SPREAD, _SPREAD)
            ahead = point[:, states] + (momentum * ~rising)[:, None] * last
            step = self._step * self._in_state[states]
            step /= 1 + own.stiffness * np.maximum(step, 1 / self._stack.horizon)
            moved[:, states] = self.region.move(ahead, own, step, states)
        return moved

    def _mobility(self, smoothing: float, features: float) -> np.ndarray:
        """For each row, about how far it moves for a price of 1."""
        rows, stack, unit = self._rows, self._stack, self._unit.mean()
        on_measures = rows.measures.power(2).sum(axis=1)
        on_measures += np.square(features * rows.mismatch).sum(axis=1) * stack.shape[1]
        visits = stack.expert.sum(axis=(0, 2)) + smoothing
        on_centre = rows.centre.power(2) @ np.repeat(_CENTRE / visits, stack.shape[2])
        mobility = (smoothing * on_measures + on_centre) / unit
        return np.where(mobility > 0, mobility, 1 / unit)


def _typical_cost(rows: LinearConstraints, features: float) -> float:
    """What a visit costs, where the objective does not weigh every environment's mismatch."""
    through_own = abs(rows.own[[0]]).sum() * np.abs(rows.mismatch[1:]).max(initial=0)
    sizes = features * (rows.mismatch[0].sum() + through_own) / rows.mismatch.shape[1]
    return float(max(sizes, abs(rows.measures[[0]]).max()) or abs(rows.centre[[0]]).max() or 1)
