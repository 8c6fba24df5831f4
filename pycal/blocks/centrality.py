"""The centrality constraint, which keeps each environment's policy near the cross policy.

It is the only bilinear constraint of the model.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData
from pyomo.core.expr.numeric_expr import NumericValue

from pycal.blocks.algebra import family, pair_states
from pycal.blocks.metadata import Metadata
from pycal.blocks.occupation import Policy
from pycal.errors import InputError

Radius: TypeAlias = float | pyo.Param | dict
"""A value of ε: one for all states, or a dict or an indexed parameter with one for each."""


@dataclass(eq=False)
class Coupling(Metadata):
    """The metadata of a block that `add_deviation` filled, which transformations work from.

    Attributes:
        block: The block that `add_deviation` filled.
        environment: The block that `add_occupation` filled.
        cross_policy: The indexed variable π_c.
        centre: The entries of `cross_policy`, in the order of `environment.pairs`.
        visits: The variable y(s) of each pair (s, a), in the same order.
        radius: The ε of each pair if `add_centrality` filled the block, and otherwise `None`.
    """

    environment: BlockData
    cross_policy: pyo.Var
    centre: list[VarData]
    visits: list[VarData]
    radius: list[NumericValue | float] | None = None

    @property
    def policy(self) -> Policy | None:
        """The metadata of π_c if `add_policy` made it a distribution, and otherwise `None`."""
        declared = Policy.all_in(self.centre[0].parent_block())
        return next((each for each in declared if each.variable is self.cross_policy), None)

    def active_rows(self) -> list[list[bool]]:
        """Tell which of the built-in centrality constraints are active.

        Returns:
            Two lists with a flag for each pair: one for the constraints `lower`, and one for
            `upper`.
        """
        count = len(self.centre)
        active = [self.holds(row) for row, _ in self.optional_rows] or [False] * 2 * count
        return [active[:count], active[count:]]

    def leeway(self) -> np.ndarray:
        """Tell how far the built-in constraints let the policy be from the cross policy.

        Returns:
            An array `[below or above, pair]`. It holds 1 where the constraint is not active.
        """
        radius = [pyo.value(each) for each in self.radius or [1]]
        return np.where(self.active_rows(), np.minimum(radius, 1), 1)

    def implied_rows(self) -> list[Any]:
        """Find the centrality constraints that are redundant.

        Where ε is 0 for all actions of a state, the equation of the last action follows from the
        others, because both policies sum to 1.

        Returns:
            The constraints `lower` and `upper` of the last action of each such state.
        """
        if self.policy is None:
            return []
        state, pairs = pair_states(self.environment.mdp), self.environment.mdp.pairs
        loose = np.bincount(state, self.leeway().sum(axis=0)) > 0
        last = np.flatnonzero(np.diff(state, append=-1))[~loose]
        return [rows[pairs[k]] for k in last for rows in (self.block.lower, self.block.upper)]


def add_deviation(block: BlockData, environment: BlockData, cross_policy: pyo.Var) -> None:
    """Fill a block with the expressions from which any centrality constraint can be written.

        product[s,a]     π_c(s,a) y(s)
        deviation[s,a]   μ(s,a) − π_c(s,a) y(s),  which is y(s) (π(s,a) − π_c(s,a))

    Relaxations replace `product`, so they also relax every constraint that is written with these.

    Args:
        block: An empty Pyomo block.
        environment: A block filled by `add_occupation`.
        cross_policy: A variable indexed by state and action, such as `add_policy` makes. The
            relaxations take its entries for probabilities, so wider bounds are narrowed to [0, 1].

    Raises:
        InputError: If `cross_policy` is not a variable.
    """
    pairs, occupation, visits = environment.mdp.pairs, environment.occupation, environment.visits
    centre = [cross_policy[pair] for pair in pairs]
    for share in centre:
        if not isinstance(share, VarData):
            raise InputError("the cross policy must be a Pyomo variable; fix it to give it values")
        if share.lower is None or (pyo.is_constant(share.lower) and share.lb < 0):
            share.setlb(0)
        if share.upper is None or (pyo.is_constant(share.upper) and share.ub > 1):
            share.setub(1)

    @family(block, pairs, pyo.Expression, index=environment.pairs)
    def product(s: Hashable, a: Hashable) -> Any:
        return cross_policy[s, a] * visits[s]

    @family(block, pairs, pyo.Expression, index=environment.pairs)
    def deviation(s: Hashable, a: Hashable) -> Any:
        return occupation[s, a] - product[s, a]

    coupling = Coupling(block, environment, cross_policy, centre, [visits[s] for s, _ in pairs])
    coupling.declare(product, deviation)


def add_centrality(
    block: BlockData, environment: BlockData, cross_policy: pyo.Var, epsilon: Radius
) -> None:
    """Fill a block with the constraint that a policy stays within ε of the cross policy.

        upper[s,a]   μ(s,a) − π_c(s,a) y(s) ≤ ε y(s)
        lower[s,a]   μ(s,a) − π_c(s,a) y(s) ≥ −ε y(s)

    Args:
        block: An empty Pyomo block. It also gets the expressions that `add_deviation` adds.
        environment: A block filled by `add_occupation`.
        cross_policy: A variable indexed by state and action, such as `add_policy` makes.
        epsilon: A number or a Pyomo parameter. To give each state its own ε, pass a dict or an
            indexed parameter with the states as keys.

    Raises:
        InputError: If `cross_policy` is not a variable, or `epsilon` is one that is not fixed.
    """
    add_deviation(block, environment, cross_policy)
    mdp, deviation, visits = environment.mdp, block.deviation, environment.visits
    indexed = isinstance(epsilon, pyo.Component) and epsilon.is_indexed()
    by_state = indexed or isinstance(epsilon, dict)
    radius: Any = epsilon if by_state else dict.fromkeys(mdp.choices, epsilon)
    if not all(pyo.is_fixed(radius[s]) for s in mdp.choices):
        raise InputError("epsilon cannot be a variable; write the constraints with add_deviation")

    @family(block, mdp.pairs, index=environment.pairs)
    def upper(s: Hashable, a: Hashable) -> Any:
        return deviation[s, a] - radius[s] * visits[s] <= 0

    @family(block, mdp.pairs, index=environment.pairs)
    def lower(s: Hashable, a: Hashable) -> Any:
        return deviation[s, a] + radius[s] * visits[s] >= 0

    coupling = Coupling.all_in(block)[0]
    coupling.radius = [radius[s] for s, _ in mdp.pairs]
    coupling.optional_rows = [(row, row.expr) for row in (*lower.values(), *upper.values())]


def share_bounds(variable: Any) -> tuple[float, float]:
    """Return the lower and upper bound of one of the cross policy's probabilities."""
    lower, upper = (variable.value,) * 2 if variable.fixed else variable.bounds
    return max(lower or 0.0, 0.0), 1.0 if upper is None else min(upper, 1.0)
