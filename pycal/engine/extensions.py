"""What a user's model adds to its problem. Methods choose their algorithms by these additions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
import pyomo.environ as pyo
from pyomo.common.errors import PyomoException
from pyomo.common.numeric_types import native_types
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ComponentData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_mutable_parameters, identify_variables
from pyomo.repn import generate_standard_repn

from pycal.blocks.centrality import Coupling
from pycal.blocks.guard import Guarding
from pycal.blocks.metadata import Metadata
from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import Deployment, ObjectiveTerms, problem_of
from pycal.blocks.objectives import CostObjective
from pycal.blocks.occupation import Occupation, Policy
from pycal.data import Problem
from pycal.errors import InputError
from pycal.mdp.cost_class import is_bundled
from pycal.standard_form.compiler import the_objective


@dataclass(frozen=True, eq=False)
class Additions:
    """All the ways in which a model differs from `build_model(problem)`.

    A method finds it as `job.additions`. It is false if the model adds nothing. The components that
    it lists belong to `job.model`.

    Attributes:
        bounds: The built-in variables that were fixed or given other bounds, and the user's
            variables whose bounds leave them no value.
        integers: The variables that are not continuous.
        linear_rows: The user's linear constraints, apart from the redundant ones in `idle_rows`.
        nonlinear_rows: The user's other constraints.
        changed: The blocks of the environments whose mismatch or centrality was replaced, or was
            deactivated wholly or in part.
        objective: `"mismatch"` if the objective is a weighted sum of the mismatches, and otherwise
            `"linear"` or `"nonlinear"`.
        new_objective: Whether the objective is one that only the model can score. That is any but
            a weighted sum of the mismatches and the problem's own `CostObjective`.
        weights: The weights of that sum, if they are not the problem's own. They do not count as an
            addition, because they only make another plain problem.
        uses_epsilon: Whether the objective, a bound, a constraint of the user's or the guard
            mentions ε. If so, a larger ε may allow fewer policies.
        idle_rows: The constraints that their variables' bounds imply. They do not count as
            additions.
        idle_blocks: The blocks in `model.deployed`, and the mismatches, that nothing uses.
    """

    bounds: tuple[VarData, ...] = ()
    integers: tuple[VarData, ...] = ()
    linear_rows: tuple[ConstraintData, ...] = ()
    nonlinear_rows: tuple[ConstraintData, ...] = ()
    changed: tuple[ComponentData, ...] = ()
    objective: Literal["mismatch", "linear", "nonlinear"] = "mismatch"
    new_objective: bool = False
    weights: tuple[float, ...] = ()
    uses_epsilon: bool = False
    idle_rows: tuple[ConstraintData, ...] = ()
    idle_blocks: tuple[BlockData, ...] = ()

    @classmethod
    def none(cls, problem: Problem) -> "Additions":
        """Return the additions of a model that leaves its problem as it is."""
        kind: Any = "mismatch" if problem.matches_experts else "linear"
        return cls(objective=kind, uses_epsilon=bool(problem.limits and problem.limits.held.any()))

    @property
    def need_no_products(self) -> bool:
        """Whether the built-in centrality is intact, and nothing else is nonlinear."""
        return not (self.changed or self.nonlinear_rows or self.objective == "nonlinear")

    @property
    def keep_objective(self) -> bool:
        """Whether the objective is a weighted sum of the mismatches, with no block changed."""
        return self.objective == "mismatch" and not self.changed

    def example(self) -> str | None:
        """Describe one of the additions, for an error message.

        Returns:
            Words such as `the constraint budget`, or `None` if the model adds nothing.
        """
        kinds = {
            "the constraint {}": (*self.linear_rows, *self.nonlinear_rows),
            "the integer variable {}": self.integers,
            "the bounds of {}": self.bounds,
            "the changes to {}": self.changed,
        }
        found = (words.format(members[0].name) for words, members in kinds.items() if members)
        return next(found, "the model's objective" if self.new_objective else None)

    def __bool__(self) -> bool:
        return self.example() is not None


def read_extensions(model: Any, variables: list[Any]) -> Additions:
    """Compare a model with its problem. Whatever is not known to be built in is an addition."""
    objective, (metadata, changed) = the_objective(model).expr, _built_in_metadata(model)
    deployed = [each.block for each in Deployment.all_in(model)]
    problem, terms = problem_of(model), next(iter(ObjectiveTerms.all_in(model)), None)
    ours = [*metadata, *(guards := Guarding.all_in(model))]
    if problem.guard is not None and not guards:
        raise InputError("the guard is built in; build the model of problem.replace(guard=None)")
    ours += [*(each for block in deployed for each in _deployed_metadata(block))]
    built_in = {id(row) for each in ours for row, _ in (*each.rows, *each.optional_rows)}
    original = {id(variable): bounds for each in ours for variable, bounds in each.variables}
    every = model.component_data_objects(pyo.Constraint, active=True)
    own = [row for row in every if id(row) not in built_in]
    if terms is not None:  # The user's own constraints come first, as messages name the first.
        original |= {id(variable): bounds for variable, bounds in terms.variables}
        own.sort(key=lambda row: row.parent_block() is terms.block)

    def is_restricted(variable: Any) -> bool:
        if id(variable) in original:
            return variable.fixed or variable.bounds != original[id(variable)]
        return math.isnan(idle_value(variable))

    as_built = terms is not None and objective is terms.expression
    usual = as_built and _has_usual_mismatches(problem, metadata)  # It then needs no reading.
    in_objective = [] if usual else _parameters_in([objective])
    in_rows = _parameters_in(row.expr for row in own)
    in_bounds = [_parameters_in((each.lower, each.upper)) for each in variables]
    parameters = [*in_objective, *in_rows, *chain.from_iterable(in_bounds)]
    _refuse_missing_values(model, [*parameters, *(each for each in variables if each.fixed)])

    def has_epsilon(found: list[Any]) -> bool:
        return bool(found) and any(each is model.epsilon for each in found)

    uses_epsilon, linear = has_epsilon(parameters), usual or is_linear(objective)
    stated = tuple(problem.weights.values())
    may_weigh = problem.matches_experts and linear and not has_epsilon(in_objective)
    weights = stated if usual else _weights_in(objective, metadata) if may_weigh else None
    by_variable = zip(variables, in_bounds, strict=True)
    by_costs = as_built and isinstance(problem.criterion, CostObjective)
    same = weights is None or np.allclose(weights, stated, rtol=1e-13, atol=0)
    declared = set(map(id, Metadata.rows_in(model)))
    idle = {id(r): r for r in own if not uses_epsilon and id(r) not in declared and _is_idle(r)}
    additions = Additions(
        bounds=tuple(
            each for each, found in by_variable if has_epsilon(found) or is_restricted(each)
        ),
        integers=tuple(each for each in variables if not each.is_continuous()),
        linear_rows=tuple(row for row in own if id(row) not in idle and is_linear(row.body)),
        nonlinear_rows=tuple(row for row in own if not is_linear(row.body)),
        changed=tuple(changed),
        objective="mismatch" if weights else "linear" if linear else "nonlinear",
        new_objective=not (weights or by_costs),
        weights=() if same else weights or (),
        uses_epsilon=uses_epsilon or Additions.none(problem).uses_epsilon,
        idle_rows=tuple(idle.values()),
    )
    optional = [each for block in deployed for each in (block, block.mismatch)]
    if not problem.matches_experts:
        optional += [each.block for each in metadata if isinstance(each, Mismatch)]
    idle_blocks = tuple(_unused(optional, additions, the_objective(model)))
    if by_costs and terms is not None:  # The objective's constraints alone are no addition.
        others = (row for row in additions.linear_rows if row.parent_block() is not terms.block)
        if not replace(additions, linear_rows=tuple(others)):
            additions = replace(additions, linear_rows=())
    return replace(additions, idle_blocks=idle_blocks)


def idle_value(variable: Any) -> float:
    """Return the value nearest to 0 that a variable may take, or NaN if there is none."""
    lower, upper = variable.bounds
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    if variable.is_integer():
        lower, upper = np.ceil(lower), np.floor(upper)
    value = variable.value if variable.fixed else min(max(0.0, lower), upper)
    allowed = lower <= value <= upper and (value == round(value) or not variable.is_integer())
    return float(value) if allowed else math.nan


def is_linear(expression: Any) -> bool:
    """Return whether an expression is linear in the variables that are not fixed."""
    return generate_standard_repn(expression, compute_values=False, quadratic=False).is_linear()


def range_of(expression: Any) -> tuple[float, float]:
    """Return bounds on an expression from its variables' bounds, by interval arithmetic."""
    try:
        from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
    except ImportError:  # Pyomo may move what is in `contrib`, and infinite bounds are still true.
        return -math.inf, math.inf
    try:
        least, most = compute_bounds_on_expr(expression)
    except (ArithmeticError, ValueError, PyomoException):  # the compiler will say what is wrong
        least = most = None
    return -math.inf if least is None else least, math.inf if most is None else most


