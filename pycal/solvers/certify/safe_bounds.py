"""Proofs of bounds and of infeasibility by weak duality, which do not trust any solver."""

import math
from functools import cached_property
from itertools import product

import numpy as np
import scipy.sparse as sp

from pycal.standard_form.program import Rows

_ROUNDING = 2e-15  # the error of a short sum in floating point, as a share of its terms
CANCELLED = 1e-12  # a reduced cost this small beside its own terms is 0 to working precision
_SWEEPS = 12


class Certificates:
    """What any multipliers prove about an LP: minimise cost · x, within a box and constraints.

    Each reduced cost is charged at the worst end of its variable's range, so a solver's noise can
    only weaken a bound. Infinite ranges are first made finite by the constraints, and by a ceiling
    on the objective. A point that costs more than the ceiling also costs more than the bound, so it
    needs no proof.

    Later calls may have more constraints and a smaller box than the constructor was given.
    """

    def __init__(self, cost: np.ndarray, rows: Rows, box: np.ndarray) -> None:
        self._cost, self._rows, self._box = cost, rows, box.copy()
        self._ceiling, self._below_ceiling = -math.inf, box

    @cached_property
    def _feasible(self) -> np.ndarray:
        return implied_box(self._rows, self._box)

    def bound(self, rows: Rows, box: np.ndarray, duals: np.ndarray, guess: float) -> float | None:
        """Return the lower bound that the multipliers prove. `guess` is roughly the optimum."""
        if guess + abs(guess) + 1 > self._ceiling:
            self._ceiling = guess + 10 * (abs(guess) + 1)
            matrix, lower, upper = self._rows
            matrix = sp.vstack([matrix, sp.csr_array(self._cost[None])], "csr")
            capped = Rows(matrix, np.append(lower, -np.inf), np.append(upper, self._ceiling))
            self._below_ceiling = implied_box(capped, self._box)
        bound = dual_bound(self._cost, rows, _within(box, self._below_ceiling), duals)
        return None if bound is None else min(bound, self._ceiling)

    def infeasible(self, rows: Rows, box: np.ndarray, ray: np.ndarray) -> bool:
        """Return whether a Farkas ray, of either sign, proves that no point is feasible."""
        nothing, narrow = np.zeros(len(self._cost)), _within(box, self._feasible)
        # Ranges that cross would spoil the proof, so those variables keep their own.
        narrow = np.where(narrow[0] > narrow[1], box, narrow)
        attempts = product((narrow, box), (ray, -ray))
        return any((dual_bound(nothing, rows, *attempt) or 0) > 0 for attempt in attempts)


def dual_bound(cost: np.ndarray, rows: Rows, box: np.ndarray, duals: np.ndarray) -> float | None:
    """Return the minimum of the Lagrangian over the box, less its possible rounding error.

    The Lagrangian is cost · x − duals · (bodies of the constraints − right-hand sides). If a
    reduced cost points towards an infinite bound, the multipliers of that variable's constraints
    are set to 0.
    """
    matrix = rows.matrix.T
    sizes = sp.csc_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    side = np.where(duals > 0, rows.lower, rows.upper)
    duals = np.where(np.isfinite(side) & np.isfinite(duals), duals, 0)
    for _ in range(_SWEEPS):
        reduced, size = cost - matrix @ duals, np.abs(cost) + sizes @ np.abs(duals)
        unbounded = np.isinf(np.where(reduced > 0, *box))
        leaning = unbounded & (np.abs(reduced) > CANCELLED * size)
        if not leaning.any():
            paid = duals * np.where(duals != 0, side, 0)
            lower, upper = np.where(np.isinf(box), np.clip(0, *box), box)
            error = _ROUNDING * size
            ends = (reduced * end - error * np.abs(end) for end in (lower, upper))
            terms = np.append(paid, np.minimum(*ends))
            return float(terms.sum() - _ROUNDING * np.abs(terms).sum())
        duals = np.where(sizes.T @ leaning > 0, 0, duals)
    return None


def implied_box(rows: Rows, box: np.ndarray) -> np.ndarray:
    """Tighten the infinite bounds of a box `[lower or upper, column]` by the constraints."""
    box, open_ends = box.copy(), np.isinf(box)
    cells = rows.matrix.tocoo()
    useful = (abs(rows.matrix) @ open_ends.any(axis=0) > 0)[cells.row] & (cells.data != 0)
    row, column, weight = cells.row[useful], cells.col[useful], cells.data[useful]
    for _ in range(_SWEEPS):
        found = np.outer([-np.inf, np.inf], np.ones(box.shape[1]))
        for sign, side in ((1, rows.upper), (-1, -rows.lower)):  # each as sign · body ≤ side
            slope = sign * weight
            least = slope * np.where(slope > 0, box[0, column], box[1, column])
            infinite = np.isinf(least)
            least[infinite] = 0
            room = side - np.bincount(row, least - 1e-12 * np.abs(least), len(side))
            bounded = np.bincount(row, infinite, len(side))[row] == infinite
            limit = (room[row] + least + 1e-12 * np.abs(side[row])) / slope
            np.maximum.at(found[0], column[bounded & (slope < 0)], limit[bounded & (slope < 0)])
            np.minimum.at(found[1], column[bounded & (slope > 0)], limit[bounded & (slope > 0)])
        before, box = box, np.where(open_ends, _within(box, found), box)
        if not (np.abs(box) + 1 < 0.5 * np.abs(before)).any():
            break
    return box


def _within(box: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.maximum(box[0], other[0]), np.minimum(box[1], other[1])])
