"""The cost class of Aravind et al."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import linear
from pycal.data import COST_CLASSES, CostClass, Mdp


@COST_CLASSES.register
class Box(CostClass):
    """Weights with ‖w‖∞ ≤ 1, so the mismatch is ‖r‖₁ = Σ r + 2 Σ d.

        covered[j]   d_j ≥ −r_j,   d_j ≥ 0

    The shortfall d_j exists only where r_j can be negative, which with the default features is
    where the expert goes.
    """

    name = "box"

    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        return np.sign(residual)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return weights.clip(-1, 1)

    def state(self, block: Any, mdp: Mdp) -> Any:
        short = np.flatnonzero(mdp.can_fall_short).tolist()
        block.shortfall = pyo.Var(short, within=pyo.NonNegativeReals)
        block.covered = pyo.Constraint(short, rule=lambda b, j: b.shortfall[j] + b.scaled[j] >= 0)
        doubled = linear([2] * len(short), block.shortfall.values())
        return pyo.quicksum(block.scaled.values()) + doubled

    def assign(self, block: Any, residual: np.ndarray) -> Iterable[tuple[Any, float]]:
        return ((variable, max(-residual[j], 0)) for j, variable in block.shortfall.items())

    def constrain(self, block: Any) -> None:
        block.weight.setlb(-1)
        block.weight.setub(1)
