"""The tie between an environment's policy and the cross policy: the model's only bilinear part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import algebra
from pycal.blocks.seal import seal
from pycal.errors import InputError


@dataclass
class Coupling:
    """What a block made by `add_deviation` ties together. Transformations look for these.

    Attributes:
        block: That block.
        environment: The block made by `add_occupation`.
        centre: The cross policy's variables, in the order of `environment.pairs`.
        visits: The variable y(s) for each pair, in that order too.
        radius: ε for each pair if `add_centrality` filled the block; otherwise `None`.
    """

    block: Any
    environment: Any
    centre: list[Any]
    visits: list[Any]
    radius: list[Any] | None = None

    def active_rows(self) -> list[list[bool]]:
        """For each pair, whether its built-in lower row is active; then the same for the upper."""
        sides = (self.block.component(name) or () for name in ("lower", "upper"))
        pairs = self.environment.pairs
        return [[pair in rows and rows[pair].active for pair in pairs] for rows in sides]

    def implied_rows(self) -> list[Any]:
        """Where ε is 0 throughout a state, its last pair's equation follows from the others'."""
        if self.radius is None or self.block.component("relaxation") is not None:
            return []
        state = algebra.pair_states(self.environment.mdp)
        loose = np.bincount(state, self.leeway().sum(axis=0)) > 0
        last = np.flatnonzero(np.diff(state, append=-1))[~loose]
        pairs = list(self.environment.pairs)
        return [rows[pairs[k]] for k in last for rows in (self.block.lower, self.block.upper)]

    def leeway(self) -> np.ndarray:
        """How far the policy may be `[below or above, pair]` the centre, by the built-in rows."""
        if self.radius is None:
            return np.ones((2, len(self.centre)))
        return np.where(self.active_rows(), np.minimum([pyo.value(e) for e in self.radius], 1), 1)


def couplings(model: Any) -> list[Coupling]:
    """Those of all active blocks in a model."""
    found = (getattr(block, "coupling", None) for block in model.block_data_objects(active=True))
    return [each for each in found if isinstance(each, Coupling)]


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
    pairs, visits = environment.pairs, list(environment.visits.values())
    centre = [cross_policy[pair] for pair in pairs]
    visits = [visits[s] for s in algebra.pair_states(environment.mdp)]
    block.coupling = Coupling(block, environment, centre, visits)
    products = (share * total for share, total in zip(centre, visits, strict=True))
    block.product = algebra.over(pyo.Expression, pairs, products)
    deviations = (environment.occupation[pair] - block.product[pair] for pair in pairs)
    block.deviation = algebra.over(pyo.Expression, pairs, deviations)
    seal(block, block.product, block.deviation)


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
    by_state = isinstance(epsilon, dict) or (
        hasattr(epsilon, "is_indexed") and epsilon.is_indexed()
    )
    radius = [epsilon[s] if by_state else epsilon for s, _ in algebra.pair_labels(environment.mdp)]
    if not all(map(pyo.is_fixed, radius)):
        raise InputError("epsilon cannot be a variable here; write such rows with add_deviation")
    block.coupling.radius = radius
    rows = [
        (deviation, each * total)
        for deviation, each, total in zip(
            block.deviation.values(), radius, block.coupling.visits, strict=True
        )
    ]
    block.upper = algebra.over(pyo.Constraint, environment.pairs, (d - r <= 0 for d, r in rows))
    block.lower = algebra.over(pyo.Constraint, environment.pairs, (d + r >= 0 for d, r in rows))
    seal(block, block.upper, block.lower, may_be_dropped=True)
