"""The interface of an objective. The built-in objectives are in `pycal.blocks`."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pycal._utils.registry import Registry
from pycal.mdp.cost_class import PyomoBlock, PyomoExpression

if TYPE_CHECKING:
    from pycal.data.problem import Problem


class Objective(ABC):
    """What the policies minimise, as a function of their occupation measures.

    To add an objective, subclass this one, give it a `name` and write the two abstract methods. If
    it is the largest of some weighted sums of the expected costs, subclass
    `pycal.blocks.CostObjective` instead, which takes one method and is solved faster.

    Attributes:
        name: The name by which users choose the objective once it is in `OBJECTIVES`.
        needs: What every environment must have: `"expert"`, `"cost"`, both or neither.
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def score(self, problem: "Problem", measures: np.ndarray) -> float:
        """Compute the objective.

        Args:
            problem: The problem, whose `mdps` hold each environment's costs, expert and weight.
            measures: The occupation measures `[environment, state, action]`.

        Returns:
            The value of the objective at these measures.
        """

    @abstractmethod
    def state(self, block: PyomoBlock, model: PyomoBlock) -> PyomoExpression:
        """State the objective in Pyomo.

        Args:
            block: An empty block for any variables and constraints that the objective needs. It is
                `model.objective_terms`.
            model: The model that `build_model` is making, which has everything but its objective.

        Returns:
            An expression whose minimum over the added variables equals `score`.
        """


OBJECTIVES: Registry[Objective] = Registry("objective")
"""The objectives by name. Add your own with the class decorator `OBJECTIVES.register`."""
