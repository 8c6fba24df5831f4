"""Symmetric Gauss–Seidel sweeps, for systems whose LU factors are slow to make.

If the states are ordered along the likely transitions, one sweep follows a whole path. Where a
policy drifts toward a goal, a few dozen sweeps then reach rounding error, and far fewer improve on
the solution for a nearby policy. Where it goes in circles or diffuses, they converge slowly, and
BiCGSTAB accelerates them.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, bicgstab

from pycal._utils.deadline import check_deadline
from pycal.mdp.krylov import PRECISION

_BATCH = 3  # The sweeps between two looks at the residual.
_SLOW = 0.6  # Sweeps are accelerated once a batch leaves more than this share of the residual.
# From a guess, it is enough to leave this share of its residual. A long horizon magnifies that
# residual, so the share is at most 1 − γ.
_OF_GUESS = 1e-2


class Allowance:
    """The sweeps that one system may spend before its LU factors would have been quicker.

    Args:
        income: The sweeps that each solve adds, for the work of factorising that it saves.
        savings: The sweeps at the start, and the most that are carried over to a later solve.
    """

    def __init__(self, income: float, savings: float) -> None:
        self._income, self._savings, self.sweeps = income, savings, savings
        self._pause = self._skipped = 0

    def grant(self) -> bool:
        """Return whether to try sweeps now. Each failure in a row doubles the solves to skip."""
        self._skipped += 1
        if self._skipped <= self._pause:
            return False
        self.sweeps = float(np.clip(self.sweeps, 0, self._savings)) + self._income
        return True

    def record(self, failed: bool) -> None:
        """Record how the sweeps ended."""
        self._pause, self._skipped = 2 * self._pause + 1 if failed else 0, 0


def solve_by_sweeps(
    matrix: sp.csr_array,
    rhs: np.ndarray,
    guess: np.ndarray | None,
    discount: float,
    allowance: Allowance,
) -> np.ndarray | None:
    """Solve to rounding error, or from a guess, until little of its residual is left.

    It returns `None` if the allowance runs out first.
    """
    from pyamg.relaxation.relaxation import gauss_seidel

    def sweep(side: np.ndarray, start: np.ndarray, count: int = 1) -> np.ndarray:
        check_deadline()
        gauss_seidel(matrix, start, side.astype(float, copy=False), count, "symmetric")
        allowance.sweeps -= count
        return start

    def error(point: np.ndarray) -> float:
        return float(np.abs(rhs - matrix @ point).sum())

    solution = np.zeros(len(rhs)) if guess is None else guess.astype(float)
    size, slow = error(solution), False
    enough = 0.0 if guess is None else min(_OF_GUESS, 1 - discount) * size
    while not size <= (goal := max(enough, PRECISION * np.abs(solution).sum())):
        if allowance.sweeps < _BATCH:
            allowance.record(failed=True)
            return None
        before = size
        if slow:
            inverse = LinearOperator(matrix.shape, lambda side: sweep(side, 0 * side), dtype=float)
            settings = {"rtol": goal / size / 2, "maxiter": int(allowance.sweeps / 2), "M": inverse}
            with np.errstate(all="ignore"):  # After a breakdown, the error is not a number.
                residual = (rhs - matrix @ solution) / size
                trial = solution + size * bicgstab(matrix, residual, **settings)[0]
                solution = trial if error(trial) < size else solution
        size = error(sweep(rhs, solution, _BATCH))
        slow = size > _SLOW * before and not slow
    allowance.record(failed=False)
    return solution
