"""The convex sets in which descent moves. Each splits by state."""

from typing import Protocol

import numpy as np

from pycal.evaluation.projection import Leeway, project, within

_DUAL_STEPS = 8
_CENTRE_WEIGHT = 0.3


class Region(Protocol):
    """A set of points, each an array `[layer, state, action]`."""

    def policies(self, point: np.ndarray) -> np.ndarray:
        """What the environments follow at this point."""

    def move(
        self, point: np.ndarray, values: np.ndarray, share: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """The feasible point after a step against the action values.

        Args:
            point: It need not be feasible.
            values: Q `[environment, state, action]`.
            share: Each environment's share of a state's visits.
            step: The step's length in each state.
        """


class OnePolicy:
    """One policy for all environments, between bounds `[state, action]`."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point

    def move(
        self, point: np.ndarray, values: np.ndarray, share: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        slope = np.einsum("is,isa->sa", share, values)
        return project(point - step[:, None] * slope, self.lower, self.upper)


class AroundCentre:
    """A policy for each environment and, as the last layer, a centre that all are within ε of.

    The projection has no closed form. A few steps of accelerated ascent on the multipliers of
    |π_i − π_c| ≤ ε, continued from the last call, place the centre. The policies are then
    projected exactly around it.
    """

    def __init__(self, available: np.ndarray, epsilon: float) -> None:
        self.available, self.epsilon = available, epsilon
        self._multipliers: np.ndarray | float = 0.0

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point[:-1]

    def move(
        self, point: np.ndarray, values: np.ndarray, share: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        target = point.copy()
        target[:-1] -= step[:, None] * values
        # With actions first, NumPy's sums over them run along whole rows.
        target = np.where(self.available, target - target.max(axis=2, keepdims=True), -1e9)
        target = np.ascontiguousarray(target.transpose(2, 0, 1))
        rate = _CENTRE_WEIGHT / (1 + _CENTRE_WEIGHT)
        pull = ahead = self._multipliers * step + np.zeros_like(target[:, :-1])
        for count in range(_DUAL_STEPS):
            policies = _onto_simplex(target[:, :-1] - ahead)
            centre = _onto_simplex(target[:, -1] + (ahead * share).sum(axis=1) / _CENTRE_WEIGHT)
            moved = ahead + rate * (policies - centre[:, None])
            moved -= moved.clip(-rate * self.epsilon, rate * self.epsilon)
            pull, ahead = moved, moved + count / (count + 3) * (moved - pull)
        self._multipliers = pull / step
        centre = project(centre.T, 0.0, 1.0 * self.available)
        leeway = Leeway(self.epsilon, self.epsilon)
        policies = within(policies.transpose(1, 2, 0), centre, leeway, self.available)
        return np.concatenate([policies, centre[None]])


def _onto_simplex(columns: np.ndarray) -> np.ndarray:
    """Project along the first axis, by Michelot's method."""
    level = columns.max(axis=0) - 1
    for _ in range(len(columns)):
        above = columns > level
        level, previous = ((columns * above).sum(axis=0) - 1) / above.sum(axis=0), level
        if np.abs(level - previous).max() < 1e-10:
            break
    return np.maximum(columns - level, 0)
