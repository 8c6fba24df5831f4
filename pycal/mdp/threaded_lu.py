"""LU factors that are made in the background, so that several environments use several cores.

`benchmarks/threads.py` measures what this gains.
"""

import weakref
from concurrent.futures import Future
from threading import Event, Semaphore, Thread

import numpy as np
import scipy.sparse as sp

from pycal.mdp.krylov import factorise


class BackgroundFactors:
    """The LU factors of a matrix, made in a thread that lasts for as long as this object.

    SciPy frees factors only in the thread that made them (SciPy issue 15921), so a thread pool
    would leak them. The semaphore `turns` limits how many factorisations run at once.
    """

    def __init__(self, matrix: sp.csc_array, turns: Semaphore) -> None:
        self._made: Future[list] = Future()
        dropped = Event()
        weakref.finalize(self, dropped.set).atexit = False
        Thread(target=_hold, args=(matrix, turns, self._made, dropped), daemon=True).start()

    def solve(self, rhs: np.ndarray, transposed: str) -> np.ndarray:
        """Wait until the factors are made, and then solve as `SuperLU.solve` does."""
        return self._made.result()[0].solve(rhs, transposed)


def _hold(matrix: sp.csc_array, turns: Semaphore, made: Future, dropped: Event) -> None:
    """Make the factors, hand them over in `made`, and free them once `dropped` is set."""
    try:
        with turns:
            factors = [factorise(matrix)]
    except Exception as error:
        made.set_exception(error)
        return
    made.set_result(factors)
    dropped.wait()
    factors.clear()
