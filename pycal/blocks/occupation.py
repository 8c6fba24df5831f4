"""The occupation measure of one environment, and a policy."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo

from pycal.blocks.algebra import family, label_set
from pycal.blocks.metadata import Metadata
from pycal.data import Dynamics


class Occupation(Metadata):
    """A block filled by `add_occupation`."""


@dataclass(eq=False)
class Policy(Metadata):
    """A variable that `add_policy` made, with rows that make it a distribution in each state."""

    variable: pyo.Var


def add_occupation(block: Any, mdp: Dynamics) -> None:
    """Fill a block with the occupation measures that some policy has in this environment.

        total[s]   y(s) = Σ_a μ(s,a)
        flow[s]    y(s) − γ Σ_k P(k,s) μ(k) = ν(s),   μ ≥ 0

    The block gets the sets `states` and `pairs` (available pairs only), the variables
    `occupation[s, a]` (μ) and `visits[s]` (y), and the attribute `mdp`.

    Args:
        block: An empty Pyomo block.
        mdp: One of `problem.mdps`.
    """
    block.mdp, start = mdp, mdp.by_state(mdp.initial)
    block.states, block.pairs = label_set(mdp.choices), label_set(mdp.pairs)
    block.occupation = occupation = pyo.Var(block.pairs, within=pyo.NonNegativeReals)
    block.visits = visits = pyo.Var(block.states, bounds=(0, mdp.horizon))

    @family(block, mdp.choices)
    def total(s: Hashable) -> Any:
        return visits[s] - sum(occupation[s, a] for a in mdp.choices[s]) == 0

    @family(block, mdp.choices)
    def flow(s: Hashable) -> Any:
        arriving = sum(weight * occupation[k] for k, weight in mdp.inflow[s].items())
        return visits[s] - arriving == start[s]

    Occupation(block).declare(occupation, visits, total, flow)


def add_policy(block: Any, mdp: Dynamics, name: str = "cross_policy") -> None:
    """Add the variable `name[s, a]`, and the rows `<name>_sum[s]` that make it a policy.

    The block gets the sets `states` and `pairs` too, unless it has them.
    """
    if block.component("pairs") is None:
        block.states, block.pairs = label_set(mdp.choices), label_set(mdp.pairs)
    policy = pyo.Var(block.pairs, bounds=(0, 1))
    block.add_component(name, policy)

    @family(block, mdp.choices, name=f"{name}_sum")
    def distribution(s: Hashable) -> Any:
        return sum(policy[s, a] for a in mdp.choices[s]) == 1

    Policy(block, policy).declare(policy, distribution)
