"""From a Pyomo model to a `Program`."""

import math
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from pycal._utils.deadline import check_deadline
from pycal.blocks.algebra import present_values, without_gc
from pycal.errors import InputError
from pycal.standard_form.program import FEASIBLE, Products, Program

_NO_OBJECTIVE = SimpleNamespace(name="the objective", expr=0, sense=pyo.minimize)


def the_objective(model: Any, required: bool = True) -> Any:
    """The model's one active objective, after refusing components that would be ignored."""
    for kind in model.collect_ctypes(active=True):
        understood = kind in (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)
        if issubclass(kind, ActiveComponent) and not understood:
            raise InputError(
                f"the model has an active {kind.__name__}; state it with constraints and binary "
                "variables, by hand or by one of Pyomo's transformations"
            )
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if not objectives and not required:
        return _NO_OBJECTIVE
    if len(objectives) != 1:
        names = ", ".join(each.name for each in objectives) or "none"
        raise InputError(f"the model needs one active objective, and has: {names}")
    return objectives[0]


@without_gc
def compile_model(
    model: Any, first: Iterable[Any] = (), without: Iterable[Any] = (), merge: bool = True
) -> Program:
    """The active part of a model. Fixed variables are constants, and a maximum is negated.

    Args:
        model: Any Pyomo model with at most one objective.
        first: Variables that are to be the first columns, in this order.
        without: Constraints to leave out.
        merge: Whether constraints with the same body become one row. That turns two opposite
            inequalities, which leave a solver no interior, into one equation.
    """
    builder, left_out = _Builder(merge), set(map(id, without))
    for variable in first:
        builder.place(variable)
    rows = model.component_data_objects(pyo.Constraint, active=True)
    for row in (the_objective(model, required=False), *rows):
        check_deadline()
        try:
            if id(row) not in left_out:
                builder.add(row)
        except (ArithmeticError, ValueError, TypeError) as error:
            raise InputError(f"{row.name} cannot be evaluated: {error}") from error
    program = builder.finish(model)
    largest = np.abs(np.append(program.cost, program.products.weight[program.products.row == 0]))
    return program.in_units(program.units, largest.max(initial=0) or 1.0)


def limits(variables: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper bounds of variables; for a fixed one, its value."""
    bounds = [(each.value,) * 2 if each.fixed else each.bounds for each in variables]
    lower, upper = np.array(bounds, dtype=float).reshape(-1, 2).T  # NaN where there is none
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)


def _exceeds(value: float, limit: float) -> bool:
    """Whether one number is above another by more than rounding in a user's figures explains."""
    return value > limit + (FEASIBLE * min(abs(value), abs(limit)) or 1e-9)


class _Builder:
    def __init__(self, merge: bool) -> None:
        self.merge = merge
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
        self.sides: dict[int, list[Any]] = {}
        self.offset, self.contradiction = 0.0, False

    def place(self, variable: Any) -> int:
        column = self.column.setdefault(id(variable), len(self.variables))
        if column == len(self.variables):
            self.variables.append(variable)
        return column

    def add(self, component: Any) -> None:
        """Add the objective if it is the first row, and else a constraint."""
        if row := len(self.rows):
            lower, body, upper = component.to_bounded_expression(evaluate_bounds=True)
        else:
            lower, body, upper = None, component.expr * int(component.sense), None
        parts = generate_standard_repn(body, quadratic=True)
        constant = float(parts.constant)
        if not math.isfinite(constant + sum(parts.linear_coefs) + sum(parts.quadratic_coefs)):
            raise ValueError("a coefficient is not a finite number")
        sides = -math.inf if lower is None else lower, math.inf if upper is None else upper
        lower, upper = sides[0] - constant, sides[1] - constant
        columns = tuple(map(self.place, parts.linear_vars))
        pairs = tuple((self.place(x), self.place(y)) for x, y in parts.quadratic_vars)
        if row == 0:
            self.offset = constant
        elif parts.is_constant():
            self.contradiction |= _exceeds(sides[0], constant) or _exceeds(constant, sides[1])
            return
        elif parts.nonlinear_expr is None and self.merge:
            key = columns, tuple(parts.linear_coefs), pairs, tuple(parts.quadratic_coefs)
            twin = self.bodies.setdefault(key, row)
            if twin != row:
                owners = self.sides.setdefault(id(self.rows[twin]), [self.rows[twin]] * 2)
                owners[0] = component if lower > self.bounds[twin][0] else owners[0]
                owners[1] = component if upper < self.bounds[twin][1] else owners[1]
                lower, upper = max(lower, self.bounds[twin][0]), min(upper, self.bounds[twin][1])
                self.contradiction |= _exceeds(lower, upper)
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
        lower, upper = limits(self.variables)
        lower[integer], upper[integer] = (
            np.ceil(lower[integer] - 1e-9),
            np.floor(upper[integer] + 1e-9),
        )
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
            np.ones(len(self.variables)),
            np.ones((3, len(self.rows))),
            self.sides,
        )
