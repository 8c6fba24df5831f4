"""A Pyomo model as arrays, which is what the solvers take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.expr import replace_expressions

from pycal.blocks.algebra import set_values

FEASIBLE = 1e-6
"""The largest violation of a row that counts as none, as a share of the row's own size."""


class Products(NamedTuple):
    """The terms weight · x[left] · x[right], each in one row."""

    row: np.ndarray
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray


class Rows(NamedTuple):
    """lower ≤ matrix · x ≤ upper."""

    matrix: sp.csr_array
    lower: np.ndarray
    upper: np.ndarray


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

    A program is a value: solving it neither reads nor changes the values of the model's variables.
    It holds its own `start`, and `known` has the values of variables that are not columns, by `id`.
    Where constraints with one body became one row, `sides` has those that give its two bounds.

    Tolerances are relative. `units` is the natural size of each variable. `spans` has three
    numbers for each row: its smallest continuous term at those sizes, its unit, and its largest.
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
    start: np.ndarray
    units: np.ndarray
    spans: np.ndarray
    sides: Mapping[int, list[Any]]
    known: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def _column(self) -> dict[int, int]:
        return {id(variable): column for column, variable in enumerate(self.variables)}

    def columns(self, variables: Iterable[Any]) -> np.ndarray:
        """The column of each of these variables, or -1."""
        return np.array([self._column.get(id(each), -1) for each in variables], dtype=int)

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

    @cached_property
    def nonconvex(self) -> np.ndarray:
        """Which rows are neither linear nor cones."""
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
        nonzeros = self.matrix.nnz + len(self.products.row)
        counts = len(self.variables), len(self.rows) - 1, nonzeros
        return dict(zip(("variables", "constraints", "nonzeros"), counts, strict=True))

    @property
    def linear_rows(self) -> Rows:
        """All rows, of which the nonlinear ones are left without bounds."""
        unbounded = np.where(self.nonlinear, np.inf, 0)
        return Rows(self.matrix, self.row_lower - unbounded, self.row_upper + unbounded)

    def in_units(self, units: np.ndarray, objective_unit: float, added: Any = False) -> "Program":
        """This program, with these natural sizes of its variables and of its objective.

        A row's unit is the nearest to 1 within its span. For the rows marked as `added` by a user
        it is their largest term, so that scaling such a row changes nothing at all.
        """
        cells, (row, left, right, weight) = self.matrix.tocoo(), self.products
        general, smooth = np.array(list(self.general), dtype=int), ~self.integer[cells.col]
        linear = np.abs(cells.data) * units[cells.col]
        row = np.concatenate([cells.row[smooth], row, general])
        terms = linear[smooth], np.abs(weight) * units[left] * units[right], np.ones(len(general))
        size, most, whole = np.concatenate(terms), np.zeros(len(self.rows)), np.ones(len(self.rows))
        np.maximum.at(most, row, size)
        np.minimum.at(whole, cells.row[linear > 0], linear[linear > 0])
        most = np.where(most > 0, most, whole)  # a row of integers alone is checked strictly
        least = most.copy()
        np.minimum.at(least, row[size > 0], size[size > 0])
        spans = np.array([least, np.where(added, most, np.clip(1, least, most)), most])
        spans[:, 0] = objective_unit
        return replace(self, units=units, spans=spans)

    def values(self) -> np.ndarray:
        """The point to start from, within the bounds. Where it has no value, that is nearest 0."""
        return np.clip(np.nan_to_num(self.start), self.lower, self.upper)

    def starting_at(self, variables: Iterable[Any], values: np.ndarray) -> "Program":
        """This program, with a start for some variables. A NaN leaves a start as it was."""
        columns, start = self.columns(variables), self.start.copy()
        given = (columns >= 0) & ~np.isnan(values)
        start[columns[given]] = values[given]
        return replace(self, start=start)

    def read(self, point: np.ndarray, variables: Iterable[Any]) -> np.ndarray:
        """The values of any of the model's variables at a point; NaN for those in no row."""
        variables = list(variables)
        columns = self.columns(variables)
        values = np.append(np.where(self.integer, point.round(), point), np.nan)[columns]
        for place in np.flatnonzero(columns < 0):
            variable = variables[place]
            values[place] = self.known.get(id(variable), variable.value if variable.fixed else None)
        return values

    def duals_by_row(self, duals: np.ndarray) -> dict[int, float]:
        """The rows' duals, by the `id` of the constraint whose bound each belongs to."""
        pairs = zip(self.rows[1:], duals[1:].tolist(), strict=True)
        return {id(self.sides.get(id(row), [row] * 2)[dual < 0]): dual for row, dual in pairs}

    def load(self, point: np.ndarray) -> None:
        """Give a point's values to the model's variables."""
        set_values(self.variables, np.where(self.integer, point.round(), point))

    def activity(self, point: np.ndarray) -> np.ndarray:
        """The value of each row, the objective included; NaN where it is undefined."""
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
        """Which rows a point violates, or leaves undefined.

        A row's size is that of its terms at the point, but at least 1, and within its span. So a
        large M that multiplies a 0 excuses nothing. Rounding in the row counts against the point.
        """
        values, size = self.activity(point), abs(self.matrix) @ np.abs(point)
        tolerance = FEASIBLE * np.maximum(size, 1).clip(*self.spans[::2]) - 4e-16 * size
        return ~((values >= self.row_lower - tolerance) & (values <= self.row_upper + tolerance))

    def snapped(self, point: np.ndarray) -> np.ndarray:
        """The nearest point with whole integers and within the bounds."""
        return np.where(self.integer, point.round(), point).clip(self.lower, self.upper)

    def objective_at(self, point: np.ndarray) -> float | None:
        """The objective at `snapped(point)`, if that is close to the point and feasible."""
        snapped = self.snapped(point)
        moved = np.abs(snapped - point) > FEASIBLE * np.maximum(self.units, np.abs(snapped))
        if self.contradiction or moved.any() or self.broken_rows(snapped).any():
            return None
        return float(self.activity(snapped)[0])

    def differs_only_in_sides(self, other: "Program", rows: np.ndarray) -> bool:
        """Whether two programs have the very same numbers, but for the bounds of these rows."""

        def numbers(program: Program) -> list[Any]:
            sides = np.delete([program.row_lower, program.row_upper], rows, axis=1)
            cells = program.matrix.data, program.matrix.indices, program.matrix.indptr
            columns = program.lower, program.upper, program.integer, program.units
            return [*cells, *program.products, *columns, sides, program.spans, program.offset]

        alike = len(self.rows) == len(other.rows) and not (self.general or other.general)
        return alike and all(map(np.array_equal, numbers(self), numbers(other)))

    def convex_part(self) -> "Program | None":
        """The relaxation without integrality, and without rows that are neither linear nor cones.

        There is none if the objective is nonlinear.
        """
        if self.nonlinear[0]:
            return None
        return replace(self.with_rows(~self.nonconvex), integer=np.zeros_like(self.integer))

    def with_cost(self, cost: np.ndarray) -> "Program":
        """This program with another linear part of the objective."""
        return replace(self, matrix=sp.vstack([sp.csr_array(cost[None]), self.matrix[1:]], "csr"))

    def with_rows(self, keep: np.ndarray) -> "Program":
        """The relaxation that has only the rows marked in `keep`."""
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
