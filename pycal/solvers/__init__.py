"""The solvers, behind one interface. No other package depends on how a particular solver behaves.

`compile_model` turns a Pyomo model into a `Program`. `Solver.solve` takes a program and a `Budget`,
and returns an `Outcome`. To add a solver, subclass `Solver` and decorate the class with
`SOLVERS.register`, after which its name can be given as `solver=`.
"""

from pycal.solvers.base import SOLVERS, Solver
from pycal.solvers.external import find_solver, installed_solvers
from pycal.solvers.highs import Highs
from pycal.solvers.ipopt import Ipopt
from pycal.solvers.registration import register_ipopt
from pycal.solvers.scip import Scip
from pycal.standard_form.compiler import compile_model
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

register_ipopt()

__all__ = [
    "SOLVERS",
    "Budget",
    "Highs",
    "Ipopt",
    "Outcome",
    "Program",
    "Scip",
    "Solver",
    "StopReason",
    "compile_model",
    "find_solver",
    "installed_solvers",
]
