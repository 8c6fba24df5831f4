"""The blocks for the occupation measure of one environment, and for a policy."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from pycal.blocks.algebra import family
from pycal.blocks.indices import indexable, label_set
from pycal.blocks.metadata import Metadata
from pycal.blocks.objectives import expected_cost
from pycal.blocks.pair_variable import PairVar
from pycal.data import Dynamics


@dataclass(eq=False)
class Occupation(Metadata):
    """The metadata of a block that `add_occupation` filled, with the data that it was given."""

    source: Dynamics


@dataclass(eq=False)
class Policy(Metadata):
    """The metadata of a variable that `add_policy` made a distribution in each state."""

    variable: pyo.Var


def add_occupation(block: BlockData, mdp: Dynamics) -> None:
    """Fill a block with the flow constraints of an environment.

    Their solutions are exactly the occupation measures of its policies. μ(s,a) is the expected
    discounted number of times that action a is taken in state s, γ is the discount, ν is the
    initial distribution, and P(k,s) is the probability that the pair k leads to s.

        total[s]   y(s) = Σ_a μ(s,a)
        flow[s]    y(s) − γ Σ_k P(k,s) μ(k) = ν(s),   μ ≥ 0

    The block gets the sets `states` and `pairs` (available pairs only), the variables
    `occupation[s, a]` (μ) and `visits[s]` (y), and the attribute `mdp`. If the environment has
    known costs, the block also gets the expression `expected_cost`, which is Σ cost(s,a) μ(s,a).

    Args:
        block: An empty Pyomo block, which may be in any model.
        mdp: One of the values of `problem.mdps`.

    Examples:
        Solve a Markov decision process as an LP. Its two actions cost 3 and 2 at each step.

        >>> import numpy as np
        >>> import pyomo.environ as pyo
        >>> import pycal
        >>> from pycal.blocks import add_occupation
        >>> plant = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]])
        >>> problem = pycal.Problem({"plant": plant}, discount=0.9)
        >>> model = pyo.ConcreteModel()
        >>> model.plant = pyo.Block()
        >>> add_occupation(model.plant, problem.mdps["plant"])
        >>> used = model.plant.occupation
        >>> model.cost = pyo.Objective(expr=3 * used[0, 0] + 2 * used[0, 1])
        >>> _ = pyo.SolverFactory("highs").solve(model)
        >>> round(model.cost(), 3)
        20.0
    """
    metadata = Occupation(block, mdp)
    block.mdp = mdp = indexable(mdp)
    start = mdp.by_state(mdp.initial)
    block.states, block.pairs = label_set(mdp.choices), label_set(mdp.pairs)
    block.occupation = occupation = PairVar(block.pairs, mdp, within=pyo.NonNegativeReals)
    block.visits = visits = pyo.Var(block.states, bounds=(0, mdp.horizon))

    @family(block, mdp.choices, index=block.states)
    def total(s: Hashable) -> Any:
        return visits[s] - sum(occupation[s, a] for a in mdp.choices[s]) == 0

    @family(block, mdp.choices, index=block.states)
    def flow(s: Hashable) -> Any:
        arriving = sum(weight * occupation[k] for k, weight in mdp.inflow[s].items())
        return visits[s] - arriving == start[s]

    priced = []
    if getattr(mdp, "costs", None) is not None:
        block.expected_cost = pyo.Expression(expr=expected_cost(block))
        priced.append(block.expected_cost)
    metadata.declare(occupation, visits, total, flow, *priced)


def add_policy(block: BlockData, mdp: Dynamics, name: str = "cross_policy") -> None:
    """Add the variable `name[s, a]`, and the constraints `<name>_sum[s]` that make it a policy.

    Args:
        block: A Pyomo block or model. It gets the sets `states` and `pairs` too, unless it has
            them.
        mdp: One of the values of `problem.mdps`, which gives the states and the available actions.
        name: The name of the new variable.
    """
    mdp = indexable(mdp)
    if block.component("pairs") is None:
        block.states, block.pairs = label_set(mdp.choices), label_set(mdp.pairs)
    policy = PairVar(block.pairs, mdp, bounds=(0, 1))
    block.add_component(name, policy)

    @family(block, mdp.choices, name=f"{name}_sum")
    def distribution(s: Hashable) -> Any:
        return sum(policy[s, a] for a in mdp.choices[s]) == 1

    Policy(block, policy).declare(policy, distribution)
