"""The windy gridworlds of Aravind, Chatterjee and Cherukuri (2023).

An agent walks a 7 x 10 grid to a goal, while each column's wind pushes it upward. The paper states
neither its discount nor its experts: here the discount is 0.99 and the experts are optimal.

    pycal solve models/windy_gridworld.py --epsilon 0.2
"""

import numpy as np
import scipy.sparse as sp

import pycal

WINDS = {
    "world1": [0, 0, 0, 1, 1, 1, 2, 2, 1, 0],
    "world2": [1, 1, 0, 0, 0, 2, 0, 0, 1, 0],
    "world3": [0, 1, 0, 1, 2, 0, 1, 1, 1, 0],
    "world4": [0, 0, 1, 1, 2, 2, 0, 0, 1, 0],
}
UNSEEN = {
    "world5": [0, 0, 1, 1, 1, 1, 0, 0, 1, 0],
    "world6": [1, 1, 2, 2, 1, 1, 0, 0, 2, 0],
}
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
GOAL = "r3c7"


def successors(wind, rows=7, goal=(3, 7)):
    """The next cell [cell, move]. Cells are numbered row by row, and nobody leaves the goal."""
    shape = (rows, len(wind))
    row, column = np.indices(shape).reshape(2, -1, 1)
    down, right = np.transpose(list(MOVES.values()))
    target = (row + down - np.take(wind, column), column + right)
    after = np.ravel_multi_index(target, shape, mode="clip")
    home = np.ravel_multi_index(goal, shape)
    after[home] = home
    return after


def shortest_paths(after, home):
    """The policy that reaches the cell `home` soonest. Ties go to the first move."""
    steps, previous = np.where(np.arange(len(after)) == home, 0, np.inf), None
    while not np.array_equal(steps, previous):
        steps, previous = np.minimum(steps, 1 + steps[after].min(axis=1)), steps
    return np.eye(len(MOVES))[steps[after].argmin(axis=1)]


def build(winds=WINDS, rows=7, goal=(3, 7), discount=0.99):
    columns = len(next(iter(winds.values())))
    cells = [f"r{row}c{column}" for row in range(rows) for column in range(columns)]
    worlds = {}
    for name, wind in winds.items():
        after = successors(wind, rows, goal)
        worlds[name] = pycal.Environment(
            transitions=sp.eye_array(len(cells), format="csr")[after.ravel()],
            initial=np.full(len(cells), 1 / len(cells)),
            policy=shortest_paths(after, goal[0] * columns + goal[1]),
        )
    return pycal.Problem(worlds, discount, states=cells, actions=MOVES)
