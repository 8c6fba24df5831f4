"""The cost class `simplex`, from Kamoutsi et al."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family
from pycal.data import COST_CLASSES, CostClass, Mdp
from pycal.mdp.projection import project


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
