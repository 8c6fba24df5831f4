"""The built-in objectives: the mismatch, the weighted cost, the worst cost and the worst regret."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal._utils.frozen import frozen_array
from pycal.blocks.algebra import family, linear_rows
from pycal.data import OBJECTIVES, Objective, Problem
from pycal.errors import InputError


@OBJECTIVES.register
class TotalMismatch(Objective):
    """The objective `"mismatch"`: the weighted sum of the mismatches with the experts."""

    name, needs = "mismatch", ("expert",)

    def score(self, problem: Problem, measures: np.ndarray) -> float:
        pairs = zip(problem.mdps.values(), measures, strict=True)
        return sum(mdp.weight * mdp.cost.worst_case(mdp.residual(each)) for mdp, each in pairs)

    def state(self, block: Any, model: Any) -> Any:
        return total_mismatch(model.environment.values())


def total_mismatch(blocks: Iterable[Any]) -> Any:
    """Return the weighted sum of the mismatches of blocks that each hold a measure."""
    return sum(block.mdp.weight * block.mismatch.cost for block in blocks)


class CostObjective(Objective):
    """The largest of some weighted sums of the environments' expected costs, less constants.

    Such an objective needs no Pyomo model to be scored or improved, and dynamic programming bounds
    it. A subclass has a `name` and writes `sums`. With more than one sum, the model is

        largest        a variable, in units of a typical cost
        at_least[k]    largest ≥ Σ_i weights[k, i] · expected_cost[i] − constants[k]

    Examples:
        This objective is the largest regret as a share of the least cost.

        >>> import numpy as np
        >>> from pycal.blocks import CostObjective
        >>> class RelativeRegret(CostObjective):
        ...     name = "relative-regret"
        ...
        ...     def sums(self, problem):
        ...         least = np.array([mdp.least_cost for mdp in problem.mdps.values()])
        ...         return np.diag(1 / least), np.ones(len(least))
    """

    needs = ("cost",)

    @abstractmethod
    def sums(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Give the sums whose largest is the objective.

        Args:
            problem: The problem, whose `mdps` hold each environment's costs and weight.

        Returns:
            The weights `[sum, environment]`, none of which is negative, and the constant that is
            taken from each sum.
        """

    def score(self, problem: Problem, measures: np.ndarray) -> float:
        weights, constants = checked_sums(self, problem)
        pairs = zip(problem.mdps.values(), measures, strict=True)
        costs = [np.vdot(mdp.costs, each) for mdp, each in pairs]
        return float(np.max(weights @ costs - constants))

    def state(self, block: Any, model: Any) -> Any:
        weights, constants = checked_sums(self, model.problem)
        costs = [each.expected_cost for each in model.environment.values()]
        totals = [
            sum(float(row[i]) * costs[i] for i in np.flatnonzero(row)) - float(constant)
            for row, constant in zip(weights, constants, strict=True)
        ]
        if len(totals) == 1:
            return totals[0]
        unit, block.largest = cost_unit(self, model.problem), pyo.Var()

        @family(block, range(len(totals)))
        def at_least(number: int) -> Any:
            return block.largest - totals[number] / unit >= 0

        return unit * block.largest


def checked_sums(objective: CostObjective, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return an objective's weights and constants as arrays, and refuse any that do not fit."""
    weights, constants = (frozen_array(each, "sums") for each in objective.sums(problem))
    fits = constants.size > 0 and weights.shape == (*constants.shape, len(problem.mdps))
    finite = np.isfinite(weights.sum() + constants.sum())
    if not (fits and weights.ndim == 2 and weights.min() >= 0 and finite):
        raise InputError(
            f"the objective {objective.name} must give finite weights [sum, environment] of at "
            "least 0, and a constant for each sum"
        )
    return weights, constants


def cost_unit(objective: CostObjective, problem: Problem) -> float:
    """Return the weighted cost of a typical step, to which tolerances are relative."""
    weights = checked_sums(objective, problem)[0].max(axis=0)
    sizes = weights * [mdp.step_cost for mdp in problem.mdps.values()]
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 1.0


@OBJECTIVES.register
class WeightedCost(CostObjective):
    """The objective `"cost"`: the weighted sum of the environments' expected costs."""

    name = "cost"

    def sums(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        return np.array([list(problem.weights.values())]), np.zeros(1)


@OBJECTIVES.register
class WorstCost(CostObjective):
    """The objective `"worst-cost"`: the largest expected cost. It does not use the weights."""

    name = "worst-cost"

    def sums(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(len(problem.mdps)), np.zeros(len(problem.mdps))


@OBJECTIVES.register
class WorstRegret(CostObjective):
    """The objective `"worst-regret"`: the largest regret. It does not use the weights.

    An environment's regret is its expected cost, less the least that it could have alone.
    """

    name = "worst-regret"

    def sums(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        least = [mdp.least_cost for mdp in problem.mdps.values()]
        return np.eye(len(least)), np.array(least)


def expected_cost(block: Any) -> Any:
    """Return Σ cost(s,a) μ(s,a) for a block that holds a measure."""
    costs = block.mdp.costs[block.mdp.available]
    return next(linear_rows(costs[None], list(block.occupation.values())))
