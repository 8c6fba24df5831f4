"""The conversion of a `Program` to a Pyomo model, for the solvers that only Pyomo reaches."""

import math
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import replace_expressions

from pycal._utils.deadline import check_deadline
from pycal.blocks.algebra import linear_rows, without_gc
from pycal.standard_form.program import Program


@without_gc
def restate(program: Program) -> Any:
    """Return a model with the variables `x[column]` and the constraints `row[number]`, from 1."""
    model, start = pyo.ConcreteModel(), program.snapped(program.values())
    model.x = pyo.Var(range(len(program.variables)))
    x = list(model.x.values())
    for column, variable in enumerate(x):
        variable.domain = pyo.Integers if program.integer[column] else pyo.Reals
        variable.bounds = float(program.lower[column]), float(program.upper[column])
        variable.set_value(float(start[column]), skip_validation=True)
    bodies = [body if body.nargs() else 0 for body in linear_rows(program.matrix, x)]
    for row, left, right, weight in zip(*(part.tolist() for part in program.products), strict=True):
        bodies[row] = bodies[row] + weight * x[left] * x[right]
    renamed = dict(zip(map(id, program.variables), x, strict=True))
    for row, expression in program.general.items():
        bodies[row] = bodies[row] + replace_expressions(expression, renamed)

    model.objective = pyo.Objective(expr=bodies[0] + program.offset)
    model.row = pyo.Constraint(pyo.Any)
    for number, body in enumerate(bodies[1:], start=1):
        check_deadline()
        sides = float(program.row_lower[number]), float(program.row_upper[number])
        lower, upper = (side if math.isfinite(side) else None for side in sides)
        equation = lower is not None and lower == upper
        model.row[number] = body == lower if equation else (lower, body, upper)
    return model
