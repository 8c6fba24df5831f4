"""Named sets of problems, for studies that others can repeat."""

from collections.abc import Callable
from functools import partial

from pycal.data import Problem
from pycal.errors import one_of
from pycal.instances.fisheries import fishery
from pycal.instances.gridworlds import windy
from pycal.instances.operations import inventory, replacement
from pycal.instances.random_dynamics import random_sparse

SUITES: dict[str, dict[str, Callable[[], Problem]]] = {
    "small": {
        "windy-9": partial(windy, 3, 3, 3, seed=1, discount=0.95),
        "windy-12": partial(windy, 3, 4, 3, seed=1, discount=0.95),
        "random-6": partial(random_sparse, 6, 2, 3),
        "random-5-features": partial(random_sparse, 5, 2, 3, features=4),
        "replacement-8": partial(replacement, 8, 3),
        "inventory-4": partial(inventory, 3, 3),
    },
    "medium": {
        "windy-70": partial(windy, 7, 10, 4),
        "windy-35-logs": partial(windy, 5, 7, 4, noise=0.1, discount=0.9, episodes=100, steps=30),
        "random-30": partial(random_sparse, 30, 3, 5),
        "random-30-features": partial(random_sparse, 30, 3, 5, features=40),
        "replacement-50": partial(replacement, 50, 8),
        "inventory-11": partial(inventory, 10, 4),
    },
    "large": {
        "windy-700": partial(windy, 20, 35, 4, seed=2),
        "windy-7000": partial(windy, 70, 100, 4, seed=3),
        "windy-70-x64": partial(windy, 7, 10, 64, seed=5),
        "random-2000": partial(random_sparse, 2000, 3, 4),
        "replacement-5000": partial(replacement, 5000, 8),
        "inventory-61": partial(inventory, 60, 4),
    },
    "costs": {
        "fishery-6": partial(fishery, 6, 3, harvests=3),
        "fishery-6-regret": partial(fishery, 6, 3, harvests=3, objective="worst-regret"),
        "fishery-40": partial(fishery, 40, 10, seed=1),
        "fishery-8-t6-worst": partial(fishery, 8, 6, seed=4, horizon=6, objective="worst-cost"),
        "fishery-10-t12": partial(fishery, 10, 20, seed=3, horizon=12, discount=1),
        "fishery-50-t30": partial(fishery, 50, 50, seed=4, horizon=30, harvests=5),
    },
}


def suite(name: str) -> dict[str, Problem]:
    """Make a named suite of six problems.

    Args:
        name: `"small"`, whose optima can be proved; `"medium"`, which Ipopt solves in seconds;
            `"large"`, which is for first-order methods; or `"costs"`, whose problems have known
            costs and no experts, and are multi-model MDPs at ε = 0.

    Returns:
        The problems by name. The first number in a name is the number of states. With a
        horizon it is that of one period, and the number of periods follows a `t`.

    Raises:
        InputError: If there is no such suite.
    """
    one_of("suite", name, tuple(SUITES))
    return {title: build() for title, build in SUITES[name].items()}
