"""Bounds on the discounted visits y(s) of each state, which hold for every policy."""

import numpy as np

from pycal.mdp.dynamics import Dynamics, shares

# These limits keep value iteration to a fraction of a second.
_MOST_MULTIPLICATIONS, _MOST_SWEEPS = 10**8, 2000
# `extreme_values` stops after this many sweeps, or once its error is this share of the range.
_DENSE_SWEEPS, _DENSE_ERROR = 200, 0.02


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
    if dynamics.periods is not None:
        return _bounds_by_period(dynamics, dynamics.periods)
    sweeps = _MOST_MULTIPLICATIONS // (states * (dynamics.nonzeros + states * actions))
    if sweeps < 20:
        return dynamics.initial, np.full(states, horizon)
    choice = _choices(dynamics.available).T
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


def _bounds_by_period(dynamics: Dynamics, periods: int) -> tuple[np.ndarray, np.ndarray]:
    pairs, states = dynamics.kernel.shape
    if pairs * (states * periods) ** 2 > 10 * _MOST_MULTIPLICATIONS:  # Dense products are quick.
        most = np.repeat(dynamics.discount ** np.arange(periods), states)
        return dynamics.initial, np.append(dynamics.initial[:states], most[states:])
    moves = dynamics.discount * dynamics.kernel.toarray().reshape(1, states, -1, states)
    fewest, most = period_visit_ranges(moves, dynamics.initial[None, :states], dynamics.available)
    return fewest[0], most[0]


def period_visit_ranges(moves: np.ndarray, initial: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Find the fewest and the most visits of each `(period, state)`, by backward induction.

    Args:
        moves: The discounted transitions `[environment, state, action, next state]` of one period.
        initial: The distribution `[environment, state]` of the first state.
        allowed: Which actions a policy may take in each `(period, state)`.

    Returns:
        An array `[fewest or most, environment, (period, state)]`.
    """
    environments, states, actions, _ = moves.shape
    choices = _choices(allowed).reshape(-1, states, actions)
    # The fewest visits, and minus the most, are both minima. Each target has a column for each.
    being_there = np.kron(np.eye(states), [1.0, -1.0])
    values = np.zeros((environments, states, len(choices), 2 * states))
    values[:] = being_there[:, None]
    values = values.reshape(environments, states, -1)
    for period in reversed(range(len(choices) - 1)):
        later = values[..., 2 * states * (period + 1) :]
        later[:] = _least(_rows(moves, choices[period]) @ later, states)
    fewest, most = (initial[:, None] @ values).reshape(environments, -1, 2).transpose(2, 0, 1)
    return np.array([fewest, np.maximum(-most, fewest)])


def extreme_values(moves: np.ndarray, rewards: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Bound the least and the greatest values of any policy, for several rewards at once.

    Value iteration starts from the values of the uniform policy. What its last sweep changed
    bounds the error that is left (MacQueen, 1966), so the bounds hold wherever it stops.

    Args:
        moves: The discounted transitions `[environment, state, action, next state]`. Each row sums
            to less than 1.
        rewards: An array that broadcasts to `[environment, state, action, reward]`.
        allowed: Which actions `[state, action]` a policy may take.

    Returns:
        An array `[least or greatest, environment, state, reward]`.
    """
    states, choices, uniform = len(allowed), _choices(allowed), shares(allowed, 0.0)
    rewards = np.broadcast_to(rewards, (*moves.shape[:3], rewards.shape[-1]))
    rewards = np.concatenate([rewards, -rewards], axis=3) * allowed.max(axis=1)[:, None, None]
    system = np.eye(states) - np.einsum("sa,isat->ist", uniform, moves)
    start = values = np.linalg.solve(system, np.einsum("sa,isar->isr", uniform, rewards))
    moves, rewards = _rows(moves, choices), _rows(rewards, choices)
    discount = moves.sum(axis=2).max()
    for _ in range(_DENSE_SWEEPS):
        values, previous = _least(rewards + moves @ values, states), values
        tail = discount / (1 - discount) * (values - previous)
        error = tail.min(axis=1, keepdims=True).clip(max=0)
        if (tail - error).sum() <= _DENSE_ERROR * (start - values).sum():
            break
    least, most = np.split(values + error, 2, axis=2)
    return np.array([least, np.maximum(-most, least)])


def _choices(allowed: np.ndarray) -> np.ndarray:
    """List each state's actions. An allowed one stands in for any other, as that is no change."""
    return np.where(allowed, np.arange(allowed.shape[1]), allowed.argmax(axis=1)[:, None])


def _rows(table: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Pick the choices from an array `[environment, state, action, column]`, action by action."""
    return table[:, np.arange(len(choices)), choices.T].reshape(len(table), choices.size, -1)


def _least(values: np.ndarray, states: int) -> np.ndarray:
    """Take the least over the actions, of an array that is in the order of `_rows`."""
    return values.reshape(len(values), -1, states, values.shape[-1]).min(axis=1)
