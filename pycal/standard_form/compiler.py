"""The compiler, which turns a Pyomo model into a `Program`."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.component import ActiveComponent
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from pycal._utils.deadline import check_deadline
from pycal.blocks.algebra import present_values, without_gc
from pycal.errors import InputError
from pycal.standard_form.folding import folded
from pycal.standard_form.program import FEASIBLE, Products, Program

_NO_OBJECTIVE = SimpleNamespace(name="the objective", expr=0, sense=pyo.minimize)


def the_objective(model: Any, required: bool = True) -> Any:
    """Return the model's one active objective, and refuse components that would be ignored."""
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
    model: pyo.Block,
    first: Iterable[VarData] = (),
    without: Iterable[ConstraintData] = (),
    merge: bool = True,
) -> Program:
    """Compile the active components of a Pyomo model into sparse arrays.

    Fixed variables become constants, and an objective that is maximised is negated.

    Args:
        model: Any Pyomo model with at most one active objective.
        first: Variables that are to be the first columns, in this order.
        without: Constraints to leave out.
        merge: Whether constraints with the same body become one row. That turns two opposite
            inequalities, which leave a solver no interior, into one equation.

    Returns:
        The program, whose starting point is the values that the variables hold now.

    Raises:
        InputError: If an expression cannot be evaluated, if there are several objectives, or if the
            model has a component or a domain that a program cannot hold, such as a disjunction.
    """
    builder, left_out = _Builder(merge), set(map(id, without))
    for variable in first:
        builder.column_of(variable)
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
    """Return the lower and upper bounds of variables. Both are the value of a fixed variable."""
    bounds = [(each.value,) * 2 if each.fixed else each.bounds for each in variables]
    lower, upper = np.array(bounds, dtype=float).reshape(-1, 2).T  # NaN where there is none
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)


def _exceeds(value: float, limit: float) -> bool:
    """Return whether a value exceeds a limit by more than rounding in a user's figures can."""
    return value > limit + (FEASIBLE * min(abs(value), abs(limit)) or 1e-9)


class _Builder:
    """The arrays of a program, while its rows are added one at a time."""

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

    def column_of(self, variable: Any) -> int:
        column = self.column.setdefault(id(variable), len(self.variables))
        if column == len(self.variables):
            self.variables.append(variable)
        return column

    def add(self, component: Any) -> None:
        """Add a row. The first row is the objective, and the later ones are constraints."""
        if row := len(self.rows):
            lower, body, upper = component.to_bounded_expression(evaluate_bounds=True)
        else:
            lower, body, upper = None, component.expr * int(component.sense), None
        terms = generate_standard_repn(body, quadratic=True)
        constant = float(terms.constant)
        if not math.isfinite(constant + sum(terms.linear_coefs) + sum(terms.quadratic_coefs)):
            raise ValueError("a coefficient is not a finite number")
        sides = -math.inf if lower is None else lower, math.inf if upper is None else upper
        lower, upper = sides[0] - constant, sides[1] - constant
        columns = tuple(map(self.column_of, terms.linear_vars))
        pairs = tuple((self.column_of(x), self.column_of(y)) for x, y in terms.quadratic_vars)
        if row == 0:
            self.offset = constant
        elif terms.is_constant():
            self.contradiction |= _exceeds(sides[0], constant) or _exceeds(constant, sides[1])
            return
        elif terms.nonlinear_expr is None and self.merge:
            key = columns, tuple(terms.linear_coefs), pairs, tuple(terms.quadratic_coefs)
            first = self.bodies.setdefault(key, row)
            if first != row:
                owners = self.sides.setdefault(id(self.rows[first]), [self.rows[first]] * 2)
                owners[0] = component if lower > self.bounds[first][0] else owners[0]
                owners[1] = component if upper < self.bounds[first][1] else owners[1]
                lower, upper = max(lower, self.bounds[first][0]), min(upper, self.bounds[first][1])
                self.contradiction |= _exceeds(lower, upper)
                self.bounds[first] = [min(lower, upper), upper]
                return
        if terms.nonlinear_expr is not None:
            self.general[row] = folded(terms.nonlinear_expr)
            for variable in identify_variables(terms.nonlinear_expr, include_fixed=False):
                self.column_of(variable)
        self.rows.append(component)
        self.bounds.append([lower, upper])
        self.indices += columns
        self.data += terms.linear_coefs
        self.indptr.append(len(self.data))
        self.products += ((row, *p, w) for p, w in zip(pairs, terms.quadratic_coefs, strict=True))

    def finish(self, model: Any) -> Program:
        integer = np.array([not each.is_continuous() for each in self.variables], dtype=bool)
        for variable in compress(self.variables, integer):
            if not variable.is_integer():
                raise InputError(f"{variable.name} must be continuous, integer or binary")
        lower, upper = limits(self.variables)
        lower[integer] = np.ceil(lower[integer] - 1e-9)
        upper[integer] = np.floor(upper[integer] + 1e-9)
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
