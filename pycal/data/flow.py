"""The linear system I − γ P_π, which gives a policy's visits one way and its values the other."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, bicgstab, splu

_KRYLOV_STEPS = 1000  # after so many, a factorisation takes over


class FlowSystem:
    """The part of the system that does not depend on the policy, prepared once.

    Dynamics in which states lead to their neighbours mix slowly and factorise with little fill.
    Dynamics in which states lead anywhere fill an LU factor completely, but mix so fast that a
    Krylov method needs few steps.
    """

    def __init__(self, transitions: sp.csr_array, discount: float) -> None:
        pairs, self.size = transitions.shape
        moves = transitions.tocoo()
        width = pairs // self.size
        self._pair, self._weight = moves.row, -discount * moves.data
        self._ends = (moves.col, moves.row // width)
        self._arrange(np.arange(self.size))
        uniform = self._matrix(np.full(pairs, 1 / width))
        self.iterative = _fills_in(uniform)
        if not self.iterative:
            self._arrange(_factorise(uniform, "MMD_AT_PLUS_A").perm_c)

    def _arrange(self, place: np.ndarray) -> None:
        """Fix the sparsity pattern of (I − γ P_π)ᵀ, with state s in row and column `place[s]`."""
        self.place, self.order = place, np.argsort(place)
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

    def under(self, policy: np.ndarray) -> "Flow":
        """The system for one policy `[state, action]`."""
        return Flow(self, self._matrix(policy.ravel()))


class Flow:
    """I − γ P_π for one policy, factorised at most once."""

    def __init__(self, system: FlowSystem, matrix: sp.csc_array) -> None:
        self._system, self._matrix = system, matrix
        self._factors = None if system.iterative else _factorise(matrix, "NATURAL")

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
        if self._factors is None and side.ndim == 2:
            return np.column_stack([self._solve(column, transposed) for column in side.T])
        if self._factors is None:
            solution = _krylov(self._matrix.T if transposed == "T" else self._matrix, side)
            if solution is not None:
                return solution
            self._factors = _factorise(self._matrix, "MMD_AT_PLUS_A")
        return self._factors.solve(side[self._system.order], transposed)[self._system.place]


def _fills_in(matrix: sp.csc_array) -> bool:
    """Whether an LU factor would hold a dense block that dwarfs the matrix.

    The band of a breadth-first ordering estimates that block's width. Hubs, such as the state
    after a repair, widen the band but cause no fill, so they are left out.
    """
    graph = sp.csr_array(abs(matrix) + abs(matrix.T))
    degree = np.diff(graph.indptr)
    ordinary = degree <= 20 * degree.mean()
    graph = graph[ordinary][:, ordinary]
    place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    width = np.mean(place - np.minimum.reduceat(place[graph.indices], graph.indptr[:-1]))
    largest = np.bincount(connected_components(graph)[1], np.diff(graph.indptr)).max()
    return bool(width > 200 and width**2 > 2 * largest)


def _factorise(matrix: sp.csc_array, ordering: str) -> SuperLU:
    # The matrix is diagonally dominant, so it needs no pivoting.
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options=options)


def _krylov(matrix: sp.sparray, side: np.ndarray) -> np.ndarray | None:
    """The solution to rounding, or `None` if it takes too many steps."""
    solution = np.zeros(len(side))
    for _ in range(3):  # BiCGSTAB can break down, and its own residual drifts: restart and check
        solution, _ = bicgstab(matrix, side, solution, rtol=1e-13, maxiter=_KRYLOV_STEPS)
        if np.abs(matrix @ solution - side).sum() <= 1e-13 * np.abs(solution).sum():
            return solution
    return None
