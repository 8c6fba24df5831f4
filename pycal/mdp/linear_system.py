"""The linear system I − γ P_π, which gives a policy's visits one way and its values the other."""

from collections.abc import Callable, Sequence
from threading import Semaphore
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal._utils.processes import cores
from pycal.mdp.krylov import Krylov, factorise, fills_in, sweep_order
from pycal.mdp.threaded_lu import BackgroundFactors

Solve = Callable[[np.ndarray, str], np.ndarray]
"""For a right-hand side, and "N" for the visits or "T" for the values."""

# From so many states on, it is quicker to factorise each environment alone, and then side by side.
_STATES_APART, _STATES_FOR_THREADS = 3000, 20_000


class FlowSystem:
    """The part of the system that does not depend on the policy, prepared once.

    Args:
        transitions: One matrix for each environment. States are those of all, one after another.
        discount: γ.
    """

    def __init__(self, transitions: Sequence[sp.csr_array], discount: float) -> None:
        if transitions[0].shape[1] < _STATES_APART:
            transitions = [sp.block_diag(transitions, format="csr")]
        self._patterns = [_Pattern(moves, discount) for moves in transitions]
        self.size = sum(each.size for each in self._patterns)
        self.iterative = any(each.iterative for each in self._patterns)

    def under(self, policy: np.ndarray) -> "Flow":
        """The system for a policy `[state, action]`, or one for each environment."""
        several = min(len(self._patterns), cores()) > 1
        large = self._patterns[0].size >= _STATES_FOR_THREADS
        turns = Semaphore(cores()) if several and large else None
        policies = zip(self._patterns, policy.reshape(len(self._patterns), -1), strict=True)
        return Flow([pattern.under(own, turns) for pattern, own in policies])


class Flow:
    """I − γ P_π for one policy, ready to be solved."""

    def __init__(self, parts: list[Solve]) -> None:
        self._parts = parts

    def visits(self, start: np.ndarray) -> np.ndarray:
        """The discounted visits of each state, from the starting mass `start`."""
        return np.maximum(self.spread(start), 0)

    def spread(self, start: np.ndarray) -> np.ndarray:
        """The same for a mass of any sign. Like `values`, it takes several columns at once."""
        return self._solve(start, "N")

    def values(self, cost: np.ndarray) -> np.ndarray:
        """The discounted total, from each state, of a cost per state."""
        return self._solve(cost, "T")

    def _solve(self, side: np.ndarray, transposed: str) -> np.ndarray:
        sides = zip(self._parts, side.reshape(len(self._parts), -1, *side.shape[1:]), strict=True)
        return np.concatenate([solve(own, transposed) for solve, own in sides])


class _Pattern:
    """Where the entries of (I − γ P_π)ᵀ stand, in an order that suits the way it is solved."""

    def __init__(self, transitions: sp.csr_array, discount: float) -> None:
        pairs, self.size = transitions.shape
        moves, width = transitions.tocoo(), pairs // self.size
        self._pair, self._weight = moves.row, -discount * moves.data
        self._ends = (moves.col, moves.row // width)
        self._arrange(np.arange(self.size))
        uniform = self._matrix(np.full(pairs, 1 / width))
        self.iterative = fills_in(uniform)
        if self.iterative:
            self._arrange(np.argsort(sweep_order(uniform)))
        else:
            self._arrange(factorise(uniform, "MMD_AT_PLUS_A").perm_c)

    def under(self, policy: np.ndarray, turns: Semaphore | None) -> Solve:
        matrix = self._matrix(policy)
        if self.iterative:
            solver: Any = Krylov(matrix)
        else:
            solver = factorise(matrix) if turns is None else BackgroundFactors(matrix, turns)
        return lambda side, transposed: solver.solve(side[self._order], transposed)[self._place]

    def _arrange(self, place: np.ndarray) -> None:
        """Put state s in row and column `place[s]`."""
        self._place, self._order = place.copy(), np.argsort(place)  # a view would keep its factors
        rows, columns = (np.append(place[end], place).astype(np.int64) for end in self._ends)
        cells, self._cell = np.unique(columns * self.size + rows, return_inverse=True)
        self._indices = (cells % self.size).astype(np.int32)
        self._indptr = np.searchsorted(cells // self.size, np.arange(self.size + 1)).astype("i4")

    def _matrix(self, policy: np.ndarray) -> sp.csc_array:
        entries = np.append(self._weight * policy[self._pair], np.ones(self.size))
        layout = (np.bincount(self._cell, entries), self._indices.copy(), self._indptr.copy())
        matrix = sp.csc_array(layout, shape=(self.size, self.size))
        matrix.eliminate_zeros()
        return matrix
