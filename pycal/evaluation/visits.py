"""Bounds on a state's discounted visits that hold for every policy."""

import numpy as np

from pycal.data import Dynamics

_MOST_WORK = 2 * 10**6
_SWEEPS = 2000


def paper_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """Lemma 2 of Aravind et al.: ν(s) ≤ y(s) ≤ |A| / (1 − γ)."""
    states, actions = dynamics.shape
    return dynamics.initial, np.full(states, actions / (1 - dynamics.discount))


def tight_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and most visits over all policies; on large models, ν(s) and 1 / (1 − γ)."""
    states = len(dynamics.states)
    lower, upper = dynamics.initial, np.full(states, 1 / (1 - dynamics.discount))
    if states * (dynamics.transitions.nnz + dynamics.available.size) > _MOST_WORK:
        return lower, upper
    lower = np.maximum(lower, -_most(dynamics, -np.eye(states)))
    return lower, np.maximum(lower, np.minimum(upper, _most(dynamics, np.eye(states))))


def _most(dynamics: Dynamics, rewards: np.ndarray) -> np.ndarray:
    """An upper bound on the optimal value of each column of rewards by state.

    Value iteration, widened by its last residual / (1 − γ), so valid wherever it stops.
    """
    discount, available = dynamics.discount, dynamics.available
    barred = np.where(available | ~available.any(axis=1, keepdims=True), 0, -np.inf)[..., None]
    values = np.zeros_like(rewards)
    for _ in range(_SWEEPS):
        onward = (dynamics.transitions @ values).reshape(*dynamics.shape, -1) + barred
        values, previous = rewards + discount * onward.max(axis=1), values
        if np.abs(values - previous).max() < 1e-4 * (1 - discount):
            break
    rise = np.maximum(values - previous, 0).max(axis=0)
    return dynamics.initial @ values + discount * rise / (1 - discount)
