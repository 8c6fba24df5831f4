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

    def undominated(self, allowed: np.ndarray, visits: np.ndarray) -> np.ndarray:
        """Remove each action for which another is at least as good under every allowed policy.

        Changing a state's action changes the cost by the visits times the difference in action
        values. If the ranges of both show that the sum over the environments cannot be positive,
        then some best policy does without the first action. With a finite horizon, each removal
        narrows the values that the earlier periods see.
        """
        allowed, states = allowed.copy(), self.moves.shape[1]
        if self.periods is None:
            values = extreme_values(self.moves, self.costs[..., None], allowed)[..., 0]
            self._remove_dominated(allowed, self.costs, visits, values)
            return allowed
        values = np.zeros((2, *self.initial.shape))
        for first in reversed(range(0, len(allowed), states)):
            now = slice(first, first + states)
            least, most = self._remove_dominated(
                allowed[now], self.costs[:, now], visits[..., now], values
            )
            kept = allowed[now] | ~allowed[now].any(axis=1, keepdims=True)
            values = np.array(
                [np.where(kept, least, np.inf).min(2), np.where(kept, most, -np.inf).max(2)]
            )
        return allowed

    def _remove_dominated(
        self, allowed: np.ndarray, costs: np.ndarray, visits: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Do that in place for one period, and return its least and greatest action values."""
        environments, states = self.initial.shape
        onward = self.moves.reshape(environments, -1, states) @ values[..., None]
        action_values = costs + onward.reshape(2, *costs.shape)
        if allowed.sum(axis=1).max() > 1:
            middle, radius = action_values.mean(axis=0), (values[1] - values[0]) / 2
            doubt = (self._distances @ radius[..., None]).reshape(*costs.shape, -1)
            least_gain = middle[..., None] - middle[:, :, None] - doubt
            extreme = np.where(least_gain > 0, *visits[..., None, None])
            no_worse = np.einsum("isab,isab->sab", extreme, least_gain) >= 0
            for action in range(allowed.shape[1]):
                no_worse[:, action, action] = False
                allowed[:, action] &= ~(no_worse[:, action] & allowed).any(axis=1)
        return action_values

    @cached_property
    def _distances(self) -> np.ndarray:
        """How much the transitions of each two actions differ, as `[environment, pair, state]`."""
        distances = np.abs(self.moves[:, :, :, None] - self.moves[:, :, None])
        return distances.reshape(len(distances), -1, distances.shape[-1])
