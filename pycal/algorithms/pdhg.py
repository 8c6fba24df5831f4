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


class SaddleLp(NamedTuple):
    """The problem min over x ≥ 0 of max over y of cost · x + y · matrix · x − h(y).

    Attributes:
        cost: The cost of each variable.
        matrix: The constraint matrix.
        proximal: Given a step length for each constraint, it returns the proximal operator of h.
        uniform: Slices of the constraints that must share one step length.
        point: The first x, which `iterate` may overwrite.
        duals: The first y, which it may overwrite too.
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
    saddle: SaddleLp, stop: Callable[[], object]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield x and the multipliers y after each round. `stop()` ends it, even within a round."""
    matrix, transposed = saddle.matrix, saddle.matrix.T
    given = saddle.cost, saddle.point, saddle.duals, *saddle.sizes
    cost, x_start, y_start, *first = (np.asarray(each, "f4") for each in given)
    x_sizes, y_sizes = first
    while not stop():
        x_loads, y_loads = _loads(matrix, x_sizes, y_sizes)
        x_steps, y_steps = (x_sizes / x_loads).clip(max=1e15), (y_sizes / y_loads).clip(max=1e15)
        for rows in saddle.uniform:
            y_steps[rows] = y_steps[rows].min()
        proximal, x, y = saddle.proximal(y_steps), x_start.copy(), y_start.copy()
        for number in range(ROUND):  # The vectors may be huge, so they are changed in place.
            x_next = transposed @ y
            x_next += cost
            x_next *= x_steps
            np.subtract(x, x_next, out=x_next).clip(0, np.inf, out=x_next)
            _reflect(x, x_next)
            y_next = matrix @ x
            y_next *= y_steps
            y_next = proximal(np.add(y_next, y, out=y_next))
            _reflect(y, y_next)
            for vector, anchor in ((x, x_start), (y, y_start)):
                vector -= anchor
                vector *= (number + 1) / (number + 2)
                vector += anchor
            if stop():
                break
        del x, y, x_steps, y_steps, proximal
        yield x_next, y_next
        x_sizes = _adapted(x_sizes, np.abs(x_next - x_start), x_loads, first[0])
        y_sizes = _adapted(y_sizes, np.abs(y_next - y_start), y_loads, first[1])
        x_start[:], y_start[:] = x_next, y_next


def _loads(matrix: sp.csr_array, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The total size of the terms in each column and in each row, for x and y of these sizes."""
    entries = sp.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return entries.T @ y + 1e-30, entries @ x + 1e-30


def _reflect(vector: np.ndarray, mirror: np.ndarray) -> None:
    """Replace a vector by 2 · mirror − vector."""
    np.subtract(mirror, vector, out=vector)
    vector += mirror


def _adapted(
    sizes: np.ndarray, moved: np.ndarray, loads: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """The expected sizes, moved toward how far each variable went in the last round."""
    usual = float(moved @ loads) / float(sizes @ loads) or 1.0
    with np.errstate(over="ignore"):
        factor = ((moved / sizes / usual + _AT_REST) / (1 + _AT_REST)) ** _ADAPT
    return (sizes * factor).clip(first / _MAX_ADAPTED, first * _MAX_ADAPTED)
