"""The convex sets in which descent moves. Each splits by state.

A point is an array `[layer, state, action]`, whose last layer is the cross policy, and `policies`
says what the environments follow there. `move` takes any point over some `states`, the slope there
and a step length for each of them. It returns the next feasible point.
"""

from typing import NamedTuple

import numpy as np

from pycal.mdp.projection import Leeway, project, within

# Both were tuned on the problems of benchmarks/large.py.
_DUAL_STEPS = 6  # of the ascent that places the centre, in each move
_CENTRE_WEIGHT = 0.3  # what moving the centre costs in the projection, where all policies cost 1


class Slope(NamedTuple):
    """The objective's gradient, divided in each state by what its visits cost.

    Attributes:
        values: The action values `[environment, state, action]`.
        share: Each environment's share of a state's visits.
        centre: The gradient in the cross policy itself, from a user's rows.
        stiffness: For each state, the second derivative from those rows.
    """

    values: np.ndarray
    share: np.ndarray
    centre: np.ndarray
    stiffness: np.ndarray

    def of(self, states: slice) -> "Slope":
        """That of some states."""
        values, share = self.values[:, states], self.share[:, states]
        return Slope(values, share, self.centre[states], self.stiffness[states])

    def along(self, policies: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """For each state, how fast the objective rises with these changes."""
        own = np.einsum("isa,isa->is", self.values, np.broadcast_to(policies, self.values.shape))
        return np.einsum("is,is->s", self.share, own) + np.einsum("sa,sa->s", self.centre, centre)


class OnePolicy:
    """One policy for all environments, between bounds `[state, action]`."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point

    def move(self, point: np.ndarray, slope: Slope, step: np.ndarray, states: slice) -> np.ndarray:
        total = np.einsum("is,isa->sa", slope.share, slope.values) + slope.centre
        return project(point - step[:, None] * total, self.lower[states], self.upper[states])


class AtCentre:
    """A policy for each environment, within ε of a centre that stays where it is."""

    def __init__(self, centre: np.ndarray, available: np.ndarray, epsilon: float) -> None:
        self.centre, self.available, self.leeway = centre, available, Leeway(epsilon, epsilon)

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point[:-1]

    def move(self, point: np.ndarray, slope: Slope, step: np.ndarray, states: slice) -> np.ndarray:
        target, centre = point[:-1] - step[:, None] * slope.values, self.centre[states]
        return np.vstack([within(target, centre, self.leeway, self.available[states]), [centre]])


class AroundCentre:
    """A policy for each environment, and a centre that all are within ε of.

    The projection has no closed form. A few steps of accelerated ascent on the multipliers of
    |π_i − π_c| ≤ ε, continued from the last call, place the centre and nearly place the policies.
    """

    def __init__(self, available: np.ndarray, epsilon: float, environments: int) -> None:
        self.available, self.epsilon = available, epsilon
        self._barred = np.where(available, 0, -1e30).T[:, None]
        self._multipliers = np.zeros((available.shape[1], environments, len(available)))

    def policies(self, point: np.ndarray) -> np.ndarray:
        return point[:-1]

    def move(self, point: np.ndarray, slope: Slope, step: np.ndarray, states: slice) -> np.ndarray:
        # With actions first, NumPy's sums over them run along whole rows.
        target = point.transpose(2, 0, 1).copy()
        target[:, :-1] -= step * slope.values.transpose(2, 0, 1)
        target[:, -1] -= step / _CENTRE_WEIGHT * slope.centre.T
        target += self._barred[..., states]
        rate, share = _CENTRE_WEIGHT / (1 + _CENTRE_WEIGHT), slope.share / _CENTRE_WEIGHT
        pull = ahead = self._multipliers[..., states] * step
        layers, level = np.empty_like(target), None
        for count in range(_DUAL_STEPS):
            np.subtract(target[:, :-1], ahead, out=layers[:, :-1])
            np.add(target[:, -1], np.einsum("ais,is->as", ahead, share), out=layers[:, -1])
            level = _onto_simplex(layers, level)
            moved = ahead + rate * (layers[:, :-1] - layers[:, -1:])
            moved -= moved.clip(-rate * self.epsilon, rate * self.epsilon)
            pull, ahead = moved, moved + count / (count + 3) * (moved - pull)
        self._multipliers[..., states] = pull / step
        layers /= np.maximum(layers.sum(axis=0), 1e-300)
        return _near_centre(layers, self.epsilon, self.available[states].T[:, None])


Region = OnePolicy | AtCentre | AroundCentre


def _onto_simplex(columns: np.ndarray, level: np.ndarray | None) -> np.ndarray:
    """Project along the first axis in place, by Newton steps on the level, which is returned.

    From no level that is Michelot's method, and exact. From a nearby level one step will do.
    """
    top = columns.max(axis=0)
    steps = len(columns) if level is None else 1
    level = top - 1 if level is None else np.minimum(level, top - 1 / len(columns))
    for _ in range(steps):
        above = columns >= level
        total = np.einsum("als,als->ls", columns, above)
        level = (total - 1) / np.maximum(above.sum(axis=0, dtype="i4"), 1)
    columns -= level
    np.maximum(columns, 0, out=columns)
    return level


def _near_centre(layers: np.ndarray, epsilon: float, available: np.ndarray) -> np.ndarray:
    """A feasible point from layers `[action, layer, state]` that are nearly within ε of the last.

    What clipping takes or adds is made up by the actions that have room, and are not at 0 if that
    can be helped, as zeros keep the factors sparse. It is several times quicker than projecting.
    """
    usable = available.any(axis=0)
    centre = layers[:, -1:] * usable
    lower, upper = np.maximum(centre - epsilon, 0), np.minimum(centre + epsilon, 1) * available
    layers = layers.clip(lower, upper)
    lacking = usable - layers.sum(axis=0)
    room = np.where(lacking > 0, (upper - layers) * (layers + centre > 0), layers - lower)
    layers += room * (lacking / np.maximum(room.sum(axis=0), np.abs(lacking) + 1e-300))
    return layers.clip(lower, upper).transpose(1, 2, 0)
