"""The augmented Lagrangian method, or method of multipliers, for a user's linear constraints."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from pycal.mdp.stacked import StackedMdp

FEASIBLE = 3e-7  # The violation that is allowed, in a constraint's unit. Verification allows 10⁻⁶.
# If a constraint's error keeps this share of itself over a stage, its penalty parameter grows by
# this factor. A large penalty stalls policy gradient, so both are gentle. They were tuned on
# budgets, rules and caps in the windy gridworlds.
_SLOW, _GROWTH = 0.7, 1.3


@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """A linear objective and linear constraints, as matrices with one row for each.

    Row 0 is the objective, which is minimised. Each row is scaled to its own unit.

    Attributes:
        mismatch: The coefficients of the environments' mismatches.
        measures: The coefficients of the measures `[environment, state, action]`, flattened.
        cross_policy: The coefficients of the cross policy, flattened.
        auxiliary: The coefficients of the auxiliary variables, which are those that the user added.
        rhs: The right-hand sides, as `[lower or upper, row]`.
        box: The bounds of the auxiliary variables, as `[lower or upper, variable]`.
        offset: The constant term of the objective.
        unit: The unit of the objective.
    """

    mismatch: np.ndarray
    measures: sp.csr_array
    cross_policy: sp.csr_array
    auxiliary: sp.csr_array
    rhs: np.ndarray
    box: np.ndarray
    offset: float = 0.0
    unit: float = 1.0

    @classmethod
    def weighted_sum(cls, stack: StackedMdp) -> "LinearConstraints":
        """The objective of a plain problem, the weighted sum of mismatches, with no constraints."""
        widths = stack.expert.size, stack.available.size, 0
        measures, cross, auxiliary = (sp.csr_array((1, width)) for width in widths)
        rhs = np.array([[-np.inf], [np.inf]])
        return cls(stack.weights[None], measures, cross, auxiliary, rhs, np.zeros((2, 0)))

    @classmethod
    def largest_cost(
        cls, stack: StackedMdp, weights: np.ndarray, constants: np.ndarray, unit: float
    ) -> "LinearConstraints":
        """The largest of the sums `weights @ costs - constants`, with no other constraints."""
        costs = sp.block_diag(list(stack.costs.reshape(len(stack.costs), 1, -1) / unit), "csr")
        sums, constants = sp.csr_array(weights) @ costs, constants / unit
        if len(constants) == 1:
            plain, offset = cls.weighted_sum(stack), -constants[0]
            return replace(plain, mismatch=0 * weights, measures=sums, offset=offset, unit=unit)
        # An auxiliary variable is the objective, and is at least each sum.
        rows = 1 + len(constants)
        return cls(
            np.zeros((rows, weights.shape[1])),
            sp.vstack([sp.csr_array((1, sums.shape[1])), sums], "csr"),
            sp.csr_array((rows, stack.available.size)),
            sp.csr_array(np.append(1, -np.ones(len(constants)))[:, None]),
            np.array([np.full(rows, -np.inf), np.append(np.inf, constants)]),
            np.array([[-np.inf], [np.inf]]),
            unit=unit,
        )

    @property
    def hard(self) -> np.ndarray:
        """Which constraints are hard.

        A constraint is soft if an auxiliary variable can always satisfy it, by moving without limit
        in a direction that harms no other constraint.
        """
        cells, soft = self.auxiliary.tocoo(), np.zeros(len(self.mismatch), dtype=bool)
        bounded = np.isfinite(self.rhs[:, cells.row])
        stops = np.where(cells.data > 0, bounded, bounded[::-1])  # [falling or rising, cell]
        blocked = [np.bincount(cells.col, each, cells.shape[1]) > 0 for each in stops]
        soft[cells.row[~(np.isfinite(self.box) | blocked).all(axis=0)[cells.col]]] = True
        return ~soft


class LagrangianValue(NamedTuple):
    """The augmented Lagrangian at a point.

    Attributes:
        value: Its value.
        multipliers: Its derivative in each row's activity, which is the next multiplier estimate.
        activity: The left-hand side of each row.
    """

    value: float
    multipliers: np.ndarray
    activity: np.ndarray


class AugmentedLagrangian:
    """The multipliers and penalty parameters of the constraints, and their updates.

    Args:
        linear: The objective and the constraints.
        penalty: The first penalty parameter of each row, which is its penalty's second derivative.
    """

    def __init__(self, linear: LinearConstraints, penalty: np.ndarray) -> None:
        self.linear, self.penalty, self.hard = linear, penalty, linear.hard
        self.multipliers, self._rhs = np.zeros(len(penalty)), linear.rhs.copy()
        self._auxiliary, self._errors = np.clip(0.0, *linear.box), np.full(len(penalty), np.inf)

    def evaluate(
        self, mismatches: np.ndarray, measures: np.ndarray, cross: np.ndarray
    ) -> LagrangianValue:
        """Evaluate the augmented Lagrangian, minimised over the auxiliary variables."""
        linear = self.linear
        given = linear.mismatch @ mismatches + linear.measures @ measures.ravel()
        given += linear.cross_policy @ cross.ravel()

        def objective(auxiliary: np.ndarray) -> tuple[float, np.ndarray]:
            latest = self._evaluate(given + linear.auxiliary @ auxiliary)
            return latest.value, latest.multipliers @ linear.auxiliary

        if len(self._auxiliary):
            settings = {"bounds": linear.box.T, "options": {"ftol": 1e-14, "gtol": 1e-9}}
            found = minimize(objective, self._auxiliary, jac=True, method="L-BFGS-B", **settings)
            self._auxiliary = found.x
        return self._evaluate(given + linear.auxiliary @ self._auxiliary)

    def violation(self, latest: LagrangianValue) -> np.ndarray:
        """By how much each hard constraint is violated."""
        return self.hard * np.abs(latest.activity - latest.activity.clip(*self.linear.rhs))

    def error(self, latest: LagrangianValue) -> np.ndarray:
        """How far each multiplier is from having settled, in the unit of the objective."""
        moved = (latest.multipliers - self.multipliers) / self.penalty
        return np.abs(moved * np.maximum(abs(latest.multipliers), abs(self.multipliers)))[1:]

    def advance(self, latest: LagrangianValue, negligible: float) -> None:
        """Update the multipliers, and raise the penalties where errors matter and fall slowly."""
        errors = np.append(0, self.error(latest))
        slow = (errors > self._errors * _SLOW) & (errors > negligible / ((errors > 0).sum() or 1))
        self.penalty = np.where(slow, _GROWTH * self.penalty, self.penalty)
        self.multipliers, self._errors = latest.multipliers, errors

    def tighten(self, latest: LagrangianValue) -> None:
        """Raise the penalties of the hard constraints, and aim inside those that are violated."""
        lower, upper = self.linear.rhs
        margin = np.minimum(self.violation(latest), (upper - lower) / 2)
        self._rhs = np.array([lower + margin, upper - margin])
        self.penalty = np.where(self.hard, 3 * self.penalty, self.penalty)
        self.multipliers = latest.multipliers

    def _evaluate(self, activity: np.ndarray) -> LagrangianValue:
        shifted = activity + self.multipliers / self.penalty
        multipliers = self.penalty * (shifted - shifted.clip(*self._rhs))
        terms = ((multipliers**2 - self.multipliers**2) / self.penalty)[1:].sum() / 2
        multipliers[0] = 1
        return LagrangianValue(
            float(activity[0] + self.linear.offset + terms), multipliers, activity
        )
