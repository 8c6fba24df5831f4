"""Sparse LU and Krylov solvers for a diagonally dominant system, and the choice between them.

Where states lead to their neighbours on a line or a plane, an LU factor stays sparse. Where some
states lead anywhere, or in three dimensions, the factor fills in and takes far too long to make.

A Krylov method needs little memory beyond the matrix, but along a chain or a cycle it advances by
only one state in each iteration. So it has two preconditioners, whose factors have no fill.
Symmetric Gauss–Seidel sweeps, in the order of the likelier transitions, cross a one-way chain at
once. An exact solve on the heaviest spanning tree does the same for a random walk.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, SuperLU, bicgstab, gcrotmk, spilu, splu

from pycal._utils.deadline import check_deadline
from pycal.errors import InputError

_HUB = 20  # A state is a hub if it has over this many times the mean number of neighbours.
PRECISION = 1e-13  # The residual must be this small in relation to the solution.
_PRODUCTS = 200  # The method restarts after this many products with the matrix.
_RESTARTS = 100


class Fill(NamedTuple):
    """The widest dense block of an LU factor, and whether it is far larger than the matrix."""

    width: float
    too_large: bool


def predict_fill(matrix: sp.csc_array) -> Fill:
    """Predict the largest dense block that an LU factor would hold.

    The widest front of a breadth-first (reverse Cuthill–McKee) ordering is an upper bound on the
    width of that block. A hub, such as the state after a repair, would widen every front. So hubs
    are left out of the ordering, and each adds 1 to the width. Each connected component is judged
    alone.
    """
    graph = sp.csr_array(abs(matrix) + abs(matrix.T))
    degree = np.diff(graph.indptr)
    count, component = csgraph.connected_components(graph)
    ordinary = degree <= _HUB * degree.mean()
    graph = graph[ordinary][:, ordinary]
    rank = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    first = np.minimum.reduceat(rank[graph.indices], graph.indptr[:-1])
    fronts = np.cumsum(np.bincount(first, minlength=len(rank)) - 1)
    widths = np.zeros(count)
    np.maximum.at(widths, component[ordinary], fronts[rank])
    widths += np.bincount(component, ~ordinary)
    too_large = (widths > 300) & (widths**2 > 1.5 * np.bincount(component, degree))
    return Fill(float(widths.max()), bool(too_large.any()))


def factorise(matrix: sp.csc_array, ordering: str = "NATURAL") -> SuperLU:
    """Return the LU factors of a diagonally dominant matrix, which needs no pivoting."""
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options=options)


def _triangular(matrix: sp.csc_array) -> SuperLU:
    """Prepare a triangular matrix for solving.

    `splu` would reserve some thirty times the matrix for fill that never comes. This `spilu` drops
    nothing, so it is exact, and it reserves only what it is told to.
    """
    exact: dict = {"drop_tol": 0, "drop_rule": "basic", "diag_pivot_thresh": 0, "fill_factor": 2}
    options = {"SymmetricMode": True, "Equil": False, "RowPerm": "NOROWPERM"}
    return spilu(matrix, permc_spec="NATURAL", relax=1, panel_size=1, options=options, **exact)


def sweep_order(matrix: sp.csc_array, least: float = 0.1) -> np.ndarray:
    """Order the states so that the likely transitions lead one way, unless they close a cycle.

    A transition is likely if it has the share `least` of the largest probability in its row. It
    closes a cycle if it leads back toward the root of its strongly connected component. SciPy
    numbers such components in topological order. If it did not, only speed would suffer.
    """
    moves = sp.coo_array(sp.diags_array(matrix.diagonal()) - matrix)
    target, source = moves.coords
    likely = moves.data >= least * moves.max(axis=0).toarray().ravel()[source]

    def graph(kept: np.ndarray) -> sp.csr_array:
        return sp.csr_array((np.ones(kept.sum()), (source[kept], target[kept])), matrix.shape)

    _, component = csgraph.connected_components(graph(likely), connection="strong")
    inside = component[source] == component[target]
    _, roots = np.unique(component, return_index=True)
    depth = csgraph.dijkstra(graph(likely & inside), indices=roots, min_only=True)
    onward = graph(likely & (~inside | (depth[target] >= depth[source])))
    return np.argsort(csgraph.connected_components(onward, connection="strong")[1], kind="stable")


class Krylov:
    """An iterative solver with the interface of `SuperLU`.

    It uses SciPy's BiCGSTAB with iterative refinement, and GCROT where BiCGSTAB breaks down.
    """

    def __init__(self, matrix: sp.csc_array) -> None:
        self._matrix, self._diagonal = matrix, matrix.diagonal()
        self._triangles = [_triangular(half(matrix, format="csc")) for half in (sp.tril, sp.triu)]

    @cached_property
    def _tree(self) -> tuple[SuperLU, np.ndarray]:
        """The LU factors of the matrix on its heaviest spanning tree, and their ordering."""
        matrix = self._matrix
        # Entries off the diagonal are negative, so the minimum tree is the heaviest one.
        tree = csgraph.minimum_spanning_tree(sp.triu(matrix + matrix.T, 1))
        tree = sp.csr_array((tree + tree.T != 0) + sp.eye_array(tree.shape[0], dtype=bool))
        # This ordering eliminates the leaves first, which causes no fill.
        order = csgraph.reverse_cuthill_mckee(tree, symmetric_mode=True)
        return factorise(sp.csc_array(matrix.multiply(tree))[order][:, order]), order

    def solve(self, rhs: np.ndarray, transposed: str) -> np.ndarray:
        """Solve the system to rounding error, for one right-hand side or for several columns.

        `transposed` is "N" for the matrix itself and "T" for its transpose.
        """
        if rhs.ndim == 2:
            return np.column_stack([self.solve(column, transposed) for column in rhs.T])
        matrix = self._matrix.T if transposed == "T" else self._matrix
        first, second = self._triangles[:: -1 if transposed == "T" else 1]

        def sweep(vector: np.ndarray) -> np.ndarray:
            check_deadline()
            return second.solve(self._diagonal * first.solve(vector, transposed), transposed)

        def sweep_and_tree(vector: np.ndarray) -> np.ndarray:
            (factors, order), guess = self._tree, sweep(vector)
            guess[order] += factors.solve((vector - matrix @ guess)[order], transposed)
            return guess

        solution, residual = np.zeros(len(rhs)), rhs
        method, steps, precondition = bicgstab, _PRODUCTS // 2, sweep
        for _ in range(_RESTARTS):
            size, enough = np.abs(residual).sum(), PRECISION * np.abs(solution).sum()
            if size <= enough:
                return solution
            inverse = LinearOperator(matrix.shape, precondition, dtype=float)
            settings = {"rtol": max(enough / size / 10, PRECISION), "maxiter": steps, "M": inverse}
            with np.errstate(all="ignore"):
                change, unfinished = method(matrix, residual / size, **settings)
                new_residual = rhs - matrix @ (solution + size * change)
            if np.abs(new_residual).sum() < size:
                solution, residual = solution + size * change, new_residual
            if precondition is sweep_and_tree and not np.abs(new_residual).sum() < size / 10:
                method, steps = gcrotmk, _PRODUCTS // 20  # Each GCROT step takes 20 products.
            if unfinished:
                precondition = sweep_and_tree
        raise InputError("these dynamics mix too slowly to be solved; give a smaller discount")
