"""The slippery 16 x 16 grid of Kamoutsi, Banjac and Lygeros (2021), Appendix E.

A move goes as intended with probability 0.7, and each other way with 0.1. There are five random
cost features, and the expert is optimal for the first. The paper states no discount.

    pycal solve models/slippery_grid.py
"""

import numpy as np

import pycal
from pycal.evaluation import optimal_policy

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def build(seed=0, side=16, discount=0.9):
    size = side * side
    cells = np.indices((side, side)).reshape(2, -1, 1) + np.transpose(list(MOVES.values()))[:, None]
    neighbours = np.eye(size)[np.ravel_multi_index(tuple(cells), (side, side), mode="clip")]
    transitions = (0.6 * np.eye(4) + 0.1) @ neighbours
    costs = np.random.default_rng(seed).choice([0, -1, 1], (size, 5), p=[0.8, 0.1, 0.1])

    def problem(expert):
        return pycal.Problem(
            {"grid": pycal.Environment(transitions, np.full(size, 1 / size), policy=expert)},
            discount,
            epsilon=1,
            features=costs.repeat(4, axis=0),
            cost_class="simplex",
            states=[f"r{row}c{column}" for row, column in np.ndindex(side, side)],
            actions=MOVES,
        )

    grid = problem(np.full((size, 4), 0.25)).first
    expert, _ = optimal_policy(grid, costs[:, [0] * 4])
    return problem(expert)
