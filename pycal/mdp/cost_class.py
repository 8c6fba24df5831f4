"""What a cost class must provide. The classes themselves are in `pycal.blocks`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pycal._utils.registry import Registry


class Shortfall(NamedTuple):
    """A variable d that stands for max(−r_j, 0), and the row d + r_j ≥ 0 that says so.

    Attributes:
        feature: The position j.
        variable: d, in the units of `scaled[j]`. `assign` must give it that very value.
        row: The constraint, which the lifted rows may replace.
    """

    feature: int
    variable: Any
    row: Any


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

    def shortfalls(self, block: Any, mdp: Any) -> Iterable[Shortfall]:
        """What `pycal.lifted` may multiply by the policy, which gives a much stronger bound.

        By default there is nothing, and the rows made by `state` are kept as they are.
        """
        return ()

    def worst_case(self, residual: np.ndarray) -> float:
        """The mismatch."""
        return float(self.worst_weights(residual) @ residual)


COST_CLASSES: Registry[CostClass] = Registry("cost_class")
