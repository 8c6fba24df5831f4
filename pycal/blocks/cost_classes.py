"""The built-in cost classes, each with the constraints that state its mismatch.

`box` is from Aravind et al., `simplex` from Kamoutsi et al., and `ball` from Abbeel and Ng.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family
from pycal.blocks.indices import label_set
from pycal.data import COST_CLASSES, CostClass, Mdp, Shortfall
from pycal.mdp.projection import project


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
        if block.component("short_features") is None:  # A subclass states the mismatch its own way.
            return ()
        variables, rows = block.shortfall.values(), block.covered.values()
        return map(Shortfall, block.short_features, variables, rows)

    def constrain(self, block: Any) -> None:
        block.weight.setlb(-1)
        block.weight.setub(1)


def is_unit_box(cost: CostClass) -> bool:
    """Return whether a cost class is known to hold exactly the weights with ‖w‖∞ ≤ 1.

    A convex set is determined by the projection onto it. The name says nothing, because a subclass
    may keep the name and change the set, or the other way round.
    """
    return getattr(cost.project, "__func__", None) is Box.project


@COST_CLASSES.register
class Simplex(CostClass):
    """Weights with w ≥ 0 and Σ w = 1, so the mismatch is max_j r_j.

        above[j]   t ≥ r_j

    It is negative where the apprentice beats the expert on every feature.
    """

    name = "simplex"

    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        return 1.0 * (np.arange(len(residual)) == residual.argmax())

    def project(self, weights: np.ndarray) -> np.ndarray:
        return project(weights, 0.0, 1.0)

    def state(self, block: Any, mdp: Mdp) -> Any:
        block.worst = pyo.Var()

        @family(block, block.features)
        def above(j: int) -> Any:
            return block.worst >= block.scaled[j]

        return block.worst

    def assign(self, block: Any, residual: np.ndarray) -> Iterable[tuple[Any, float]]:
        return [(block.worst, residual.max())]

    def constrain(self, block: Any) -> None:
        block.weight.setlb(0)
        block.total = pyo.Constraint(expr=pyo.quicksum(block.weight.values()) == 1)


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
        norm = float(np.linalg.norm(residual))  # A subclass's worst case may be another number.
        yield from zip(block.excess.values(), residual, strict=True)
        yield from zip(block.share.values(), residual * (residual / (norm or 1)), strict=True)
        yield block.norm, norm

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
