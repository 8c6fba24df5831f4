"""Candidates, solutions and bounds: the values that the steps of a solve hand to each other."""

from dataclasses import dataclass, field, replace

import numpy as np

from pycal._utils.frozen import assign, frozen_array
from pycal.errors import InputError
from pycal.mdp.dynamics import shares


@dataclass(frozen=True, eq=False)
class Candidate:
    """Policies that a method proposes. They need not be feasible.

    The arrays are copied, and the copies are read-only.

    Attributes:
        policies: The policy of each environment, as an array `[environment, state, action]`. A row
            of zeros stands for the cross policy's row in that state.
        centre: The cross policy, as an array `[state, action]`.
        values: A guess at the value of each variable of a user's model, with NaN where there is no
            guess, or `None` if there are no guesses at all.

    Raises:
        InputError: If a probability is not a finite number, or if a policy does not have the shape
            of the cross policy.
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
        """Fill the policies' rows of zeros from the cross policy.

        Returns:
            The filled policies, as an array `[environment, state, action]`.
        """
        return np.where(self.policies.any(axis=2, keepdims=True), self.policies, self.centre)

    def around_mean(self, weights: np.ndarray) -> "Candidate":
        """Replace the cross policy by the weighted mean of the policies.

        In each state, the mean leaves out the policies whose row is all zeros. Where that leaves no
        weight, the cross policy stays as it is.

        Args:
            weights: The weight of each environment. They need not sum to 1.

        Returns:
            A copy with the same policies and the new cross policy.
        """
        return replace(self, centre=shares(np.tensordot(weights, self.policies, 1), self.centre))


@dataclass(frozen=True, eq=False)
class Solution(Candidate):
    """A candidate that verification has found to be feasible.

    Attributes:
        objective: The objective value that these policies really achieve.
    """

    objective: float = field(kw_only=True)


@dataclass(frozen=True)
class Bound:
    """A proved lower bound: no feasible policies have an objective below it.

    Attributes:
        value: The bound. It is infinite if there are no feasible policies.
        source: The name of the relaxation or search that proved the bound.
        up_to_epsilon: The largest ε for which the bound is proved. It holds for each smaller ε too,
            unless the user's model has constraints of its own that depend on ε.
    """

    value: float
    source: str
    up_to_epsilon: float
