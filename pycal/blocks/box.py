"""The cost class `box`, from Aravind et al."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family, label_set
from pycal.data import COST_CLASSES, CostClass, Mdp, Shortfall


@COST_CLASSES.register
class Box(CostClass):
    """Weights with ‖w‖∞ ≤ 1, so the mismatch is ‖r‖₁ = Σ r + 2 Σ d.

        covered[j]   d_j ≥ −r_j,   d_j ≥ 0

    The shortfall d_j exists only where r_j can be negative, which with the default features is
    where the expert goes. It is indexed by the feature's label.
    """

    name = "box"

    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        return np.sign(residual)

    def project(self, weights: np.ndarray) -> np.ndarray:
        return weights.clip(-1, 1)

    def state(self, block: Any, mdp: Mdp) -> Any:
        position = {mdp.feature_labels[j]: j for j in np.flatnonzero(mdp.can_fall_short).tolist()}
        block.short_features = pyo.Set(initialize=list(position.values()))
        block.shortfall = pyo.Var(label_set(position), within=pyo.NonNegativeReals)

        @family(block, position)
        def covered(feature: Hashable) -> Any:
            return block.shortfall[feature] + block.scaled[position[feature]] >= 0

        return pyo.quicksum(block.scaled.values()) + sum(2 * d for d in block.shortfall.values())

    def assign(self, block: Any, residual: np.ndarray) -> Iterable[tuple[Any, float]]:
        amounts = np.maximum(-residual[list(block.short_features)], 0)
        return zip(block.shortfall.values(), amounts, strict=True)

    def shortfalls(self, block: Any, mdp: Mdp) -> Iterable[Shortfall]:
        variables, rows = block.shortfall.values(), block.covered.values()
        return map(Shortfall, block.short_features, variables, rows)

    def constrain(self, block: Any) -> None:
        block.weight.setlb(-1)
        block.weight.setub(1)
