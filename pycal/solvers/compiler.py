"""From a Pyomo model to a `Program`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import couplings
from pycal.blocks.seal import first_edited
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
def compile_model(model: Any, first: Iterable[Any] = ()) -> Program:
    """The active part of a model. Fixed variables are constants, and a maximum is negated.

    Constraints with the same body become one row. At ε = 0 that turns the two centrality
    inequalities into one equation, which solvers need. Those equations that the others imply
    are left out, as Ipopt refuses more equations than variables.

    Args:
        model: Any Pyomo model with one objective.
        first: Variables that are to be the first columns, in this order.
    """
    objective = the_objective(model)
    implied = {id(row) for coupling in couplings(model) for row in coupling.implied_rows()}
    if implied and first_edited(model):
        implied = set()
    builder = _Builder()
    for variable in first:
        builder.place(variable)
    builder.add(objective, objective.expr * int(objective.sense), -np.inf, np.inf)
    for row in model.component_data_objects(pyo.Constraint, active=True):
        if id(row) in implied:
            continue
        lower, body, upper = row.to_bounded_expression(evaluate_bounds=True)
        builder.add(
            row, body, -np.inf if lower is None else lower, np.inf if upper is None else upper
        )
    return builder.finish(model)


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
        lower, upper = (
            np.array([(v.value,) * 2 if v.fixed else v.bounds for v in self.variables], float)
            .reshape(-1, 2)
            .T
        )
        lower, upper = (
            np.where(np.isnan(lower), -np.inf, lower),
            np.where(np.isnan(upper), np.inf, upper),
        )
        shape = (len(self.rows), len(self.variables))
        matrix = sp.csr_array((self.data, self.indices, self.indptr), shape=shape, dtype=float)
        matrix.sort_indices()
        terms = np.array(self.products, dtype=float).reshape(-1, 4).T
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
            Products(*terms[:3].astype(int), terms[3]),  # type: ignore[call-arg]
            self.general,
            self.offset,
            self.contradiction or bool((lower > upper).any() or (row_lower > row_upper).any()),
        )
