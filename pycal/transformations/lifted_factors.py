"""The choice of products for the lifted relaxation. `lifted` states their constraints."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal.data import Mdp, Shortfall
from pycal.mdp.dynamics import Pair

_SMALLEST_SPLIT = 1e-8  # a smaller part of a measure is lost in a solver's tolerance


class Feature(NamedTuple):
    """A feature whose shortfall d the cost class has declared: d ≥ target − Σ_k values[k] μ(k)."""

    label: Hashable
    values: dict[Pair, float]
    target: float
    shortfall: Shortfall


class Factors:
    """For each state s, the nonnegative quantities that are multiplied by its policy π(s,·).

    The measure of a pair is split if some feature is on that pair alone. It is then the sum of a
    part that matches the expert and an excess. The whole measure of any other pair counts as
    excess.

    Attributes:
        split: For each pair that is split, the feature that is on that pair alone.
        cap: For each such pair, the most of its measure that can match the expert.
        matched: For each state, the split pairs whose matched part is a factor.
        excess: For each state, the pairs whose excess is a factor. These are its own pairs, with
            the largest cap first, and then the pairs of its `features`.
        pooled: For each state, the other pairs that lead there. Their excesses are aggregated into
            one factor, which is as strong as separate factors and much smaller.
        features: For each state, the other features that are on a single state, and on a pair that
            is this state's own or leads to it. Their shortfalls are factors.
    """

    def __init__(self, mdp: Mdp, shortfalls: Iterable[Shortfall]) -> None:
        self.split: dict[Pair, Feature] = {}
        self.matched: dict[Hashable, list[Pair]] = {}
        self.excess: dict[Hashable, list[Pair]] = {}
        self.pooled: dict[Hashable, list[Pair]] = {}
        self.features: dict[Hashable, dict[Hashable, Feature]] = {}
        self.cap: dict[Pair, float] = {}
        on_pair = defaultdict(list)
        for feature in _features(mdp, shortfalls):
            (pair, value), *others = feature.values.items()
            alone = not others and value > 0 and pair not in self.split
            if alone and feature.target / value > _SMALLEST_SPLIT:
                self.split[pair], self.cap[pair] = feature, feature.target / value
            elif len({state for state, _ in feature.values}) == 1:
                for pair in feature.values:
                    on_pair[pair].append(feature)

        for s, inflow in mdp.inflow.items():
            own = sorted(((s, a) for a in mdp.choices[s]), key=lambda k: -self.cap.get(k, 0))
            self.features[s] = {each.label: each for k in (*own, *inflow) for each in on_pair[k]}
            nearby = [k for each in self.features[s].values() for k in each.values]
            self.excess[s] = single = list(dict.fromkeys([*own, *nearby]))
            self.pooled[s] = [k for k in inflow if k not in single]
            self.matched[s] = [k for k in (*single, *self.pooled[s]) if k in self.split]

    def follows_by_symmetry(self, k: Pair, s: Hashable, b: Hashable) -> bool:
        """Return whether μ(k) π(s,b) needs no variable, as it equals μ(s,b) π(k), which has one."""
        own = self.excess[s]
        return k[0] == s and k not in self.split and own.index((s, b)) < own.index(k)


def _features(mdp: Mdp, shortfalls: Iterable[Shortfall]) -> Iterator[Feature]:
    """Yield the nonzero features that have shortfalls, in the units of the mismatch block."""
    matrix = sp.csc_array(mdp.features[np.flatnonzero(mdp.available)] / mdp.unit)
    for shortfall in shortfalls:
        j = shortfall.feature
        cells = slice(*matrix.indptr[j : j + 2])
        pairs = [mdp.pairs[k] for k in matrix.indices[cells].tolist()]
        if values := dict(zip(pairs, matrix.data[cells].tolist(), strict=True)):
            yield Feature(mdp.feature_labels[j], values, float(mdp.target[j]) / mdp.unit, shortfall)
