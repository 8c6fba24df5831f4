"""The lifted relaxation, which applies the reformulation-linearisation technique (RLT).

`docs/model.md` derives each family of constraints, under the name that it has here.

Once the policy π is a variable, the only products are μ(s,b) = y(s) π(s,b). The visits y(s) are a
sum of factors g ≥ 0, and a new variable stands for each product g · π(s,b). Below, k is any pair, s
is the state whose policy multiplies it, and b is one of the actions of s.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import add_policy
from pycal.blocks.algebra import family, without_gc
from pycal.blocks.centrality import Coupling
from pycal.blocks.indices import label_set
from pycal.blocks.metadata import Metadata
from pycal.blocks.mismatch import Mismatch
from pycal.data import Candidate, Mdp
from pycal.mdp.dynamics import Pair
from pycal.mdp.visit_bounds import tight_bounds
from pycal.transformations import base
from pycal.transformations.lifted_factors import Factors
from pycal.transformations.mccormick import add_envelope


@dataclass(eq=False)
class Lifting(Metadata):
    """The metadata of a block that `pycal.lifted` filled, and the terms of its constraints.

    Attributes:
        coupling: The coupling that is relaxed.
        mdp: The data of its environment.
        factors: The factors that are multiplied by the policy.
        visit_bounds: The fewest and the most visits of each state, over all policies.
    """

    coupling: Coupling
    mdp: Mdp
    factors: Factors
    visit_bounds: tuple[np.ndarray, np.ndarray]

    @property
    def inequalities(self) -> list[Any]:
        """The lifted inequalities. At any one point, most of them are slack."""
        families = "matched_cap", "most_visits", "fewest_visits", "covered_times"
        return [row for name in families for row in self.block.component(name).values()]

    def matched(self, k: Pair) -> Any:
        """Return m(k) = min(μ(k), E(k)), which is E(k) less the shortfall, or 0 if not split."""
        if (feature := self.factors.split.get(k)) is None:
            return 0
        return self.factors.cap[k] - 1 / feature.values[k] * feature.shortfall.variable

    def excess(self, k: Pair) -> Any:
        """Return the excess e(k) = μ(k) − m(k)."""
        return self.coupling.environment.occupation[k] - self.matched(k)

    def excess_times(self, k: Pair, s: Hashable, b: Hashable) -> Any:
        """Return the linear expression that stands for e(k) π(s,b)."""
        if self.factors.follows_by_symmetry(k, s, b):
            return self.measure_times((s, b), s, k[1])
        return self.block.excess_times[*k, s, b]

    def measure_times(self, k: Pair, s: Hashable, b: Hashable) -> Any:
        """Return the linear expression that stands for μ(k) π(s,b)."""
        matched = self.block.matched_times[*k, s, b] if k in self.factors.split else 0
        return self.excess_times(k, s, b) + matched


@pyo.TransformationFactory.register("pycal.lifted", doc="The lifted relaxation of pycal")
class LiftedRelaxation(base.Reformulation):
    """Make each policy a variable, and multiply the flow and shortfall constraints by it.

    The new constraints go in the block `relaxation` of each centrality block. That block also gets
    the tight McCormick envelope, so this relaxation is never the weaker of the two. `lean=True`
    leaves the envelope out, and deactivates the constraints that the lifted ones replace. That
    halves the size, and is as strong on a model that the user has not extended.
    """

    @without_gc
    def _apply_to(self, model: Any, lean: bool = False, **others: Any) -> None:
        base.refuse_options(others, "lean")
        mismatches = {id(each.environment): each.block for each in Mismatch.all_in(model)}
        for coupling in base.replace_products(model):
            mdp, mismatch = coupling.environment.mdp, mismatches.get(id(coupling.environment))
            shortfalls = () if mismatch is None else mdp.cost.shortfalls(mismatch, mdp)
            factors = Factors(mdp, shortfalls)
            lifting = Lifting(coupling.block.relaxation, coupling, mdp, factors, tight_bounds(mdp))
            lifting.declare()
            _add_policy(lifting)
            _add_products(lifting)
            _add_flow(lifting)
            _add_shortfalls(lifting)
            if lean:
                _deactivate_replaced_rows(lifting)
            else:
                add_envelope(coupling, lifting.visit_bounds)

    def recover(self, model: Any, read: base.Reader) -> Candidate:
        """Read the policy variables, which unlike μ / y are already near the cross policy."""
        candidate = super().recover(model, read)
        liftings = {id(each.coupling.environment): each for each in Lifting.all_in(model)}
        policies = candidate.policies.copy()
        for i, block in enumerate(model.environment.values()):
            if lifting := liftings.get(id(block)):
                policies[i] = base.read_pairs(model, read, lifting.block.policy)
        return replace(candidate, policies=policies)


def restore_products(lifting: Lifting) -> None:
    """Add the products that were relaxed, which makes a lifted model exact again."""
    block, environment = lifting.block, lifting.coupling.environment

    @family(block, lifting.mdp.pairs)
    def exact_measure(s: Hashable, a: Hashable) -> Any:
        return environment.occupation[s, a] == block.policy[s, a] * environment.visits[s]

    @family(block, lifting.mdp.pairs)
    def exact_product(s: Hashable, a: Hashable) -> Any:
        return block.product[s, a] == lifting.coupling.cross_policy[s, a] * environment.visits[s]


def _add_policy(lifting: Lifting) -> None:
    """Add the policy variables π, and the built-in centrality, which is linear in them.

    Centrality says nothing about a state that is not visited. There π can copy the cross policy if
    that is a distribution. If it need not be one, only states that all policies visit are limited.
    """
    block, coupling, mdp = lifting.block, lifting.coupling, lifting.mdp
    add_policy(block, mdp, "policy")
    fewest, is_distribution = mdp.by_state(lifting.visit_bounds[0]), coupling.policy is not None
    columns = mdp.pairs, coupling.radius or (), *coupling.active_rows()
    limits = {
        pair: (-epsilon if below else None, epsilon if above else None)
        for pair, epsilon, below, above in zip(*columns, strict=False)
        if (below or above) and (is_distribution or fewest[pair[0]] > 0)
    }

    @family(block, limits)
    def near(s: Hashable, a: Hashable) -> Any:
        return limits[s, a][0], block.policy[s, a] - coupling.cross_policy[s, a], limits[s, a][1]


def _add_products(lifting: Lifting) -> None:
    """Add a variable for each factor times π(s,b). Over the actions b, they sum to the factor."""
    block, factors, mdp = lifting.block, lifting.factors, lifting.mdp
    actions = mdp.choices
    matched = [(k, s) for s in mdp.choices for k in factors.matched[s]]
    excess = [(k, s) for s in mdp.choices for k in factors.excess[s]]
    pooled = [s for s in mdp.choices if factors.pooled[s]]
    block.matched_times = _products([(*k, s, b) for k, s in matched for b in actions[s]])
    keys = [(k, s, b) for k, s in excess for b in actions[s]]
    block.excess_times = _products(
        [(*k, s, b) for k, s, b in keys if not factors.follows_by_symmetry(k, s, b)]
    )
    block.pooled_times = _products([(s, b) for s in pooled for b in actions[s]])

    @family(block, matched)
    def matched_sum(k: Pair, s: Hashable) -> Any:
        return sum(block.matched_times[*k, s, b] for b in actions[s]) == lifting.matched(k)

    @family(block, excess)
    def excess_sum(k: Pair, s: Hashable) -> Any:
        return sum(lifting.excess_times(k, s, b) for b in actions[s]) == lifting.excess(k)

    @family(block, pooled)
    def pooled_sum(s: Hashable) -> Any:
        arriving = sum(mdp.inflow[s][k] * lifting.excess(k) for k in factors.pooled[s])
        return sum(block.pooled_times[s, b] for b in actions[s]) == arriving

    @family(block, [(k, s, b) for k, s in matched for b in actions[s]])
    def matched_cap(k: Pair, s: Hashable, b: Hashable) -> Any:
        return block.matched_times[*k, s, b] <= factors.cap[k] * block.policy[s, b]

    split = {s: [a for a in actions[s] if (s, a) in factors.split] for s in mdp.choices}

    @family(block, [(s, a, b) for s in mdp.choices for a, b in combinations(split[s], 2)])
    def symmetry(s: Hashable, a: Hashable, b: Hashable) -> Any:
        return lifting.measure_times((s, a), s, b) == lifting.measure_times((s, b), s, a)


def _add_flow(lifting: Lifting) -> None:
    """Add the flow constraint and the bounds on y(s), each multiplied by π(s,b)."""
    block, factors, mdp = lifting.block, lifting.factors, lifting.mdp
    occupation, policy = lifting.coupling.environment.occupation, block.policy
    start, fewest, most = map(mdp.by_state, (mdp.initial, *lifting.visit_bounds))

    @family(block, mdp.pairs)
    def flow_times(s: Hashable, b: Hashable) -> Any:
        total = start[s] * policy[s, b] + (block.pooled_times[s, b] if factors.pooled[s] else 0)
        for k, weight in mdp.inflow[s].items():
            if k in factors.split:
                total += weight * block.matched_times[*k, s, b]
            if k in factors.excess[s]:
                total += weight * lifting.excess_times(k, s, b)
        return occupation[s, b] == total

    @family(block, mdp.pairs)
    def most_visits(s: Hashable, b: Hashable) -> Any:
        return occupation[s, b] <= most[s] * policy[s, b]

    @family(block, [(s, b) for s, b in mdp.pairs if fewest[s] > start[s] + 1e-9])
    def fewest_visits(s: Hashable, b: Hashable) -> Any:
        return fewest[s] * policy[s, b] <= occupation[s, b]


def _add_shortfalls(lifting: Lifting) -> None:
    """For each feature on a single state, add its shortfall constraint multiplied by π(s,b)."""
    block, features, mdp = lifting.block, lifting.factors.features, lifting.mdp
    keys = [(j, s, b) for s, b in mdp.pairs for j in features[s]]
    block.shortfall_times = _products(keys)

    @family(block, [(j, s) for s in mdp.choices for j in features[s]])
    def shortfall_sum(j: Hashable, s: Hashable) -> Any:
        total = sum(block.shortfall_times[j, s, b] for b in mdp.choices[s])
        return total == features[s][j].shortfall.variable

    @family(block, keys)
    def covered_times(j: Hashable, s: Hashable, b: Hashable) -> Any:
        feature = features[s][j]
        total = sum(value * lifting.measure_times(k, s, b) for k, value in feature.values.items())
        return feature.target * block.policy[s, b] <= total + block.shortfall_times[j, s, b]


def _deactivate_replaced_rows(lifting: Lifting) -> None:
    coupling = lifting.coupling
    coupling.environment.flow.deactivate()
    for row, _ in coupling.optional_rows:
        row.deactivate()
    for feature in lifting.factors.split.values():
        feature.shortfall.row.deactivate()


def _products(keys: list[tuple]) -> pyo.Var:
    return pyo.Var(label_set(keys), within=pyo.NonNegativeReals)
