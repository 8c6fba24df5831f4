"""Restarted primal-dual iterations for a large LP, in single precision. They prove nothing alone.

Each round is Halpern's scheme on the reflected step of Chambolle and Pock. Every variable and row
has a step of its own, from how large its value or dual is expected to be. After each round those
expectations move toward how far each really went, which halves the iterations or better.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

# These were tuned on the problems of benchmarks/large.py.
_ROUND = 40  # iterations between two restarts
_ADAPT, _AT_REST, _MOST_ADAPTED = 0.3, 0.3, 100  # the exponent, the least pull, and the limit


class Saddle(NamedTuple):
    """The least over x ≥ 0 of the most over y of cost · x + y · matrix · x − h(y).

    Attributes:
        cost: That of each variable.
        matrix: The rows.
        proximal: For a step length in each row, the proximal step of h.
        uniform: Slices of rows that must have one step length.
        point: Where x starts.
        duals: Where y starts.
        sizes: How large each x is expected to be, and each y.
    """

    cost: np.ndarray
    matrix: sp.csr_array
    proximal: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
    uniform: list[slice]
    point: np.ndarray
    duals: np.ndarray
    sizes: tuple[np.ndarray, np.ndarray]


def ascend(saddle: Saddle, stop: Callable[[], object]) -> Iterator[np.ndarray]:
    """Yield y after each round. A round is cut short once `stop()` is true."""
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
        for number in range(_ROUND):
            x_next = np.maximum(x - x_steps * (cost + transposed @ y), 0)
            x = 2 * x_next - x
            y_next = proximal(y + y_steps * (matrix @ x))
            y = 2 * y_next - y
            x += (x_start - x) / (number + 2)
            y += (y_start - y) / (number + 2)
            if stop():
                break
        x, y = x_next, y_next
        yield y
        x_sizes = _adapted(x_sizes, np.abs(x - x_start), x_loads, first[0])
        y_sizes = _adapted(y_sizes, np.abs(y - y_start), y_loads, first[1])


def _adapted(
    sizes: np.ndarray, moved: np.ndarray, loads: np.ndarray, first: np.ndarray
) -> np.ndarray:
    usual = float(moved @ loads) / float(sizes @ loads) or 1.0
    factor = ((moved / sizes / usual + _AT_REST) / (1 + _AT_REST)) ** _ADAPT
    return (sizes * factor).clip(first / _MOST_ADAPTED, first * _MOST_ADAPTED)
