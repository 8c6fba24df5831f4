"""Feasibility-based bound tightening for the visits and their factors.

A factor is a linear expression that cannot be negative, which the lifted relaxation (RLT)
multiplies by a constraint on the policies. It splits an occupation μ into the matched part
m = min(μ, E) and the excess e = μ − m, where E is the expert's.
"""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
import scipy.sparse as sp

from pycal.blocks.algebra import inflow_matrix, pair_states
from pycal.data import Mdp
from pycal.mdp.dynamics import Pair

Quantity = tuple[Literal["one", "matched", "excess", "visits"], Hashable]
"""The constant 1, a pair's matched part m(k) or excess e(k), or a state's visits y(s)."""

_SWEEPS = 8  # A few sweeps are enough, because each node starts from its parent's bounds.


class Ranges:
    """Interval propagation through the flow constraints of all environments.

    States and pairs are numbered through all environments in turn.

    Args:
        environments: The data of each environment, the caps on the matched parts of its pairs, and
            the fewest and the most visits of its states.
        factors: For each factor, its environment's position and its coefficients on the quantities
            of that environment.

    Attributes:
        visits: Bounds `[state, lower or upper]` on the visits, which hold for all policies.
    """

    def __init__(
        self,
        environments: Sequence[tuple[Mdp, dict[Pair, float], tuple[np.ndarray, np.ndarray]]],
        factors: Sequence[tuple[int, dict[Quantity, float]]],
    ) -> None:
        mdps, caps, visit_bounds = zip(*environments, strict=True)
        states = [(i, s) for i, mdp in enumerate(mdps) for s in mdp.choices]
        pairs = [(i, k) for i, mdp in enumerate(mdps) for k in mdp.pairs]
        self._environment = np.array([i for i, _ in states])
        self._firsts = self._environment.searchsorted(np.arange(len(mdps)))
        self._state = np.concatenate([self._firsts[i] + pair_states(m) for i, m in enumerate(mdps)])
        self._inflow = sp.block_diag([inflow_matrix(mdp) for mdp in mdps], "csr")
        live = np.concatenate([mdp.available.any(axis=1) for mdp in mdps])
        self._start = np.concatenate([mdp.initial for mdp in mdps])[live, None]
        self._mass = np.array([mdp.horizon for mdp in mdps])
        self._cap = np.array([[caps[i].get(k, 0)] for i, k in pairs])
        self.visits = np.hstack(visit_bounds).T[live]

        quantities: list[tuple] = [(i, ("one", None)) for i in range(len(mdps))]
        for kind, members in (("matched", pairs), ("excess", pairs), ("visits", states)):
            quantities += ((i, (kind, label)) for i, label in members)
        column = {quantity: position for position, quantity in enumerate(quantities)}
        columns = [column[i, quantity] for i, parts in factors for quantity in parts]
        weights = [weight for _, parts in factors for weight in parts.values()]
        ends = np.cumsum([0, *(len(parts) for _, parts in factors)])
        self._composition = sp.csr_array((weights, columns, ends), (len(factors), len(quantities)))

    def within(self, policies: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tighten the bounds on the visits for policies in a box, and bound the factors.

        Every sweep leaves valid bounds. The visits have a known total, so no state can have more
        than the other states leave over.

        Args:
            policies: The box, as `[pair, lower or upper]`.
            visits: Bounds `[state, lower or upper]` that are known to hold in the box.

        Returns:
            The tighter bounds on the visits, and bounds `[factor, lower or upper]`.
        """
        for _ in range(_SWEEPS):
            arriving = self._start + self._inflow @ (policies * visits[self._state])
            visits = np.minimum(np.maximum(arriving, visits[:, :1]), visits[:, 1:])
        spare = np.maximum(self._mass - np.add.reduceat(visits[:, 0], self._firsts), 0)
        visits[:, 1] = np.minimum(visits[:, 1], visits[:, 0] + spare[self._environment])
        measure, ones = policies * visits[self._state], np.ones((len(self._mass), 2))
        matched, excess = np.minimum(measure, self._cap), np.maximum(measure - self._cap, 0)
        return visits, self._composition @ np.concatenate([ones, matched, excess, visits])
