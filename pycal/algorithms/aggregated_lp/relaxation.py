"""The pooled relaxation: the lifted one with each state's products added up.

    mismatch   Σ_i most over z in W of  z · Ψᵀ(μ − E) + Σ_k ψ(k) (z(k) + 1) d(k)
    flow       Σ_a μ(s,a) − γ Σ_k P(k,s) μ(k) = ν(s)
    lacking    H(s) π(s,b) − μ(s,b) ≤ f(s,b)
    starting   ν(s) π(s,b) − μ(s,b) ≤ 0
    own        Σ_b f(s,b) ≤ Σ_a d(s,a)
    arriving   Σ_b f(s,b) ≤ γ Σ_k P(k,s) d(k)
    near       |π(s,b) − π_c(s,b)| ≤ ε,  and π and π_c are distributions

d(k) is the shortfall of a pair that has a feature ψ(k) to itself, H(s) is the visits if no pair
falls short, and f(s,b) stands for π(s,b) times what the visits lack of that.
"""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from pycal.mdp.stacked import StackedMdp

_SWEEPS = 30  # of value iteration, to make the values feasible; what is then left is charged
_ROUNDING = 1e-13  # of a bound, as a share of its largest terms


class AggregatedLp:
    """For the objective Σ weights · mismatch + costs · (μ, π_c), with weights of at least 0.

    Pairs are the available ones. Pairs and states are those of all environments in turn.

    Attributes:
        features: Ψ `[pair, feature]`, times the weights. Like all costs here, it is in `unit`.
        target: ΨᵀE.
        cost: That of μ, and `centre_cost` that of π_c.
        pairs: Each pair's place in a flattened measure, and `state` its state.
        onward: γ P.
        split: The pairs that have a shortfall.
        feature: Each one's own feature, `value` its ψ, and `cap` its E.
        matched: H.
        rows: Where each family's duals stand.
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
        self.cost, self.centre_cost = np.split(costs[available] / self.unit, [len(self.pairs)])

        self.split, self.feature, self.value = self._features_of_one_pair()
        self.cap = self.target[self.feature] / self.value
        states, pairs = len(stack.initial), len(self.pairs)
        own = np.bincount(self.state[self.split], self.cap, states)
        self.matched = np.minimum(own, stack.initial + self.cap @ self.onward[self.split])
        lengths = {"mismatch": len(self.target), "centre": stack.shape[1]}
        lengths |= dict.fromkeys(("flow", "own", "arriving", "policy"), states)
        lengths |= dict.fromkeys(("lacking", "starting", "near"), pairs)
        ends = pairwise(np.cumsum([0, *lengths.values()]))
        self.rows = {name: slice(*each) for name, each in zip(lengths, ends, strict=True)}
        self._firsts = np.flatnonzero(np.diff(self.state, prepend=-1))  # of each state's pairs

    def _features_of_one_pair(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Only under the box is a mismatch a sum over the features."""
        columns = sp.csc_array(self.features)
        columns.eliminate_zeros()
        alone = np.flatnonzero((np.diff(columns.indptr) == 1) & (self.target > 0))
        alone = alone[(columns.data[columns.indptr[alone]] > 0) & (self.stack.cost.name == "box")]
        pairs, first = np.unique(columns.indices[columns.indptr[alone]], return_index=True)
        return pairs, alone[first], columns.data[columns.indptr[alone[first]]]

    def bound(self, duals: np.ndarray) -> float:
        """The least of the Lagrangian, after making the duals as nearly feasible as is cheap."""
        stack, split, feature, value = self.stack, self.split, self.feature, self.value
        duals, environments = np.nan_to_num(duals).astype(float), stack.shape[0]
        weights, prices = (
            stack.project_weights(duals[self.rows["mismatch"]]),
            duals[self.rows["near"]],
        )
        own, arriving = (duals[self.rows[name]].clip(0) for name in ("own", "arriving"))
        given, weights[feature] = weights[feature], 1
        cost = self.cost + self.features @ weights
        values = self._below_bellman(duals[self.rows["flow"]], cost)

        # A split pair's weight goes back down, as far as μ and d keep reduced costs of at least 0.
        advantage = cost + self.onward @ values - values[self.state]
        claimed = (own[self.state] + self.onward @ arriving)[split]
        needed = np.maximum(1 - advantage[split] / value, claimed / value - 1)
        weights[feature] = np.maximum(given, needed).clip(-1, 1)
        advantage[split] -= value * (1 - weights[feature])
        on_shortfalls = np.minimum(value * (weights[feature] + 1) - claimed, 0) @ self.cap
        on_measures = stack.horizon * advantage.reshape(environments, -1).min(axis=1).clip(max=0)

        # What is left of the advantage goes to the row `lacking` first, and then to `starting`.
        start, advantage = stack.initial[self.state], advantage.clip(0)
        lacking = np.minimum(advantage, (own + arriving)[self.state])
        on_policies = start * advantage + (self.matched[self.state] - start).clip(0) * lacking
        on_centre = self.centre_cost - prices.reshape(environments, -1).sum(axis=0)
        terms = [
            stack.initial @ values - weights @ self.target,
            on_shortfalls + on_measures.sum(),
            np.minimum.reduceat(on_policies + prices, self._firsts).sum(),
            np.minimum.reduceat(on_centre, self._firsts[self._firsts < len(on_centre)]).sum(),
            -self.epsilon * np.abs(prices).sum(),
        ]
        size = np.abs(values).max() * stack.horizon * environments + np.abs(self.target).sum()
        return self.unit * float(sum(terms) - _ROUNDING * (size + np.abs(prices).sum()))

    def _below_bellman(self, values: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """Lower V toward V(s) ≤ cost(s,a) + γ P V."""
        live = self.state[self._firsts]
        for _ in range(_SWEEPS):
            least = np.minimum.reduceat(cost + self.onward @ values, self._firsts)
            if (values[live] <= least).all():
                break
            values[live] = np.minimum(values[live], least)
        return values
