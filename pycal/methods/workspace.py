"""A private copy of the exact model, and the ways between its variables and arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_mutable_parameters, identify_variables, replace_expressions

from pycal.blocks import build_model
from pycal.blocks.algebra import read_pairs, set_values
from pycal.blocks.centrality import couplings
from pycal.blocks.model import problem_of
from pycal.data import Problem
from pycal.errors import InputError
from pycal.evaluation.projection import Leeway
from pycal.evaluation.stack import Stack
from pycal.solvers.compiler import the_objective
from pycal.solvers.program import FEASIBLE
from pycal.transformations.base import require_exact


class Workspace:
    """What stays the same while ε changes. The model is only built once a method asks for it.

    Attributes:
        extended: Whether a Pyomo model was given. Nothing is then assumed about what it says.
        memory: What methods want to keep from one ε to the next.
    """

    def __init__(self, source: Any) -> None:
        self.source, self.problem = source, problem_of(source)
        self.extended = not isinstance(source, Problem)
        self.memory: dict[str, Any] = {}
        if self.extended:
            require_exact(source)
            if not all(block.active for block in source.environment.values()):
                raise InputError("an environment is deactivated; build the model without it")
            if the_objective(source).sense != pyo.minimize:
                raise InputError("pycal minimises; minimise the negative of your objective")

    @property
    def stated_epsilon(self) -> float | None:
        """The ε of the problem or model, if it has one."""
        if self.extended:
            return pyo.value(self.source.epsilon, exception=False)
        return self.problem.epsilon

    @cached_property
    def stack(self) -> Stack:
        """All environments as one system of equations."""
        return Stack(list(self.problem.mdps.values()))

    @cached_property
    def model(self) -> Any:
        """The copy. Its list `pycal_variables` keeps its order in every clone."""
        model = self.source.clone() if self.extended else build_model(self.problem)
        model.pycal_variables = list(model.component_data_objects(pyo.Var))
        return model

    def leeway(self, model: Any) -> Leeway:
        """What the built-in centrality rows that are active allow."""
        below, above = np.ones((2, *self.stack.shape))
        places = {id(block): i for i, block in enumerate(model.environment.values())}
        for coupling in couplings(model):
            ours = coupling.centre[0].parent_component() is model.cross_policy
            if ours and id(coupling.environment) in places:
                cells = places[id(coupling.environment)], self.problem.available
                for limit, own in zip((below, above), coupling.leeway(), strict=True):
                    limit[cells] = np.minimum(limit[cells], own)
        return Leeway(below, above)

    def read(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """The occupation measures and the cross policy in the copy, or in a clone of it."""
        mdp = self.problem.first
        measures = [
            read_pairs(block.occupation.values(), mdp) for block in model.environment.values()
        ]
        return np.array(measures).clip(0), read_pairs(model.cross_policy.values(), mdp)

    def write(self, measures: np.ndarray, centre: np.ndarray) -> list[Any] | None:
        """Set every variable that these determine, and return those variables.

        Returns `None` if that would break a variable's bounds, domain or fixed value.
        """
        model, available = self.model, self.problem.available
        variables, values = list(model.cross_policy.values()), [centre[available]]
        derived = []
        for block, measure in zip(model.environment.values(), measures, strict=True):
            variables += [*block.occupation.values(), *block.visits.values()]
            values += [measure[available], measure.sum(axis=1)[available.any(axis=1)]]
            for part in block.block_data_objects(active=True):
                if block in getattr(part, "mismatch_of", ()):
                    derived += block.mdp.cost.assign(
                        part, block.mdp.residual(measure) / block.mdp.unit
                    )
        variables += [variable for variable, _ in derived]
        wanted = np.concatenate([*values, [value for _, value in derived]])
        set_values(variables, wanted)
        lower, upper = np.array([v.bounds for v in variables], dtype=float).T
        held = [round(v.value) if v.is_integer() else v.value for v in variables]
        broken = (wanted < lower - FEASIBLE) | (wanted > upper + FEASIBLE)
        return None if (broken | (np.abs(wanted - held) > FEASIBLE)).any() else variables

    def only_widens_with_epsilon(self) -> bool:
        """Whether a larger ε is sure to allow all that a smaller one does, at the same cost."""
        if not self.extended:
            return True
        model = self.model
        own = {
            id(rows)
            for coupling in couplings(model)
            if coupling.radius and all(each is model.epsilon for each in coupling.radius)
            for rows in (coupling.block.component("upper"), coupling.block.component("lower"))
        }
        rows = model.component_data_objects((pyo.Constraint, pyo.Objective), active=True)
        parts = [row.expr for row in rows if id(row.parent_component()) not in own]
        parts += [side for each in model.pycal_variables for side in (each.lower, each.upper)]
        return not any(
            p is model.epsilon for part in parts for p in identify_mutable_parameters(part)
        )

    def evaluator(self, values: Sequence[float | None], epsilon: float) -> Callable[[Any], Any]:
        """`Result.value` for the user's own model, which is never changed."""
        variables = list(self.source.component_data_objects(pyo.Var))
        known = {id(v): (v, value) for v, value in zip(variables, values, strict=True)}
        for parameter in self.source.component_objects(pyo.Param):
            if parameter.mutable:
                known |= {
                    id(p): (p, pyo.value(p, exception=False)) for p in parameter.sparse_values()
                }
        known[id(self.source.epsilon)] = (self.source.epsilon, epsilon)
        numbers = {key: value for key, (_, value) in known.items() if value is not None}

        def evaluate(expression: Any) -> Any:
            if getattr(expression, "is_indexed", bool)():
                return {key: evaluate(part) for key, part in expression.items()}
            if getattr(expression, "ctype", None) is pyo.Constraint:
                expression = expression.body
            for variable in identify_variables(expression):
                if id(variable) not in known:
                    raise InputError(f"{variable.name} was not part of the model that was solved")
            return float(
                pyo.value(replace_expressions(expression, numbers, remove_named_expressions=True))
            )

        return evaluate


@contextmanager
def fixing(variables: Sequence[Any]) -> Iterator[None]:
    """Fix variables at their values for a while."""
    free = [variable for variable in variables if not variable.fixed]
    for variable in free:
        variable.fixed = True
    try:
        yield
    finally:
        for variable in free:
            variable.fixed = False
