"""Which products the lifted relaxation makes. `lifted` states their rows."""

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
    """For each state s, the nonnegative quantities that get multiplied by its policy π(s,·).

    Attributes:
        split: For each pair that is split, the feature that is on that pair alone.
        cap: For each such pair, the most of its measure that matches the expert.
        matched: For each state, the split pairs whose matched part is a factor.
        excess: For each state, the pairs whose excess is a factor: its own, those with the largest
            cap first, and those of its `features`.
        pooled: For each state, the other pairs that lead there. Their excesses make one factor
            together, which is as strong and much smaller.
        features: For each state, the other features that live on one state, and on a pair that is
            its own or leads there. Their shortfalls are factors.
    """

    def __init__(self, mdp: Mdp, shortfalls: Iterable[Shortfall]) -> None:
        self.split: dict[Pair, Feature] = {}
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

        self.matched: dict[Hashable, list[Pair]] = {}
        self.excess: dict[Hashable, list[Pair]] = {}
        self.pooled: dict[Hashable, list[Pair]] = {}
        self.features: dict[Hashable, dict[Hashable, Feature]] = {}
        for s, inflow in mdp.inflow.items():
            own = sorted(((s, a) for a in mdp.choices[s]), key=lambda k: -self.cap.get(k, 0))
            self.features[s] = {each.label: each for k in (*own, *inflow) for each in on_pair[k]}
            nearby = [k for each in self.features[s].values() for k in each.values]
            self.excess[s] = single = list(dict.fromkeys([*own, *nearby]))
            self.pooled[s] = [k for k in inflow if k not in single]
            self.matched[s] = [k for k in (*single, *self.pooled[s]) if k in self.split]

    def follows_by_symmetry(self, k: Pair, s: Hashable, b: Hashable) -> bool:
        """Whether μ(k) π(s,b) needs no variable, as it is μ(s,b) π(k), which has one."""
        own = self.excess[s]
        return k[0] == s and k not in self.split and own.index((s, b)) < own.index(k)


def _features(mdp: Mdp, shortfalls: Iterable[Shortfall]) -> Iterator[Feature]:
    """The shortfalls' features, in the units of the mismatch block, unless they are 0."""
    matrix = sp.csc_array(mdp.features[np.flatnonzero(mdp.available)] / mdp.unit)
    for shortfall in shortfalls:
        j = shortfall.feature
        cells = slice(*matrix.indptr[j : j + 2])
        pairs = [mdp.pairs[k] for k in matrix.indices[cells].tolist()]
        if values := dict(zip(pairs, matrix.data[cells].tolist(), strict=True)):
            yield Feature(mdp.feature_labels[j], values, float(mdp.target[j]) / mdp.unit, shortfall)
