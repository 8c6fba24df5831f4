"""Coordinate descent on one policy for all environments, for a weighted sum of their costs.

With a finite horizon, a forward pass gives the visits, and a backward pass takes the best action
in each state under those visits. That is the coordinate ascent of Su and Petrik (2023). Otherwise
one state's action changes at a time, and the Sherman-Morrison formula prices each change exactly.
"""

from collections.abc import Iterator

import numpy as np

from pycal.algorithms.multi_model.planning import best_within
from pycal.mdp.periods import PeriodSystem
from pycal.mdp.stacked import StackedMdp

_UNVISITED = 1e-12  # This many visits are added to each state, so that ties go to a good action.
_GAIN = 1e-13  # A smaller relative gain is rounding.
_MOST_DENSE = 10**9  # The limit on environments × states³ for descent without a finite horizon.
# The multiplications that all starts together may take for one sweep each, which is a fraction of a
# second, and the number that take as long as the overhead of one step of a sweep.
_WORK, _OVERHEAD = 2 * 10**7, 20_000
_MOST_STARTS = 30


class CoordinateDescent:
    """Finds deterministic policies that no change in one state improves.

    Args:
        stack: The environments, with their costs.
        weights: The weight of each environment's cost.
    """

    def __init__(self, stack: StackedMdp, weights: np.ndarray) -> None:
        self._stack, self._weights = stack, weights
        self._barred = np.where(stack.available, 0, np.inf)
        environments, states, actions = stack.shape
        self._moves: np.ndarray | None = None
        if isinstance(system := stack.system, PeriodSystem):
            self._work = system.shape[1] * (_OVERHEAD + 2 * system.onward.nnz)
        elif environments * states**2 * max(states, actions) <= _MOST_DENSE:
            moves = np.array([mdp.transitions.toarray() for mdp in stack.mdps])
            self._moves = stack.discount * moves.reshape(*stack.shape, states)
            self._work = states * (_OVERHEAD + environments * states * (states + actions))
        else:
            self._work = _WORK

    def from_several_starts(self, seed: int) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the cost and the policy that each start leads to.

        The first start weighs the environments as the objective does, and the others at random. A
        smaller problem gets more starts.
        """
        stack, rng = self._stack, np.random.default_rng(seed)
        finite, alone = isinstance(stack.system, PeriodSystem), None
        if not finite:
            policies, _ = best_within(stack, 0.0 * stack.available, 1.0 * stack.available)
            alone = stack.action_values(stack.system.under(policies), policies, stack.costs)
        for number in range(int(np.clip(_WORK // self._work, 1, _MOST_STARTS))):
            weights = self._weights[:, None] * np.ones(stack.shape[:2])
            if number:
                weights *= rng.gamma(0.5, size=stack.shape[:2] if number % 2 else (len(weights), 1))
            start = self._backward(weights) if alone is None else self._best(weights, alone)
            yield self.improve(start)

    def improve(self, policy: np.ndarray) -> tuple[float, np.ndarray]:
        """Descend from a policy `[state, action]`, and return the last cost and policy."""
        best = np.inf, policy
        while True:
            measures = self._stack.occupations(policy)
            cost = float(np.einsum("i,isa,isa->", self._weights, self._stack.costs, measures))
            if cost >= best[0] - _GAIN * abs(cost):
                return min(best, (cost, policy), key=lambda each: each[0])
            best = cost, policy
            visits = self._weights[:, None] * (measures.sum(axis=2) + _UNVISITED)
            if isinstance(self._stack.system, PeriodSystem):
                policy = self._backward(visits)
            elif self._moves is not None:
                policy = self._sweep(policy, self._moves)
            else:  # All states change at once, which need not help. Policy gradient goes on.
                flow, _ = self._stack.flow(policy)
                values = self._stack.action_values(flow, policy, self._stack.costs)
                policy = self._best(visits, values)

    def _best(
        self, visits: np.ndarray, values: np.ndarray, states: slice = slice(None)
    ) -> np.ndarray:
        """Take in each of these states the action of least weighted value."""
        totals = np.einsum("is,isa->sa", visits, values) + self._barred[states]
        return np.eye(totals.shape[1])[totals.argmin(axis=1)] * self._stack.available[states]

    def _backward(self, visits: np.ndarray) -> np.ndarray:
        """Choose each period's actions under these weighted visits, from the last period back."""
        system = self._stack.system
        assert isinstance(system, PeriodSystem)
        policy, visits = np.zeros(system.shape[1:]), visits.reshape(system.shape[:3])
        costs = self._stack.costs.reshape(system.shape)
        shared = np.broadcast_to(policy, system.shape)
        for period, values in system.backward_induction(costs, shared):
            policy[period] = self._best(visits[:, period], values, slice(system.shape[2]))
        return policy.reshape(self._stack.shape[1:])

    def _sweep(self, policy: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Give each state in turn its best action, and keep the inverse of I − γ P_π up to date."""
        stack, policy = self._stack, policy.copy()
        taken = np.einsum("sa,isat->ist", policy, moves)
        inverse = np.linalg.inv(np.eye(len(policy)) - taken)
        values = np.einsum("ist,ita,ta->is", inverse, stack.costs, policy)
        starts = stack.initial.reshape(values.shape)
        for s in np.flatnonzero(stack.available.sum(axis=1) > 1):
            column, changes = inverse[:, :, s].copy(), moves[:, s] - taken[:, s, None]
            onward = (moves[:, s] @ values[..., None])[..., 0]
            advantages = stack.costs[:, s] + onward - values[:, [s]]
            repeats = 1 / (1 - (changes @ column[..., None])[..., 0])
            visits = self._weights * (np.einsum("is,is->i", starts, column) + _UNVISITED)
            action = (visits @ (advantages * repeats) + self._barred[s]).argmin()
            if policy[s, action] < 1:
                policy[s] = np.arange(policy.shape[1]) == action
                column *= repeats[:, [action]]
                values += column * advantages[:, [action]]
                inverse += column[..., None] * (changes[:, [action]] @ inverse)
        return policy
