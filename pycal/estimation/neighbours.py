"""Borrowing a pair's outcomes from the steps that were logged in the nearest states."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from pycal.logs.state_columns import StateColumn, binary_digits

STEPS = 12
"""So many logged steps are borrowed. A pair that has as many of its own borrows none."""

_CATEGORY_DISTANCE = 3  # Another category is at least as far away as this many numeric values.
_EXACT_POINTS, _EXACT_DIMENSIONS = 3000, 8  # Within either of these, a search is exact.


def borrowed_outcomes(
    columns: Sequence[StateColumn], counts: sp.csr_array, wanted: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Move one action's nearest logged steps so that they start in each of the wanted states.

    In a numeric column, a step's next value moves by β times the difference between the two
    states, where β is the slope of the next value on the present one. So wear carries over, with
    β = 1, and a renewal resets, with β = 0. In another column, a step that kept its category keeps
    the wanted state's. An ending stays the same ending.

    Args:
        columns: The columns of the states.
        counts: The action's logged steps `[state, outcome]`. The outcomes are the states, followed
            by the endings. There must be at least one step.
        wanted: The states that need outcomes.
        among: The states that a step may lead to.

    Returns:
        The outcomes `[wanted state, STEPS]`.
    """
    size, codes = counts.shape[0], np.column_stack([column.codes for column in columns])
    points = _points(columns, codes)
    start, outcome = _nearest_steps(points, counts, wanted)
    goes_on, own = outcome < size, np.broadcast_to(wanted[:, None], outcome.shape)
    before, after, here = (codes[each[goes_on]] for each in (start, outcome, own))
    numeric = np.array([column.numeric for column in columns])
    shifted = after + _slopes(codes, counts[:, :size].tocoo()) * (here - before)
    moved = np.where(numeric, shifted, np.where(after == before, here, after))
    outcome[goes_on] = among[_nearest(points[among], _points(columns, moved), 1)[:, 0]]
    return outcome


def nearest_logged_states(
    columns: Sequence[StateColumn], counts: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Return the states of the nearest steps `[wanted state, STEPS]`, given each state's count."""
    points = _points(columns, np.column_stack([column.codes for column in columns]))
    return _nearest_steps(points, sp.csr_array(counts[:, None]), wanted)[0]


def _points(columns: Sequence[StateColumn], codes: np.ndarray) -> np.ndarray:
    """Return coordinates in which numeric columns count by their ranks."""
    parts = []
    for column, own in zip(columns, codes.T, strict=True):
        digits = _CATEGORY_DISTANCE * binary_digits(np.arange(len(column.values)))
        parts.append(own[:, None] if column.numeric else digits[own.astype(int)])
    return np.hstack(parts)


def _nearest(points: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    """Return the positions `[wanted, count]` of the nearest points.

    In many dimensions an exact search takes quadratic time. So among many such points it is
    approximate, and may give one that is up to three times as far.
    """
    exact = len(points) <= _EXACT_POINTS or points.shape[1] <= _EXACT_DIMENSIONS
    tree = KDTree(points, balanced_tree=exact)  # Medians divide binary digits badly.
    return tree.query(wanted, range(1, count + 1), eps=0 if exact else 2)[1]


def _nearest_steps(
    points: np.ndarray, counts: sp.csr_array, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the outcome of the nearest steps, as `[wanted state, STEPS]` each.

    The nearest state gives all its steps, then the next one, and so on. Where only some of a
    state's steps are needed, they are spread evenly over its outcomes.
    """
    totals = counts.sum(axis=1)
    logged = np.flatnonzero(totals)
    near = logged[_nearest(points[logged], points[wanted], min(STEPS, len(logged)))]
    upper = totals[near].cumsum(axis=1).clip(max=STEPS)
    lower = np.column_stack([np.zeros(len(near)), upper[:, :-1]])
    draw = (np.arange(STEPS) + 0.5) / STEPS * upper[:, -1:]
    which = (upper[:, None, :] <= draw[..., None]).sum(axis=2)
    start, lower, upper = (np.take_along_axis(each, which, 1) for each in (near, lower, upper))
    position = (totals.cumsum() - totals)[start] + (draw - lower) / (upper - lower) * totals[start]
    return start, counts.indices[counts.data.cumsum().searchsorted(position)].astype(np.int64)


def _slopes(codes: np.ndarray, moves: sp.coo_array) -> np.ndarray:
    """Return each column's least-squares slope of the next rank on the present one, from 0 to 1.

    Where the action was logged at one value only, the slope is 1.
    """
    before, after = (
        codes[end] - moves.data @ codes[end] / max(moves.data.sum(), 1) for end in moves.coords
    )
    return ((moves.data @ (before * after) + 1e-3) / (moves.data @ before**2 + 1e-3)).clip(0, 1)