def _is_idle(row: Any) -> bool:
    if not is_linear(row.body):
        return False
    least, most = range_of(row.body)
    return (row.lb is None or row.lb <= least) and (row.ub is None or most <= row.ub)


def _built_in_metadata(model: Any) -> tuple[list[Metadata], list[Any]]:
    """Return the metadata that `build_model` makes by default, and the environments lacking any."""
    found: list[Metadata] = [
        each for each in Policy.all_in(model) if each.variable is model.cross_policy
    ]
    blocks, changed = iter(model.environment.values()), []
    for name, mdp in problem_of(model).mdps.items():
        block = next(blocks, None)
        own = [] if block is None else Occupation.all_in(block)
        if not own or own[0].block is not block or own[0].source is not mdp:
            raise InputError(f"{name} is deactivated or replaced; build the model without it")
        mismatch = Mismatch.of(block)
        found += [own[0], *mismatch[:1], *_default_couplings(model, block)[:1]]
        lacking = not mismatch and problem_of(model).matches_experts
        if lacking or not has_default_centrality(model, block):
            changed.append(block)
    return found, changed


def has_default_centrality(model: Any, environment: Any) -> bool:
    """Return whether an environment has the centrality of `build_model`, with all of it active."""
    found = _default_couplings(model, environment)
    return bool(found and np.all(found[0].active_rows()))


