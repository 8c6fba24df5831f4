"""Machine replacement in three plants, whose machines wear at different rates.

Each month a machine runs, at a cost that grows with its wear, or is replaced. Each plant's foreman
replaces it from a certain wear onward.

    pycal solve models/machine_replacement.py --epsilon 0.2
"""

import numpy as np

import pycal

LEVELS = 10
PLANTS = {  # the chance of wearing one level in a month, and the level at which to replace
    "coast": (0.6, 4),
    "inland": (0.3, 6),
    "mountain": (0.15, 7),
}


def plant(rate, threshold):
    wear = np.arange(LEVELS)
    run = (1 - rate) * np.eye(LEVELS) + rate * np.eye(LEVELS)[np.minimum(wear + 1, LEVELS - 1)]
    replace = np.tile(run[0], (LEVELS, 1))
    return pycal.Environment(
        transitions=np.stack([run, replace], axis=1),
        initial=wear == 0,
        policy=np.column_stack([wear < threshold, wear >= threshold]),
    )


def build():
    plants = {name: plant(*settings) for name, settings in PLANTS.items()}
    states = [f"wear{level}" for level in range(LEVELS)]
    return pycal.Problem(plants, discount=0.95, states=states, actions=["run", "replace"])
