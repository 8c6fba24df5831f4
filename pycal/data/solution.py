"""The values that the steps of a solve hand to each other."""

from dataclasses import dataclass, field, replace

import numpy as np

from pycal._utils.frozen import assign, frozen_array
from pycal.errors import InputError
from pycal.mdp.dynamics import shares


@dataclass(frozen=True, eq=False)
class Candidate:
    """Policies that a method proposes. They need not be feasible.

    Attributes:
        policies: `[environment, state, action]`. A row of zeros stands for a copy of the centre.
        centre: The cross policy `[state, action]`.
        values: For each variable of a user's model a guess, or NaN.
    """

    policies: np.ndarray
    centre: np.ndarray
    values: np.ndarray | None = None

    def __post_init__(self) -> None:
        policies, centre = frozen_array(self.policies), frozen_array(self.centre)
        if policies.shape[1:] != centre.shape or not np.isfinite(policies + centre).all():
            raise InputError("policies must be finite, each with the shape of the cross policy")
        values = None if self.values is None else frozen_array(self.values)
        assign(self, policies=policies, centre=centre, values=values)

    def filled(self) -> np.ndarray:
        """The policies, with the centre in the rows that are empty."""
        return np.where(self.policies.any(axis=2, keepdims=True), self.policies, self.centre)

    def around_mean(self, weights: np.ndarray) -> "Candidate":
        """The same policies around their weighted mean, in each state over those that visit."""
        return replace(self, centre=shares(np.tensordot(weights, self.policies, 1), self.centre))


@dataclass(frozen=True, eq=False)
class Solution(Candidate):
    """Policies that verification has found feasible.

    Attributes:
        objective: What they really score.
    """

    objective: float = field(kw_only=True)


@dataclass(frozen=True)
class Bound:
    """A value that no feasible policies can beat.

    Attributes:
        value: It is infinite if there are no feasible policies.
        source: What proved it.
        up_to_epsilon: The largest ε for which it is proved. It holds for each smaller one too,
            unless the model uses ε in rows of its own.
    """

    value: float
    source: str
    up_to_epsilon: float
