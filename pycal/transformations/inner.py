"""The inner approximation, which is the LP (26) of Aravind et al."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import chain
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import identify_variables

from pycal.blocks.algebra import family, without_gc
from pycal.blocks.centrality import Coupling, share_bounds
from pycal.blocks.indices import label_set
from pycal.blocks.model import Deployment, problem_of
from pycal.data import Candidate
from pycal.errors import InputError
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.transformations import base


@pyo.TransformationFactory.register("pycal.inner", doc="The inner approximation of pycal")
class InnerApproximation(base.Reformulation):
    """Keep every measure close to a shared one, which keeps the policies close too.

        size[s]        ν_min ≤ Σ_a μ_c(s,a) ≤ |A| / (1 − γ)
        near[i,s,a]    |μ_i(s,a) − μ_c(s,a)| ≤ ε ν_min / (2 |S| |A|)

    The new block `inner` holds these, and μ_c as `occupation[s, a]`. There is no π_c, so a model
    that says anything else about the cross policy is refused.
    """

    @without_gc
    def _apply_to(self, model: Any, **others: Any) -> None:
        base.refuse_options(others)
        base.require_exact(model)
        couplings = Coupling.all_in(model)
        if not couplings or not all(coupling.radius for coupling in couplings):
            raise InputError("pycal.inner only approximates the built-in centrality constraint")
        if Deployment.all_in(model):
            raise InputError("pycal.inner has no cross policy, so it cannot honour model.deployed")
        if model.component("inner") is not None:
            raise InputError("pycal.inner adds a block called inner; rename the model's own")
        for row in _replaced_rows(model, couplings):
            row.deactivate()

        mdps, block = [each.environment.mdp for each in couplings], pyo.Block()
        mdp, model.inner = mdps[0], block
        least_start = float(min(each.initial[mdp.available.any(axis=1)].min() for each in mdps))
        horizon = max(each.horizon for each in mdps)
        radii = [dict(zip(mdp.pairs, each.radius or (), strict=True)) for each in couplings]
        block.occupation = shared = pyo.Var(label_set(mdp.pairs), within=pyo.NonNegativeReals)

        @family(block, mdp.choices)
        def size(s: Hashable) -> Any:
            total = sum(shared[s, a] for a in mdp.choices[s])
            return least_start, total, len(mdp.actions) * horizon

        @family(block, [(i, *pair) for i in range(len(couplings)) for pair in mdp.pairs])
        def near(i: int, s: Hashable, a: Hashable) -> Any:
            radius = radii[i][s, a] * least_start / (2 * mdp.available.size)
            return -radius, couplings[i].environment.occupation[s, a] - shared[s, a], radius

        base.Replacement(block).declare()

    def recover(self, model: Any, read: base.Reader) -> Candidate:
        """Recover the policies as usual, and the cross policy from the shared measure."""
        shared = base.read_pairs(model, read, model.inner.occupation)
        cross_policy = shares(shared, problem_of(model).first.uniform, UNVISITED)
        return replace(super().recover(model, read), centre=cross_policy)


def _replaced_rows(model: Any, couplings: list[Coupling]) -> list[Any]:
    """Return the built-in constraints on the cross policy, and refuse any other use of it."""
    sums = couplings[0].policy.rows if couplings[0].policy else []
    rows = {id(row): row for row, _ in chain(sums, *(each.optional_rows for each in couplings))}
    cross_ids = {id(variable) for each in couplings for variable in each.centre}
    users = [v for v in couplings[0].centre if share_bounds(v) != (0, 1) or not v.is_continuous()]
    for row in model.component_data_objects((pyo.Constraint, pyo.Objective), active=True):
        if id(row) not in rows:
            users += [row for v in identify_variables(row.expr) if id(v) in cross_ids]
    if users:
        raise InputError(
            f"the inner approximation has no cross policy, so it cannot honour {users[0].name}; "
            "use the method auto, local or global"
        )
    return list(rows.values())
