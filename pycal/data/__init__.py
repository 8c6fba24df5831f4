"""Environments, problems and results: frozen, labelled, and checked once on entry."""

from pycal.data.cost_class import COST_CLASSES, CostClass, Shortfall
from pycal.data.demonstrations import Demonstrations
from pycal.data.dynamics import Dynamics, Endings
from pycal.data.environment import Environment
from pycal.data.mdp import Evidence, Mdp
from pycal.data.problem import Problem
from pycal.data.result import Result
from pycal.data.solution import Bound, Candidate, Solution

__all__ = [
    "COST_CLASSES",
    "Bound",
    "Candidate",
    "CostClass",
    "Demonstrations",
    "Dynamics",
    "Endings",
    "Environment",
    "Evidence",
    "Mdp",
    "Problem",
    "Result",
    "Shortfall",
    "Solution",
]
