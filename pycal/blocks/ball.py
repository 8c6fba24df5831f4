"""The cost class `ball`, from Abbeel and Ng."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family
from pycal.data import COST_CLASSES, CostClass, Mdp


@COST_CLASSES.register
class Ball(CostClass):
    """Weights with ‖w‖₂ ≤ 1, so the mismatch is ‖r‖₂.

        cone[j]   r_j² ≤ t · u_j
        shared    Σ u_j ≤ t

    One small cone for each feature keeps the Hessian sparse, and tangent cuts close in on such
    cones in a few rounds, where one large cone would need thousands.
    """

    name = "ball"

    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        return residual / (np.linalg.norm(residual) or 1)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return weights / np.maximum(np.linalg.norm(weights, axis=-1, keepdims=True), 1)

    def state(self, block: Any, mdp: Mdp) -> Any:
        block.excess = pyo.Var(block.features)

        @family(block, block.features)
        def same(j: int) -> Any:
            return block.excess[j] == block.scaled[j]

        _add_norm(block, block.excess)
        return block.norm

    def assign(self, block: Any, residual: np.ndarray) -> Iterable[tuple[Any, float]]:
        yield from zip(block.excess.values(), residual, strict=True)
        yield from zip(block.share.values(), residual * self.worst_weights(residual), strict=True)
        yield block.norm, self.worst_case(residual)

    def constrain(self, block: Any) -> None:
        _add_norm(block, block.weight)
        block.norm.setub(1)


def _add_norm(block: Any, vector: Any) -> None:
    index = vector.index_set()
    block.norm = pyo.Var(within=pyo.NonNegativeReals)
    block.share = pyo.Var(index, within=pyo.NonNegativeReals)

    @family(block, index)
    def cone(j: int) -> Any:
        return vector[j] ** 2 - block.norm * block.share[j] <= 0

    block.shared = pyo.Constraint(expr=pyo.quicksum(block.share.values()) <= block.norm)
