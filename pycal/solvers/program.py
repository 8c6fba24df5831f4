"""A Pyomo model as arrays, which is what the solvers take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables
from pyomo.repn import generate_standard_repn

from pycal.blocks.algebra import set_values, without_gc
from pycal.blocks.centrality import couplings
from pycal.blocks.seal import first_edited
from pycal.errors import InputError

FEASIBLE = 1e-6
"""The largest violation of a model's constraints that counts as none."""

_DUAL_NOISE = 2e-7


class Products(NamedTuple):
    """The terms weight · x[left] · x[right], each in one row."""

    row: np.ndarray
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray


class Cones(NamedTuple):
    """The rows x[side]² ≤ x[first] · x[second], with both factors at least 0."""

    row: np.ndarray
    side: np.ndarray
    first: np.ndarray
    second: np.ndarray


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise `offset` + row 0, with the other rows and the variables within their bounds.

    A row is the sum of its linear part in `matrix`, its `products`, and its Pyomo expression in
    `general`. Row 0 has no bounds. `contradiction` says that a row without variables fails.
    """

    model: Any
    variables: list[Any]
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    rows: list[Any]
    row_lower: np.ndarray
    row_upper: np.ndarray
    matrix: sp.csr_array
    products: Products
    general: dict[int, Any]
    offset: float
    contradiction: bool

    @cached_property
    def cost(self) -> np.ndarray:
        """The linear part of the objective."""
        return self.matrix[[0]].toarray().ravel()

    @cached_property
    def nonlinear(self) -> np.ndarray:
        """Which rows are not linear."""
        return np.isin(np.arange(len(self.rows)), [*np.unique(self.products.row), *self.general])

    @cached_property
    def cones(self) -> Cones:
        """The nonlinear rows that are rotated second-order cones."""
        row, left, right, weight = self.products
        plain = (np.diff(self.matrix.indptr) == 0) & (self.row_upper == 0)
        plain &= (self.row_lower == -np.inf) & (np.bincount(row, minlength=len(plain)) == 2)
        plain[list(self.general)] = False
        positive = (self.lower[left] >= 0) & (self.lower[right] >= 0)
        square = np.flatnonzero(plain[row] & (left == right) & (weight == 1))
        other = np.flatnonzero(plain[row] & (left != right) & (weight == -1) & positive)
        rows, i, j = np.intersect1d(row[square], row[other], return_indices=True)
        return Cones(rows, left[square[i]], left[other[j]], right[other[j]])

    @property
    def kinds(self) -> set[str]:
        """What a solver must be able to take: `linear`, `integer`, `conic` and `nonlinear`."""
        cones = len(self.cones.row)
        present = True, self.integer.any(), cones, self.nonlinear.sum() > cones
        names = "linear", "integer", "conic", "nonlinear"
        return {name for name, found in zip(names, present, strict=True) if found}

    @property
    def size(self) -> dict[str, int]:
        """The numbers of variables, constraints and nonzeros."""
        nonzeros = self.matrix.nnz + len(self.products.row)
        counts = len(self.variables), len(self.rows) - 1, nonzeros
        return dict(zip(("variables", "constraints", "nonzeros"), counts, strict=True))

    def values(self) -> np.ndarray:
        """The variables' present values; those without one are as near to 0 as they can be."""
        return np.clip([each.value or 0.0 for each in self.variables], self.lower, self.upper)

    def load(self, point: np.ndarray) -> None:
        """Give a point's values to the model's variables."""
        set_values(self.variables, np.where(self.integer, point.round(), point))

    def activity(self, point: np.ndarray) -> np.ndarray:
        """The value of each row, the objective included; NaN where it is undefined."""
        row, left, right, weight = self.products
        values = self.matrix @ point
        values += np.bincount(row, weight * point[left] * point[right], len(values))
        values[0] += self.offset
        if self.general:
            before = [each.value for each in self.variables]
            set_values(self.variables, point)
            for place, expression in self.general.items():
                try:
                    values[place] += float(expression())
                except (ArithmeticError, ValueError, TypeError):
                    values[place] = np.nan
            set_values(self.variables, before)
        return values

    def objective_at(self, point: np.ndarray) -> float | None:
        """The objective, if the point is feasible."""
        values = self.activity(point)
        excesses = (
            *(self.row_lower - values, values - self.row_upper),
            *(self.lower - point, point - self.upper, np.abs(point - point.round())[self.integer]),
        )
        feasible = not self.contradiction and (np.concatenate(excesses) <= FEASIBLE).all()
        return float(values[0]) if feasible else None

    def convex_part(self) -> "Program | None":
        """The relaxation without integrality, and without rows that are neither linear nor cones.

        There is none if the objective is nonlinear.
        """
        if self.nonlinear[0]:
            return None
        keep = ~self.nonlinear
        keep[self.cones.row] = True
        return replace(self.with_rows(keep), integer=np.zeros_like(self.integer))

    def with_rows(self, keep: np.ndarray) -> "Program":
        """The relaxation that has only the rows marked in `keep`."""
        place = keep.cumsum() - 1
        row, *terms = (part[keep[self.products.row]] for part in self.products)
        return replace(
            self,
            rows=[each for each, kept in zip(self.rows, keep, strict=True) if kept],
            row_lower=self.row_lower[keep],
            row_upper=self.row_upper[keep],
            matrix=self.matrix[keep],
            products=Products(place[row], *terms),
            general={int(place[i]): each for i, each in self.general.items() if keep[i]},
        )


def dual_bound(
    cost: np.ndarray,
    matrix: sp.sparray,
    rows: tuple[np.ndarray, np.ndarray],
    columns: tuple[np.ndarray, np.ndarray],
    duals: np.ndarray,
    point: np.ndarray,
) -> float | None:
    """What row duals prove about an LP by weak duality, however the solver came by them.

    A reduced cost that leans on an infinite bound proves nothing, unless it is rounding noise.
    That is charged at the size of the variable in `point`.
    """
    side = np.where(duals > 0, *rows)
    duals = np.where(np.isfinite(side), duals, 0)
    reduced = cost - matrix.T @ duals
    limit = np.where(reduced > 0, *columns)
    finite = np.isfinite(limit)
    noise = np.abs(reduced[~finite])
    if not (noise <= _DUAL_NOISE).all():
        return None
    bound = duals @ np.where(duals != 0, side, 0) + reduced[finite] @ limit[finite]
    bound -= noise @ np.abs(point[~finite])
    return float(bound) if np.isfinite(bound) else None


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
