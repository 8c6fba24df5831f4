"""From a Pyomo model to a `Program`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from pycal.blocks.algebra import present_values, set_values, without_gc
from pycal.errors import InputError
from pycal.solvers.program import FEASIBLE, Products, Program


def the_objective(model: Any) -> Any:
    """The model's one active objective, after refusing components that would be ignored."""
    for kind in model.collect_ctypes(active=True):
        understood = kind in (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)
        if issubclass(kind, ActiveComponent) and not understood:
            raise InputError(
                f"the model has an active {kind.__name__}; state it with constraints and binary "
                "variables, by hand or by one of Pyomo's transformations"
            )
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        names = ", ".join(each.name for each in objectives) or "none"
        raise InputError(f"the model needs one active objective, and has: {names}")
    return objectives[0]


@without_gc
def compile_model(model: Any, first: Iterable[Any] = (), without: Iterable[Any] = ()) -> Program:
    """The active part of a model. Fixed variables are constants, and a maximum is negated.

    Constraints with the same body become one row. That turns two opposite inequalities, which
    leave a solver no interior, into one equation.

    Args:
        model: Any Pyomo model with one objective.
        first: Variables that are to be the first columns, in this order.
        without: Constraints to leave out.
    """
    objective = the_objective(model)
    left_out = set(map(id, without))
    builder = _Builder()
    for variable in first:
        builder.place(variable)
    builder.add(objective, objective.expr * int(objective.sense), -np.inf, np.inf)
    for row in model.component_data_objects(pyo.Constraint, active=True):
        if id(row) not in left_out:
            lower, body, upper = row.to_bounded_expression(evaluate_bounds=True)
            lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
            builder.add(row, body, lower, upper)
    return builder.finish(model)


def compile_given(model: Any, variables: Sequence[Any], values: np.ndarray, **how: Any) -> Program:
    """What is left of a model once some of its variables have values. The model stays as it is.

    A value that its variable may not take is a contradiction.
    """
    lower, upper = _limits(variables)
    nearest = np.where([each.is_integer() for each in variables], values.round(), values)
    allowed = (np.abs(values - nearest.clip(lower, upper)) <= FEASIBLE).all()
    before, free = present_values(variables), [each for each in variables if not each.fixed]
    set_values(variables, values)
    try:
        for variable in free:
            variable.fixed = True
        program = compile_model(model, **how)
    finally:
        for variable in free:
            variable.fixed = False
        set_values(variables, before)
    known = dict(zip(map(id, variables), values.tolist(), strict=True))
    general = {row: replace_expressions(each, known) for row, each in program.general.items()}
    fails = program.contradiction or not allowed
    return replace(program, general=general, known=known, contradiction=fails)


def _limits(variables: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    bounds = [(each.value,) * 2 if each.fixed else each.bounds for each in variables]
    lower, upper = np.array(bounds, dtype=float).reshape(-1, 2).T  # NaN where there is none
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)


class _Builder:
    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.column: dict[int, int] = {}
        self.rows: list[Any] = []
        self.bounds: list[list[float]] = []
        self.indices: list[int] = []
        self.data: list[float] = []
        self.indptr = [0]
        self.products: list[tuple] = []
        self.general: dict[int, Any] = {}
        self.bodies: dict[tuple, int] = {}
        self.offset, self.contradiction = 0.0, False

    def place(self, variable: Any) -> int:
        column = self.column.setdefault(id(variable), len(self.variables))
        if column == len(self.variables):
            self.variables.append(variable)
        return column

    def add(self, component: Any, body: Any, lower: float, upper: float) -> None:
        parts = generate_standard_repn(body, quadratic=True)
        row, constant = len(self.rows), float(parts.constant)
        lower, upper = lower - constant, upper - constant
        columns = tuple(map(self.place, parts.linear_vars))
        pairs = tuple((self.place(x), self.place(y)) for x, y in parts.quadratic_vars)
        if row == 0:
            self.offset = constant
        elif parts.is_constant():
            self.contradiction |= not (lower <= FEASIBLE and upper >= -FEASIBLE)
            return
        elif parts.nonlinear_expr is None:
            key = columns, tuple(parts.linear_coefs), pairs, tuple(parts.quadratic_coefs)
            twin = self.bodies.setdefault(key, row)
            if twin != row:
                lower, upper = max(lower, self.bounds[twin][0]), min(upper, self.bounds[twin][1])
                self.contradiction |= lower > upper + FEASIBLE
                self.bounds[twin] = [min(lower, upper), upper]
                return
        if parts.nonlinear_expr is not None:
            self.general[row] = parts.nonlinear_expr
            for variable in identify_variables(parts.nonlinear_expr, include_fixed=False):
                self.place(variable)
        self.rows.append(component)
        self.bounds.append([lower, upper])
        self.indices += columns
        self.data += parts.linear_coefs
        self.indptr.append(len(self.data))
        self.products += ((row, *p, w) for p, w in zip(pairs, parts.quadratic_coefs, strict=True))

    def finish(self, model: Any) -> Program:
        integer = np.array([not each.is_continuous() for each in self.variables], dtype=bool)
        for place in np.flatnonzero(integer):
            if not self.variables[place].is_integer():
                name = self.variables[place].name
                raise InputError(f"{name} must be continuous, integer or binary")
        lower, upper = _limits(self.variables)
        shape = (len(self.rows), len(self.variables))
        matrix = sp.csr_array((self.data, self.indices, self.indptr), shape=shape, dtype=float)
        matrix.sort_indices()
        row, left, right, weight = np.array(self.products, dtype=float).reshape(-1, 4).T
        row_lower, row_upper = np.array(self.bounds, dtype=float).T
        return Program(
            model,
            self.variables,
            lower,
            upper,
            integer,
            self.rows,
            row_lower,
            row_upper,
            matrix,
            Products(row.astype(int), left.astype(int), right.astype(int), weight),
            self.general,
            self.offset,
            self.contradiction or bool((lower > upper).any() or (row_lower > row_upper).any()),
            present_values(self.variables),
        )
