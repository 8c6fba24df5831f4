"""Random numbers and simulated logs, which all families of problems share."""

from dataclasses import replace

import numpy as np

from pycal.data import Problem
from pycal.errors import count
from pycal.estimation.observe import check_size
from pycal.evaluation.episodes import simulate


def stream(seed: int, **sizes: int) -> np.random.Generator:
    """Check the seed and the numbers of states, actions and environments, and make a generator.

    Call only the generator's method `random`. NumPy promises that the bits of PCG64 never change,
    but it may change how it turns them into other distributions.
    """
    check_size(*(count(name, size) for name, size in sizes.items()))
    return np.random.Generator(np.random.PCG64(count("seed", seed, least=0)))


def demonstrated(problem: Problem, episodes: int | None, steps: int, seed: int) -> Problem:
    """Replace each expert's policy by simulated logs, unless `episodes` is `None`."""
    if episodes is None:
        return problem
    environments = {}
    for index, (name, each) in enumerate(problem.environments.items()):
        sizes = {"episodes": episodes, "steps": steps, "seed": 1_000_003 * (seed + 1) + index}
        logs = simulate(each.policy, problem, name, **sizes)
        environments[name] = replace(each, policy=None, demonstrations=logs)
    return problem.replace(environments=environments, estimator="frequencies")
