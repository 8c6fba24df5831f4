"""The lifted relaxation, as a Pyomo transformation. `lifting` has its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.common.config import ConfigDict, ConfigValue

from pycal.blocks import add_policy, algebra
from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import Coupling
from pycal.evaluation.visits import tight_bounds
from pycal.transformations.base import add_envelope, options, replace_products
from pycal.transformations.lifting import Lifting, lift


@dataclass
class Lifted:
    """A lifting in a model: its matrices, and the variables of its columns after the constant."""

    matrices: Lifting
    variables: list[Any]


@pyo.TransformationFactory.register("pycal.lifted", doc="The lifted relaxation of pycal")
class LiftedRelaxation(pyo.Transformation):
    """Make each policy explicit, and multiply the flow and shortfall rows by it.

    Each centrality block's `relaxation` gains:

        policy[s,a]   π, with policy_sum[s]
        near[s,a]     |π(s,a) − π_c(s,a)| ≤ ε, for the built-in centrality
        equation[n], inequality[n], over the new variables term[n]

    It also gets the tight McCormick rows, so this relaxation is never the weaker of the two.
    """

    CONFIG = ConfigDict()
    CONFIG.declare(
        "lean",
        ConfigValue(
            default=False,
            domain=bool,
            description="Leave out the McCormick rows, and deactivate the rows "
            "that the lifted ones replace. Half the size, and as strong on an unextended model.",
        ),
    )

    @without_gc
    def _apply_to(self, model: Any, **given: Any) -> None:
        lean = options(self.CONFIG, given).lean
        for coupling in replace_products(model):
            environment, block = coupling.environment, coupling.block.relaxation
            bounds = tight_bounds(environment.mdp)
            mismatch = _l1_block(model, environment)
            _add_lifting(coupling, {} if mismatch is None else mismatch.shortfall, bounds)
            if lean:
                replaced = [environment.flow, *map(coupling.block.component, ("upper", "lower"))]
                replaced += [] if mismatch is None else _split_rows(mismatch, block.lifted.matrices)
                for rows in replaced:
                    if rows is not None:
                        rows.deactivate()
            else:
                add_envelope(coupling, bounds)


def _l1_block(model: Any, environment: Any) -> Any:
    """The active `box` mismatch block of this occupation block, if there is one."""
    for block in model.block_data_objects(active=True):
        if environment in getattr(block, "mismatch_of", ()) and hasattr(block, "shortfall"):
            return block
    return None


def _split_rows(mismatch: Any, matrices: Lifting) -> list[Any]:
    rows = list(mismatch.covered.values())
    return [rows[place] for place in matrices.split]


def _add_lifting(coupling: Coupling, shortfall: Any, bounds: tuple[np.ndarray, np.ndarray]) -> None:
    environment, block = coupling.environment, coupling.block.relaxation
    matrices = lift(environment.mdp, list(shortfall), bounds)
    add_policy(block, environment.mdp, "policy")
    variables = [*environment.occupation.values(), *shortfall.values(), *block.policy.values()]
    new = matrices.equations.shape[1] - 1 - len(variables)
    block.term = pyo.Var(pyo.RangeSet(new), within=pyo.NonNegativeReals)
    variables += block.term.values()
    block.lifted = Lifted(matrices, variables)

    def stated(matrix: sp.csr_array, upper: float | None) -> Any:
        bodies = algebra.linear_rows(matrix[:, 1:], variables, matrix[:, [0]].toarray().ravel())
        rows = (body >= 0 if upper is None else body == upper for body in bodies)
        return algebra.over(pyo.Constraint, pyo.RangeSet(matrix.shape[0]), rows)

    block.equation, block.inequality = (
        stated(matrices.equations, 0),
        stated(matrices.envelope, None),
    )
    if coupling.radius is not None:
        columns = block.policy.values(), coupling.centre, coupling.radius, *coupling.active_rows()
        rows = (
            (
                -radius if below else -1,
                algebra.linear((1, -1), (own, centre)),
                radius if above else 1,
            )
            for own, centre, radius, below, above in zip(*columns, strict=True)
        )
        block.near = algebra.over(pyo.Constraint, environment.pairs, rows)
