"""The solution methods. Each is an object that carries its settings, for `pycal.solve`.

A method is a recipe. It hands policies to `Job.offer` and proved lower bounds to `Job.prove`. A
method of your own is a class with a `name` and a `run(job)`, and needs no change to pycal.

Inside pycal, a new method is a module of this package. A new way to find policies goes in
`heuristics`, and a new way to prove a lower bound in `bounds`. Both can use `subproblems` to run a
solver. The sizes and times by which a method chooses among them are in `tuning`.

Examples:
    >>> import numpy as np
    >>> import pycal
    >>> from pycal.methods import McCormick
    >>> stay = np.ones((1, 2, 1))  # one state and two actions
    >>> north = pycal.Environment(stay, [1], policy=[[1, 0]])
    >>> south = pycal.Environment(stay, [1], policy=[[0, 1]])
    >>> problem = pycal.Problem({"north": north, "south": south}, discount=0.9, epsilon=0.2)
    >>> result = pycal.solve(problem, "global")
    >>> result.status, round(result.objective, 3)
    ('optimal', 12.0)
    >>> pycal.solve(problem, McCormick(bounds="tight")).method
    'mccormick:bounds=tight'
"""

from pycal.engine.extensions import Additions
from pycal.engine.job import Job
from pycal.engine.method import METHODS, Method
from pycal.methods.auto import Auto
from pycal.methods.consensus.method import Consensus
from pycal.methods.direct import Direct
from pycal.methods.first_order import FirstOrder
from pycal.methods.global_ import Global
from pycal.methods.inner import Inner
from pycal.methods.local import Local
from pycal.methods.relaxation import McCormick, Relaxation

__all__ = [
    "METHODS",
    "Additions",
    "Auto",
    "Consensus",
    "Direct",
    "FirstOrder",
    "Global",
    "Inner",
    "Job",
    "Local",
    "McCormick",
    "Method",
    "Relaxation",
]
