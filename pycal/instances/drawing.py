"""What the families share."""

from dataclasses import replace

import numpy as np

from pycal.data import Problem
from pycal.errors import count
from pycal.estimation.observe import check_size
from pycal.evaluation.episodes import simulate


def stream(seed: int, **sizes: int) -> np.random.Generator:
    """A generator, after checking the seed and the numbers of states, actions and environments.

    Call only its `random`. NumPy keeps the bits of PCG64 for ever, but may change how they become
    other distributions.
    """
    check_size(*(count(name, size) for name, size in sizes.items()))
    return np.random.Generator(np.random.PCG64(count("seed", seed, least=0)))


def demonstrated(problem: Problem, episodes: int | None, steps: int, seed: int) -> Problem:
    """The problem itself, or with logs in the place of each expert's policy."""
    if episodes is None:
        return problem
    environments = {}
    for place, (name, each) in enumerate(problem.environments.items()):
        sizes = {"episodes": episodes, "steps": steps, "seed": 1_000_003 * (seed + 1) + place}
        logs = simulate(each.policy, problem, name, **sizes)
        environments[name] = replace(each, policy=None, demonstrations=logs)
    return problem.replace(environments=environments, estimator="frequencies")
