"""Bounds on the discounted visits y(s) of each state, which hold for every policy."""

import numpy as np

from pycal.mdp.dynamics import Dynamics

# These limits keep value iteration to a fraction of a second.
_MOST_MULTIPLICATIONS, _MOST_SWEEPS = 10**8, 2000


def paper_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """Bound each state's visits by Lemma 2 of Aravind et al.: ν(s) ≤ y(s) ≤ |A| / (1 − γ).

    Here ν is the initial distribution. At a discount of 1, the horizon replaces 1 / (1 − γ).

    Args:
        dynamics: One environment, such as `problem.mdps[name]`.

    Returns:
        The lower bounds and the upper bounds, each as an array over the states.
    """
    states, actions = dynamics.shape
    return dynamics.initial, np.full(states, actions * dynamics.horizon)


def tight_bounds(dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """Bound each state's visits by the fewest and the most that any policy makes.

    These are the optimal values of two MDPs whose reward is 1 for being in that state. Value
    iteration approaches each from the safe side, so the bounds hold wherever it stops. On a large
    model that is too slow, and the bounds are the initial probability and the horizon.

    Args:
        dynamics: One environment, such as `problem.mdps[name]`.

    Returns:
        The lower bounds and the upper bounds, each as an array over the states.
    """
    (states, actions), horizon = dynamics.shape, dynamics.horizon
    sweeps = _MOST_MULTIPLICATIONS // (states * (dynamics.nonzeros + states * actions))
    if sweeps < 20:
        return dynamics.initial, np.full(states, horizon)
    # An unavailable action stands in for an available one, which changes no minimum or maximum.
    stand_in = dynamics.available.argmax(axis=1)
    choice = np.where(dynamics.available.T, np.arange(actions)[:, None], stand_in)
    moves = dynamics.discount * dynamics.transitions[(np.arange(states) * actions + choice).ravel()]
    reward, bounds = np.eye(states), []
    for best, values in ((np.min, 0 * reward), (np.max, np.full_like(reward, horizon))):
        for _ in range(min(sweeps, 20 + int(4 * horizon), _MOST_SWEEPS)):
            onward = best((moves @ values).reshape(actions, states, states), axis=0)
            values, previous = reward + onward, values
            if np.abs(values - previous).max() < 1e-6 / horizon:
                break
        bounds.append(dynamics.initial @ values)
    return bounds[0], np.maximum(*bounds)
