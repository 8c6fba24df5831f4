"""The instance, which is the problem or model that is to be solved, at any ε."""

from collections.abc import Iterator
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import replace_expressions

from pycal.blocks import build_model
from pycal.blocks.algebra import present_values, without_gc
from pycal.blocks.centrality import Coupling
from pycal.blocks.mismatch import Mismatch, add_mismatch
from pycal.blocks.model import Deployment, assembly_of, problem_of
from pycal.blocks.objectives import CostObjective, checked_sums
from pycal.data import Candidate, Mdp, Problem
from pycal.engine.extensions import Additions, idle_value, read_extensions, rows_with_epsilon
from pycal.engine.scale import objective_unit
from pycal.engine.ties import ties_policies
from pycal.engine.values import Values, held_measures, held_start
from pycal.errors import InputError
from pycal.mdp.cost_class import is_bundled
from pycal.mdp.stacked import StackedMdp
from pycal.standard_form.compiler import the_objective
from pycal.transformations.base import require_exact


class Instance:
    """A problem, and what the user's model adds to it. The user's own model is never changed.

    Args:
        source: The problem or the model.
        borrowed: Whether to use the model itself, as cloning it takes four times as long as
            building it did. The model's ε then changes, and its idle parts stay active.

    Attributes:
        problem: The data. If a model's objective weighs the mismatches, it has those weights.
        additions: What the model adds. A `Problem` or an untouched model adds nothing.
        stated_epsilon: The ε of the problem or model, if it has one.
        start: The policies that the values on the user's model suggest, if it has any values.
        resumes: Whether those values are the true measures of some policies, as after `load_into`.
        memory: What algorithms keep from one ε to the next, to save time. If an extended model
            `resumes`, the memory lasts from one solve to the next, so an algorithm must check that
            what it finds here still fits the model.
    """

    @without_gc
    def __init__(self, source: Any, borrowed: bool = False) -> None:
        self.problem = problem_of(source)
        self.additions = Additions.none(self.problem)
        by_costs = isinstance(self.problem.criterion, CostObjective)
        if source is self.problem and not (by_costs or self.problem.matches_experts):
            source = build_model(self.problem)  # A user's own objective is solved as an extension.
        self.stated_epsilon, self._stated_weights = self.problem.epsilon, self.problem.weights
        self._deployed: list[tuple[Any, list[Any]]] = []
        self.start: Candidate | None = None
        self.resumes = False
        self.memory: dict[str, Any] = {}
        self._source: Any = None if isinstance(source, Problem) else source
        if self._source is not None:
            require_exact(source)
            if the_objective(source).sense != pyo.minimize:
                raise InputError("pycal only minimises; minimise the negative of your objective")
            self.stated_epsilon = pyo.value(source.epsilon, exception=False)
            if borrowed:
                self._model = _tracked(source)
            self.additions = read_extensions(self._model, self.variables)
            added = [*self.additions.linear_rows, *self.additions.nonlinear_rows]
            assembly_of(self._model).added_rows = added
            deployed = (each.block for each in Deployment.all_in(self._model))
            self._deployed = [(block, Mismatch.of(block)) for block in deployed]
            _ = self._measured  # An idle mismatch gets its values too.
            if borrowed:
                return
            for each in (*self.additions.idle_rows, *self.additions.idle_blocks):
                each.deactivate()
            self.start = held_start(self._model)
            if weights := self.additions.weights:
                by_name = dict(zip(self.problem.mdps, weights, strict=True))
                self.problem = self.problem.replace(weights=by_name)
            if self.start is not None:
                true = self.stack.occupations(self.start.filled())
                self.resumes = np.abs(held_measures(source) - true).sum() <= 1e-6 * true.sum()
            if self.resumes and self.additions:
                self.memory = source.private_data()

    @cached_property
    def stack(self) -> StackedMdp:
        """All environments as one system of equations."""
        return StackedMdp(list(self.problem.mdps.values()))

    @property
    def held(self) -> np.ndarray:
        """The values that the user gave to `variables`, with NaN for a variable that has none."""
        return present_values(self._source.component_data_objects(pyo.Var))

    @cached_property
    def _model(self) -> Any:
        return _built(self.problem) if self._source is None else _tracked(self._source.clone())

    @cached_property
    def _measured(self) -> list[tuple[Any, list[Any]]]:
        return [(block, Mismatch.of(block)) for block in self._model.environment.values()]

    @property
    def minimises_costs(self) -> bool:
        """Whether the objective is the problem's own `CostObjective`."""
        return not (self.additions.new_objective or self.problem.matches_experts)

    @cached_property
    def cost_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the constants of the problem's `CostObjective`."""
        criterion = self.problem.criterion
        assert isinstance(criterion, CostObjective)
        return checked_sums(criterion, self.problem)

    def score(self, measures: np.ndarray) -> float:
        """Return the problem's own objective at these measures, whatever the model's may be."""
        if self.problem.matches_experts:
            return self.stack.mismatch(self.stack.residual(measures))
        if isinstance(self.problem.criterion, CostObjective):
            weights, constants = self.cost_sums
            costs = np.einsum("isa,isa->i", self.stack.costs, measures)
            return float(np.max(weights @ costs - constants))
        return float(self.problem.criterion.score(self.problem, measures))

    @cached_property
    def needs_epsilon(self) -> bool:
        """Whether ε matters, because an active constraint or the objective uses it."""
        if not self.additions:
            return len(self.problem.mdps) > 1
        return self.additions.uses_epsilon or next(rows_with_epsilon(self._model), None) is not None

    def copy_at(self, epsilon: float) -> Any:
        """Return another copy of the exact model.

        A plain problem is built again, which is quicker than cloning and can be interrupted.
        """
        if self._source is None:
            return _built(self.problem.replace(epsilon=epsilon))
        return self.model_at(epsilon).clone()

    def model_at(self, epsilon: float) -> Any:
        """Return the private copy of the exact model, in which nothing but ε ever changes."""
        self._model.epsilon.set_value(epsilon)
        return self._model

    @property
    def variables(self) -> list[Any]:
        """The variables of the private copy, in the order of `Candidate.values`."""
        return assembly_of(self._model).tracked

    @cached_property
    def couplings(self) -> list[Coupling]:
        """The metadata of the centrality blocks in the private copy."""
        return Coupling.all_in(self._model)

    @cached_property
    def has_cross_policy(self) -> bool:
        """Whether anything ties the policies to the model's cross policy, at any ε."""
        return not self.additions.changed or ties_policies(self._model, self.additions.idle_rows)

    def determined(
        self, cross_policy: np.ndarray | None, measures: np.ndarray | None = None
    ) -> tuple[list, np.ndarray]:
        """Return the variables that any cross policy and measures determine, and their values."""
        model, available = self._model, self.problem.available
        known: list[tuple[Any, float]] = []
        blocks: list[tuple[Any, np.ndarray]] = []
        if cross_policy is not None:
            known += zip(model.cross_policy.values(), cross_policy[available], strict=True)
            blocks += ((each, each[0].mdp.occupation(cross_policy)) for each in self._deployed)
        if measures is not None:
            blocks += zip(self._measured, measures, strict=True)
            if not self.additions and self.minimises_costs and len(self.cost_sums[1]) > 1:
                unit = objective_unit(self.problem)
                known.append((model.objective_terms.largest, self.score(measures) / unit))
        for (block, mismatches), measure in blocks:
            visits = measure.sum(axis=1)[available.any(axis=1)]
            known += zip(block.occupation.values(), measure[available], strict=True)
            known += zip(block.visits.values(), visits, strict=True)
            residual = block.mdp.residual(measure) / block.mdp.unit
            for mismatch in mismatches:
                known += _assigned(block.mdp, mismatch, residual, known)
        return [variable for variable, _ in known], np.array([value for _, value in known], float)

    def cross_objective(self, cross_policy: np.ndarray) -> float:
        """Return the problem's objective for the cross policy, with the weights that it states."""
        measures = self.stack.occupations(cross_policy)
        if not self.problem.matches_experts:
            return self.score(measures)
        mismatches = self.stack.mismatches(self.stack.residual(measures))
        return float(mismatches @ list(self._stated_weights.values()))

    def values(self, candidate: Candidate) -> np.ndarray:
        """Return a value for each of `variables`: what the policies determine, or the guess."""
        measures = self.stack.occupations(candidate.filled())
        variables, values = self.determined(candidate.centre, measures)
        known = dict(zip(map(id, variables), values, strict=True))
        guesses = repeat(np.nan) if candidate.values is None else candidate.values
        return np.array(list(map(known.get, map(id, self.variables), guesses)))

    def all_values(self, candidate: Candidate) -> np.ndarray:
        """Return `values`, in which a variable with no value takes the one nearest to 0."""
        values = self.values(candidate)
        values[np.isnan(values)] = list(map(idle_value, compress(self.variables, np.isnan(values))))
        return values

    def description(self) -> Iterator[Any]:
        """Yield plain values that describe what the model adds at any ε, to detect a change."""
        additions = self.additions
        if not additions and not additions.weights:
            return
        model = self.model_at(0)
        yield str(the_objective(model).expr)
        yield [str(row.expr) for row in (*additions.linear_rows, *additions.nonlinear_rows)]
        yield [row.name for row in model.component_data_objects(pyo.Constraint, active=True)]
        for each in self.variables:
            fixed_at = each.fixed and str(each.value)
            yield each.name, str(each.lower), str(each.upper), each.is_integer(), fixed_at
        for parameter in model.component_objects(pyo.Param):
            if parameter.mutable:
                yield [str(pyo.value(each, exception=False)) for each in parameter.sparse_values()]

    def solved(self, solution: Candidate, epsilon: float) -> Values | None:
        """Return the values that `Result.value` reads, if the user gave a model."""
        if self._source is None:
            return None
        self.model_at(epsilon)
        return Values(self._source, self.all_values(solution), epsilon)


