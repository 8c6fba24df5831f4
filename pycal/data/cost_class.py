"""What a cost class must provide. The classes themselves are in `pycal.blocks`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from pycal.registry import Registry


class CostClass(ABC):
    """A convex set W of weights. The unknown cost is Ψw for some w in W.

    With r = Ψᵀ(μ − E), a policy's mismatch is the worst case, max over W of w·r.
    """

    name: ClassVar[str]

    @abstractmethod
    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        """A w in W that maximises w·r."""

    @abstractmethod
    def project(self, weights: np.ndarray) -> np.ndarray:
        """The point of W nearest to each row of `weights`."""

    @abstractmethod
    def state(self, block: Any, mdp: Any) -> Any:
        """Fill a Pyomo block that holds r as `scaled[j]`, and return its worst case to minimise."""

    @abstractmethod
    def assign(self, block: Any, residual: np.ndarray) -> Iterable[tuple[Any, float]]:
        """Each variable made by `state`, with its tightest value at this residual."""

    @abstractmethod
    def constrain(self, block: Any) -> None:
        """Restrict the Pyomo variables `block.weight[j]` to W."""

    def worst_case(self, residual: np.ndarray) -> float:
        """The mismatch."""
        return float(self.worst_weights(residual) @ residual)


COST_CLASSES: Registry[CostClass] = Registry("cost_class")
