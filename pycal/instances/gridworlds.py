"""Windy gridworlds, after Aravind, Chatterjee and Cherukuri (2023)."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from pycal.data import Environment, Problem
from pycal.errors import InputError, count, number
from pycal.instances.drawing import demonstrated, stream

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_AT_MOST = 0.5, 0.85  # a wind is 0, 1 or 2; these are the probabilities of at most 0 and at most 1


def windy(
    rows: int = 7,
    columns: int = 10,
    environments: int = 4,
    seed: int = 0,
    *,
    winds: Mapping[Hashable, Sequence[int]] | None = None,
    goal: tuple[int, int] | None = None,
    noise: float = 0.0,
    discount: float = 0.99,
    episodes: int | None = None,
    steps: int = 100,
) -> Problem:
    """Make gridworlds in which each column's wind pushes the agent up.

    The agent starts in any cell, walks to a goal and stays there. The environments differ in their
    winds.

    Args:
        rows: The number of rows of the grid.
        columns: The number of columns. The last has no wind.
        environments: The number of environments.
        seed: The seed for the winds and the logs.
        winds: By environment, the wind in each column. These replace the random winds, and set
            `columns` and `environments`.
        goal: The goal's row and column. By default it is halfway down and three quarters across.
        noise: The share of an expert's moves that are random. The others follow a shortest path.
        discount: The discount factor γ.
        episodes: The number of episodes to log in each environment. By default nothing is logged,
            and the experts' exact policies are given.
        steps: The number of steps in a logged episode.

    Returns:
        The problem, with no ε set.

    Raises:
        InputError: If an argument is out of range, or the problem would be too large.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.windy(rows=3, columns=4, environments=2)
        >>> list(problem.environments), len(problem.states), list(problem.actions)
        (['world1', 'world2'], 12, ['up', 'down', 'left', 'right'])
    """
    if winds is not None:
        columns, environments = max(map(len, winds.values()), default=0), len(winds)
    cells = count("rows", rows) * count("columns", columns)
    rng = stream(seed, states=cells, actions=len(MOVES), environments=environments)
    if winds is None:
        drawn = np.searchsorted(_AT_MOST, rng.random((environments, columns)), "right")
        drawn[:, -1] = 0
        winds = {f"world{index}": wind for index, wind in enumerate(drawn, 1)}
    goal = (rows // 2, 3 * columns // 4) if goal is None else goal
    if not (0 <= goal[0] < rows and 0 <= goal[1] < columns):
        raise InputError(f"the goal {goal} must be in the grid of {rows} x {columns} cells")
    if min(map(len, winds.values())) < columns:
        raise InputError("the winds must all have the same length")
    if number("noise", noise) > 1:
        raise InputError(f"noise must be at most 1; got {noise!r}")
    worlds = {name: _world(wind, rows, goal, noise) for name, wind in winds.items()}
    states = [f"r{row}c{column}" for row, column in np.ndindex(rows, columns)]
    problem = Problem(worlds, discount, states=states, actions=MOVES)
    return demonstrated(problem, episodes, steps, seed)


def _world(wind: Sequence[int], rows: int, goal: tuple[int, int], noise: float) -> Environment:
    """Make one gridworld. If moves tie, or none leads to the goal, the expert takes the first."""
    shape, size = (rows, len(wind)), rows * len(wind)
    row, column = np.indices(shape).reshape(2, -1, 1)
    down, right = np.transpose(list(MOVES.values()))
    blown = row + down - np.take(wind, column)
    after = np.ravel_multi_index((blown, column + right), shape, "clip")
    home = np.ravel_multi_index(goal, shape)
    after[home] = home
    transitions = sp.eye_array(size, format="csr")[after.ravel()]
    backward = transitions.T @ sp.kron(sp.eye_array(size), np.ones((len(MOVES), 1)))
    distance = dijkstra(sp.csr_array(backward), indices=home, unweighted=True)
    shortest = np.eye(len(MOVES))[distance[after].argmin(axis=1)]
    policy = (1 - noise) * shortest + noise / len(MOVES)
    return Environment(transitions, np.full(size, 1 / size), policy=policy)
