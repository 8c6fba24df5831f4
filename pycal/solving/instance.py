"""What is to be solved, at any ε."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.expr import identify_variables, replace_expressions

from pycal.blocks import build_model
from pycal.blocks.centrality import Coupling
from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import Assembly, problem_of
from pycal.blocks.parts import parts_of
from pycal.data import Candidate, Problem
from pycal.errors import InputError
from pycal.evaluation.stack import Stack
from pycal.solvers.compiler import the_objective
from pycal.solving.additions import Additions, idle_value, read_additions
from pycal.transformations.base import require_exact


class Instance:
    """A problem, and what the user's model adds to it. The user's own model is never changed.

    Attributes:
        problem: The data.
        additions: For a `Problem`, or an untouched model, there are none.
        stated_epsilon: The ε of the problem or model, if it has one.
        memory: What steps keep from one ε to the next, to save time.
    """

    def __init__(self, source: Any) -> None:
        self.problem, self.additions = problem_of(source), Additions()
        self.stated_epsilon = self.problem.epsilon
        self.memory: dict[str, Any] = {}
        self._source = None if isinstance(source, Problem) else source
        if self._source is not None:
            require_exact(source)
            if the_objective(source).sense != pyo.minimize:
                raise InputError("pycal minimises; minimise the negative of your objective")
            self.stated_epsilon = pyo.value(source.epsilon, exception=False)
            self.additions = read_additions(self._model, self.variables)
            added = [*self.additions.linear_rows, *self.additions.nonlinear_rows]
            parts_of(self._model, Assembly)[0].added_rows = added
            for row in self.additions.idle_rows:
                row.deactivate()

    @cached_property
    def stack(self) -> Stack:
        """All environments as one system of equations."""
        return Stack(list(self.problem.mdps.values()))

    @cached_property
    def _model(self) -> Any:
        return _tracked(build_model(self.problem) if self._source is None else self._source.clone())

    def copy_at(self, epsilon: float) -> Any:
        """Another copy of the exact model. Building is quicker than cloning, and can be stopped."""
        if self._source is None:
            return _tracked(build_model(self.problem.replace(epsilon=epsilon)))
        return self.model_at(epsilon).clone()

    def model_at(self, epsilon: float) -> Any:
        """The private copy of the exact model. Nothing but its ε ever changes."""
        self._model.epsilon.set_value(epsilon)
        return self._model

    @property
    def variables(self) -> list[Any]:
        """Those of the private copy, in the order of `Candidate.values`."""
        return parts_of(self._model, Assembly)[0].tracked

    @cached_property
    def couplings(self) -> list[Coupling]:
        """Those of the private copy."""
        return parts_of(self._model, Coupling)

    def determined(self, measures: np.ndarray, centre: np.ndarray) -> tuple[list, np.ndarray]:
        """The variables that measures and a cross policy determine, and their values."""
        model, available = self._model, self.problem.available
        known = list(zip(model.cross_policy.values(), centre[available], strict=True))
        for block, measure in zip(model.environment.values(), measures, strict=True):
            visits = measure.sum(axis=1)[available.any(axis=1)]
            known += zip(block.occupation.values(), measure[available], strict=True)
            known += zip(block.visits.values(), visits, strict=True)
            residual = block.mdp.residual(measure) / block.mdp.unit
            for mismatch in parts_of(block, Mismatch):
                if mismatch.environment is block:
                    known += block.mdp.cost.assign(mismatch.block, residual)
        return [variable for variable, _ in known], np.array([value for _, value in known], float)

    def values(self, candidate: Candidate) -> np.ndarray:
        """A value for each of `variables`: what the policies determine, or else the guess."""
        measures = self.stack.occupations(candidate.filled())
        variables, values = self.determined(measures, candidate.centre)
        known = dict(zip(map(id, variables), values, strict=True))
        guesses = repeat(np.nan) if candidate.values is None else candidate.values
        return np.array(list(map(known.get, map(id, self.variables), guesses)))

    def description(self) -> Iterator[Any]:
        """Plain values that say all that the model adds, at any ε. It is for noticing a change."""
        additions = self.additions
        if not additions and additions.multiple == 1:
            return
        model = self.model_at(0)
        yield str(the_objective(model).expr)
        yield [str(row.expr) for row in (*additions.linear_rows, *additions.nonlinear_rows)]
        yield [row.name for row in model.component_data_objects(pyo.Constraint, active=True)]
        for each in self.variables:
            yield (
                each.name,
                str(each.lower),
                str(each.upper),
                each.is_integer(),
                each.fixed and str(each.value),
            )
        for parameter in model.component_objects(pyo.Param):
            if parameter.mutable:
                yield [str(pyo.value(each, exception=False)) for each in parameter.sparse_values()]

    def evaluator(self, solution: Candidate, epsilon: float) -> Callable[[Any], Any] | None:
        """`Result.value`, if the user gave a model."""
        if (source := self._source) is None:
            return None
        self.model_at(epsilon)
        values = self.values(solution)
        values[np.isnan(values)] = list(map(idle_value, compress(self.variables, np.isnan(values))))
        variables = source.component_data_objects(pyo.Var)
        known = ComponentMap(zip(variables, values.tolist(), strict=True))
        for parameter in source.component_objects(pyo.Param):
            if parameter.mutable:
                known.update((p, pyo.value(p, exception=False)) for p in parameter.sparse_values())
        known[source.epsilon] = epsilon
        numbers = {id(component): value for component, value in known.items() if value is not None}

        def evaluate(expression: Any) -> Any:
            if isinstance(expression, pyo.Component) and expression.is_indexed():
                return {key: evaluate(part) for key, part in expression.items()}
            body = expression.body if isinstance(expression, ConstraintData) else expression
            for variable in identify_variables(body):
                if variable not in known:
                    raise InputError(f"{variable.name} was not part of the model that was solved")
            return float(pyo.value(replace_expressions(body, numbers)))

        return evaluate


def _tracked(model: Any) -> Any:
    parts_of(model, Assembly)[0].tracked = list(model.component_data_objects(pyo.Var))
    return model
