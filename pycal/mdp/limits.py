"""Limits on the policies' probabilities, which a guard sets, and the projection onto them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycal.mdp.projection import Leeway, project

_ROUNDING = 1e-12  # Limits that miss a distribution by this little still count as allowing it.
_BISECTIONS = 30


class PolicyBounds(NamedTuple):
    """Bounds on every probability at one ε.

    Attributes:
        lower: The lower bounds `[layer, state, action]`. There is a layer for each environment, and
            a last one for the cross policy.
        upper: The upper bounds, in the same form.
        anchor: A cross policy for which every environment has a policy within its bounds.
    """

    lower: np.ndarray
    upper: np.ndarray
    anchor: np.ndarray

    def of(self, states: slice) -> "PolicyBounds":
        """Return the bounds of some of the states."""
        return PolicyBounds(self.lower[:, states], self.upper[:, states], self.anchor[states])

    def for_cross_policy(self, leeway: Leeway) -> tuple[np.ndarray, np.ndarray]:
        """Bound the cross policy by its own bounds and by those of the policies that are near."""
        lower = np.maximum(self.lower[-1], (self.lower[:-1] - leeway.above).max(axis=0))
        upper = np.minimum(self.upper[-1], (self.upper[:-1] + leeway.below).min(axis=0))
        return np.minimum(lower, upper), upper

    def around(self, cross: np.ndarray, leeway: Leeway) -> tuple[np.ndarray, np.ndarray]:
        """Bound each environment's policy by its own bounds and by its leeway around `cross`."""
        lower, upper = self.lower[:-1], self.upper[:-1]
        return (cross - leeway.below).clip(lower, upper), (cross + leeway.above).clip(lower, upper)

    def nearest(
        self, policies: np.ndarray, cross: np.ndarray, leeway: Leeway
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return nearby policies and a nearby cross policy that obey the bounds and the leeway.

        In the rare state where some environment has no policy near the projected cross policy, the
        cross policy moves toward the anchor until it has.
        """
        cross = project(cross, *self.for_cross_policy(leeway))
        if not (possible := self._is_possible(cross, leeway)).all():
            share, step = 1.0 * ~possible, 0.5 * ~possible
            for _ in range(_BISECTIONS):
                trial = cross + (share - step)[:, None] * (self.anchor - cross)
                share, step = share - step * self._is_possible(trial, leeway), step / 2
            cross = cross + share[:, None] * (self.anchor - cross)
        return project(policies, *self.around(cross, leeway)), cross

    def _is_possible(self, cross: np.ndarray, leeway: Leeway) -> np.ndarray:
        """Tell for each state whether every environment has a policy near `cross`."""
        lower, upper = (each.sum(axis=2) for each in self.around(cross, leeway))
        total = self.anchor.sum(axis=1)
        return ((lower <= total + _ROUNDING) & (upper >= total - _ROUNDING)).all(axis=0)


@dataclass(frozen=True, eq=False)
class Limits:
    """What a guard asks of the policies. They can be met at every ε.

    A held probability is the expert's. Held probabilities that differ cannot all be within a small
    ε of one cross policy. So where an expert is further than ε from the experts' mean, it is first
    moved toward that mean until it is within ε.

    Attributes:
        lower: The least probability `[state, action]` in any policy, the cross policy included.
        upper: The greatest such probability.
        held: Which probabilities `[environment, state, action]` are held.
        experts: The experts' policies `[environment, state, action]`.
        mean: The weighted mean of those policies, which is between `lower` and `upper`.
        may_fall: Which of the held probabilities may also be lower than the expert's.
    """

    lower: np.ndarray
    upper: np.ndarray
    held: np.ndarray
    experts: np.ndarray
    mean: np.ndarray
    may_fall: np.ndarray | bool = False

    @cached_property
    def distances(self) -> np.ndarray:
        """How far each expert is from the mean in each state, as `[environment, state]`."""
        return np.maximum(np.abs(self.experts - self.mean).max(axis=2), _ROUNDING)

    @property
    def fixed(self) -> np.ndarray:
        """Which probabilities are held from below as well as from above."""
        return self.held & ~np.asarray(self.may_fall)

    def at(self, epsilon: float) -> PolicyBounds:
        """Return the bounds on every probability at this ε."""
        kept = np.minimum(epsilon / self.distances, 1)[..., None]
        values = self.mean + kept * (self.experts - self.mean)
        lower, upper = (
            np.vstack([np.where(held, values, limit), [limit]])
            for limit, held in ((self.lower, self.fixed), (self.upper, self.held))
        )
        # The probabilities of a state sum to 1, so the bounds on the others bound each of them too.
        total = self.mean.sum(axis=1, keepdims=True)
        least = total - (upper.sum(axis=2, keepdims=True) - upper)
        most = total - (lower.sum(axis=2, keepdims=True) - lower)
        return PolicyBounds(least.clip(lower, upper), most.clip(lower, upper), self.mean)
