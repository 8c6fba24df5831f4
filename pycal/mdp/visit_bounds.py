"""Bounds on a state's discounted visits that hold for every policy."""

import numpy as np

from pycal.mdp.dynamics import Dynamics

_WORK, _MOST_SWEEPS = 10**8, 2000  # multiplications, and sweeps: a fraction of a second


def paper_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """Lemma 2 of Aravind et al.: ν(s) ≤ y(s) ≤ |A| / (1 − γ)."""
    states, actions = dynamics.shape
    return dynamics.initial, np.full(states, actions * dynamics.horizon)


def tight_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and most visits over all policies; on large models, ν(s) and the horizon.

    They are the values of two MDPs whose reward is being in s. Value iteration closes in on each
    from the safe side, so the bounds hold wherever it stops.
    """
    (states, actions), mass = dynamics.shape, dynamics.horizon
    sweeps = _WORK // (states * (dynamics.transitions.nnz + states * actions))
    if sweeps < 20:
        return dynamics.initial, np.full(states, mass)
    # An unavailable action stands in for an available one, which changes no minimum or maximum.
    stand_in = dynamics.available.argmax(axis=1)
    choice = np.where(dynamics.available.T, np.arange(actions)[:, None], stand_in)
    moves = dynamics.discount * dynamics.transitions[(np.arange(states) * actions + choice).ravel()]
    reward, bounds = np.eye(states), []
    for best, values in ((np.min, 0 * reward), (np.max, np.full_like(reward, mass))):
        for _ in range(min(sweeps, 20 + int(4 * mass), _MOST_SWEEPS)):
            onward = best((moves @ values).reshape(actions, states, states), axis=0)
            values, previous = reward + onward, values
            if np.abs(values - previous).max() < 1e-6 / mass:
                break
        bounds.append(dynamics.initial @ values)
    return bounds[0], np.maximum(*bounds)