def _deployed_metadata(block: Any) -> list[Metadata]:
    """Return the metadata that `add_deployed` made in this block."""
    mismatch = [each for each in Mismatch.all_in(block) if each.block is block.mismatch]
    coupling = [each for each in Coupling.all_in(block) if each.block is block.centrality]
    if not coupling or not np.all(coupling[0].active_rows()):
        raise InputError(f"{block.name}.centrality defines that measure, so it must stay active")
    return [Occupation.all_in(block)[0], *mismatch, *coupling]


def _unused(blocks: list[Any], additions: Additions, objective: Any) -> list[Any]:
    """Return those of these blocks of which the model uses nothing."""
    rows = (*additions.linear_rows, *additions.nonlinear_rows, objective) if blocks else ()
    variables = (each for row in rows for each in identify_variables(row.expr))
    used = set()
    for member in (*rows, *variables, *additions.bounds, *additions.integers):
        while (member := member.parent_block()) is not None:
            used.add(id(member))
    return [each for each in blocks if id(each) not in used]


def _default_couplings(model: Any, environment: Any) -> list[Coupling]:
    """Return the couplings that hold an environment within the model's ε of its cross policy."""
    return [
        each
        for each in Coupling.all_in(environment)
        if each.environment is environment and each.cross_policy is model.cross_policy
        if all(radius is model.epsilon for radius in each.radius or [None])
    ]


def _parameters_in(expressions: Iterable[Any]) -> list[Any]:
    """Return the mutable parameters in some expressions, any of which may be a number or `None`."""
    symbolic = (each for each in expressions if type(each) not in native_types)
    return [found for each in symbolic for found in identify_mutable_parameters(each)]


def mention_epsilon(model: Any, *expressions: Any) -> bool:
    """Return whether any of these expressions has the model's ε in it."""
    return any(each is model.epsilon for each in _parameters_in(expressions))


def rows_with_epsilon(model: Any) -> Iterator[Any]:
    """Yield the active constraints that have the model's ε in them."""
    rows = model.component_data_objects(pyo.Constraint, active=True)
    return (row for row in rows if mention_epsilon(model, row.expr))


def _refuse_missing_values(model: Any, constants: Iterable[Any]) -> None:
    for each in constants:
        if each is not model.epsilon and pyo.value(each, exception=False) is None:
            raise InputError(f"{each.name} has no value; give it one before solving")


def _has_usual_mismatches(problem: Problem, metadata: list[Metadata]) -> bool:
    """Return whether the objective sums mismatches that are as a bundled cost class built them."""
    found = (each for each in metadata if isinstance(each, Mismatch))
    mismatches = [each for each in found if each.block is each.environment.component("mismatch")]
    intact = [m for m in mismatches if getattr(m.block.component("cost"), "expr", None) is m.cost]
    bundled = is_bundled(problem.first.cost)
    return problem.matches_experts and bundled and len(intact) == len(problem.mdps)


def _weights_in(objective: Any, metadata: list[Metadata]) -> tuple[float, ...] | None:
    """Return the positive weights that make a linear objective a sum of all mismatches, or `None`.

    The weights are read from the coefficients, because a model may restate the objective.
    """
    mismatches = [each for each in metadata if isinstance(each, Mismatch)]
    if len(mismatches) != sum(isinstance(each, Occupation) for each in metadata):
        return None
    left, weights, rounding = _coefficients(objective), [], defaultdict[int | None, float](float)
    for each in mismatches:
        usual, weight = _coefficients(each.cost), each.environment.mdp.weight
        if not usual:
            return None
        if lead := max(usual.keys() - {None}, key=lambda key: abs(usual[key]), default=None):
            weight = left.get(lead, 0.0) / usual[lead]
        size = abs(weight) * max(map(abs, usual.values()))
        for key, coefficient in usual.items():
            left[key] = left.get(key, 0.0) - weight * coefficient
            rounding[key] += 1e-14 * size
        weights.append(float(weight))
    exact = all(abs(rest) <= rounding[key] for key, rest in left.items())
    return tuple(weights) if exact and min(weights) > 0 else None


def _coefficients(expression: Any) -> dict[int | None, float]:
    """Return the coefficients by variable `id` and the constant by `None`, or {} if nonlinear."""
    terms = generate_standard_repn(expression, quadratic=False)
    by_variable = zip(map(id, terms.linear_vars), terms.linear_coefs, strict=True)
    return dict([(None, terms.constant), *by_variable]) if terms.is_linear() else {}
