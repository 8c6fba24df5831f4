"""Programs in their natural units. Solvers' tolerances are absolute, and suit numbers near 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pyomo.core.expr import replace_expressions

from pycal.standard_form.outcome import Budget, Outcome
from pycal.standard_form.program import Products, Program


class Units(NamedTuple):
    """What the columns and the rows of a program are divided by. Row 0 is the objective."""

    columns: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, program: Program) -> "Units":
        """The program's own."""
        return cls(program.units, program.spans[1])

    @property
    def inverse(self) -> "Units":
        """Those that undo these."""
        return Units(1 / self.columns, 1 / self.rows)

    def program(self, program: Program) -> Program:
        """The scaled program."""
        columns, rows, matrix = self.columns, self.rows, program.matrix.copy()
        matrix.data *= columns[matrix.indices]
        matrix.data /= rows.repeat(np.diff(matrix.indptr))
        row, left, right, weight = program.products
        weight = weight * columns[left] * columns[right] / rows[row]
        resized = np.flatnonzero(columns != 1) if program.general else ()
        sized = {
            id(program.variables[j]): float(columns[j]) * program.variables[j] for j in resized
        }
        return replace(
            program,
            **{name: getattr(program, name) / columns for name in ("lower", "upper", "start")},
            **{name: getattr(program, name) / rows for name in ("row_lower", "row_upper", "spans")},
            units=np.ones(len(columns)),
            matrix=matrix,
            products=Products(row, left, right, weight),
            general={
                i: replace_expressions(e, sized) / float(rows[i])
                for i, e in program.general.items()
            },
            offset=program.offset / rows[0],
        )

    def budget(self, budget: Budget) -> Budget:
        """The budget for the scaled program. Its listeners hear of the original."""
        return replace(
            budget,
            cutoff=budget.cutoff / self.rows[0],
            on_bound=lambda bound: budget.on_bound(bound * self.rows[0]),
            on_point=lambda point: budget.on_point(point * self.columns),
        )

    def outcome(self, scaled: Outcome) -> Outcome:
        """An outcome of the scaled program, as one of the original."""
        unit, point, duals = float(self.rows[0]), scaled.point, scaled.duals
        whole = duals is not None and len(duals) >= len(self.rows)
        return Outcome(
            scaled.stopped,
            None if point is None else point * self.columns,
            None if scaled.objective is None else scaled.objective * unit,
            None if scaled.bound is None else scaled.bound * unit,
            np.asarray(duals)[: len(self.rows)] * unit / self.rows if whole else None,
        )


def natural_units(program: Program, anchored: np.ndarray) -> np.ndarray:
    """For each variable, the size at which it weighs as much as the other terms in its rows.

    The `anchored` variables have the unit 1, and so have integers and those in cones.
    Units spread from them, row by row. Where a variable's rows disagree it takes the smallest,
    which gives the strictest tolerances. A row's bounds count only where nothing else does.
    """
    cells, (row, left, right, weight) = abs(program.matrix).tocoo(), program.products
    entries = (cells.row > 0) & (cells.data > 0)
    rows, columns, sizes = cells.row[entries], cells.col[entries], cells.data[entries]
    units = np.where(anchored | program.integer, 1, np.nan)
    units[np.concatenate(program.cones[1:])] = 1
    nonlinear = 1.0 * np.isin(np.arange(len(program.rows)), list(program.general))
    np.fmax.at(nonlinear, row, np.abs(weight) * units[left] * units[right])
    sides = np.abs(np.nan_to_num([program.row_lower, program.row_upper], posinf=0, neginf=0))
    for known in (nonlinear, np.maximum(nonlinear, sides.max(axis=0))):
        while True:
            largest = known.copy()
            np.fmax.at(largest, rows, sizes * units[columns])
            reached = np.isnan(units[columns]) & (largest[rows] > 0)
            if not reached.any():
                break
            np.fmin.at(units, columns[reached], (largest[rows] / sizes)[reached])
    return np.nan_to_num(units, nan=1.0)
