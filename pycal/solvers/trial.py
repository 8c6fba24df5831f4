"""A tiny solve, which checks that a solver starts."""

import pyomo.environ as pyo

from pycal.solvers.base import Solver
from pycal.standard_form.compiler import compile_model
from pycal.standard_form.outcome import Budget


def try_out(solver: Solver) -> None:
    """Load a solver's library, and let it refuse any option that it does not know."""
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(2), bounds=(0, 1))
    model.row = pyo.Constraint(expr=model.x[0] + model.x[1] >= 1)
    model.objective = pyo.Objective(expr=model.x[0] + 2 * model.x[1])
    solver.solve(compile_model(model), Budget().at_most(10))
