"""The mismatch, which measures how far an occupation measure is from the expert's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pycal.blocks.algebra import family, linear_rows
from pycal.blocks.metadata import Metadata
from pycal.errors import InputError


@dataclass(eq=False)
class Mismatch(Metadata):
    """The metadata of a block that `add_mismatch` filled.

    Attributes:
        environment: The block whose measure is compared with the expert's.
        cost: The expression that `block.cost` was built with. A model may replace that expression.
    """

    environment: Any
    cost: Any

    @classmethod
    def of(cls, environment: Any) -> list["Mismatch"]:
        """Return the metadata of the active mismatch blocks of a block that holds a measure."""
        return [each for each in cls.all_in(environment) if each.environment is environment]


def add_mismatch(block: BlockData, environment: BlockData) -> None:
    """Fill a block with the worst case, over the cost class, of a cost minus the expert's.

        residual[j]   r = Ψᵀ(μ − E), by the feature's position
        scaled[j]     r / `mdp.unit`, in which the cost class states its constraints
        cost          ‖r‖₁ for `box`, max_j r_j for `simplex`, ‖r‖₂ for `ball`

    Ψ holds the features, μ is the environment's measure and E is the expert's. `cost` is stated
    through its epigraph, so it equals the mismatch only if you minimise it. You may also bound it
    from above.

    Args:
        block: An empty Pyomo block.
        environment: A block filled by `add_occupation`.

    Raises:
        InputError: If the environment has no expert.
    """
    mdp, earlier = environment.mdp, set(block.component_map())
    if not mdp.has_expert:
        raise InputError(f"environment {mdp.name!r} has no expert, so it has no mismatch")
    block.features = pyo.RangeSet(0, len(mdp.target) - 1)
    features = mdp.features[np.flatnonzero(mdp.available)].T / mdp.unit
    totals = list(linear_rows(features, list(environment.occupation.values())))
    expert = (mdp.target / mdp.unit).tolist()

    @family(block, block.features, pyo.Expression)
    def scaled(j: int) -> Any:
        return totals[j] - expert[j]

    @family(block, block.features, pyo.Expression)
    def residual(j: int) -> Any:
        return mdp.unit * scaled[j]

    worst_case = mdp.cost.state(block, mdp)
    made = block.component_map((pyo.Var, pyo.Constraint, pyo.Expression))
    components = [component for name, component in made.items() if name not in earlier]
    block.cost = pyo.Expression(expr=mdp.unit * worst_case)
    Mismatch(block, environment, block.cost.expr).declare(*components)
