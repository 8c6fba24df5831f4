"""The linear system I − γ P_π of a policy π.

Solving it gives the policy's values, and solving its transpose gives the discounted visits.
"""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Semaphore

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgetrf, dgetrs

from pycal._utils.processes import cores
from pycal.mdp.krylov import Krylov, factorise, fills_in, sweep_order
from pycal.mdp.threaded_lu import BackgroundFactors

Solve = Callable[[np.ndarray, str], np.ndarray]
"""A solver takes a right-hand side, and "N" to find visits or "T" to find values."""

_STATES_APART = 3000  # From this many states on, it is quicker to factorise each environment alone.
_STATES_FOR_THREADS = 20_000  # From this many on, the environments are factorised in parallel.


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

    Attributes:
        size: The number of states in the system.
        iterative: Whether a Krylov method takes the place of LU factors in any environment.
    """

    def __init__(
        self, transitions: Sequence[sp.csr_array], discount: float, may_be_dense: bool = False
    ) -> None:
        states, entries = transitions[0].shape[1], transitions[0].nnz
        dense = may_be_dense and states in _STATES_DENSE and entries >= _FULL * states**2
        if states < _STATES_APART:
            transitions = [sp.block_diag(transitions, format="csr")]
        self._patterns = [
            _DenseBlocks(moves, discount, states) if dense else _Pattern(moves, discount)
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
        many = min(len(self._patterns), cores()) > 1
        large = self._patterns[0].size >= _STATES_FOR_THREADS
        lu = partial(BackgroundFactors, turns=Semaphore(cores())) if many and large else factorise
        policies = zip(self._patterns, policy.reshape(len(self._patterns), -1), strict=True)
        return Flow([pattern.under(own, lu) for pattern, own in policies])


class Flow:
    """The system I − γ P_π of one policy, ready to be solved. It has a solver for each block."""

    def __init__(self, solvers: list[Solve]) -> None:
        self._solvers = solvers

    def visits(self, start: np.ndarray) -> np.ndarray:
        """Return the discounted visits of each state, from the starting mass `start`."""
        return np.maximum(self.spread(start), 0)

    def spread(self, start: np.ndarray) -> np.ndarray:
        """Return the visits from a starting mass of any sign, or from several as columns."""
        return self._solve(start, "N")

    def values(self, cost: np.ndarray) -> np.ndarray:
        """Return each state's value for a cost per state, or for several costs as columns."""
        return self._solve(cost, "T")

    def _solve(self, rhs: np.ndarray, transposed: str) -> np.ndarray:
        blocks = zip(self._solvers, np.split(rhs, len(self._solvers)), strict=True)
        return np.concatenate([solve(own, transposed) for solve, own in blocks])


class _DenseBlocks:
    """Small environments, each of whose blocks of I − γ P_π is factorised by LAPACK."""

    iterative = False

    def __init__(self, transitions: sp.csr_array, discount: float, states: int) -> None:
        pairs, self.size = transitions.shape
        moves, self._shape = transitions.tocoo(), (self.size // states, states, states)
        self._pair, self._weight = moves.row, -discount * moves.data
        self._cell = (
            moves.row.astype(np.int64) // (pairs // self.size) * states + moves.col % states
        )

    def under(self, policy: np.ndarray, lu: Callable) -> Solve:
        """Return the solver for a policy."""
        environments, states, _ = self._shape
        entries = np.bincount(self._cell, self._weight * policy[self._pair], self.size * states)
        entries.reshape(environments, -1)[:, :: states + 1] += 1
        factors = [dgetrf(each.T, overwrite_a=True)[:2] for each in entries.reshape(self._shape)]

        def solve(rhs: np.ndarray, transposed: str) -> np.ndarray:
            blocks = zip(factors, rhs.reshape(environments, states, -1), strict=True)
            solved = [dgetrs(*own, part, transposed == "T")[0] for own, part in blocks]
            return np.reshape(solved, rhs.shape)

        return solve


class _Pattern:
    """The sparsity pattern of one block of (I − γ P_π)ᵀ, in an order that suits its solver."""

    def __init__(self, transitions: sp.csr_array, discount: float) -> None:
        pairs, self.size = transitions.shape
        moves, actions = transitions.tocoo(), pairs // self.size
        self._pair, self._weight = moves.row, -discount * moves.data
        self._ends = (moves.col, moves.row // actions)
        self._arrange(np.arange(self.size))
        uniform = self._matrix(np.full(pairs, 1 / actions))
        self.iterative = fills_in(uniform)
        if self.iterative:
            self._arrange(np.argsort(sweep_order(uniform)))
        else:
            self._arrange(factorise(uniform, "MMD_AT_PLUS_A").perm_c)

    def under(self, policy: np.ndarray, lu: Callable) -> Solve:
        """Return the solver for a policy. `lu` makes the factors, unless the block is iterative."""
        matrix = self._matrix(policy)
        solver = Krylov(matrix) if self.iterative else lu(matrix)
        return lambda rhs, transposed: solver.solve(rhs[self._order], transposed)[self._position]

    def _arrange(self, position: np.ndarray) -> None:
        """Put state s in row and column `position[s]`."""
        # A view of `perm_c` would keep the factors that it came from in memory, so it is copied.
        self._position, self._order = position.copy(), np.argsort(position)
        rows, columns = (np.append(position[end], position).astype(np.int64) for end in self._ends)
        cells, self._cell = np.unique(columns * self.size + rows, return_inverse=True)
        self._indices = (cells % self.size).astype(np.int32)
        self._indptr = np.searchsorted(cells // self.size, np.arange(self.size + 1)).astype("i4")

    def _matrix(self, policy: np.ndarray) -> sp.csc_array:
        entries = np.append(self._weight * policy[self._pair], np.ones(self.size))
        layout = (np.bincount(self._cell, entries), self._indices.copy(), self._indptr.copy())
        matrix = sp.csc_array(layout, shape=(self.size, self.size))
        matrix.eliminate_zeros()
        return matrix
