"""How far an occupation measure is from the expert's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family, linear_rows
from pycal.blocks.metadata import Metadata


@dataclass(eq=False)
class Mismatch(Metadata):
    """A block filled by `add_mismatch`.

    Attributes:
        environment: The block whose measure it compares with the expert's.
        cost: What `block.cost` said when it was built. A model may change that.
    """

    environment: Any
    cost: Any


def add_mismatch(block: Any, environment: Any) -> None:
    """Fill a block with the worst case, over the cost class, of the cost less the expert's.

        residual[j]   r = Ψᵀ(μ − E), by the feature's position
        scaled[j]     r / `mdp.unit`, in which the cost class states its rows
        cost          ‖r‖₁ for `box`, max_j r_j for `simplex`, ‖r‖₂ for `ball`

    `cost` is stated through its epigraph, so minimise it or bound it from above.

    Args:
        block: An empty Pyomo block.
        environment: A block filled by `add_occupation`.
    """
    mdp, earlier = environment.mdp, set(block.component_map())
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
