"""Random sparse dynamics."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pycal.data import Environment, Problem
from pycal.errors import count
from pycal.estimation.observe import check_size
from pycal.instances.drawing import demonstrated, stream
from pycal.mdp.dynamics import shares


def random_sparse(
    states: int = 30,
    actions: int = 3,
    environments: int = 5,
    seed: int = 0,
    *,
    successors: int = 3,
    features: int = 0,
    discount: float = 0.95,
    episodes: int | None = None,
    steps: int = 100,
) -> Problem:
    """Each pair leads to a few states anywhere, with chances that differ between environments.

    An expert is optimal for a cost that all share, plus half as much of its own.

    Args:
        states: How many.
        actions: How many.
        environments: How many.
        seed: For all of it.
        successors: The most states that a pair leads to.
        features: How many dense features to draw from −1 to 1. With 0, each pair is one.
        discount: γ.
        episodes: How many to log in each environment. Without it, the experts are exact.
        steps: The length of an episode.
    """
    rng = stream(seed, states=states, actions=actions, environments=environments)
    pairs, successors = states * actions, count("successors", successors)
    check_size(states, actions * max(successors, count("features", features, least=0)), 1)
    cells = (
        np.arange(pairs).repeat(successors),
        (states * rng.random(pairs * successors)).astype(int),
    )
    shared_cost, costs = rng.random((states, actions)), []
    drafts: dict[Hashable, Environment] = {}
    for place in range(environments):
        chances = shares(-np.log1p(-rng.random((pairs, successors))), 1 / successors)
        transitions = sp.csr_array((chances.ravel(), cells), (pairs, states))
        start, uniform = np.full(states, 1 / states), np.full((states, actions), 1 / actions)
        drafts[f"site{place + 1}"] = Environment(transitions, start, policy=uniform)
        costs.append(shared_cost + 0.5 * rng.random((states, actions)))
    mdps = Problem(drafts, discount).mdps.items()
    experts = {
        name: replace(drafts[name], policy=mdp.plan(cost)[0])
        for (name, mdp), cost in zip(mdps, costs, strict=True)
    }
    matrix = 2 * rng.random((pairs, features)) - 1 if features else None
    return demonstrated(Problem(experts, discount, features=matrix), episodes, steps, seed)
