"""Fix-and-propagate, which rounds a point so that it obeys linear constraints, without an LP.

A box is an array `[lower or upper, column]` of bounds. Bound propagation narrows it to what each
constraint allows, given the bounds of the other columns.
"""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from pycal.standard_form.program import FEASIBLE, Program

_MOST_DETOURS = 3  # How often an integer may move on from its target before the rounding fails.


class Propagator:
    """Bound propagation on the linear constraints of a program.

    Attributes:
        rounds: How many passes over the constraints have been made.
    """

    def __init__(self, program: Program) -> None:
        matrix, lower, upper = program.linear_rows
        sides = np.append(upper, -lower)
        cells = sp.vstack([matrix, -matrix], "csr")[np.isfinite(sides)]
        cells.eliminate_zeros()
        cells, width = cells.tocoo(), matrix.shape[1]
        # All constraints now read Σ a x ≤ side. Bounds are held as −lower and upper in one vector.
        # A term is least at one of its column's bounds, and narrows the other.
        self._row, self._size = cells.row.astype(np.intp), np.abs(cells.data)
        self._side = sides[np.isfinite(sides)][cells.row]
        self._least_at = np.where(cells.data > 0, 0, width) + cells.col
        self._narrows = np.where(cells.data > 0, width, 0) + cells.col
        self._integer = np.tile(program.integer, 2)
        self._tolerance = np.tile(FEASIBLE * program.units, 2)
        self.rounds = 0

    def narrowed(self, box: np.ndarray) -> np.ndarray | None:
        """Return the box that propagation leaves, or `None` if it leaves no point."""
        bounds, width = np.append(-box[0], box[1]), box.shape[1]
        for _ in range(width + 2):
            self.rounds += 1
            terms = -self._size * bounds[self._least_at]
            unbounded = np.isinf(terms)
            terms[unbounded] = 0
            limits = (self._side - np.bincount(self._row, terms)[self._row] + terms) / self._size
            if unbounded.any():
                limits[np.bincount(self._row, unbounded)[self._row] > unbounded] = np.inf
            before = bounds.copy()
            np.minimum.at(bounds, self._narrows, limits)
            bounds = np.where(self._integer, np.floor(bounds + FEASIBLE), bounds)
            if (bounds[:width] + bounds[width:] < -self._tolerance[:width]).any():
                return None
            # Tiny changes are dropped, or rounding errors would grow from pass to pass.
            changed = bounds + self._tolerance / 10 < before
            bounds = np.where(changed, bounds, before)
            if not changed.any():
                break
        return np.array([np.minimum(-bounds[:width], bounds[width:]), bounds[width:]]) + 0.0

    def rounded(
        self, box: np.ndarray, target: np.ndarray, groups: Iterable[np.ndarray]
    ) -> np.ndarray | None:
        """Fix groups of integer columns in turn, each as near to its target as those before allow.

        Returns:
            The box that is left, or `None` at a dead end. Other choices might have avoided that.
        """
        for columns in groups:
            if (fixed := self._fixed(box, target, columns)) is None:
                return None
            box = fixed
        return box

    def _fixed(
        self, box: np.ndarray, target: np.ndarray, columns: np.ndarray, detours: int = 0
    ) -> np.ndarray | None:
        """Fix the columns at once if that is possible, and otherwise one half after the other."""
        columns = columns[box[0, columns] < box[1, columns]]
        if not len(columns):
            return box
        trial, values = box.copy(), target[columns].round().clip(*box[:, columns])
        trial[:, columns] = values
        if (fixed := self.narrowed(trial)) is not None:
            return fixed
        if len(columns) > 1:
            return self.rounded(box, target, np.array_split(columns, 2))
        for side, step in ((0, 1), (1, -1)) if detours < _MOST_DETOURS else ():
            trial = box.copy()
            trial[side, columns] = values + step
            if (beyond := self.narrowed(trial)) is not None:
                return self._fixed(beyond, target, columns, detours + 1)
        return None
