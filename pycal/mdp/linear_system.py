"""The linear system I − γ P_π of a policy π.

Solving it gives the policy's values, and solving its transpose gives the discounted visits.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs

from pycal.mdp.gauss_seidel import Allowance, solve_by_sweeps
from pycal.mdp.krylov import Krylov, factorise, predict_fill, sweep_order

Solve = Callable[[np.ndarray, str, np.ndarray | None], np.ndarray]
"""A solver takes a right-hand side, "N" to find visits or "T" to find values, and any guess."""

_STATES_APART = 3000  # From this many states on, it is quicker to factorise each environment alone.
_WIDE = 80  # Sweeps may be quicker once an LU factor has a dense block of this width.
_HUGE = 300_000  # From this many states on, such a factor is so slow that sweeps are always tried.
_SWEEPS_PER_WIDTH = 0.4  # For each unit of width, a factor takes about as long as this many sweeps.
_TO_ORDER = 4  # Ordering the states for the first factor takes about as long as this many factors.
# Dense factors are quicker for this many states, if the transitions have an entry for at least this
# share of the pairs of states.
_STATES_DENSE, _FULL = range(15, 600), 0.1


class FlowSystem:
    """The sparsity pattern and the ordering of the system, which are the same for every policy.

    Args:
        transitions: The transition matrix of each environment. The system's states are those of all
            the environments, one environment after another.
        discount: The discount factor γ.
        may_be_dense: Whether dense factors are used where they are quicker. They round differently,
            so they are not used for experts, whose last digits enter the fingerprint of a study.
        may_sweep: The same for sweeps. Their error is in proportion to the largest value, so they
            do not suit known costs either, some of which may be huge penalties.

    Attributes:
        size: The number of states in the system.
        iterative: Whether an iterative method takes the place of LU factors in any environment.
    """

    def __init__(
        self,
        transitions: Sequence[sp.csr_array],
        discount: float,
        may_be_dense: bool = False,
        may_sweep: bool = False,
    ) -> None:
        states, entries = transitions[0].shape[1], transitions[0].nnz
        dense = may_be_dense and states in _STATES_DENSE and entries >= _FULL * states**2
        may_sweep = may_sweep or states >= _HUGE
        if states < _STATES_APART:
            transitions = [sp.block_diag(transitions, format="csr")]
        self._patterns = [
            _DenseBlocks(moves, discount, states) if dense else _Pattern(moves, discount, may_sweep)
            for moves in transitions
        ]
        self.size = sum(each.size for each in self._patterns)
        self.iterative = any(each.iterative for each in self._patterns)
        self._transitions, self._discount = transitions, discount

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Return the discounted value that each pair expects in its next state, as a vector."""
        blocks = zip(self._transitions, np.split(values, len(self._transitions)), strict=True)
        return self._discount * np.concatenate([moves @ own for moves, own in blocks])

    def under(self, policy: np.ndarray) -> "Flow":
        """Prepare the system for a policy `[state, action]`, or for one in each environment."""
        policies = zip(self._patterns, policy.reshape(len(self._patterns), -1), strict=True)
        return Flow([pattern.under(own) for pattern, own in policies])


