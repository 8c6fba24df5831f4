"""The occupation measure of one environment, and a policy."""

from typing import Any

import pyomo.environ as pyo
import scipy.sparse as sp

from pycal.blocks import algebra
from pycal.blocks.seal import seal
from pycal.data import Dynamics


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
    block.mdp = mdp
    block.states = algebra.label_set(algebra.state_labels(mdp))
    block.pairs = algebra.label_set(algebra.pair_labels(mdp))
    block.occupation = pyo.Var(block.pairs, within=pyo.NonNegativeReals)
    block.visits = pyo.Var(block.states, bounds=(0, 1 / (1 - mdp.discount)))
    variables = [*block.visits.values(), *block.occupation.values()]

    def balance(matrix: sp.sparray) -> Any:
        return algebra.linear_rows(sp.hstack([sp.eye_array(matrix.shape[0]), -matrix]), variables)

    totals = (row == 0 for row in balance(algebra.sum_by_state(mdp)))
    block.total = algebra.over(pyo.Constraint, block.states, totals)
    starts = mdp.initial[mdp.available.any(axis=1)].tolist()
    flows = (row == start for row, start in zip(balance(algebra.inflow(mdp)), starts, strict=True))
    block.flow = algebra.over(pyo.Constraint, block.states, flows)
    seal(block, block.total, block.flow)


def add_policy(block: Any, mdp: Dynamics, name: str = "cross_policy") -> None:
    """Add the variable `name[s, a]`, and the rows `<name>_sum[s]` that make it a policy.

    The block gets the sets `states` and `pairs` too, unless it has them.
    """
    if block.component("pairs") is None:
        block.states = algebra.label_set(algebra.state_labels(mdp))
        block.pairs = algebra.label_set(algebra.pair_labels(mdp))
    policy = pyo.Var(block.pairs, bounds=(0, 1))
    block.add_component(name, policy)
    rows = algebra.linear_rows(algebra.sum_by_state(mdp), list(policy.values()))
    sums = algebra.over(pyo.Constraint, block.states, (row == 1 for row in rows))
    block.add_component(f"{name}_sum", sums)
    seal(block, sums)
