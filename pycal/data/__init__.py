"""What users hold: problems and results, and the immutable values that they are made of."""

from pycal.data.conflict import Conflict
from pycal.data.objective import OBJECTIVES, Objective
from pycal.data.problem import Problem
from pycal.data.result import Result
from pycal.data.solution import Bound, Candidate, Solution
from pycal.data.statistics import Statistics
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.state_encoding import Layout
from pycal.mdp.cost_class import COST_CLASSES, CostClass, Shortfall
from pycal.mdp.dynamics import Dynamics, Endings
from pycal.mdp.environment import Environment
from pycal.mdp.mdp import Evidence, Mdp

__all__ = [
    "COST_CLASSES",
    "OBJECTIVES",
    "Bound",
    "Candidate",
    "Conflict",
    "CostClass",
    "Demonstrations",
    "Dynamics",
    "Endings",
    "Environment",
    "Evidence",
    "Layout",
    "Mdp",
    "Objective",
    "Problem",
    "Result",
    "Shortfall",
    "Solution",
    "Statistics",
]
