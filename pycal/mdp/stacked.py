"""All environments as one block-diagonal system, so that a loop over them is one NumPy call."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pycal.mdp.cost_class import is_bundled
from pycal.mdp.dynamics import flow_system
from pycal.mdp.linear_system import Flow
from pycal.mdp.mdp import Mdp


class StackedMdp:
    """The MDPs of all environments, joined into block-diagonal matrices.

    Policies and occupation measures are arrays `[environment, state, action]`. A residual or a
    vector of feature weights holds the features of all environments, one environment after another.

    Attributes:
        weights: The weight of each environment's mismatch in the objective.
        parts: For each environment, the slice of a residual that holds its features.
    """

    def __init__(self, mdps: Sequence[Mdp]) -> None:
        first = mdps[0]
        self.shape = (len(mdps), *first.shape)
        self.available, self.discount, self.cost = first.available, first.discount, first.cost
        self.weights = np.array([mdp.weight for mdp in mdps])
        self.horizon = max(mdp.horizon for mdp in mdps)
        self.mdps, self.system = mdps, flow_system(mdps)
        self.initial = np.concatenate([mdp.initial for mdp in mdps])
        self.expert = np.array([mdp.expert for mdp in mdps])
        self.features = sp.block_diag([mdp.features for mdp in mdps], format="csr")
        self.target = np.concatenate([mdp.target for mdp in mdps])
        self.can_fall_short = np.concatenate([mdp.can_fall_short for mdp in mdps])
        ends = np.cumsum([0, *(len(mdp.target) for mdp in mdps)])
        self.parts = [slice(*each) for each in pairwise(ends)]
        # A user's projection might treat several rows as one vector, which could falsify a bound.
        self._as_rows = is_bundled(self.cost) and len({len(mdp.target) for mdp in mdps}) == 1
        self._totals = sp.csr_array(self.features.T)

    @cached_property
    def transitions(self) -> sp.csr_array:
        """The transitions of all environments, for every period."""
        return sp.block_diag([mdp.transitions for mdp in self.mdps], format="csr")

    @cached_property
    def costs(self) -> np.ndarray:
        """The known costs `[environment, state, action]`, if every environment has them."""
        return np.array([mdp.costs for mdp in self.mdps])

    def flow(self, policies: np.ndarray, near: np.ndarray | None = None) -> tuple[Flow, np.ndarray]:
        """Return the prepared system and the occupation measures of these policies.

        A single policy `[state, action]` is used in every environment. `near` holds the measures of
        nearby policies. With them a large system is solved sooner, but only approximately.
        """
        policies = np.broadcast_to(policies, self.shape)
        guess = np.einsum("isa->is", near) if near is not None and self.system.iterative else None
        flow = self.system.under(policies)
        return flow, flow.visits(self.initial, guess).reshape(*self.shape[:2], 1) * policies

    def occupations(self, policies: np.ndarray) -> np.ndarray:
        """Return the occupation measures of these policies."""
        return self.flow(policies)[1]

    def residual(self, measures: np.ndarray) -> np.ndarray:
        """Return the residual Ψᵀ(μ − E) of the occupation measures μ."""
        return self._totals @ measures.ravel() - self.target

    def by_environment(self, terms: np.ndarray) -> np.ndarray:
        """Sum a vector over each environment's features."""
        return np.add.reduceat(terms, [each.start for each in self.parts])

    def mismatches(self, residual: np.ndarray) -> np.ndarray:
        """Return each environment's mismatch at this residual."""
        return np.array([self.cost.worst_case(residual[each]) for each in self.parts])

    def mismatch(self, residual: np.ndarray) -> float:
        """Return the weighted sum of the environments' mismatches at this residual."""
        return float(self.weights @ self.mismatches(residual))

    def score(self, policies: np.ndarray) -> float:
        """Return the weighted sum of the mismatches of these policies."""
        return self.mismatch(self.residual(self.occupations(policies)))

    def project_weights(self, weights: np.ndarray) -> np.ndarray:
        """Project each environment's feature weights onto the cost class."""
        if self._as_rows:
            return self.cost.project(weights.reshape(len(self.parts), -1)).ravel()
        return np.concatenate([self.cost.project(weights[each]) for each in self.parts])

    def action_values(
        self, flow: Flow, policies: np.ndarray, cost: np.ndarray, near: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the action values Q of these policies for a cost.

        By the policy gradient theorem, the derivative of the total cost in π(s,a) is y(s) Q(s,a),
        where y(s) is the discounted number of visits to s. `near` holds earlier action values,
        which serve as they do in `flow`.
        """

        def mean(by_action: np.ndarray) -> np.ndarray:
            return np.einsum("...a,...a->...", by_action, policies).ravel()

        guess = mean(near) if near is not None and self.system.iterative else None
        return cost + self.system.expected(flow.values(mean(cost), guess)).reshape(self.shape)
