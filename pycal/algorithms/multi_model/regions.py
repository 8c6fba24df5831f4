"""A region of policies, and what holds for every policy in it.

In each state, the region is a simplex whose corners are distributions over the actions. Taking a
corner is like taking an action, so a region is itself a multi-model MDP. With a finite horizon some
optimal policy is deterministic, so the corners stay single actions, and are only ever removed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycal.mdp.stacked import StackedMdp
from pycal.mdp.visit_bounds import extreme_values, period_visit_ranges


@dataclass(frozen=True, eq=False)
class Region:
    """The policies that mix the allowed corners of each state.

    Attributes:
        allowed: Which corners `[state, corner]` are left.
        corners: The distributions `[state, corner, action]`, or `None` for the actions themselves.
    """

    allowed: np.ndarray
    corners: np.ndarray | None = None

    def policy(self, mixture: np.ndarray) -> np.ndarray:
        """Return the policy that takes the corners with these probabilities."""
        return mixture if self.corners is None else np.einsum("sc,sca->sa", mixture, self.corners)

    def keeping(self, state: int, corners: np.ndarray) -> "Region":
        """Return the part of the region that has only these corners in one state."""
        allowed = self.allowed.copy()
        allowed[state] &= corners
        return replace(self, allowed=allowed)

    def halved(self, state: int, moved: int, other: int) -> "Region":
        """Return the half of the region in which one corner has moved halfway toward another."""
        assert self.corners is not None
        corners = self.corners.copy()
        corners[state, moved] = corners[state, [moved, other]].mean(axis=0)
        return replace(self, corners=corners)

    def edges(self) -> np.ndarray:
        """Return the length `[state, corner, corner]` of each edge between two allowed corners."""
        assert self.corners is not None
        lengths = np.abs(self.corners[:, :, None] - self.corners[:, None]).sum(axis=3)
        return lengths * self.allowed[:, :, None] * self.allowed[:, None]

    def capped(self, caps: np.ndarray) -> "Region":
        """Return the polytope in which no corner has a greater probability than its cap.

        Each state must have a corner whose cap is 1. The polytope has a corner for each of those,
        paired with each of the others. It holds every mixture m with Σ m / cap ≤ 1 over those.
        """
        assert self.corners is not None
        start, end = self.corners[:, :, None], self.corners[:, None]
        corners = start + caps[:, None, :, None] * (end - start)
        free = self.allowed & (caps == 1)
        others = (self.allowed & ~free)[:, None] | np.eye(caps.shape[1], dtype=bool)
        allowed = (free[:, :, None] & others).reshape(len(caps), -1)
        return Region(allowed, corners.reshape(*allowed.shape, -1))

    def shrunk(self, caps: np.ndarray) -> "Region":
        """Return the region, with the states narrowed in which that polytope is a simplex."""
        assert self.corners is not None
        free = self.allowed & (caps == 1)
        moving = (caps < 1) & (free.sum(axis=1, keepdims=True) == 1)
        start = self.policy(free)[:, None]
        moved = start + caps[..., None] * (self.corners - start)
        return replace(self, corners=np.where(moving[..., None], moved, self.corners))


@dataclass(frozen=True, eq=False)
class Models:
    """The environments as dense arrays, in which the actions may be the corners of a region.

    Attributes:
        moves: The discounted transitions `[environment, state, action, next state]` of one period.
        costs: The costs `[environment, state, action]` of all periods.
        initial: The distribution `[environment, state]` of the first state, in one period.
        weights: The weight of each environment's cost.
        periods: The number of periods, or `None`.
    """

    moves: np.ndarray
    costs: np.ndarray
    initial: np.ndarray
    weights: np.ndarray
    periods: int | None

    @classmethod
    def of(cls, stack: StackedMdp, weights: np.ndarray) -> "Models":
        """Take the arrays of a stack of environments."""
        kernels = np.array([mdp.kernel.toarray() for mdp in stack.mdps])
        environments, _, states = kernels.shape
        moves = stack.discount * kernels.reshape(environments, states, -1, states)
        initial = stack.initial.reshape(environments, -1)[:, :states]
        return cls(moves, stack.costs, initial, weights, stack.mdps[0].periods)

    def over(self, region: Region) -> "Models":
        """Return the environments with the region's corners as their actions."""
        if region.corners is None:
            return self
        costs = (region.corners @ self.costs[..., None])[..., 0]
        return replace(self, moves=region.corners @ self.moves, costs=costs)

    def visit_ranges(self, allowed: np.ndarray) -> np.ndarray:
        """Return the fewest and the most weighted visits, as `[2, environment, state]`."""
        if self.periods is not None:
            return self.weights[:, None] * period_visit_ranges(self.moves, self.initial, allowed)
        being_there = np.eye(len(allowed))[None, :, None]
        values = extreme_values(self.moves, being_there, allowed)
        ranges = np.einsum("is,eist->eit", self.initial, values)
        return self.weights[:, None] * np.maximum(ranges, self.initial)

    def value_ranges(self, allowed: np.ndarray) -> np.ndarray:
        """Return the least and the greatest values, as `[2, environment, state]`, if no horizon."""
        return extreme_values(self.moves, self.costs[..., None], allowed)[..., 0]

    def undominated(
        self, allowed: np.ndarray, visits: np.ndarray, values: np.ndarray | None = None
    ) -> np.ndarray:
        """Remove each action for which another is at least as good under every allowed policy.

        Changing a state's action changes the cost by the visits times the difference in action
        values. If the ranges of both show that the sum over the environments cannot be positive,
        then some best policy does without the first action. With a finite horizon, each removal
        narrows the values that the earlier periods see. Without one, the caller may know narrower
        `values` than `value_ranges` finds.
        """
        allowed, states = allowed.copy(), self.moves.shape[1]
        if self.periods is None:
            values = self.value_ranges(allowed) if values is None else values
            self._remove_dominated(allowed, self.costs, visits, values)
            return allowed
        values = np.zeros((2, *self.initial.shape))
        for first in reversed(range(0, len(allowed), states)):
            now = slice(first, first + states)
            self._remove_dominated(allowed[now], self.costs[:, now], visits[..., now], values)
            least, most = self.costs[:, now] + _expected(self.moves, values)
            kept = allowed[now] | ~allowed[now].any(axis=1, keepdims=True)
            least, most = np.where(kept, least, np.inf), np.where(kept, most, -np.inf)
            values = np.array([least.min(axis=2), most.max(axis=2)])
        return allowed

    def _remove_dominated(
        self, allowed: np.ndarray, costs: np.ndarray, visits: np.ndarray, values: np.ndarray
    ) -> None:
        """Do that in place for one period, given the ranges of the next period's values."""
        if allowed.sum(axis=1).max() < 2:
            return
        # The last two axes are the actions a and b, and the gain is that of taking b instead of a.
        least, most = _expected(self._surplus, values)
        gain = costs[..., None] - costs[:, :, None] + least - most.swapaxes(2, 3)
        fewest, most = visits[..., None, None]
        no_worse = np.minimum(fewest * gain, most * gain).sum(axis=0) >= 0
        for action in range(allowed.shape[1]):
            no_worse[:, action, action] = False
            allowed[:, action] &= ~(no_worse[:, action] & allowed).any(axis=1)

    @cached_property
    def _surplus(self) -> np.ndarray:
        """How much more a than b leads to each state, as `[environment, state, a, b, next]`."""
        return np.maximum(self.moves[:, :, :, None] - self.moves[:, :, None], 0)


def _expected(moves: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Multiply each environment's `[..., next state]` by both ends of the ranges of its values."""
    products = moves.reshape(len(moves), -1, moves.shape[-1]) @ values[..., None]
    return products.reshape(2, *moves.shape[:-1])
