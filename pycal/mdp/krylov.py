"""Two ways to solve a sparse, diagonally dominant system, and the choice between them.

Where states lead to their neighbours on a line or a plane, an LU factor stays sparse. Where some
lead anywhere, or in three dimensions, it fills in, and its work has no useful limit. A Krylov
method never needs more than the matrix, but alone it crawls along chains and cycles, one state a
step. So it gets two preconditioners whose factors have no fill. Gauss–Seidel sweeps, in the order
of the likelier moves, cross a one-way chain at once. The exact solve on the heaviest spanning tree
crosses a random walk.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, SuperLU, bicgstab, gcrotmk, splu

from pycal._utils.deadline import check_deadline
from pycal.errors import InputError

_HUB = 20  # a hub has so many times the usual number of neighbours
_LIKELY = 0.1  # a likely move has this share of the chance of its state's likeliest
_PRECISION = 1e-13  # of the residual, beside the solution
_STEPS, _RESTARTS = 200, 100  # products with the matrix in one go, and how often it may go


def fills_in(matrix: sp.csc_array) -> bool:
    """Whether an LU factor would hold a dense block that dwarfs its part of the matrix.

    The widest front of a breadth-first ordering is at least that block's width. Hubs, such as the
    state after a repair, would widen every front, so each counts as one more state in it instead.
    """
    graph = sp.csr_array(abs(matrix) + abs(matrix.T))
    degree, (count, part) = np.diff(graph.indptr), csgraph.connected_components(graph)
    ordinary = degree <= _HUB * degree.mean()
    graph = graph[ordinary][:, ordinary]
    place = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    first = np.minimum.reduceat(place[graph.indices], graph.indptr[:-1])
    fronts = np.cumsum(np.bincount(first, minlength=len(place)) - 1)
    widths = np.zeros(count)
    np.maximum.at(widths, part[ordinary], fronts[place])
    widths += np.bincount(part, ~ordinary)
    return bool(((widths > 300) & (widths**2 > 1.5 * np.bincount(part, degree))).any())


def factorise(matrix: sp.csc_array, ordering: str = "NATURAL") -> SuperLU:
    """The matrix is diagonally dominant, so it needs no pivoting."""
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options=options)


def sweep_order(matrix: sp.csc_array) -> np.ndarray:
    """An order in which the likelier moves all lead one way, but for those that close a cycle.

    Those are the moves back toward a root in their strongly connected part. SciPy numbers such
    parts in topological order; if it did not, only speed would suffer.
    """
    moves = sp.coo_array(sp.diags_array(matrix.diagonal()) - matrix)
    target, source = moves.coords
    likely = moves.data >= _LIKELY * moves.max(axis=0).toarray().ravel()[source]

    def graph(kept: np.ndarray) -> sp.csr_array:
        return sp.csr_array((np.ones(kept.sum()), (source[kept], target[kept])), matrix.shape)

    _, part = csgraph.connected_components(graph(likely), connection="strong")
    inside, roots = part[source] == part[target], np.unique(part, return_index=True)[1]
    depth = csgraph.dijkstra(graph(likely & inside), indices=roots, min_only=True)
    onward = graph(likely & (~inside | (depth[target] >= depth[source])))
    return np.argsort(csgraph.connected_components(onward, connection="strong")[1], kind="stable")


class Krylov:
    """SciPy's BiCGSTAB, or GCROT where that breaks down, behind the interface of `SuperLU`."""

    def __init__(self, matrix: sp.csc_array) -> None:
        self._matrix, self._diagonal = matrix, matrix.diagonal()
        self._triangles = [factorise(part(matrix, format="csc")) for part in (sp.tril, sp.triu)]

    @cached_property
    def _tree(self) -> tuple[SuperLU, np.ndarray]:
        matrix = self._matrix
        tree = csgraph.minimum_spanning_tree(sp.triu(matrix + matrix.T, 1))  # entries are negative
        tree = sp.csr_array((tree + tree.T != 0) + sp.eye_array(tree.shape[0], dtype=bool))
        order = csgraph.reverse_cuthill_mckee(tree, symmetric_mode=True)  # leaves first: no fill
        return factorise(sp.csc_array(matrix.multiply(tree))[order][:, order]), order

    def solve(self, side: np.ndarray, transposed: str) -> np.ndarray:
        """To rounding, for one side or several columns. `transposed` is "N" or "T"."""
        if side.ndim == 2:
            return np.column_stack([self.solve(column, transposed) for column in side.T])
        matrix = self._matrix.T if transposed == "T" else self._matrix
        first, second = self._triangles[:: -1 if transposed == "T" else 1]

        def sweep(vector: np.ndarray) -> np.ndarray:
            check_deadline()
            return second.solve(self._diagonal * first.solve(vector, transposed), transposed)

        def sweep_and_tree(vector: np.ndarray) -> np.ndarray:
            (factors, order), guess = self._tree, sweep(vector)
            guess[order] += factors.solve((vector - matrix @ guess)[order], transposed)
            return guess

        solution, left = np.zeros(len(side)), side
        method, steps, precondition = bicgstab, _STEPS // 2, sweep
        for _ in range(_RESTARTS):
            size, enough = np.abs(left).sum(), _PRECISION * np.abs(solution).sum()
            if size <= enough:
                return solution
            near = LinearOperator(matrix.shape, precondition, dtype=float)
            settings = {"rtol": max(enough / size / 10, _PRECISION), "maxiter": steps, "M": near}
            with np.errstate(all="ignore"):
                change, unfinished = method(matrix, left / size, **settings)
                after = side - matrix @ (solution + size * change)
            if np.abs(after).sum() < size:
                solution, left = solution + size * change, after
            if precondition is sweep_and_tree and not np.abs(after).sum() < size / 10:
                method, steps = gcrotmk, _STEPS // 20  # each of its steps takes 20 products
            if unfinished:
                precondition = sweep_and_tree
        raise InputError("these dynamics mix too slowly to be solved; give a smaller discount")
