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
    return dynamics.plan(dynamics.read_table(cost, "cost"))
