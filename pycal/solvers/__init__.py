"""Solvers behind one contract. Nothing outside this package knows their quirks."""

from pycal.solvers.base import SOLVERS, Solver
from pycal.solvers.external import find_solver, installed_solvers
from pycal.solvers.highs import Highs
from pycal.solvers.ipopt import Ipopt
from pycal.solvers.pyomo_ipopt import PyomoIpopt
from pycal.solvers.scip import Scip
from pycal.standard_form.compiler import compile_model
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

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
    "StopReason",
    "compile_model",
    "find_solver",
    "installed_solvers",
]
