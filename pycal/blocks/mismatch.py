"""How far an occupation measure is from the expert's."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import algebra
from pycal.blocks.seal import seal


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
    mdp = environment.mdp
    block.mismatch_of = (environment,)  # in a tuple, or Pyomo would adopt the block
    block.features = pyo.RangeSet(0, len(mdp.target) - 1)
    matrix = mdp.features[np.flatnonzero(mdp.available)].T / mdp.unit
    rows = algebra.linear_rows(
        matrix, list(environment.occupation.values()), -mdp.target / mdp.unit
    )
    block.scaled = algebra.over(pyo.Expression, block.features, rows)
    residuals = (mdp.unit * each for each in block.scaled.values())
    block.residual = algebra.over(pyo.Expression, block.features, residuals)
    worst_case = mdp.cost.state(block, mdp)
    seal(block, *block.component_objects((pyo.Constraint, pyo.Expression)))
    block.cost = pyo.Expression(expr=mdp.unit * worst_case)
