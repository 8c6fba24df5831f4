"""Exact scores of deterministic policies, and first-order estimates of changes to them."""

import numpy as np

from pycal.blocks.objectives import CostObjective
from pycal.data import Problem
from pycal.mdp.stacked import StackedMdp

# A score takes about as long as this many nonzeros do, once and for each environment.
_OVERHEAD, _OVERHEAD_OF_ENVIRONMENT = 10_000, 1_500


class Scorer:
    """Scores the policies that name one action in each state, in all environments alike.

    Args:
        problem: The problem, whose objective is the score.

    Attributes:
        stack: The environments.
        stand_ins: All actions, in the order in which they stand in for one that is not available.
            The action that the experts take most often comes first.
        work: The cost of one exact score, in nonzeros.
        estimates: Whether `changes` knows the objective, which holds for the built-in kinds.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self.stack = problem, StackedMdp(list(problem.mdps.values()))
        self.work = _OVERHEAD + sum(_OVERHEAD_OF_ENVIRONMENT + m.nonzeros for m in self.stack.mdps)
        self.estimates = problem.matches_experts or isinstance(problem.criterion, CostObjective)
        self.stand_ins = np.argsort(-self.stack.expert.sum(axis=(0, 1)), kind="stable")
        available = problem.available
        stand_in = self.stand_ins[available[:, self.stand_ins].argmax(axis=1)]
        self._taken = np.where(available, np.arange(available.shape[1]), stand_in[:, None])
        self._scores: dict[bytes, float] = {}

    @property
    def scored(self) -> int:
        """How many different policies have been scored."""
        return len(self._scores)

    def policy(self, named: np.ndarray) -> np.ndarray:
        """Return the policy `[state, action]` that follows from naming an action in each state."""
        taken = np.take_along_axis(self._taken, named[:, None], axis=1)
        return 1.0 * ((taken == np.arange(self._taken.shape[1])) & self.stack.available)

    def score(self, named: np.ndarray) -> float:
        """Return the objective of that policy."""
        policy = self.policy(named)
        if (key := np.packbits(policy > 0).tobytes()) not in self._scores:
            measures = self.stack.occupations(policy)
            self._scores[key] = self._problem.criterion.score(self._problem, measures)
        return self._scores[key]

    def changes(self, named: np.ndarray) -> np.ndarray:
        """Estimate how the score changes if one state names another action, as `[state, action]`.

        It is the policy gradient, except for the mismatch in the changed state itself. A whole
        action moves there, far past the kink of the absolute value, so that term is exact. Without
        `estimates`, every change is 0.
        """
        if not self.estimates:
            return np.zeros(self._taken.shape)
        stack = self.stack
        policies = np.broadcast_to(self.policy(named), stack.shape)
        flow, measures = stack.flow(policies)
        slopes, visits = self._slopes(measures), measures.sum(axis=2, keepdims=True)
        totals = visits * stack.action_values(flow, policies, slopes)
        for own, mdp, slope, seen in zip(totals, stack.mdps, slopes, visits, strict=True):
            if self._problem.matches_experts and mdp.feature_names is None:
                own += mdp.weight * (np.abs(seen - mdp.expert) - mdp.expert) - seen * slope
        totals = np.take_along_axis(totals.sum(axis=0), self._taken, axis=1)
        return totals - np.take_along_axis(totals, named[:, None], axis=1)

    def _slopes(self, measures: np.ndarray) -> np.ndarray:
        """Return a subgradient of the objective in the measures.

        With the default features, the L1 norm guides the search for every cost class.
        """
        stack, criterion = self.stack, self._problem.criterion
        if isinstance(criterion, CostObjective):
            weights, constants = criterion.sums(self._problem)
            sums = weights @ (stack.costs * measures).sum(axis=(1, 2)) - constants
            return weights[sums.argmax(), :, None, None] * stack.costs
        slopes = []
        for mdp, measure in zip(stack.mdps, measures, strict=True):
            worst = np.sign if mdp.feature_names is None else mdp.cost.worst_weights
            slopes.append(mdp.weight * (mdp.features @ worst(mdp.residual(measure))))
        return np.reshape(slopes, stack.shape)
