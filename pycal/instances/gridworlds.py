"""Windy gridworlds, after Aravind, Chatterjee and Cherukuri (2023)."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from pycal.data import Environment, Problem
from pycal.errors import InputError, count, number
from pycal.instances.drawing import demonstrated, stream

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_AT_MOST = 0.5, 0.85  # the chances that a column's wind is at most 0 and at most 1; the most is 2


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
    """An agent walks from any cell to a goal and stays, while each column's wind pushes it up.

    Args:
        rows: Of the grid.
        columns: Likewise. The last has no wind.
        environments: How many worlds.
        seed: For the winds and the logs.
        winds: By world, the wind in each column, in place of drawn ones and of those two sizes.
        goal: Its row and column; by default halfway down, and three quarters across.
        noise: The share of an expert's moves that are random. The others take a shortest path.
        discount: γ.
        episodes: How many to log in each world. Without it, the experts are exact.
        steps: The length of an episode.
    """
    if winds is not None:
        columns, environments = max(map(len, winds.values()), default=0), len(winds)
    cells = count("rows", rows) * count("columns", columns)
    rng = stream(seed, states=cells, actions=len(MOVES), environments=environments)
    if winds is None:
        drawn = np.searchsorted(_AT_MOST, rng.random((environments, columns)), "right")
        drawn[:, -1] = 0
        winds = {f"world{place + 1}": wind for place, wind in enumerate(drawn)}
    goal = (rows // 2, 3 * columns // 4) if goal is None else goal
    if not (0 <= goal[0] < rows and 0 <= goal[1] < columns):
        raise InputError(
            f"the goal {goal} must be in the grid of {rows} rows and {columns} columns"
        )
    if min(map(len, winds.values())) < columns:
        raise InputError("the winds must all have the same length")
    if number("noise", noise) > 1:
        raise InputError(f"noise must be at most 1; got {noise!r}")
    worlds = {name: _world(wind, rows, goal, noise) for name, wind in winds.items()}
    states = [f"r{row}c{column}" for row, column in np.ndindex(rows, columns)]
    return demonstrated(
        Problem(worlds, discount, states=states, actions=MOVES), episodes, steps, seed
    )


def _world(wind: Sequence[int], rows: int, goal: tuple[int, int], noise: float) -> Environment:
    """Of equally short paths, and where none leads to the goal, the expert takes the first move."""
    shape, size = (rows, len(wind)), rows * len(wind)
    row, column = np.indices(shape).reshape(2, -1, 1)
    down, right = np.transpose(list(MOVES.values()))
    after = np.ravel_multi_index(
        (row + down - np.take(wind, column), column + right), shape, "clip"
    )
    home = np.ravel_multi_index(goal, shape)
    after[home] = home
    transitions = sp.eye_array(size, format="csr")[after.ravel()]
    backward = transitions.T @ sp.kron(sp.eye_array(size), np.ones((len(MOVES), 1)))
    distance = dijkstra(sp.csr_array(backward), indices=home, unweighted=True)
    shortest = np.eye(len(MOVES))[distance[after].argmin(axis=1)]
    policy = (1 - noise) * shortest + noise / len(MOVES)
    return Environment(transitions, np.full(size, 1 / size), policy=policy)
