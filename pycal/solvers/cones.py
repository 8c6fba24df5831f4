"""Tangent cuts, which give a linear outer approximation of second-order cones."""

import numpy as np
import scipy.sparse as sp

from pycal.standard_form.program import Cones, Rows


def tangents(cones: Cones, slope: np.ndarray, width: int) -> Rows:
    """Return the cut u − 2ax + a²t ≥ 0 for each cone x² ≤ t·u. It is valid for every slope a."""
    count = len(slope)
    cells = np.tile(np.arange(count), 3), np.concatenate([cones.second, cones.side, cones.first])
    values = np.concatenate([np.ones(count), -2 * slope, slope**2])
    matrix = sp.csr_array((values, cells), (count, width))
    return Rows(matrix, np.zeros(count), np.full(count, np.inf))


def violated_tangents(cones: Cones, point: np.ndarray, tolerance: float = 2e-9) -> Rows:
    """Return the most violated tangent cut of each cone that the point is outside of."""
    side, first, second = (point[columns] for columns in cones[1:])
    # The slope is that of the eigenvector of the least eigenvalue of [[u, −x], [−x, t]].
    least = (first + second) / 2 - np.hypot((first - second) / 2, side)
    outside = least < -tolerance
    slope = (side[outside] / np.maximum(first - least, 1e-300)[outside]).clip(-1e4, 1e4)
    return tangents(Cones(*(part[outside] for part in cones)), slope, len(point))
