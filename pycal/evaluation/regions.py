"""The convex sets in which descent moves. Each splits by state.

A point is an array `[layer, state, action]`, and `policies` says what the environments follow
there. `move` takes any point, the action values `[environment, state, action]`, each environment's
share of a state's visits, and a step length for each state. It returns the next feasible point.
"""

import numpy as np

from pycal.evaluation.projection import Leeway, project, within

# Both were tuned on the problems of benchmarks/large.py.
_DUAL_STEPS = 8  # of the ascent that places the centre, in each move
_CENTRE_WEIGHT = 0.3  # what moving the centre costs in the projection, where all policies cost 1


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
        self._barred = np.where(available, 0, -1e30).T[:, None]
        self._multipliers: np.ndarray | float = 0.0

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point[:-1]

    def move(
        self, point: np.ndarray, values: np.ndarray, share: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        # With actions first, NumPy's sums over them run along whole rows.
        target = point.transpose(2, 0, 1).copy()
        target[:, :-1] -= step * values.transpose(2, 0, 1)
        target += self._barred
        rate = _CENTRE_WEIGHT / (1 + _CENTRE_WEIGHT)
        pull = ahead = self._multipliers * step + np.zeros_like(target[:, :-1])
        layers, level = np.empty_like(target), None
        for count in range(_DUAL_STEPS):
            np.subtract(target[:, :-1], ahead, out=layers[:, :-1])
            layers[:, -1] = target[:, -1] + np.einsum("ais,is->as", ahead, share) / _CENTRE_WEIGHT
            level = _onto_simplex(layers, level)
            moved = ahead + rate * (layers[:, :-1] - layers[:, -1:])
            moved -= moved.clip(-rate * self.epsilon, rate * self.epsilon)
            pull, ahead = moved, moved + count / (count + 3) * (moved - pull)
        self._multipliers = pull / step
        centre = project(layers[:, -1].T, 0.0, 1.0 * self.available)
        leeway = Leeway(self.epsilon, self.epsilon)
        policies = within(layers[:, :-1].transpose(1, 2, 0), centre, leeway, self.available)
        return np.concatenate([policies, centre[None]])


Region = OnePolicy | AroundCentre


def _onto_simplex(columns: np.ndarray, level: np.ndarray | None) -> np.ndarray:
    """Project along the first axis in place, by Newton steps on the level, which is returned.

    From no level that is Michelot's method, and exact. From a nearby level two steps will do.
    """
    top = columns.max(axis=0)
    steps = len(columns) if level is None else 2
    level = top - 1 if level is None else np.minimum(level, top - 1 / len(columns))
    for _ in range(steps):
        above = columns >= level
        level = ((columns * above).sum(axis=0) - 1) / np.maximum(above.sum(axis=0, dtype="i4"), 1)
    np.maximum(columns - level, 0, out=columns)
    return level
