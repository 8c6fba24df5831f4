"""The restarted primal-dual hybrid gradient method (PDHG) for a large LP, in single precision.

The iterates prove nothing by themselves. Each relaxation turns them into a proved bound.

Each round is Halpern's scheme on the reflected step of Chambolle and Pock. Every variable and every
constraint has a step length of its own, from how large its value or multiplier is expected to be.
After each round those expectations move toward how far each one really went, which saves at least
half of the iterations.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

# These were tuned on the problems of benchmarks/large.py.
ROUND = 40  # The iterations between two restarts.
# An expected size is multiplied by a power of its relative movement. These are the exponent, the
# movement that is credited to a variable at rest, and the limit on the total factor.
_ADAPT, _AT_REST, _MAX_ADAPTED = 0.3, 0.3, 100


class SaddleProblem(NamedTuple):
    """The problem min over x ≥ 0 of max over y of cost · x + y · matrix · x − h(y).

    Attributes:
        cost: The cost of each variable.
        matrix: The constraint matrix.
        proximal: Given a step length for each constraint, it returns the proximal operator of h.
        uniform: Slices of the constraints that must share one step length.
        point: The first x.
        duals: The first y.
        sizes: The expected size of each entry of x, and of each entry of y.
    """

    cost: np.ndarray
    matrix: sp.csr_array
    proximal: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
    uniform: list[slice]
    point: np.ndarray
    duals: np.ndarray
    sizes: tuple[np.ndarray, np.ndarray]


def iterate(
    saddle: SaddleProblem, stop: Callable[[], object]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield x and the multipliers y after each round. `stop()` ends it, even within a round."""
    matrix, transposed = saddle.matrix, sp.csr_array(saddle.matrix.T)
    entries = sp.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    cost, x, y = (each.astype("f4") for each in (saddle.cost, saddle.point, saddle.duals))
    x_sizes, y_sizes = first = [each.astype("f4") for each in saddle.sizes]
    while not stop():
        x_loads, y_loads = entries.T @ y_sizes + 1e-30, entries @ x_sizes + 1e-30
        x_steps, y_steps = (x_sizes / x_loads).clip(max=1e15), (y_sizes / y_loads).clip(max=1e15)
        for rows in saddle.uniform:
            y_steps[rows] = y_steps[rows].min()
        proximal, x_start, y_start = saddle.proximal(y_steps), x, y
        for number in range(ROUND):
            x_next = np.maximum(x - x_steps * (cost + transposed @ y), 0)
            x = 2 * x_next - x
            y_next = proximal(y + y_steps * (matrix @ x))
            y = 2 * y_next - y
            x += (x_start - x) / (number + 2)
            y += (y_start - y) / (number + 2)
            if stop():
                break
        x, y = x_next, y_next
        yield x, y
        x_sizes = _adapted(x_sizes, np.abs(x - x_start), x_loads, first[0])
        y_sizes = _adapted(y_sizes, np.abs(y - y_start), y_loads, first[1])


def _adapted(
    sizes: np.ndarray, moved: np.ndarray, loads: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """The expected sizes, moved toward how far each variable went in the last round."""
    usual = float(moved @ loads) / float(sizes @ loads) or 1.0
    factor = ((moved.astype(float) / sizes / usual + _AT_REST) / (1 + _AT_REST)) ** _ADAPT
    return (sizes * factor).clip(first / _MAX_ADAPTED, first * _MAX_ADAPTED).astype("f4")
