"""The inner LP (26) of Aravind et al."""

from typing import Any

import pyomo.environ as pyo
from pyomo.common.config import ConfigDict
from pyomo.core.expr import identify_variables

from pycal.blocks import algebra
from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import Coupling, couplings
from pycal.errors import InputError
from pycal.transformations.base import options, require_exact, share_bounds


@pyo.TransformationFactory.register("pycal.inner", doc="The inner approximation of pycal")
class Inner(pyo.Transformation):
    """Keep every measure close to a shared one, which keeps the policies close too.

        size[s]        ν_min ≤ Σ_a μ_c(s,a) ≤ |A| / (1 − γ)
        near[i,s,a]    |μ_i(s,a) − μ_c(s,a)| ≤ ε ν_min / (2 |S| |A|)

    The new block `inner` holds these, and μ_c as `occupation[s, a]`. There is no π_c, so a model
    that says anything else about the cross policy is refused.
    """

    CONFIG = ConfigDict()

    @without_gc
    def _apply_to(self, model: Any, **given: Any) -> None:
        options(self.CONFIG, given)
        require_exact(model)
        found = couplings(model)
        if not found or any(coupling.radius is None for coupling in found):
            raise InputError("pycal.inner only approximates the built-in centrality constraint")
        if model.component("inner") is not None:
            raise InputError("pycal.inner adds a block called inner; rename the model's own")
        replaced = _replaced_rows(model, found)
        for row in replaced:
            row.deactivate()

        first = found[0].environment
        mdp, live = first.mdp, first.mdp.available.any(axis=1)
        least = float(min(each.environment.mdp.initial[live].min() for each in found))
        block = model.inner = pyo.Block()
        block.replaces_centrality = True
        block.occupation = pyo.Var(first.pairs, within=pyo.NonNegativeReals)
        shared = list(block.occupation.values())
        most = len(mdp.actions) / (1 - mdp.discount)
        sums = algebra.linear_rows(algebra.sum_by_state(mdp), shared)
        block.size = algebra.over(pyo.Constraint, first.states, ((least, y, most) for y in sums))
        scale = least / (2 * mdp.available.size)
        rows = (
            (-scale * radius, own - centre, scale * radius)
            for each in found
            for own, centre, radius in zip(
                each.environment.occupation.values(), shared, each.radius or (), strict=True
            )
        )
        index = pyo.RangeSet(0, len(found) - 1) * first.pairs
        block.near = algebra.over(pyo.Constraint, index, rows)


def _replaced_rows(model: Any, found: list[Coupling]) -> list[Any]:
    """The built-in rows that mention the cross policy, if nothing else does."""
    policy = found[0].centre[0].parent_component()
    sums = policy.parent_block().component(f"{policy.local_name}_sum")
    rows = [row for each in found for row in (each.block.upper, each.block.lower)]
    rows += [] if sums is None else [sums]
    own, centre = set(map(id, rows)), {id(v) for each in found for v in each.centre}
    users = [v for v in found[0].centre if share_bounds(v) != (0, 1) or not v.is_continuous()]
    for row in model.component_data_objects((pyo.Constraint, pyo.Objective), active=True):
        if id(row.parent_component()) not in own:
            users += [row for v in identify_variables(row.expr) if id(v) in centre]
    if users:
        raise InputError(
            f"the inner approximation has no cross policy, so it cannot honour {users[0].name}; "
            "use the method auto, local or global"
        )
    return rows
