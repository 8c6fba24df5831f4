"""Solvers behind one contract. Nothing outside this package knows their quirks."""

from pycal.solvers.base import SOLVERS, Solver
from pycal.solvers.compiler import compile_model
from pycal.solvers.external import find_solver, installed_solvers
from pycal.solvers.highs import Highs
from pycal.solvers.ipopt import Ipopt
from pycal.solvers.outcome import Budget, Outcome
from pycal.solvers.program import Program
from pycal.solvers.pyomo_ipopt import PyomoIpopt
from pycal.solvers.scip import Scip

__all__ = [
    "SOLVERS",
    "Budget",
    "Highs",
    "Ipopt",
    "Outcome",
    "Program",
    "PyomoIpopt",
    "Scip",
    "Solver",
    "compile_model",
    "find_solver",
    "installed_solvers",
]
