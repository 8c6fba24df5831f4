"""The best policy for a known cost."""

from typing import Any

import numpy as np

from pycal.data import Dynamics


def optimal_policy(dynamics: Dynamics, cost: Any) -> tuple[np.ndarray, np.ndarray]:
    """A deterministic optimal policy and its action values Q, by policy iteration.

    Args:
        dynamics: One of `problem.mdps`.
        cost: A table or array `[state, action]`.

    Returns:
        Two arrays `[state, action]`. Q is infinite for an unavailable action.
    """
    cost, available = dynamics.read_table(cost, "cost"), dynamics.available
    states, policy, choice = np.arange(len(cost)), dynamics.uniform, None
    while True:
        values = dynamics.flow.under(policy).values((policy * cost).sum(axis=1))
        onward = dynamics.discount * (dynamics.transitions @ values).reshape(cost.shape)
        action_values = np.where(available, cost + onward, np.inf)
        best = action_values.argmin(axis=1)
        if choice is not None:
            rounding = 1e-11 * (1 + np.abs(values).max())
            improves = action_values[states, best] < action_values[states, choice] - rounding
            if not improves.any():
                return policy, action_values
            best = np.where(improves, best, choice)
        choice = best
        policy = np.eye(cost.shape[1])[choice] * available