class Flow:
    """The system I − γ P_π of one policy, ready to be solved. It has a solver for each block.

    A `guess` is the solution for a nearby policy. With one, an iterative method may stop once it
    has removed nearly all of the guess's error, so the result is no longer exact to rounding.
    """

    def __init__(self, solvers: list[Solve]) -> None:
        self._solvers = solvers

    def visits(self, start: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """Return the discounted visits of each state, from the starting mass `start`."""
        return np.maximum(self._solve(start, "N", guess), 0)

    def spread(self, start: np.ndarray) -> np.ndarray:
        """Return the visits from a starting mass of any sign, or from several as columns."""
        return self._solve(start, "N", None)

    def values(self, cost: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """Return each state's value for a cost per state, or for several costs as columns."""
        return self._solve(cost, "T", guess)

    def _solve(self, rhs: np.ndarray, transposed: str, guess: np.ndarray | None) -> np.ndarray:
        count = len(self._solvers)
        guesses = [None] * count if guess is None else guess.reshape(count, -1)
        blocks = zip(self._solvers, rhs.reshape(count, -1, *rhs.shape[1:]), guesses, strict=True)
        return np.concatenate([solve(own, transposed, near) for solve, own, near in blocks])


class _DenseBlocks:
    """Small environments, each of whose blocks of I − γ P_π is factorised by LAPACK."""

    iterative = False

    def __init__(self, transitions: sp.csr_array, discount: float, states: int) -> None:
        pairs, self.size = transitions.shape
        moves, self._shape = transitions.tocoo(), (self.size // states, states, states)
        self._pair, self._weight = moves.row, -discount * moves.data
        origin = moves.row.astype(np.int64) // (pairs // self.size)
        self._cell = origin * states + moves.col % states

    def under(self, policy: np.ndarray) -> Solve:
        """Return the solver for a policy."""
        environments, states, _ = self._shape
        entries = np.bincount(self._cell, self._weight * policy[self._pair], self.size * states)
        entries.reshape(environments, -1)[:, :: states + 1] += 1
        factors = [dgetrf(each.T, overwrite_a=True)[:2] for each in entries.reshape(self._shape)]

        def solve(rhs: np.ndarray, transposed: str, guess: object) -> np.ndarray:
            blocks = zip(factors, rhs.reshape(environments, states, -1), strict=True)
            solved = [dgetrs(*own, part, transposed == "T")[0] for own, part in blocks]
            return np.reshape(solved, rhs.shape)

        return solve


class _Pattern:
    """One sparse block of I − γ P_π, and the choice of its solver.

    The orders of the states are found when they are first needed, as each takes a while.
    """

    def __init__(self, transitions: sp.csr_array, discount: float, may_sweep: bool) -> None:
        pairs, self.size = transitions.shape
        self._moves, self._uniform = (transitions, discount), np.full(pairs, self.size / pairs)
        self._for_sweeps: _Ordered | None = None
        self._fill = width, fills_in = predict_fill(self._natural(self._uniform))
        self._sweeps_first = may_sweep and width >= _WIDE and not fills_in
        self.iterative = fills_in or self._sweeps_first
        # One is for the solves from a guess, two of which share a factor, and one for the others.
        factor = _SWEEPS_PER_WIDTH * width
        self._allowances = [Allowance(factor / count, _TO_ORDER * factor) for count in (2, 1)]

    def under(self, policy: np.ndarray) -> Solve:
        """Return the solver for a policy."""
        if not self._sweeps_first:
            return self._exact(policy)
        if self._for_sweeps is None:  # Later policies mostly move the same way as the first.
            order = sweep_order(self._natural(policy), least=0.5)
            self._for_sweeps = _Ordered(*self._moves, np.argsort(order))
        layout, exact = self._for_sweeps, cache(lambda: self._exact(policy))
        matrix = layout.matrix(policy)

        def solve(rhs: np.ndarray, transposed: str, guess: np.ndarray | None) -> np.ndarray:
            allowance = self._allowances[guess is None]
            if rhs.ndim == 1 and not exact.cache_info().currsize and allowance.grant():
                rows = matrix.T if transposed == "T" else matrix.tocsr()
                near = None if guess is None else guess[layout.order]
                found = solve_by_sweeps(rows, rhs[layout.order], near, self._moves[1], allowance)
                if found is not None:
                    return found[layout.position]
            return exact()(rhs, transposed, None)

        return solve

    def _exact(self, policy: np.ndarray) -> Solve:
        """Return LU factors as a solver, or a Krylov method if they would be too large."""
        layout = self._for_exact
        solver = (Krylov if self._fill.too_large else factorise)(layout.matrix(policy))
        return lambda rhs, side, _: solver.solve(rhs[layout.order], side)[layout.position]

    @cached_property
    def _for_exact(self) -> "_Ordered":
        uniform = self._natural(self._uniform)
        if self._fill.too_large:
            return _Ordered(*self._moves, np.argsort(sweep_order(uniform)))
        # A view of `perm_c` would keep the factors that it came from in memory, so it is copied.
        return _Ordered(*self._moves, factorise(uniform, "MMD_AT_PLUS_A").perm_c.copy())

    def _natural(self, policy: np.ndarray) -> sp.csc_array:
        """The matrix of a policy, with the states in their own order."""
        return _Ordered(*self._moves, np.arange(self.size)).matrix(policy)


class _Ordered:
    """The sparsity pattern of (I − γ P_π)ᵀ, with state s in row and column `position[s]`."""

    def __init__(self, transitions: sp.csr_array, discount: float, position: np.ndarray) -> None:
        pairs, size = transitions.shape
        moves, self.position, self.order = transitions.tocoo(), position, np.argsort(position)
        ends = moves.col, moves.row // (pairs // size)
        rows, columns = (np.append(position[end], position).astype(np.int64) for end in ends)
        cells, cell = np.unique(columns * size + rows, return_inverse=True)
        cell, self._diagonal = np.split(cell.astype("i4"), [moves.nnz])
        weights = -discount * moves.data, (cell, moves.row)
        self._by_pair = sp.csc_array(weights, (len(cells), pairs))
        self._indices = (cells % size).astype("i4")
        self._indptr = np.searchsorted(cells // size, np.arange(size + 1)).astype("i4")

    def matrix(self, policy: np.ndarray) -> sp.csc_array:
        entries, size = self._by_pair @ policy, len(self.order)
        entries[self._diagonal] += 1
        matrix = sp.csc_array((entries, self._indices.copy(), self._indptr.copy()), (size, size))
        matrix.eliminate_zeros()
        return matrix
