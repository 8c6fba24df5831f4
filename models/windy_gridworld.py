"""The windy gridworlds of Aravind, Chatterjee and Cherukuri (2023).

An agent walks a 7 x 10 grid to a goal, while each column's wind pushes it upward. The paper states
neither its discount nor its experts: here the discount is 0.99 and the experts are optimal.

    pycal solve models/windy_gridworld.py --epsilon 0.2
"""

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
GOAL = "r3c7"


def build(winds=WINDS, rows=7, goal=(3, 7), discount=0.99):
    return pycal.instances.windy(rows, winds=winds, goal=goal, discount=discount)
