"""The rows of the lifted relaxation for one environment, as sparse matrices.

With the policy π explicit, the only products are μ(s,b) = y(s) π(s,b). The visits y(s) are a sum
of *factors* g ≥ 0: ν(s), and what flows in. Each factor gets a column G[b] ≥ 0 for g · π(s,b):

    Σ_b G[b] = g
    μ(s,b) = Σ_g weight(g) G[b]        the flow row, multiplied by π(s,b)
    μ(s,a) π(s,b) = μ(s,b) π(s,a)      with the pairs of s as factors too
    y_min(s) π(s,b) ≤ μ(s,b) ≤ y_max(s) π(s,b)

Under the L1 objective, a pair that has a feature of its own is split in two factors: the part
m = min(μ, E) that matches the expert, for which also M[b] ≤ E π(s,b), and the excess e = μ − m.
These rows are what lifts the bound. The excess of all pairs that flow into s is one factor, which
is as strong and much smaller. Any other feature that lives on one state has its shortfall row
multiplied by π(s,b). Features that span states keep only their plain rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pycal.blocks import algebra
from pycal.data import Mdp
from pycal.data.frozen import Shared

Form = dict[int, float]
"""A linear form, as coefficients by column. Column 0 is the constant 1."""

_SMALLEST_SPLIT = 1e-8


def combine(terms: Iterable[tuple[float, Form]]) -> Form:
    """Σ scale · form."""
    total: Form = {}
    for scale, form in terms:
        for column, value in form.items():
            total[column] = total.get(column, 0) + scale * value
    return total


@dataclass(frozen=True, eq=False)
class Lifting(Shared):
    """Matrices over the columns: 1, μ, the shortfalls, π, and the new products.

    Attributes:
        equations: Rows that are 0.
        envelope: Rows that are at least 0.
        policy: The columns of π.
        multiplier: For each term, a column of π; `product = multiplier · factor` when exact.
        factor: A row for each term.
        product: A row for each term.
        square: Rows for μ(s,b) π(s,b), which is Σ `weight` · factor · multiplier² when exact.
        weight: Over the terms, for each square.
        split: The shortfalls whose pairs are split, by position.
        atoms: The factors again, over the columns 1, m, e and y.
        cap: E for each pair that is split, and otherwise 0.
        visits: `[state, fewest or most]`.
    """

    equations: sp.csr_array
    envelope: sp.csr_array
    policy: np.ndarray
    multiplier: np.ndarray
    factor: sp.csr_array
    product: sp.csr_array
    square: sp.csr_array
    weight: sp.csr_array
    split: list[int]
    atoms: sp.csr_array
    cap: np.ndarray
    visits: np.ndarray


def lift(mdp: Mdp, shortfalls: Sequence[int], visits: tuple[np.ndarray, np.ndarray]) -> Lifting:
    """The lifting, given the features that have a shortfall and bounds on each state's visits."""
    builder = _Builder(mdp, shortfalls, np.column_stack(visits)[mdp.available.any(axis=1)])
    for state in range(len(builder.start)):
        builder.add_state(state)
    return builder.finish()


