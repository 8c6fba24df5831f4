"""Scoring and simulating policies. Nothing here needs a Pyomo model or a solver."""

from pycal.evaluation.episodes import simulate
from pycal.evaluation.scores import Evaluation, evaluate, optimal_policy
from pycal.mdp.visit_bounds import paper_bounds, tight_bounds

__all__ = ["Evaluation", "evaluate", "optimal_policy", "paper_bounds", "simulate", "tight_bounds"]
