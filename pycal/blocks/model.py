"""The exact model, which is problem (21) of Aravind et al."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import add_centrality
from pycal.blocks.guard import add_guard
from pycal.blocks.indices import indexable, label_set
from pycal.blocks.metadata import Metadata
from pycal.blocks.mismatch import add_mismatch
from pycal.blocks.occupation import add_occupation, add_policy
from pycal.data import Mdp, Problem
from pycal.data.problem import require_problem
from pycal.errors import InputError

MAX_NONZEROS = 5_000_000
"""The most transition and feature entries, over all environments, in a Pyomo model."""


@dataclass(eq=False)
class Assembly(Metadata):
    """The metadata of a model that `build_model` made.

    Attributes:
        problem: The problem that the model was built from.
        tracked: The variables whose values a solve hands from step to step. A solve sets this on
            its private copy of the model, and each clone of that copy lists its own in the same
            order.
        added_rows: The user's constraints, which a solve sets in the same way.
        transformation: The transformation that a solve applied to such a clone. It knows how to
            recover policies from a point of the transformed model.
    """

    problem: Problem
    tracked: list[Any] = field(default_factory=list)
    added_rows: list[Any] = field(default_factory=list)
    transformation: Any = None


class Deployment(Metadata):
    """The metadata of a block that `add_deployed` filled."""


@dataclass(eq=False)
class ObjectiveTerms(Metadata):
    """The metadata of the block that a problem's objective filled, with the expression it gave."""

    expression: Any


@without_gc
def build_model(
    problem: Problem,
    *,
    deployed: bool = False,
    mismatch: Callable[[BlockData, BlockData], None] | None = add_mismatch,
    centrality: Callable[[BlockData, BlockData, pyo.Var, pyo.Param], None] = add_centrality,
) -> pyo.ConcreteModel:
    """Build the exact, bilinear problem as an ordinary Pyomo model.

    Add your own variables and constraints or change the objective, and pass the model to
    `pycal.solve`. Its components are indexed by the problem's labels:

        epsilon                          a mutable parameter
        environments, states, actions    sets; `pairs` holds the available (state, action)
        cross_policy[s, a]               π_c
        environment[name]                `add_occupation`, with two blocks inside:
        environment[name].mismatch       `add_mismatch`, if the environment has an expert
        environment[name].centrality     `add_centrality`
        deployed[name]                   the same for the cross policy itself, if asked for
        guard                            the limits of the problem's guard, if it has one
        objective                        the problem's objective
        objective_terms                  any variables and constraints that the objective needs

    Args:
        problem: The data. If it has no `epsilon`, set one on the model or give one to `solve`.
        deployed: Whether to add the cross policy's own occupation measure in each environment.
        mismatch: A function to call in place of `add_mismatch`, with the same arguments. It must
            give its block a variable or an expression called `cost`. `None` leaves the mismatches
            out, for an objective that does not need them.
        centrality: A function to call in place of `add_centrality`, with the same arguments.

    Returns:
        A new model, whose attribute `problem` is the problem.

    Raises:
        InputError: If `problem` is not a `Problem`, if it is too large for a Pyomo model, or if
            `mismatch` makes no `cost`.

    Examples:
        There is one state with two actions, and the two experts disagree. A limit on how
        often the north takes the first action raises the optimum from 0 to 12.

        >>> import numpy as np
        >>> import pyomo.environ as pyo
        >>> import pycal
        >>> stay = np.ones((1, 2, 1))
        >>> north = pycal.Environment(stay, [1], policy=[[1, 0]])
        >>> south = pycal.Environment(stay, [1], policy=[[0, 1]])
        >>> problem = pycal.Problem({"north": north, "south": south}, discount=0.9, epsilon=0.5)
        >>> model = pycal.build_model(problem)
        >>> model.limit = pyo.Constraint(expr=model.environment["north"].occupation[0, 0] <= 4)
        >>> round(pycal.solve(model).objective, 3)
        12.0
    """
    require_problem("build_model", problem)
    if nonzeros(problem) > MAX_NONZEROS:
        raise InputError(
            f"the problem has {nonzeros(problem):,} transition and feature entries, past the "
            f"limit of {MAX_NONZEROS:,} for a Pyomo model; use the method first-order"
        )
    if mismatch is None and "expert" in problem.criterion.needs:
        raise InputError(f"the objective {problem.objective} needs the mismatches")
    model = pyo.ConcreteModel(name="pycal")
    model.problem = problem
    model.epsilon = pyo.Param(mutable=True, within=pyo.Reals)
    if problem.epsilon is not None:
        model.epsilon.set_value(problem.epsilon)
    add_policy(model, problem.first)
    model.actions = label_set(indexable(problem.first).actions)
    model.environments = label_set(problem.mdps)
    model.environment = pyo.Block(model.environments)
    for name, mdp in problem.mdps.items():
        block = model.environment[name]
        _add_measure(block, mdp, mismatch)
        centrality(block.centrality, block, model.cross_policy, model.epsilon)
    if deployed:
        model.deployed = pyo.Block(model.environments)
        for name, mdp in problem.mdps.items():
            add_deployed(model.deployed[name], mdp, model.cross_policy, mismatch)
    if problem.limits is not None:
        model.guard = pyo.Block()
        add_guard(model.guard, model, problem.limits)
    terms = model.objective_terms = pyo.Block()
    model.objective = pyo.Objective(expr=problem.criterion.state(terms, model))
    added = terms.component_objects((pyo.Var, pyo.Constraint), descend_into=False)
    ObjectiveTerms(terms, model.objective.expr).declare(*added)
    Assembly(model, problem).declare()
    return model


def add_deployed(
    block: Any,
    mdp: Mdp,
    cross_policy: Any,
    mismatch: Callable[[Any, Any], None] | None = add_mismatch,
) -> None:
    """Fill a block with the cross policy's own measure, which is centrality with ε = 0.

        μ(s,a) = π_c(s,a) y(s)

    The block gets what `add_occupation` adds, and the blocks `mismatch` and `centrality`.
    """
    _add_measure(block, mdp, mismatch)
    add_centrality(block.centrality, block, cross_policy, 0)
    Deployment(block).declare()


def _add_measure(block: Any, mdp: Mdp, mismatch: Callable[[Any, Any], None] | None) -> None:
    """Fill a block with a measure and its mismatch, and give it an empty block `centrality`."""
    add_occupation(block, mdp)
    block.mismatch, block.centrality = pyo.Block(), pyo.Block()
    if mismatch is None or not mdp.has_expert:
        return
    mismatch(block.mismatch, block)
    if block.mismatch.component("cost") is None:
        raise InputError("a mismatch block must have a variable or expression called cost")


def nonzeros(problem: Problem) -> int:
    """Count the transition and feature entries of all environments, as a measure of size."""
    return sum(mdp.nonzeros + mdp.features.nnz for mdp in problem.mdps.values())


def assembly_of(model: Any) -> Assembly:
    """Return the metadata of a model that `build_model` made."""
    return Assembly.all_in(model)[0]


def problem_of(source: Any) -> Problem:
    """Return the problem that a model was built from, or a problem unchanged."""
    if isinstance(source, Problem):
        return source
    found = Assembly.all_in(source) if isinstance(source, BlockData) else []
    if found and found[0].block is source:
        return found[0].problem
    raise InputError(f"expected a Problem or a model from build_model; got {type(source).__name__}")
