"""The tie between an environment's policy and the cross policy: the model's only bilinear part."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family, pair_states
from pycal.blocks.metadata import Metadata, find_metadata
from pycal.blocks.occupation import Policy
from pycal.errors import InputError


@dataclass(eq=False)
class Coupling(Metadata):
    """What a block made by `add_deviation` ties together. Transformations look for these.

    Attributes:
        block: That block.
        environment: The block made by `add_occupation`.
        cross_policy: The variable π_c.
        centre: Its entries, in the order of `environment.pairs`.
        visits: The variable y(s) for each pair, in that order too.
        radius: ε for each pair if `add_centrality` filled the block; otherwise `None`.
    """

    environment: Any
    cross_policy: Any
    centre: list[Any]
    visits: list[Any]
    radius: list[Any] | None = None

    @property
    def policy(self) -> Policy | None:
        """The declaration that π_c is a distribution in each state, if `add_policy` made it."""
        declared = find_metadata(self.centre[0].parent_block(), Policy)
        return next((each for each in declared if each.variable is self.cross_policy), None)

    def active_rows(self) -> list[list[bool]]:
        """For each pair, whether its built-in lower row is active; then the same for the upper."""
        count = len(self.centre)
        active = [self.holds(row) for row, _ in self.optional_rows] or [False] * 2 * count
        return [active[:count], active[count:]]

    def leeway(self) -> np.ndarray:
        """How far the policy may be `[below or above, pair]` the centre, by the built-in rows."""
        radius = [pyo.value(each) for each in self.radius or [1]]
        return np.where(self.active_rows(), np.minimum(radius, 1), 1)

    def implied_rows(self) -> list[Any]:
        """Where ε is 0 throughout a state, its last pair's equation follows from the others'."""
        if self.policy is None:
            return []
        state, pairs = pair_states(self.environment.mdp), self.environment.mdp.pairs
        loose = np.bincount(state, self.leeway().sum(axis=0)) > 0
        last = np.flatnonzero(np.diff(state, append=-1))[~loose]
        return [rows[pairs[k]] for k in last for rows in (self.block.lower, self.block.upper)]


def add_deviation(block: Any, environment: Any, cross_policy: Any) -> None:
    """Fill a block with the expressions from which any centrality constraint can be written.

        product[s,a]     π_c(s,a) y(s)
        deviation[s,a]   μ(s,a) − π_c(s,a) y(s),  which is y(s) (π(s,a) − π_c(s,a))

    Relaxations replace `product`, so they also relax every constraint that is written with these.

    Args:
        block: An empty Pyomo block.
        environment: A block filled by `add_occupation`.
        cross_policy: A variable indexed by state and action, such as `add_policy` makes.
    """
    pairs, occupation, visits = environment.mdp.pairs, environment.occupation, environment.visits

    @family(block, pairs, pyo.Expression)
    def product(s: Hashable, a: Hashable) -> Any:
        return cross_policy[s, a] * visits[s]

    @family(block, pairs, pyo.Expression)
    def deviation(s: Hashable, a: Hashable) -> Any:
        return occupation[s, a] - product[s, a]

    factors = [cross_policy[pair] for pair in pairs], [visits[s] for s, _ in pairs]
    Coupling(block, environment, cross_policy, *factors).declare(product, deviation)


def add_centrality(block: Any, environment: Any, cross_policy: Any, epsilon: Any) -> None:
    """Fill a block with the constraint that a policy stays within ε of the cross policy.

        upper[s,a]   μ(s,a) − π_c(s,a) y(s) ≤ ε y(s)
        lower[s,a]   μ(s,a) − π_c(s,a) y(s) ≥ −ε y(s)

    Args:
        block: An empty Pyomo block. It also gets what `add_deviation` adds.
        environment: A block filled by `add_occupation`.
        cross_policy: A variable indexed by state and action.
        epsilon: A number or a parameter, or a dict or an indexed parameter of these by state.
    """
    add_deviation(block, environment, cross_policy)
    mdp, deviation, visits = environment.mdp, block.deviation, environment.visits
    indexed = isinstance(epsilon, pyo.Component) and epsilon.is_indexed()
    by_state = indexed or isinstance(epsilon, dict)
    radius = {s: epsilon[s] if by_state else epsilon for s in mdp.choices}
    if not all(map(pyo.is_fixed, radius.values())):
        raise InputError("epsilon cannot be a variable here; write such rows with add_deviation")

    @family(block, mdp.pairs)
    def upper(s: Hashable, a: Hashable) -> Any:
        return deviation[s, a] - radius[s] * visits[s] <= 0

    @family(block, mdp.pairs)
    def lower(s: Hashable, a: Hashable) -> Any:
        return deviation[s, a] + radius[s] * visits[s] >= 0

    coupling = find_metadata(block, Coupling)[0]
    coupling.radius = [radius[s] for s, _ in mdp.pairs]
    coupling.optional_rows = [(row, row.expr) for row in (*lower.values(), *upper.values())]


def share_bounds(variable: Any) -> tuple[float, float]:
    """The range of one of the cross policy's probabilities."""
    lower, upper = (variable.value,) * 2 if variable.fixed else variable.bounds
    return max(lower or 0.0, 0.0), 1.0 if upper is None else min(upper, 1.0)
