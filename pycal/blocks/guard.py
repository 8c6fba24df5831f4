"""The constraints of a problem's guard, which limits the policies' probabilities."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family
from pycal.blocks.metadata import Metadata
from pycal.mdp.limits import Limits


class Guarding(Metadata):
    """The metadata of a block that `add_guard` filled."""


def add_guard(block: Any, model: Any, limits: Limits) -> None:
    """Fill a block with the limits on the probabilities. They are linear, as π = μ / y.

        at_least[i,s,a], at_most[i,s,a]   lower(s,a) y_i(s) ≤ μ_i(s,a) ≤ upper(s,a) y_i(s)
        cross[s,a]                        lower(s,a) ≤ π_c(s,a) ≤ upper(s,a)
        held[i,s,a]                       μ_i(s,a) = p_i(s,a) y_i(s)
        near_held[i,s,a]                  |π_c(s,a) − p_i(s,a)| ≤ ε

    Here i is an environment's position, and p is the held probability at the model's ε. The last
    family makes a limit hold in a state that the environment's policy does not visit, too. Where a
    held probability may fall, the last two families keep only their upper limits.
    """
    blocks, epsilon = list(model.environment.values()), model.epsilon
    mdp = blocks[0].mdp

    def labelled(values: np.ndarray) -> dict:
        return dict(zip(mdp.pairs, values[mdp.available].tolist(), strict=True))

    lower, upper, mean = map(labelled, (limits.lower, limits.upper, limits.mean))
    experts = list(map(labelled, limits.experts))
    distances = list(map(mdp.by_state, limits.distances))
    positions = range(len(blocks))
    held_keys = [(i, *k) for i in positions for k, held in labelled(limits.held[i]).items() if held]

    fixed = list(map(labelled, limits.fixed))

    def probability(i: int, s: Hashable, a: Hashable) -> Any:
        ratio = epsilon / distances[i][s]
        kept = pyo.Expr_if(IF=ratio >= 1, THEN=1, ELSE=ratio)
        return mean[s, a] + kept * (experts[i][s, a] - mean[s, a])

    @family(block, [(i, *k) for i in positions for k in mdp.pairs if lower[k] > 0])
    def at_least(i: int, s: Hashable, a: Hashable) -> Any:
        return blocks[i].occupation[s, a] - lower[s, a] * blocks[i].visits[s] >= 0

    @family(block, [(i, *k) for i in positions for k in mdp.pairs if upper[k] < 1])
    def at_most(i: int, s: Hashable, a: Hashable) -> Any:
        return blocks[i].occupation[s, a] - upper[s, a] * blocks[i].visits[s] <= 0

    @family(block, [k for k in mdp.pairs if lower[k] > 0 or upper[k] < 1])
    def cross(s: Hashable, a: Hashable) -> Any:
        return lower[s, a], model.cross_policy[s, a], upper[s, a]

    # Where every action of a state is held, the last equation follows from the others.
    all_held = [mdp.by_state((each == mdp.available).all(axis=1)) for each in limits.held]
    needed = [(i, s, a) for i, s, a in held_keys if not all_held[i][s] or a != mdp.choices[s][-1]]

    @family(block, needed)
    def held(i: int, s: Hashable, a: Hashable) -> Any:
        excess = blocks[i].occupation[s, a] - probability(i, s, a) * blocks[i].visits[s]
        return excess == 0 if fixed[i][s, a] else excess <= 0

    @family(block, held_keys)
    def near_held(i: int, s: Hashable, a: Hashable) -> Any:
        value = probability(i, s, a)
        least = value - epsilon if fixed[i][s, a] else None
        return least, model.cross_policy[s, a], value + epsilon

    Guarding(block).declare(at_least, at_most, cross, held, near_held)
