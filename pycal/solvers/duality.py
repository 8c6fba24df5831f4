"""Bounds that do not rest on a solver's word."""

import numpy as np
import scipy.sparse as sp

_DUAL_NOISE = 2e-7


def dual_bound(
    cost: np.ndarray,
    matrix: sp.sparray,
    rows: tuple[np.ndarray, np.ndarray],
    columns: tuple[np.ndarray, np.ndarray],
    duals: np.ndarray,
    point: np.ndarray,
) -> float | None:
    """What row duals prove about an LP by weak duality, however the solver came by them.

    A reduced cost that leans on an infinite bound proves nothing, unless it is rounding noise.
    That is charged at the size of the variable in `point`.
    """
    side = np.where(duals > 0, *rows)
    duals = np.where(np.isfinite(side), duals, 0)
    reduced = cost - matrix.T @ duals
    limit = np.where(reduced > 0, *columns)
    finite = np.isfinite(limit)
    noise = np.abs(reduced[~finite])
    if not (noise <= _DUAL_NOISE).all():
        return None
    bound = duals @ np.where(duals != 0, side, 0) + reduced[finite] @ limit[finite]
    bound -= noise @ np.abs(point[~finite])
    return float(bound) if np.isfinite(bound) else None
