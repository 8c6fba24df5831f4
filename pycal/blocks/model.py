"""The exact model: (21) of Aravind et al."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pycal.blocks.algebra import label_set, without_gc
from pycal.blocks.centrality import add_centrality
from pycal.blocks.deployed import add_deployed
from pycal.blocks.metadata import Metadata, find_metadata
from pycal.blocks.mismatch import add_mismatch
from pycal.blocks.occupation import add_occupation, add_policy
from pycal.data import Problem
from pycal.errors import InputError

MAX_NONZEROS = 5_000_000
"""The most transition and feature entries, over all environments, in a Pyomo model."""


@dataclass(eq=False)
class Assembly(Metadata):
    """A model made by `build_model`.

    Attributes:
        problem: What it was built from.
        tracked: The variables whose values a solve hands from step to step. A solve sets this on
            its private copy, and clones of that then list their own in the same order.
        added_rows: Likewise, the user's constraints.
        transformation: What a solve applied to such a clone, which knows the way back.
    """

    problem: Problem
    tracked: list[Any] = field(default_factory=list)
    added_rows: list[Any] = field(default_factory=list)
    transformation: Any = None


@without_gc
def build_model(
    problem: Problem,
    *,
    deployed: bool = False,
    mismatch: Callable[[Any, Any], None] = add_mismatch,
    centrality: Callable[[Any, Any, Any, Any], None] = add_centrality,
) -> pyo.ConcreteModel:
    """The exact, bilinear problem as an ordinary Pyomo model, indexed by the problem's labels.

        epsilon                          a mutable parameter
        environments, states, actions    sets; `pairs` holds the available (state, action)
        cross_policy[s, a]               π_c
        environment[name]                `add_occupation`, with two blocks inside:
        environment[name].mismatch       `add_mismatch`
        environment[name].centrality     `add_centrality`
        deployed[name]                   the same for the cross policy itself, if asked for
        objective                        the sum of each `mismatch.cost` times its weight

    Args:
        problem: Its `epsilon` may be left out, and set on the model later.
        deployed: Whether to add the cross policy's own measure in each environment.
        mismatch: In place of `add_mismatch`. It must give its block a `cost`.
        centrality: In place of `add_centrality`.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"build_model needs a pycal.Problem; got {type(problem).__name__}")
    if nonzeros(problem) > MAX_NONZEROS:
        raise InputError(
            f"the problem has {nonzeros(problem):,} transition and feature entries, past the "
            f"limit of {MAX_NONZEROS:,} for a Pyomo model; use the method first-order"
        )
    model = pyo.ConcreteModel(name="pycal")
    model.problem = problem
    model.epsilon = pyo.Param(mutable=True, within=pyo.Reals)
    if problem.epsilon is not None:
        model.epsilon.set_value(problem.epsilon)
    add_policy(model, problem.first)
    model.actions = label_set(problem.actions)
    model.environments = label_set(problem.mdps)
    model.environment = pyo.Block(model.environments)
    for name, mdp in problem.mdps.items():
        block = model.environment[name]
        add_occupation(block, mdp)
        block.mismatch, block.centrality = pyo.Block(), pyo.Block()
        mismatch(block.mismatch, block)
        if block.mismatch.component("cost") is None:
            raise InputError("a mismatch block must have a variable or expression called cost")
        centrality(block.centrality, block, model.cross_policy, model.epsilon)
    if deployed:
        model.deployed = pyo.Block(model.environments)
        for name, mdp in problem.mdps.items():
            add_deployed(model.deployed[name], mdp, model.cross_policy, mismatch)
    model.objective = pyo.Objective(expr=total_mismatch(model.environment.values()))
    Assembly(model, problem).declare()
    return model


def total_mismatch(blocks: Iterable[Any]) -> Any:
    """The weighted sum, over blocks that each hold a measure and its `mismatch`."""
    return sum(block.mdp.weight * block.mismatch.cost for block in blocks)


def nonzeros(problem: Problem) -> int:
    """The transition and feature entries of all environments: the measure of a model's size."""
    return sum(mdp.transitions.nnz + mdp.features.nnz for mdp in problem.mdps.values())


def problem_of(source: Any) -> Problem:
    """A problem itself, or the one that a model was built from."""
    if isinstance(source, Problem):
        return source
    found = find_metadata(source, Assembly) if isinstance(source, BlockData) else []
    if found and found[0].block is source:
        return found[0].problem
    raise InputError(f"expected a Problem or a model from build_model; got {type(source).__name__}")
