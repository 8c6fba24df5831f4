"""Harvesting a fish stock whose growth is uncertain. This family has known costs and no experts."""

import numpy as np
import scipy.sparse as sp

from pycal.data import Environment, Objective, Problem
from pycal.errors import count
from pycal.instances.drawing import stream

_MOST_HARVESTED = 0.6  # The largest harvest, as a share of the stock.
_SHOCKS, _CHANCES = np.array([0.8, 1, 1.2]), np.array([0.25, 0.5, 0.25])


def fishery(
    levels: int = 10,
    environments: int = 5,
    seed: int = 0,
    *,
    harvests: int = 4,
    objective: str | Objective = "cost",
    horizon: int | None = None,
    discount: float = 0.95,
) -> Problem:
    """Make fisheries with known costs, with one plausible model of the stock as each environment.

    The stock starts at any level up to 1. In each season a share of it is harvested, and the rest
    grows by the Beverton-Holt law, times a shock of 0.8, 1 or 1.2. The cost is the effort less the
    catch, so a profit is a negative cost. Each model has its own growth factor, from 1.1 to 2.5,
    its own carrying capacity, from 0.4 to 1, and its own cost of effort, from 0 to 0.2 times the
    share. At ε = 0 the problem is a multi-model MDP.

    Args:
        levels: The number of levels of the stock, which are the states.
        environments: The number of models.
        seed: The seed for the models.
        harvests: The number of actions. They take evenly spaced shares of the stock, from 0 to 0.6.
        objective: `"cost"`, `"worst-cost"`, `"worst-regret"`, or an `Objective` that needs no
            experts.
        horizon: The number of seasons. By default there is no last season.
        discount: The discount factor γ. With a horizon it may be 1.

    Returns:
        The problem, with no ε set.

    Raises:
        InputError: If an argument is out of range, or the problem would be too large.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.fishery(levels=4, environments=2, horizon=3)
        >>> problem.objective, len(problem.states), problem.states[-1]
        ('cost', 12, (2, 'stock4'))
    """
    harvests = count("harvests", harvests, least=2)
    rng = stream(seed, levels=levels, harvests=harvests, environments=environments)
    drawn = rng.random((environments, 3)) * [1.4, 0.6, 0.2] + [1.1, 0.4, 0]
    models = {f"model{i}": _model(levels, harvests, *each) for i, each in enumerate(drawn, 1)}
    return Problem(
        models,
        discount,
        objective=objective,
        horizon=horizon,
        states=[f"stock{level + 1}" for level in range(levels)],
        actions=[f"harvest{number}" for number in range(harvests)],
    )


def _model(
    levels: int, harvests: int, growth: float, capacity: float, effort: float
) -> Environment:
    """Make one model. A stock between two levels goes to either by chance, which keeps its mean."""
    stock = np.arange(1, levels + 1)[:, None] / levels
    share = np.linspace(0, _MOST_HARVESTED, harvests)
    left = (stock * (1 - share)).reshape(-1, 1)
    grown = _SHOCKS * growth * left / (1 + (growth - 1) * left / capacity)
    below, beyond = np.divmod((levels * grown - 1).clip(0, levels - 1), 1)
    targets = np.hstack([below, np.minimum(below + 1, levels - 1)]).astype(int)
    chances = np.hstack([_CHANCES * (1 - beyond), _CHANCES * beyond])
    cells = np.arange(len(left)).repeat(targets.shape[1]), targets.ravel()
    transitions = sp.csr_array((chances.ravel(), cells), (len(left), levels))
    return Environment(transitions, np.full(levels, 1 / levels), cost=share * (effort - stock))
