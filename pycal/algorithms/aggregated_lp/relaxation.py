"""The aggregated relaxation, which is the lifted one with each state's products added up.

    mismatch   Σ_i most over z in W of  z · Ψᵀ(μ − E) + Σ_k ψ(k) (z(k) + 1) d(k)
    flow       Σ_a μ(s,a) − γ Σ_k P(k,s) μ(k) = ν(s)
    lacking    H(s) π(s,b) − μ(s,b) ≤ f(s,b)
    starting   ν(s) π(s,b) − μ(s,b) ≤ 0
    own        Σ_b f(s,b) ≤ Σ_a d(s,a)
    arriving   Σ_b f(s,b) ≤ γ Σ_k P(k,s) d(k)
    centrality |π(s,b) − π_c(s,b)| ≤ ε,  and π and π_c are distributions

A pair k is split if it has a feature ψ(k) to itself, and d(k) is then its shortfall from the
expert's measure E. H(s) is the number of visits to s if no pair falls short, and f(s,b) stands for
π(s,b) times the amount by which the visits fall short of H(s).
"""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pycal.blocks.cost_classes import is_unit_box
from pycal.mdp.stacked import StackedMdp

_SWEEPS = 30  # Sweeps of value iteration toward dual feasibility. The bound pays for what is left.
_ROUNDING = 1e-13  # The allowance for rounding errors in a bound, as a share of its largest terms.


class AggregatedLp:
    """The LP for the objective Σ weights · mismatch + costs · (μ, π_c), with weights of at least 0.

    Only available pairs count. Pairs and states are numbered through all environments in turn.

    Attributes:
        features: Ψ as `[pair, feature]`, times the weights. Like all costs here, it is in `unit`.
        target: The experts' feature totals ΨᵀE.
        cost: The cost of μ.
        cross_cost: The cost of π_c.
        pairs: The position of each pair in a flattened measure.
        state: The state of each pair.
        onward: The discounted transitions γ P.
        split: The pairs that have a shortfall variable.
        feature: The feature that each split pair has to itself.
        value: The value ψ of that feature.
        cap: The expert's measure E of each split pair.
        matched: The visits H.
        rows: For each family of constraints, its slice of the multipliers.
    """

    def __init__(
        self, stack: StackedMdp, epsilon: float, weights: np.ndarray, costs: np.ndarray
    ) -> None:
        self.stack, self.epsilon = stack, epsilon
        available = np.tile(stack.available.ravel(), len(weights) + 1)
        self.pairs = np.flatnonzero(available[: stack.expert.size])
        self.state = self.pairs // stack.shape[2]
        self.onward = sp.csr_array(stack.discount * stack.transitions[self.pairs])
        weights = np.repeat(weights, [part.stop - part.start for part in stack.parts])
        features = stack.features[self.pairs] @ sp.diags_array(weights)
        self.unit = float(max(abs(features).max(), np.abs(costs).max())) or 1.0
        self.features, self.target = features / self.unit, weights * stack.target / self.unit
        self.cost, self.cross_cost = np.split(costs[available] / self.unit, [len(self.pairs)])

        self.split, self.feature, self.value = self._features_of_one_pair()
        self.cap = self.target[self.feature] / self.value
        states, pairs = len(stack.initial), len(self.pairs)
        own = np.bincount(self.state[self.split], self.cap, states)
        self.matched = np.minimum(own, stack.initial + self.cap @ self.onward[self.split])
        lengths = {"mismatch": len(self.target), "cross": stack.shape[1]}
        lengths |= dict.fromkeys(("flow", "own", "arriving", "policy"), states)
        lengths |= dict.fromkeys(("lacking", "starting", "centrality"), pairs)
        ends = pairwise(np.cumsum([0, *lengths.values()]))
        self.rows = {name: slice(*each) for name, each in zip(lengths, ends, strict=True)}
        self._firsts = np.flatnonzero(np.diff(self.state, prepend=-1))  # Each state's first pair.

    def _features_of_one_pair(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The split pairs, their features and the values of those.

        There are none unless the cost class is the box, as only there is a mismatch a sum over the
        features.
        """
        columns = sp.csc_array(self.features)
        columns.eliminate_zeros()
        alone = np.flatnonzero((np.diff(columns.indptr) == 1) & (self.target > 0))
        alone = alone[(columns.data[columns.indptr[alone]] > 0) & is_unit_box(self.stack.cost)]
        pairs, first = np.unique(columns.indices[columns.indptr[alone]], return_index=True)
        return pairs, alone[first], columns.data[columns.indptr[alone[first]]]

    def bound(self, duals: np.ndarray) -> float:
        """The bound that any multipliers prove, which is the minimum of the Lagrangian.

        The multipliers are first moved toward dual feasibility, as far as that is cheap.
        """
        stack, split, feature, value = self.stack, self.split, self.feature, self.value
        weights, centrality, values, own, arriving = (
            np.nan_to_num(duals[self.rows[name]]).astype(float)
            for name in ("mismatch", "centrality", "flow", "own", "arriving")
        )
        weights, environments = stack.project_weights(weights), stack.shape[0]
        own, arriving = own.clip(0), arriving.clip(0)
        given, weights[feature] = weights[feature], 1
        cost = self.cost + self.features @ weights
        values = self._below_bellman(values, cost)

        # A split pair's weight goes back down, as far as μ and d keep reduced costs of at least 0.
        advantage = cost + self.onward @ values - values[self.state]
        claimed = (own[self.state] + self.onward @ arriving)[split]
        needed = np.maximum(1 - advantage[split] / value, claimed / value - 1)
        weights[feature] = np.maximum(given, needed).clip(-1, 1)
        advantage[split] -= value * (1 - weights[feature])
        on_shortfalls = np.minimum(value * (weights[feature] + 1) - claimed, 0) @ self.cap
        on_measures = stack.horizon * advantage.reshape(environments, -1).min(axis=1).clip(max=0)

        # What is left of the advantage goes to the family `lacking` first, then to `starting`.
        start, advantage = stack.initial[self.state], advantage.clip(0)
        lacking = np.minimum(advantage, (own + arriving)[self.state])
        on_policies = start * advantage + (self.matched[self.state] - start).clip(0) * lacking
        on_cross = self.cross_cost - centrality.reshape(environments, -1).sum(axis=0)
        terms = [
            stack.initial @ values - weights @ self.target,
            on_shortfalls + on_measures.sum(),
            np.minimum.reduceat(on_policies + centrality, self._firsts).sum(),
            np.minimum.reduceat(on_cross, self._firsts[self._firsts < len(on_cross)]).sum(),
            -self.epsilon * np.abs(centrality).sum(),
        ]
        size = np.abs(values).max() * stack.horizon * environments + np.abs(self.target).sum()
        return self.unit * float(sum(terms) - _ROUNDING * (size + np.abs(centrality).sum()))

    def _below_bellman(self, values: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """Lower the values V toward the Bellman inequalities V(s) ≤ cost(s,a) + γ P V."""
        live = self.state[self._firsts]
        for _ in range(_SWEEPS):
            least = np.minimum.reduceat(cost + self.onward @ values, self._firsts)
            if (values[live] <= least).all():
                break
            values[live] = np.minimum(values[live], least)
        return values
