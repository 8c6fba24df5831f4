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
    """Make random MDPs in which each state-action pair leads to a few states.

    The environments share those next states, but not their probabilities. Each expert is optimal
    for a cost that all share, plus a cost of its own that is half as large.

    Args:
        states: The number of states.
        actions: The number of actions.
        environments: The number of environments.
        seed: The seed for the dynamics, the costs, the features and the logs.
        successors: The most next states that a pair can have.
        features: The number of dense cost features, which are drawn between −1 and 1. With 0, each
            pair is a feature of its own.
        discount: The discount factor γ.
        episodes: The number of episodes to log in each environment. By default nothing is logged,
            and the experts' exact policies are given.
        steps: The number of steps in a logged episode.

    Returns:
        The problem, with no ε set.

    Raises:
        InputError: If an argument is out of range, or the problem would be too large.
    """
    rng = stream(seed, states=states, actions=actions, environments=environments)
    pairs, successors = states * actions, count("successors", successors)
    check_size(states, actions * max(successors, count("features", features, least=0)), 1)
    next_states = (states * rng.random(pairs * successors)).astype(int)
    cells = np.arange(pairs).repeat(successors), next_states
    shared_cost, costs = rng.random((states, actions)), []
    drafts: dict[Hashable, Environment] = {}
    for index in range(environments):
        probabilities = shares(-np.log1p(-rng.random((pairs, successors))), 1 / successors)
        transitions = sp.csr_array((probabilities.ravel(), cells), (pairs, states))
        start, uniform = np.full(states, 1 / states), np.full((states, actions), 1 / actions)
        drafts[f"site{index + 1}"] = Environment(transitions, start, policy=uniform)
        costs.append(shared_cost + 0.5 * rng.random((states, actions)))
    mdps = Problem(drafts, discount).mdps.items()
    experts = {
        name: replace(drafts[name], policy=mdp.plan(cost)[0])
        for (name, mdp), cost in zip(mdps, costs, strict=True)
    }
    matrix = 2 * rng.random((pairs, features)) - 1 if features else None
    return demonstrated(Problem(experts, discount, features=matrix), episodes, steps, seed)
