"""The class `Program`, which holds a Pyomo model as the arrays that solvers take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import replace_expressions
from pyomo.core.expr.numeric_expr import NumericValue

from pycal.blocks.algebra import set_values

FEASIBLE = 1e-6
"""The largest violation of a constraint that counts as none, as a share of its own size."""


class Products(NamedTuple):
    """The quadratic terms weight · x[left] · x[right], each with the row that it is in."""

    row: np.ndarray
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray


class Rows(NamedTuple):
    """The linear constraints lower ≤ matrix · x ≤ upper."""

    matrix: sp.csr_array
    lower: np.ndarray
    upper: np.ndarray


class Cones(NamedTuple):
    """The constraints x[side]² ≤ x[first] · x[second], in which both factors are at least 0."""

    row: np.ndarray
    side: np.ndarray
    first: np.ndarray
    second: np.ndarray


@dataclass(frozen=True, eq=False)
class Program:
    """An optimisation problem as sparse arrays, which `compile_model` makes from a Pyomo model.

    Each column is a variable. Row 0 is the objective, which is minimised, and each other row is a
    constraint. A row is the sum of its entries in `matrix`, `products` and `general`.

    A program is immutable, and solving it neither reads nor changes the values of the model's
    variables. Its tolerances are relative to `units` and `spans`.

    Attributes:
        model: The Pyomo model that was compiled.
        variables: The Pyomo variable of each column.
        lower: The lower bound of each column.
        upper: The upper bound of each column.
        integer: Whether each column is an integer.
        rows: The Pyomo objective, followed by the Pyomo constraint of each row.
        row_lower: The lower bound of each row. The objective has no bounds.
        row_upper: The upper bound of each row.
        matrix: The linear coefficients, `[row, column]`.
        products: The quadratic terms, as the arrays `row`, `left`, `right` and `weight`.
        general: Any other nonlinear terms, as a Pyomo expression for each row that has some.
        offset: The constant term of the objective.
        contradiction: Whether constants and bounds alone show that the program is infeasible.
        start: The starting value of each column, or NaN.
        units: The natural size of each column.
        spans: Three numbers for each row: its smallest continuous term when the columns have their
            natural sizes, its unit, and its largest such term.
        sides: Where constraints with the same body were merged into one row, the two that give its
            lower and upper bound, by the `id` of the row's entry in `rows`.
        known: The values of the variables that were substituted out, by their `id`.
    """

    model: pyo.Block
    variables: list[VarData]
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    rows: list[ConstraintData]
    row_lower: np.ndarray
    row_upper: np.ndarray
    matrix: sp.csr_array
    products: Products
    general: dict[int, NumericValue]
    offset: float
    contradiction: bool
    start: np.ndarray
    units: np.ndarray
    spans: np.ndarray
    sides: Mapping[int, list[ConstraintData]]
    known: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def _column(self) -> dict[int, int]:
        return {id(variable): column for column, variable in enumerate(self.variables)}

    @cached_property
    def _row(self) -> dict[int, int]:
        return {id(constraint): row for row, constraint in enumerate(self.rows)}

    def columns(self, variables: Iterable[VarData]) -> np.ndarray:
        """Find the columns of variables.

        Args:
            variables: Scalar variables of the model.

        Returns:
            The column of each variable, or -1 if it has none.
        """
        return np.array([self._column.get(id(each), -1) for each in variables], dtype=int)

    def rows_among(self, constraints: Iterable[ConstraintData]) -> np.ndarray:
        """Return a mask of the rows whose Pyomo constraint is one of these."""
        return np.isin(list(map(id, self.rows)), list(map(id, constraints)))

    def row_numbers(self, constraints: Iterable[ConstraintData]) -> np.ndarray:
        """Return the row of each Pyomo constraint, or -1 if it has none."""
        return np.array([self._row.get(id(each), -1) for each in constraints], dtype=int)

    @property
    def box(self) -> np.ndarray:
        """The bounds of the columns, as a new array `[lower or upper, column]`."""
        return np.array([self.lower, self.upper])

    @property
    def rhs(self) -> np.ndarray:
        """The right-hand sides of the rows, as a new array `[lower or upper, row]`."""
        return np.array([self.row_lower, self.row_upper])

    @cached_property
    def cost(self) -> np.ndarray:
        """The linear coefficients of the objective."""
        return self.matrix[[0]].toarray().ravel()

    @cached_property
    def nonlinear(self) -> np.ndarray:
        """A mask of the rows that are not linear."""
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

    @cached_property
    def nonconvex(self) -> np.ndarray:
        """A mask of the rows that are neither linear nor cones."""
        return self.nonlinear & ~np.isin(np.arange(len(self.rows)), self.cones.row)

    @property
    def kinds(self) -> set[str]:
        """What a solver must be able to take: `linear`, `integer`, `conic` and `nonlinear`."""
        present = True, self.integer.any(), len(self.cones.row), self.nonconvex.any()
        names = "linear", "integer", "conic", "nonlinear"
        return {name for name, found in zip(names, present, strict=True) if found}

    @property
    def size(self) -> dict[str, int]:
        """The numbers of variables, constraints and nonzeros."""
        size = {"variables": len(self.variables), "constraints": len(self.rows) - 1}
        return size | {"nonzeros": self.matrix.nnz + len(self.products.row)}

    @property
    def linear_rows(self) -> Rows:
        """The matrix and the bounds of all rows, in which nonlinear rows have no bounds."""
        unbounded = np.where(self.nonlinear, np.inf, 0)
        return Rows(self.matrix, self.row_lower - unbounded, self.row_upper + unbounded)

    def in_units(self, units: np.ndarray, objective_unit: float, added: Any = False) -> "Program":
        """Set the scale that tolerances are relative to.

        The unit of a row is the number nearest to 1 within its span. For a constraint that the user
        added it is the largest term, so that multiplying such a constraint changes nothing.

        Args:
            units: The natural size of each column.
            objective_unit: The natural size of the objective.
            added: A mask of the rows that the user added.

        Returns:
            A copy with new `units` and `spans`, and the same coefficients.
        """
        cells, (row, left, right, weight) = self.matrix.tocoo(), self.products
        general, smooth = np.array(list(self.general), dtype=int), ~self.integer[cells.col]
        linear = np.abs(cells.data) * units[cells.col]
        row = np.concatenate([cells.row[smooth], row, general])
        terms = linear[smooth], np.abs(weight) * units[left] * units[right], np.ones(len(general))
        size, most, whole = np.concatenate(terms), np.zeros(len(self.rows)), np.ones(len(self.rows))
        np.maximum.at(most, row, size)
        np.minimum.at(whole, cells.row[linear > 0], linear[linear > 0])
        most = np.where(most > 0, most, whole)  # a row with only integers is checked strictly
        least = most.copy()
        np.minimum.at(least, row[size > 0], size[size > 0])
        spans = np.array([least, np.where(added, most, np.clip(1, least, most)), most])
        spans[:, 0] = objective_unit
        return replace(self, units=units, spans=spans)

    def values(self) -> np.ndarray:
        """Make the starting point.

        Returns:
            A value for each column, within its bounds. One with no start is the nearest to 0.
        """
        return np.clip(np.nan_to_num(self.start), self.lower, self.upper)

    def starting_at(self, variables: Iterable[VarData], values: np.ndarray) -> "Program":
        """Set the starting point.

        Args:
            variables: Scalar variables of the model. Those that are not columns are ignored.
            values: A value for each of them. NaN leaves a starting value as it was.

        Returns:
            A copy with the new `start`.
        """
        columns, start = self.columns(variables), self.start.copy()
        given = (columns >= 0) & ~np.isnan(values)
        start[columns[given]] = values[given]
        return replace(self, start=start)

    def load(self, point: np.ndarray) -> None:
        """Give the model's variables their values at a point, to be read as usual in Pyomo.

        Args:
            point: A value for each column, such as `Outcome.point`. Integers are rounded.
        """
        set_values(self.variables, self.read(point, self.variables))

    def read(self, point: np.ndarray, variables: Iterable[VarData]) -> np.ndarray:
        """Read the values of Pyomo variables at a point.

        Args:
            point: A value for each column, such as `Outcome.point`.
            variables: Any scalar variables of the model, which may be fixed.

        Returns:
            Their values, with integers rounded, and with NaN for a free variable that is in no row.
        """
        variables = list(variables)
        columns = self.columns(variables)
        values = np.append(np.where(self.integer, point.round(), point), np.nan)[columns]
        for place in np.flatnonzero(columns < 0):
            variable = variables[place]
            values[place] = self.known.get(id(variable), variable.value if variable.fixed else None)
        return values

    def duals_by_row(self, duals: np.ndarray) -> dict[int, float]:
        """Assign multipliers to the Pyomo constraints.

        Args:
            duals: A multiplier for each row, such as `Outcome.duals`.

        Returns:
            The multipliers by the `id` of their constraint. The multiplier of a merged row goes to
            the constraint that gives its binding side.
        """
        pairs = zip(self.rows[1:], duals[1:].tolist(), strict=True)
        return {id(self.sides.get(id(row), [row] * 2)[dual < 0]): dual for row, dual in pairs}

    def activity(self, point: np.ndarray) -> np.ndarray:
        """Evaluate the objective and the constraints.

        Args:
            point: A value for each column.

        Returns:
            The value of each row, or NaN where it is undefined.
        """
        row, left, right, weight = self.products
        values = self.matrix @ point
        values += np.bincount(row, weight * point[left] * point[right], len(values))
        values[0] += self.offset
        numbers = dict(zip(self._column, point.tolist(), strict=True)) if self.general else {}
        for place, expression in self.general.items():
            try:
                values[place] += float(pyo.value(replace_expressions(expression, numbers), False))
            except (ArithmeticError, ValueError, TypeError):
                values[place] = np.nan
        return values

    def broken_rows(self, point: np.ndarray) -> np.ndarray:
        """Find the constraints that a point violates, or at which it is undefined.

        The tolerance of a row is relative to the size of its terms at the point, taken as at least
        1 and within the row's span. So a large M that multiplies a 0 does not widen it. Any
        rounding error in the row counts against the point.

        Args:
            point: A value for each column.

        Returns:
            A mask of those rows.
        """
        values, size = self.activity(point), abs(self.matrix) @ np.abs(point)
        tolerance = FEASIBLE * np.maximum(size, 1).clip(*self.spans[::2]) - 4e-16 * size
        return ~((values >= self.row_lower - tolerance) & (values <= self.row_upper + tolerance))

    def snapped(self, point: np.ndarray) -> np.ndarray:
        """Round a point's integers, and move it within the bounds of the columns.

        Args:
            point: A value for each column.

        Returns:
            The new point.
        """
        return np.where(self.integer, point.round(), point).clip(self.lower, self.upper)

    def objective_at(self, point: np.ndarray) -> float | None:
        """Check that a point is feasible, and evaluate the objective.

        Args:
            point: A value for each column.

        Returns:
            The objective at `snapped(point)`, or `None` if that is infeasible or far from `point`.
        """
        snapped = self.snapped(point)
        moved = np.abs(snapped - point) > FEASIBLE * np.maximum(self.units, np.abs(snapped))
        if self.contradiction or moved.any() or self.broken_rows(snapped).any():
            return None
        return float(self.activity(snapped)[0])

    def differs_only_in_sides(self, other: "Program", rows: np.ndarray) -> bool:
        """Compare two programs, apart from some right-hand sides.

        Args:
            other: The other program.
            rows: The indices of the rows whose bounds may differ.

        Returns:
            Whether all other numbers are equal. It is false if either program has `general` terms.
        """

        def numbers(program: Program) -> list[Any]:
            sides = np.delete(program.rhs, rows, axis=1)
            cells = program.matrix.data, program.matrix.indices, program.matrix.indptr
            columns = program.lower, program.upper, program.integer, program.units
            return [*cells, *program.products, *columns, sides, program.spans, program.offset]

        alike = len(self.rows) == len(other.rows) and not (self.general or other.general)
        return alike and all(map(np.array_equal, numbers(self), numbers(other)))

    def convex_part(self) -> "Program | None":
        """Drop integrality, and the constraints that are neither linear nor cones.

        Returns:
            That convex relaxation, or `None` if the objective is nonlinear.
        """
        return None if self.nonlinear[0] else self.with_rows(~self.nonconvex).continuous()

    def continuous(self) -> "Program":
        """Return the relaxation in which no column is an integer."""
        return replace(self, integer=np.zeros_like(self.integer))

    def linear_terms(self) -> "Program":
        """Return the program whose rows have only their linear terms."""
        return replace(self, products=Products(*(part[:0] for part in self.products)), general={})

    def with_cost(self, cost: np.ndarray) -> "Program":
        """Replace the linear terms of the objective.

        Args:
            cost: A coefficient for each column.

        Returns:
            A copy with these coefficients.
        """
        return replace(self, matrix=sp.vstack([sp.csr_array(cost[None]), self.matrix[1:]], "csr"))

    def with_rows(self, keep: np.ndarray) -> "Program":
        """Drop some constraints.

        Args:
            keep: A mask of the rows to keep. The objective is always kept.

        Returns:
            The relaxation that has only those rows.
        """
        keep = np.append(True, keep[1:])
        place = keep.cumsum() - 1
        row, *terms = (part[keep[self.products.row]] for part in self.products)
        return replace(
            self,
            rows=[each for each, kept in zip(self.rows, keep, strict=True) if kept],
            row_lower=self.row_lower[keep],
            row_upper=self.row_upper[keep],
            spans=self.spans[:, keep],
            matrix=self.matrix[keep],
            products=Products(place[row], *terms),
            general={int(place[i]): each for i, each in self.general.items() if keep[i]},
        )
