"""The scaling of programs. Solvers have absolute tolerances, which suit numbers near 1."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pyomo.core.expr import replace_expressions

from pycal.standard_form.outcome import Budget, Outcome
from pycal.standard_form.program import Products, Program


class Units(NamedTuple):
    """The numbers that a program's columns and rows are divided by. Row 0 is the objective."""

    columns: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, program: Program) -> "Units":
        """Return the natural units that a program carries."""
        return cls(program.units, program.spans[1])

    @property
    def inverse(self) -> "Units":
        """The units that undo this scaling."""
        return Units(1 / self.columns, 1 / self.rows)

    def program(self, program: Program) -> Program:
        """Return the scaled program."""
        columns, rows, matrix = self.columns, self.rows, program.matrix.copy()
        matrix.data *= columns[matrix.indices]
        matrix.data /= rows.repeat(np.diff(matrix.indptr))
        row, left, right, weight = program.products
        weight = weight * columns[left] * columns[right] / rows[row]
        resized = zip(program.variables, columns.tolist(), strict=True) if program.general else ()
        sized = {id(variable): unit * variable for variable, unit in resized if unit != 1}
        general = {i: replace_expressions(each, sized) for i, each in program.general.items()}
        return replace(
            program,
            **{name: getattr(program, name) / columns for name in ("lower", "upper", "start")},
            **{name: getattr(program, name) / rows for name in ("row_lower", "row_upper", "spans")},
            units=np.ones(len(columns)),
            matrix=matrix,
            products=Products(row, left, right, weight),
            general={i: each / float(rows[i]) for i, each in general.items()},
            offset=program.offset / rows[0],
        )

    def budget(self, budget: Budget) -> Budget:
        """Return the budget for the scaled program. Its callbacks still get unscaled values."""
        return replace(
            budget,
            cutoff=budget.cutoff / self.rows[0],
            on_bound=lambda bound: budget.on_bound(bound * self.rows[0]),
            on_point=lambda point: budget.on_point(point * self.columns),
        )

    def outcome(self, scaled: Outcome) -> Outcome:
        """Convert an outcome of the scaled program to an outcome of the original."""
        unit, point, duals = float(self.rows[0]), scaled.point, scaled.duals
        whole = duals is not None and len(duals) >= len(self.rows)
        return replace(
            scaled,
            point=None if point is None else point * self.columns,
            objective=None if scaled.objective is None else scaled.objective * unit,
            bound=None if scaled.bound is None else scaled.bound * unit,
            duals=np.asarray(duals)[: len(self.rows)] * unit / self.rows if whole else None,
            root_bound=None if scaled.root_bound is None else scaled.root_bound * unit,
        )


def natural_units(program: Program, anchored: np.ndarray) -> np.ndarray:
    """Return the size at which each variable weighs as much as the other terms in its constraints.

    The `anchored` variables have the unit 1, and so have integers and the variables in cones. Units
    spread from them, constraint by constraint. Where a variable's constraints disagree, it takes
    the smallest unit, which gives the strictest tolerances. Right-hand sides count only for the
    variables that get no unit in this way.
    """
    cells, (row, left, right, weight) = abs(program.matrix).tocoo(), program.products
    entries = (cells.row > 0) & (cells.data > 0)
    rows, columns, sizes = cells.row[entries], cells.col[entries], cells.data[entries]
    units = np.where(anchored | program.integer, 1, np.nan)
    units[np.concatenate(program.cones[1:])] = 1
    nonlinear = 1.0 * np.isin(np.arange(len(program.rows)), list(program.general))
    np.fmax.at(nonlinear, row, np.abs(weight) * units[left] * units[right])
    sides = np.abs(np.nan_to_num(program.rhs, posinf=0, neginf=0))
    for known in (nonlinear, np.maximum(nonlinear, sides.max(axis=0))):
        while True:
            largest = known.copy()
            np.fmax.at(largest, rows, sizes * units[columns])
            reached = np.isnan(units[columns]) & (largest[rows] > 0)
            if not reached.any():
                break
            np.fmin.at(units, columns[reached], (largest[rows] / sizes)[reached])
    return np.nan_to_num(units, nan=1.0)