class _Builder:
    """Works over the columns 1, m, e, y, shortfalls, π and products, and substitutes at the end."""

    def __init__(self, mdp: Mdp, shortfalls: Sequence[int], visits: np.ndarray) -> None:
        self.state, self.inflow, self.visits = algebra.pair_states(mdp), algebra.inflow(mdp), visits
        self.start, pairs = mdp.initial[mdp.available.any(axis=1)], len(self.state)
        self.firsts = self.state.searchsorted(np.arange(len(self.start) + 1)).tolist()
        self.y0 = 1 + 2 * pairs
        self.d0 = self.y0 + len(self.start)
        self.p0 = self.d0 + len(shortfalls)
        self.width = self.p0 + pairs
        self.cap = np.zeros(pairs)
        self.splits: dict[int, tuple[int, float]] = {}  # pair: its shortfall's place, and ψ
        self.local: dict[int, list] = defaultdict(list)  # pair: other one-state features on it
        features = sp.csc_array(mdp.features[np.flatnonzero(mdp.available)] / mdp.unit)
        for place, j in enumerate(shortfalls):
            cells, target = slice(*features.indptr[j : j + 2]), float(mdp.target[j]) / mdp.unit
            support, values = features.indices[cells].tolist(), features.data[cells].tolist()
            alone = len(support) == 1 and values[0] > 0 and support[0] not in self.splits
            if alone and target / values[0] > _SMALLEST_SPLIT:
                self.splits[support[0]], self.cap[support[0]] = (
                    (place, values[0]),
                    target / values[0],
                )
            elif len(set(self.state[support])) == 1:
                for pair in support:
                    self.local[pair].append((place, support, values, target))
        self.matched: list[Form] = [{1 + k: 1} if k in self.splits else {} for k in range(pairs)]
        self.excess: list[Form] = [{1 + pairs + k: 1} for k in range(pairs)]
        self.equations: list[Form] = []
        self.envelope: list[Form] = []
        self.terms: list[tuple[int, Form, Form]] = []
        self.squares: list[Form] = []
        self.weights: list[Form] = []

    def add_state(self, state: int) -> None:
        own = range(self.firsts[state], self.firsts[state + 1])
        choices, measures = range(len(own)), [self.matched[k] | self.excess[k] for k in own]
        self.policy = policy = [self.p0 + k for k in own]
        cells = slice(*self.inflow.indptr[state : state + 2])
        inflow = dict(
            zip(self.inflow.indices[cells].tolist(), self.inflow.data[cells].tolist(), strict=True)
        )
        local = {each[0]: each for k in (*own, *inflow) for each in self.local.get(k, ())}
        singly = {k for _, support, _, _ in local.values() for k in support} - set(own)

        # Each part of the visits is a weight and the first of its factor's terms.
        parts = [(self.start[state], self.declare({0: 1}, [{column: 1} for column in policy]))]
        times_policy: dict[int, list[Form]] = {}  # μ(k) π(s,b)
        for k in [*sorted(own, key=lambda k: -self.cap[k]), *sorted(singly)]:
            mirror = (
                {j - own[0]: z[k - own[0]] for j, z in times_policy.items()} if k in own else {}
            )
            firsts = [self.multiply(self.excess[k], known={} if self.cap[k] else mirror)]
            if self.cap[k]:
                firsts.append(self.multiply(self.matched[k], self.cap[k]))
            times_policy[k] = [combine((1, self.terms[j + b][2]) for j in firsts) for b in choices]
            if self.cap[k]:
                self.equations += (
                    combine([(1, times_policy[k][b]), (-1, z)]) for b, z in mirror.items()
                )
            parts += [(inflow[k], first) for first in firsts if k in inflow]
        if rest := [k for k in inflow if k not in times_policy]:
            parts += [
                (inflow[k], self.multiply(self.matched[k], self.cap[k]))
                for k in rest
                if self.cap[k]
            ]
            parts.append((1, self.multiply(combine((inflow[k], self.excess[k]) for k in rest))))
        self.declare({self.y0 + state: 1}, measures)

        for b, measure in enumerate(measures):
            arriving = [(-weight, self.terms[first + b][2]) for weight, first in parts]
            self.equations.append(combine([(1, measure), *arriving]))
            self.squares.append(times_policy[own[b]][b])
            self.weights.append({first + b: weight for weight, first in parts})
            self.envelope.append(combine([(-1, measure), (self.visits[state, 1], {policy[b]: 1})]))
            if self.visits[state, 0] > self.start[state] + 1e-9:
                self.envelope.append(measure | {policy[b]: -self.visits[state, 0]})
        for place, support, values, target in local.values():
            for b, share in enumerate(self.partition({self.d0 + place: 1}, {})):
                total = combine(
                    (v, times_policy[k][b]) for k, v in zip(support, values, strict=True)
                )
                self.envelope.append(total | share | {policy[b]: -target})

    def partition(self, whole: Form, known: dict[int, Form]) -> list[Form]:
        """A part of `whole` for each action: a new column, unless it is known."""
        pieces = []
        for b in range(len(self.policy)):
            pieces.append(known.get(b) or {self.width: 1})
            self.width += b not in known
        self.equations.append(combine([(-1, whole), *((1, piece) for piece in pieces)]))
        return pieces

    def multiply(self, factor: Form, cap: float = 0, known: dict[int, Form] | None = None) -> int:
        """Make factor · π(s,b) for each b, and return the first of those terms."""
        products = self.partition(factor, known or {})
        for column, product in zip(self.policy, products, strict=True) if cap else ():
            self.envelope.append(combine([(-1, product), (cap, {column: 1})]))
        return self.declare(factor, products)

    def declare(self, factor: Form, products: list[Form]) -> int:
        self.terms += zip(self.policy, [factor] * len(products), products, strict=True)
        return len(self.terms) - len(products)

    def finish(self) -> Lifting:
        pairs = len(self.state)
        shift = self.d0 - 1 - pairs  # the columns from the shortfalls on only move
        matched: list[Form] = [{} for _ in range(pairs)]
        for k, (place, value) in self.splits.items():
            matched[k] = {0: self.cap[k], 1 + pairs + place: -1 / value}
        excess = [combine([(1, {1 + k: 1}), (-1, part)]) for k, part in enumerate(matched)]
        totals = [dict.fromkeys(range(1 + i, 1 + j), 1.0) for i, j in pairwise(self.firsts)]
        others = [{column - shift: 1.0} for column in range(self.d0, self.width)]
        substitution = _matrix([{0: 1.0}, *matched, *excess, *totals, *others], self.width - shift)

        def substituted(forms: Sequence[Form]) -> sp.csr_array:
            return _matrix(forms, self.width) @ substitution

        multiplier, factor, product = zip(*self.terms, strict=True)
        return Lifting(
            substituted(self.equations),
            substituted(self.envelope),
            self.p0 - shift + np.arange(pairs),
            np.array(multiplier) - shift,
            substituted(factor),
            substituted(product),
            substituted(self.squares),
            _matrix(self.weights, len(self.terms)),
            [place for place, _ in self.splits.values()],
            _matrix(factor, self.d0),
            self.cap,
            self.visits,
        )


def _matrix(forms: Sequence[Form], width: int) -> sp.csr_array:
    values = np.array([value for form in forms for value in form.values()], dtype=float)
    columns = np.array([column for form in forms for column in form], dtype=int)
    matrix = sp.csr_array((values, columns, np.cumsum([0, *map(len, forms)])), (len(forms), width))
    matrix.eliminate_zeros()
    return matrix
