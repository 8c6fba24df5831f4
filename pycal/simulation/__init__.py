"""Apprenticeship learning from a simulator, by a stochastic primal-dual method.

The method is that of Kamoutsi, Banjac and Lygeros (2021), called "the paper" below. The paper
scales occupation measures and values by 1 − γ, and so does this package internally. Every score
that it returns is unnormalised, as everywhere in pycal.
"""

from pycal.simulation.features import Aggregation, Mixture, MixturePolicy, PairFeatures, per_state
from pycal.simulation.learning import Learned, learn
from pycal.simulation.saddle import SaddlePoint, SaddleProblem
from pycal.simulation.schedules import Adaptive, Paper, theorem_sizes
from pycal.simulation.scores import Regret, regret, rollouts
from pycal.simulation.task import Simulator, Task

__all__ = [
    "Adaptive",
    "Aggregation",
    "Learned",
    "Mixture",
    "MixturePolicy",
    "PairFeatures",
    "Paper",
    "Regret",
    "SaddlePoint",
    "SaddleProblem",
    "Simulator",
    "Task",
    "learn",
    "per_state",
    "regret",
    "rollouts",
    "theorem_sizes",
]
