"""A user's linear objective and rows, as descent sees them: through the method of multipliers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

FEASIBLE = 3e-7  # a violation, in the row's unit; verification allows 10⁻⁶
# A row whose error keeps this share of itself over a stage gets so much stiffer. A stiff row stalls
# the descent, so these are gentle. They were tuned on budgets, rules and caps in the windy worlds.
_SLOW, _STIFFEN = 0.7, 1.3


@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """Minimise row 0, with the other rows within their `sides`. Each row is in its own unit.

    Attributes:
        mismatch: `[row, environment]`: the coefficients of the mismatches.
        measures: Those of the measures `[environment, state, action]`, flattened.
        centre: Those of the cross policy.
        own: Those of the user's own variables.
        sides: `[lower or upper, row]`.
        box: `[lower or upper, own variable]`.
        offset: The objective's constant.
        unit: The objective's.
    """

    mismatch: np.ndarray
    measures: sp.csr_array
    centre: sp.csr_array
    own: sp.csr_array
    sides: np.ndarray
    box: np.ndarray
    offset: float = 0.0
    unit: float = 1.0

    @classmethod
    def weighted_sum(cls, weights: np.ndarray, pairs: int) -> "LinearConstraints":
        """Those of a plain problem."""
        measures, centre, own = (sp.csr_array((1, n)) for n in (len(weights) * pairs, pairs, 0))
        sides = np.array([[-np.inf], [np.inf]])
        return cls(weights[None], measures, centre, own, sides, np.zeros((2, 0)))

    @property
    def hard(self) -> np.ndarray:
        """The rows that no own variable can mend, by moving without limit and harming no row."""
        cells, soft = self.own.tocoo(), np.zeros(len(self.mismatch), dtype=bool)
        bounded = np.isfinite(self.sides[:, cells.row])
        stops = np.where(cells.data > 0, bounded, bounded[::-1])  # [falling or rising, cell]
        stopped = np.isfinite(self.box) | [
            np.bincount(cells.col, s, cells.shape[1]) > 0 for s in stops
        ]
        soft[cells.row[~stopped.all(axis=0)[cells.col]]] = True
        return ~soft


class Priced(NamedTuple):
    """The augmented Lagrangian at a point, its slope in each row, and where the rows then stand."""

    value: float
    prices: np.ndarray
    activity: np.ndarray


class Penalty:
    """The rows' multipliers, and how stiff each row is.

    Args:
        rows: The rows.
        stiffness: For each row, the second derivative of its penalty.
    """

    def __init__(self, rows: LinearConstraints, stiffness: np.ndarray) -> None:
        self.rows, self.stiffness, self.hard = rows, stiffness, rows.hard
        self.multipliers, self._sides = np.zeros(len(stiffness)), rows.sides.copy()
        self._own, self._errors = np.clip(0.0, *rows.box), np.full(len(stiffness), np.inf)

    def at(self, mismatches: np.ndarray, measures: np.ndarray, centre: np.ndarray) -> Priced:
        """With the user's own variables at their best."""
        rows = self.rows
        given = rows.mismatch @ mismatches + rows.measures @ measures.ravel()
        given += rows.centre @ centre.ravel()

        def with_slope(own: np.ndarray) -> tuple[float, np.ndarray]:
            priced = self._priced(given + rows.own @ own)
            return priced.value, priced.prices @ rows.own

        if len(self._own):
            settings = {"bounds": rows.box.T, "options": {"ftol": 1e-14, "gtol": 1e-9}}
            self._own = minimize(with_slope, self._own, jac=True, method="L-BFGS-B", **settings).x
        return self._priced(given + rows.own @ self._own)

    def violation(self, priced: Priced) -> np.ndarray:
        """By how much each hard row is broken."""
        return self.hard * np.abs(priced.activity - priced.activity.clip(*self.rows.sides))

    def error(self, priced: Priced) -> np.ndarray:
        """For each row, how far the multiplier is from settled, in terms of the objective."""
        moved = (priced.prices - self.multipliers) / self.stiffness
        return np.abs(moved * np.maximum(np.abs(priced.prices), np.abs(self.multipliers)))[1:]

    def advance(self, priced: Priced, negligible: float) -> None:
        """Move the multipliers, and stiffen the rows whose errors matter and are slow to fall."""
        errors = np.append(0, self.error(priced))
        slow = (errors > self._errors * _SLOW) & (errors > negligible / ((errors > 0).sum() or 1))
        self.stiffness = np.where(slow, _STIFFEN * self.stiffness, self.stiffness)
        self.multipliers, self._errors = priced.prices, errors

    def insist(self, priced: Priced) -> None:
        """Stiffen the hard rows, and aim inside those that are broken."""
        lower, upper = self.rows.sides
        margin = np.minimum(self.violation(priced), (upper - lower) / 2)
        self._sides = np.array([lower + margin, upper - margin])
        self.stiffness = np.where(self.hard, 3 * self.stiffness, self.stiffness)
        self.multipliers = priced.prices

    def _priced(self, activity: np.ndarray) -> Priced:
        shifted = activity + self.multipliers / self.stiffness
        prices = self.stiffness * (shifted - shifted.clip(*self._sides))
        penalty = ((prices**2 - self.multipliers**2) / self.stiffness)[1:].sum() / 2
        prices[0] = 1
        return Priced(float(activity[0] + self.rows.offset + penalty), prices, activity)
