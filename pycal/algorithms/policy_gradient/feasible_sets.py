"""The convex sets onto which policy gradient projects. Each is a product of one set per state.

A point is an array `[layer, state, action]`, whose last layer is the cross policy. Each set has a
method `move`. It takes the values of a point in a `part` of the states, the gradient there and a
step length for each of those states, and returns the next feasible point.
"""

from typing import NamedTuple

import numpy as np

from pycal.mdp.limits import PolicyBounds
from pycal.mdp.projection import Leeway, project, projecting_shift

# Both were tuned on the problems of benchmarks/large.py.
_DUAL_STEPS = 6  # The steps of dual ascent in each projection.
_CROSS_WEIGHT = 0.3  # The cross policy's weight in the projection. All policies together weigh 1.


class Gradient(NamedTuple):
    """The gradient of the objective, divided in each state by the weighted visits of that state.

    Attributes:
        values: The action values, as `[environment, state, action]`.
        share: Each environment's share of a state's visits.
        cross: The gradient in the cross policy itself, which comes from the user's constraints.
        curvature: For each state, the second derivative that comes from those constraints.
    """

    values: np.ndarray
    share: np.ndarray
    cross: np.ndarray
    curvature: np.ndarray

    def of(self, states: slice) -> "Gradient":
        """The part of the gradient that belongs to some states."""
        values, share = self.values[:, states], self.share[:, states]
        return Gradient(values, share, self.cross[states], self.curvature[states])

    def along(self, policies: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """The directional derivative of the objective in each state, along these changes."""
        own = np.einsum("isa,isa->is", self.values, np.broadcast_to(policies, self.values.shape))
        return np.einsum("is,is->s", self.share, own) + np.einsum("sa,sa->s", self.cross, cross)


def policies_at(point: np.ndarray) -> np.ndarray:
    """The policies that the environments follow. At a point of one layer, they all follow that."""
    return point[:-1] if len(point) > 1 else point


class OnePolicy:
    """One policy for all environments, between lower and upper bounds `[state, action]`."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper

    def move(self, point: np.ndarray, grad: Gradient, step: np.ndarray, part: slice) -> np.ndarray:
        total = np.einsum("is,isa->sa", grad.share, grad.values) + grad.cross
        return project(point - step[:, None] * total, self.lower[part], self.upper[part])


class FixedCrossPolicy:
    """A cross policy that is fixed, and a policy for each environment between bounds."""

    def __init__(self, cross: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.cross_policy, self.lower, self.upper = cross, lower, upper

    def move(self, point: np.ndarray, grad: Gradient, step: np.ndarray, part: slice) -> np.ndarray:
        target, cross = point[:-1] - step[:, None] * grad.values, self.cross_policy[part]
        return np.vstack([project(target, self.lower[:, part], self.upper[:, part]), [cross]])


class FreeCrossPolicy:
    """A policy for each environment, and a cross policy that all of them are within ε of.

    The projection has no closed form. It takes a few steps of accelerated dual ascent on the
    multipliers of |π_i − π_c| ≤ ε, continued from the last call. These place the cross policy, and
    nearly place the policies. A guard's `bounds` narrow the set further.
    """

    def __init__(
        self,
        available: np.ndarray,
        epsilon: float,
        environments: int,
        bounds: PolicyBounds | None = None,
    ) -> None:
        self.available, self.epsilon, self._bounds = available, epsilon, bounds
        self._barred = np.where(available, 0, -1e30).T[:, None]
        self._multipliers = np.zeros((available.shape[1], environments, len(available)))

    def move(self, point: np.ndarray, grad: Gradient, step: np.ndarray, part: slice) -> np.ndarray:
        # With actions first, NumPy's sums over them run along whole rows.
        target = point.transpose(2, 0, 1).copy()
        target[:, :-1] -= step * grad.values.transpose(2, 0, 1)
        target[:, -1] -= step / _CROSS_WEIGHT * grad.cross.T
        if (bounds := self._bounds and self._bounds.of(part)) is None:
            target += self._barred[..., part]
        rate, share = _CROSS_WEIGHT / (1 + _CROSS_WEIGHT), grad.share / _CROSS_WEIGHT
        pull = ahead = self._multipliers[..., part] * step
        layers, level = np.empty_like(target), None
        for count in range(_DUAL_STEPS):
            np.subtract(target[:, :-1], ahead, out=layers[:, :-1])
            np.add(target[:, -1], np.einsum("ais,is->as", ahead, share), out=layers[:, -1])
            if bounds is None:
                level = _onto_simplex(layers, level)
            else:
                level = _onto_bounds(layers, level, bounds)
            moved = ahead + rate * (layers[:, :-1] - layers[:, -1:])
            moved -= moved.clip(-rate * self.epsilon, rate * self.epsilon)
            pull, ahead = moved, moved + count / (count + 3) * (moved - pull)
        self._multipliers[..., part] = pull / step
        if bounds is not None:
            point, leeway = layers.transpose(1, 2, 0), Leeway(self.epsilon, self.epsilon)
            policies, cross = bounds.nearest(point[:-1], point[-1], leeway)
            return np.vstack([policies, [cross]])
        layers /= np.maximum(layers.sum(axis=0), 1e-300)
        return _clip_to_feasible(layers, self.epsilon, self.available[part].T[:, None])


FeasibleSet = OnePolicy | FixedCrossPolicy | FreeCrossPolicy


def _onto_simplex(columns: np.ndarray, level: np.ndarray | None) -> np.ndarray:
    """Project onto the simplex along the first axis, in place, and return the threshold `level`.

    It takes Newton steps on the threshold. With no threshold to start from, that is Michelot's
    method, which is exact. From a nearby threshold, one step is enough.
    """
    top = columns.max(axis=0)
    steps = len(columns) if level is None else 1
    level = top - 1 if level is None else np.minimum(level, top - 1 / len(columns))
    counts = np.min_scalar_type(len(columns))
    for _ in range(steps):
        above = columns >= level
        total = np.einsum("als,als->ls", columns, above)
        level = (total - 1) / np.maximum(above.view("u1").sum(axis=0, dtype=counts), 1)
    columns -= level
    np.maximum(columns, 0, out=columns)
    return level


def _onto_bounds(columns: np.ndarray, level: np.ndarray | None, bounds: PolicyBounds) -> np.ndarray:
    """Do the same within bounds: exactly at first, and then by one Newton step."""
    lower, upper = bounds.lower.transpose(2, 0, 1), bounds.upper.transpose(2, 0, 1)
    if level is None:
        level = projecting_shift(columns.transpose(1, 2, 0), bounds.lower, bounds.upper)
    else:
        shifted = columns - level
        clipped = shifted.clip(lower, upper)
        free = (clipped == shifted).sum(axis=0, dtype="i4")
        level = level + (clipped.sum(axis=0) - 1) / np.maximum(free, 1)
    np.clip(columns - level, lower, upper, out=columns)
    return level


def _clip_to_feasible(layers: np.ndarray, epsilon: float, available: np.ndarray) -> np.ndarray:
    """A feasible point from layers `[action, layer, state]` that are nearly within ε of the last.

    The mass that clipping takes or adds is made up by the actions that have room. Actions at 0 are
    left there if possible, because zeros keep the LU factors sparse. This is several times quicker
    than an exact projection.
    """
    usable = available.any(axis=0)
    cross = layers[:, -1:] * usable
    lower, upper = np.maximum(cross - epsilon, 0), np.minimum(cross + epsilon, 1) * available
    layers = layers.clip(lower, upper)
    lacking = usable - layers.sum(axis=0)
    rising = lacking > 0
    room = (upper - layers) * ((layers + cross > 0) & rising) + (layers - lower) * ~rising
    layers += room * (lacking / np.maximum(room.sum(axis=0), np.abs(lacking) + 1e-300))
    return layers.clip(lower, upper).transpose(1, 2, 0)
