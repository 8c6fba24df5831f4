"""The interface of a cost class. The built-in cost classes are in `pycal.blocks`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import numpy as np

from pycal._utils.registry import Registry

if TYPE_CHECKING:
    from pyomo.core.base.block import BlockData
    from pyomo.core.base.constraint import ConstraintData
    from pyomo.core.base.var import VarData
    from pyomo.core.expr.numeric_expr import NumericValue

    from pycal.mdp.mdp import Mdp

# This layer does not import Pyomo when it runs, so these aliases name its types.
PyomoBlock: TypeAlias = "BlockData"
PyomoVariable: TypeAlias = "VarData"
PyomoConstraint: TypeAlias = "ConstraintData"
PyomoExpression: TypeAlias = "NumericValue"


class Shortfall(NamedTuple):
    """A variable d that stands for max(−r_j, 0), with the constraint d + r_j ≥ 0 that defines it.

    Here r_j is the residual of feature j, so d is the amount by which a policy's total of that
    feature falls short of the expert's.

    Attributes:
        feature: The position j of the feature.
        variable: The Pyomo variable d, in the units of `scaled[j]`. `CostClass.assign` must give it
            exactly the value max(−r_j, 0).
        row: The Pyomo constraint d + r_j ≥ 0. The lifted relaxation may replace it with stronger
            constraints.
    """

    feature: int
    variable: PyomoVariable
    row: PyomoConstraint


class CostClass(ABC):
    """A convex set W of feature weights. The expert's unknown cost is Ψw for some w in W.

    Ψ is the matrix of features, μ is a policy's occupation measure and E is the expert's. The
    residual r = Ψᵀ(μ − E) is the difference between their totals of each feature. The policy's
    mismatch is its worst case over the class, which is the maximum of w·r over W.

    To add a cost class, subclass this one, give it a `name` and write the abstract methods.

    Attributes:
        name: The name by which users choose the class once it is in `COST_CLASSES`.
    """

    name: ClassVar[str]

    @abstractmethod
    def worst_weights(self, residual: np.ndarray) -> np.ndarray:
        """Find the weights under which a policy does worst against the expert.

        Args:
            residual: The residual r, with one entry for each feature.

        Returns:
            A point w of W that maximises w·r.
        """

    @abstractmethod
    def project(self, weights: np.ndarray) -> np.ndarray:
        """Project weights onto W in the Euclidean norm.

        Args:
            weights: One vector of weights, or several as rows. The last axis runs over features.

        Returns:
            The point of W nearest to each vector, in an array of the same shape.
        """

    @abstractmethod
    def state(self, block: PyomoBlock, mdp: "Mdp") -> PyomoExpression:
        """State the worst case in Pyomo, by adding variables and constraints to a block.

        Args:
            block: The mismatch block of one environment. It holds the residual of feature j,
                divided by `mdp.unit`, as the expression `block.scaled[j]`.
            mdp: That environment.

        Returns:
            An expression whose minimum over the added variables is the worst case of `scaled`.
        """

    @abstractmethod
    def assign(
        self, block: PyomoBlock, residual: np.ndarray
    ) -> Iterable[tuple[PyomoVariable, float]]:
        """Give values to the variables that `state` added, so that a solution can be loaded.

        Args:
            block: A block that `state` has filled.
            residual: The value of `block.scaled[j]` for each feature j.

        Returns:
            Each added variable, paired with the value that minimises the expression that `state`
            returned.
        """

    @abstractmethod
    def constrain(self, block: PyomoBlock) -> None:
        """Restrict variables that stand for weights to W, by bounds or constraints.

        Args:
            block: A block with a variable `block.weight[j]` for each feature j.
        """

    def shortfalls(self, block: PyomoBlock, mdp: "Mdp") -> Iterable[Shortfall]:
        """List the variables that `pycal.lifted` may multiply by the policy.

        These products give a much stronger bound. By default there are no such variables, and the
        constraints that `state` added are kept as they are.

        Args:
            block: A block that `state` has filled.
            mdp: The environment of that block.

        Returns:
            A `Shortfall` for each variable that stands for max(−r_j, 0).
        """
        return ()

    def worst_case(self, residual: np.ndarray) -> float:
        """Compute the mismatch that a residual gives.

        Args:
            residual: The residual r, with one entry for each feature.

        Returns:
            The maximum of w·r over W.
        """
        return float(self.worst_weights(residual) @ residual)


def is_bundled(cost: CostClass) -> bool:
    """Return whether a cost class is one of pycal's own, and no subclass of a user's."""
    return type(cost).__module__.startswith("pycal.")


COST_CLASSES: Registry[CostClass] = Registry("cost_class")
"""The cost classes by name. Add your own with the class decorator `COST_CLASSES.register`."""
