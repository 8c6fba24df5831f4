"""The values of a user's model: those that its variables hold, and those that a solve found."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.expr import identify_variables, replace_expressions

from pycal.blocks.algebra import pair_table, present_values
from pycal.blocks.model import problem_of
from pycal.data import Candidate
from pycal.errors import InputError
from pycal.mdp.dynamics import shares


class Values:
    """The values of a model's variables at a solution, and of its parameters during that solve.

    `Result.value` calls this object to evaluate an expression.
    """

    def __init__(self, model: Any, values: np.ndarray, epsilon: float) -> None:
        variables = model.component_data_objects(pyo.Var)
        self._known = known = ComponentMap(zip(variables, values.tolist(), strict=True))
        for parameter in model.component_objects(pyo.Param):
            if parameter.mutable:
                known.update((p, pyo.value(p, exception=False)) for p in parameter.sparse_values())
        known[model.epsilon] = epsilon
        self._numbers = {id(each): value for each, value in known.items() if value is not None}

    def __call__(self, expression: Any) -> Any:
        if isinstance(expression, pyo.Component) and expression.is_indexed():
            return {key: self(part) for key, part in expression.items()}
        body = expression.body if isinstance(expression, ConstraintData) else expression
        for variable in identify_variables(body):
            if variable not in self._known:
                raise InputError(f"{variable.name} was not part of the model that was solved")
        return float(pyo.value(replace_expressions(body, self._numbers)))

    def of(self, variables: list[Any]) -> np.ndarray:
        """Return the values of these variables, with NaN for any that was not in the model."""
        return np.array([self._known.get(each, np.nan) for each in variables])


def held_measures(model: Any) -> np.ndarray:
    """Return the values of the occupations as `[environment, state, action]`, with NaN for none."""
    blocks = model.environment.values()
    return np.array([pair_table(b.mdp, present_values(b.occupation.values())) for b in blocks])


def held_start(model: Any) -> Candidate | None:
    """Return the policies that the values on a model suggest, or `None` if the user set none.

    In the cross policy, the actions without a value share the probability that is left. Where an
    environment has no measure, its policy is the cross policy.
    """
    problem, variables = problem_of(model), list(model.cross_policy.values())
    measures, cross = held_measures(model), pair_table(problem.first, present_values(variables))
    given = any(each.value is not None and not each.fixed for each in variables)
    if not given and not np.isfinite(measures).all():
        return None
    policies = shares(np.nan_to_num(measures, posinf=0).clip(0), 0.0)
    missing, cross = np.isnan(cross), np.nan_to_num(cross).clip(0, 1)
    rest = shares(missing * (policies.mean(axis=0) + 1e-9), 0.0)
    cross += rest * np.maximum(1 - cross.sum(axis=1, keepdims=True), 0)
    values = present_values(model.component_data_objects(pyo.Var))
    return Candidate(policies, shares(cross, problem.first.uniform), values)
