"""LU factors that are made in the background, so that several environments use several cores."""

import weakref
from concurrent.futures import Future
from threading import Event, Semaphore, Thread

import numpy as np
import scipy.sparse as sp

from pycal.mdp.krylov import factorise


class BackgroundFactors:
    """They have a thread of their own for as long as they live.

    SciPy frees factors only in the thread that made them (its issue 15921), so a pool will not do.
    """

    def __init__(self, matrix: sp.csc_array, turns: Semaphore) -> None:
        self._made: Future[list] = Future()
        dropped = Event()
        weakref.finalize(self, dropped.set).atexit = False
        Thread(target=_keep, args=(matrix, turns, self._made, dropped), daemon=True).start()

    def solve(self, side: np.ndarray, transposed: str) -> np.ndarray:
        """As `SuperLU.solve`, once they are made."""
        return self._made.result()[0].solve(side, transposed)


def _keep(matrix: sp.csc_array, turns: Semaphore, made: Future, dropped: Event) -> None:
    try:
        with turns:
            factors = [factorise(matrix)]
    except Exception as error:
        made.set_exception(error)
        return
    made.set_result(factors)
    dropped.wait()
    factors.clear()
