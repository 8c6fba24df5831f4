"""Machine replacement and inventory control."""

from collections.abc import Hashable, Mapping

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, pdtrc, xlogy

from pycal.data import Environment, Problem
from pycal.errors import InputError, count
from pycal.estimation.observe import check_size
from pycal.instances.drawing import demonstrated, stream


def replacement(
    levels: int = 10,
    environments: int = 3,
    seed: int = 0,
    *,
    discount: float = 0.95,
    episodes: int | None = None,
    steps: int = 100,
) -> Problem:
    """Make machine replacement problems, with one plant as each environment.

    A machine starts at any level of wear. In each step it either runs, and may wear by one level,
    or is replaced. Each plant has its own rate of wear, from 0.1 to 0.7, and its expert replaces
    from a threshold in the middle three fifths of the levels.

    Args:
        levels: The number of levels of wear, which are the states.
        environments: The number of plants.
        seed: The seed for the rates, the thresholds and the logs.
        discount: The discount factor γ.
        episodes: The number of episodes to log in each environment. By default nothing is logged,
            and the experts' exact policies are given.
        steps: The number of steps in a logged episode.

    Returns:
        The problem, with no ε set.

    Raises:
        InputError: If an argument is out of range, or the problem would be too large.
    """
    rng = stream(seed, levels=levels, actions=2, environments=environments)
    plants, initial = {}, np.full(levels, 1 / levels)
    wear, stay = np.arange(levels), sp.eye_array(levels, format="csr")
    for index, (rate, threshold) in enumerate(0.6 * rng.random((environments, 2)) + [0.1, 0.2]):
        run = (1 - rate) * stay + rate * stay[np.minimum(wear + 1, levels - 1)]
        transitions = run[np.column_stack([wear, 0 * wear]).ravel()]
        policy = np.eye(2)[1 * (wear >= threshold * levels)]
        plants[f"plant{index + 1}"] = Environment(transitions, initial, policy=policy)
    states = [f"wear{level}" for level in wear]
    problem = Problem(plants, discount, states=states, actions=["run", "replace"])
    return demonstrated(problem, episodes, steps, seed)


def inventory(
    capacity: int = 8,
    environments: int = 3,
    seed: int = 0,
    *,
    stores: Mapping[Hashable, tuple[float, int, int]] | None = None,
    discount: float = 0.95,
    episodes: int | None = None,
    steps: int = 100,
) -> Problem:
    """Make inventory control problems, with one store as each environment.

    A store starts empty. In each step it orders, the order arrives, and Poisson demand takes what
    stock there is. An order that would exceed the capacity is unavailable. Each expert follows an
    (s, S) rule: at a stock of s or less, order up to S.

    Args:
        capacity: The most units that a store can hold.
        environments: The number of stores.
        seed: The seed for the demands, the rules and the logs.
        stores: By name, each store's mean demand, s and S. These replace the random stores.
        discount: The discount factor γ.
        episodes: The number of episodes to log in each environment. By default nothing is logged,
            and the experts' exact policies are given.
        steps: The number of steps in a logged episode.

    Returns:
        The problem, with no ε set.

    Raises:
        InputError: If an argument is out of range, or the problem would be too large.
    """
    size, environments = count("capacity", capacity) + 1, len(stores) if stores else environments
    rng = stream(seed, states=size, actions=size, environments=environments)
    check_size(size, size * size, environments)  # each order may lead to any stock
    if not stores:
        drawn = capacity * (rng.random((environments, 3)) * [0.4, 0.5, 0.5] + [0.1, 0, 0.5])
        rules = [(demand, int(low), int(np.ceil(high))) for demand, low, high in drawn]
        stores = {f"store{index + 1}": rule for index, rule in enumerate(rules)}
    if not all(mean > 0 and 0 <= low <= high <= capacity for mean, low, high in stores.values()):
        raise InputError("each store needs a demand above 0, and 0 <= s <= S <= capacity")
    problem = Problem(
        {name: _store(size, *settings) for name, settings in stores.items()},
        discount,
        states=[f"stock{units}" for units in range(size)],
        actions=[f"order{units}" for units in range(size)],
    )
    return demonstrated(problem, episodes, steps, seed)


def _store(size: int, demand: float, reorder_at: int, order_up_to: int) -> Environment:
    units, left = np.arange(size), np.zeros((2 * size, size))  # [shelf, what demand leaves of it]
    wanted = np.exp(xlogy(units, demand) - demand - gammaln(units + 1))
    for shelf in units:
        left[shelf, shelf - units[:shelf]] = wanted[:shelf]
        left[shelf, 0] = pdtrc(shelf - 1, demand) if shelf else 1
    orders = np.where(units <= reorder_at, order_up_to - units, 0)
    return Environment(left[np.add.outer(units, units)], units == 0, policy=np.eye(size)[orders])
