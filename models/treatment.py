"""A course of treatment over six visits, in three clinics whose patients respond differently.

At each visit the doctor waits or treats. The course ends with recovery, or after the last visit, so
nothing need be discounted. The visit is part of the state, which lets a policy change with it.

    pycal solve models/treatment.py --epsilon 0.2
"""

from itertools import product

import numpy as np

import pycal

VISITS, GRADES = 6, ("mild", "moderate", "severe")
WORSENS = 0.3  # the chance of getting one grade worse while waiting
CLINICS = {  # the chance that treatment gains a grade, and the first visit that treats each grade
    "city": (0.7, (4, 1, 0)),
    "rural": (0.5, (6, 2, 0)),
    "university": (0.8, (2, 0, 0)),
}


def clinic(response, first_visit):
    size = len(GRADES)
    worse = np.eye(size)[np.minimum(np.arange(size) + 1, size - 1)]
    wait = (1 - WORSENS) * np.eye(size) + WORSENS * worse
    treat = (1 - response) * np.eye(size) + response * np.eye(size, k=-1)  # mild patients recover
    next_visit = np.eye(VISITS, k=1)
    transitions = np.stack([np.kron(next_visit, each) for each in (wait, treat)], axis=1)
    treats = np.greater_equal.outer(np.arange(VISITS), first_visit).ravel()
    return pycal.Environment(
        transitions,
        initial=np.kron(np.eye(VISITS)[0], [0.5, 0.3, 0.2]),
        policy=np.column_stack([~treats, treats]),
        terminated=1 - transitions.sum(axis=2),
    )


def build():
    return pycal.Problem(
        {name: clinic(*settings) for name, settings in CLINICS.items()},
        discount=1,
        states=[f"visit{visit + 1} {grade}" for visit, grade in product(range(VISITS), GRADES)],
        actions=["wait", "treat"],
    )
