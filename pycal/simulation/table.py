"""An environment with known dynamics, as a simulator."""

import numpy as np
import scipy.sparse as sp

from pycal.data import Mdp
from pycal.evaluation.episodes import RowSampler


class TableSimulator:
    """A simulator of a known MDP, whose states and actions are their positions.

    If episodes can terminate, there is one more state, which stands for the end.

    Attributes:
        available: The pairs `[state, action]` that can be chosen; at the end, only action 0.
        transitions: Row `s * A + a` is the distribution of the next state after action a in s.
        start: The initial distribution.
        costs: The problem's features, divided by `scale` to be within [−1, 1].
    """

    def __init__(self, mdp: Mdp) -> None:
        self.mdp, self.width = mdp, len(mdp.actions)
        self.available, self.transitions, self.start = mdp.available, mdp.transitions, mdp.initial
        self.scale = float(abs(mdp.features).max()) or 1.0
        self.costs = mdp.features / self.scale
        if mdp.terminated.any():
            stay = np.eye(self.width, 1)
            ends = sp.csr_array(mdp.terminated.reshape(-1, 1))
            blocks = [[mdp.transitions, ends], [None, sp.csr_array(stay)]]
            self.transitions = sp.block_array(blocks, format="csr")
            self.available = np.vstack([mdp.available, stay.T > 0])
            self.start = np.append(mdp.initial, 0)
            free = sp.csr_array((self.width, self.costs.shape[1]))
            self.costs = sp.vstack([self.costs, free], format="csr")
        self._moves, self._starts = RowSampler(self.transitions), RowSampler(self.start[None])
        dense = self.costs.shape[1] <= 32  # a dense table is faster to index
        self._cost_rows = self.costs.toarray() if dense else self.costs

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._starts.draw(np.zeros(count, dtype=int), rng)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._moves.draw(states * self.width + actions, rng)

    def cost_rows(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the scaled cost features of these state-action pairs."""
        return self._cost_rows[states * self.width + actions]