def _built(problem: Problem) -> Any:
    """Build the model of a plain problem, without mismatches that its objective does not use."""
    mismatch = add_mismatch if problem.matches_experts else None
    return _tracked(build_model(problem, mismatch=mismatch))


def _tracked(model: Any) -> Any:
    """Record the order of a model's variables in its metadata, and return the model."""
    assembly_of(model).tracked = list(model.component_data_objects(pyo.Var))
    return model


class _Memory(dict):
    """What algorithms keep on a user's model. It is empty in a clone or a pickle of the model."""

    def __reduce_ex__(self, protocol: Any) -> tuple:
        return _Memory, ()


pyo.Block.register_private_data_initializer(_Memory, __name__)


def _assigned(mdp: Mdp, mismatch: Mismatch, residual: np.ndarray, earlier: list) -> list[tuple]:
    """Ask the cost class for the values of a mismatch block's variables.

    A user's subclass may inherit an `assign` that does not fit its own `state`. That would give a
    wrong objective, so the values are checked against `worst_case`. The `earlier` pairs of a
    variable and its value include the measure.
    """
    if is_bundled(mdp.cost):
        return list(mdp.cost.assign(mismatch.block, residual))
    advice = f"the method assign of {type(mdp.cost).__name__} does not fit its state; override it"
    try:
        known = list(mdp.cost.assign(mismatch.block, residual))
    except AttributeError as error:
        raise InputError(f"{advice}: {error}") from error
    values = {id(variable): float(value) for variable, value in (*earlier, *known)}
    cost = replace_expressions(mismatch.cost, values)
    true = mdp.cost.worst_case(residual * mdp.unit)
    if pyo.is_fixed(cost) and not np.isclose(pyo.value(cost), true, 1e-6, 1e-6 * mdp.unit):
        raise InputError(f"{advice}: it gives the mismatch {pyo.value(cost):.6g}, not {true:.6g}")
    return known
