"""Bounds on the visits and their factors, for policies in a box."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pycal.blocks import algebra
from pycal.data import Mdp
from pycal.transformations.lifting import Lifting

_SWEEPS = 8  # in each node, which starts from its parent's bounds


class Ranges:
    """The flow rows of all environments, to push a box through.

    Attributes:
        visits: `[state, fewest or most]` over all policies.
    """

    def __init__(
        self, mdps: Sequence[Mdp], liftings: Sequence[Lifting], policy: np.ndarray
    ) -> None:
        sizes = [len(each.visits) for each in liftings]
        self._firsts = np.cumsum([0, *sizes[:-1]])
        self._environment = np.repeat(np.arange(len(sizes)), sizes)
        self._state = np.concatenate(
            [
                first + algebra.pair_states(mdp)
                for first, mdp in zip(self._firsts, mdps, strict=True)
            ]
        )
        self._inflow = sp.block_diag([algebra.inflow(mdp) for mdp in mdps], "csr")
        self._start = np.concatenate([mdp.initial[mdp.available.any(axis=1)] for mdp in mdps])
        self._mass = np.array([1 / (1 - mdp.discount) for mdp in mdps])
        self._policy, self._cap = policy, np.concatenate([each.cap for each in liftings])[:, None]
        self.visits = np.concatenate([each.visits for each in liftings])
        # Each lifting has its own columns 1, m, e and y; bring those of one kind together.
        kinds = [np.repeat(range(4), [1, len(e.cap), len(e.cap), len(e.visits)]) for e in liftings]
        order = np.argsort(np.concatenate(kinds), kind="stable")
        self._factor = sp.block_diag([each.atoms for each in liftings], "csr")[:, order]

    def within(self, box: np.ndarray, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tighter `visits` than those of a larger box, and `[least or most, term]` of the factors.

        Every sweep leaves valid bounds. No state has more than all the others leave over.
        """
        shares = box[:, self._policy].T
        for _ in range(_SWEEPS):
            arriving = self._start[:, None] + self._inflow @ (shares * visits[self._state])
            visits = np.minimum(np.maximum(arriving, visits[:, :1]), visits[:, 1:])
        spare = np.maximum(self._mass - np.add.reduceat(visits[:, 0], self._firsts), 0)
        visits[:, 1] = np.minimum(visits[:, 1], visits[:, 0] + spare[self._environment])
        measure, ones = shares * visits[self._state], np.ones((len(self._mass), 2))
        atoms = [ones, np.minimum(measure, self._cap), np.maximum(measure - self._cap, 0), visits]
        return visits, (self._factor @ np.concatenate(atoms)).T
