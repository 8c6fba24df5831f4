"""Problems that several tests use."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies

import pycal
from pycal.files import read_source
from pycal.solvers import installed_solvers

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
SEEDS = strategies.integers(0, 10**6)
EPSILONS = strategies.sampled_from([0, 0.02, 0.1, 0.2, 0.35, 1])


def shared(name):
    """A folder of the benchmark data, which is not part of the project."""
    folder = SHARED / ("data" if name == "bus-engines" else "benchmarks") / name
    if not folder.exists():
        pytest.skip("the benchmark data is not beside this checkout")
    return folder


@cache
def needs(solver):
    """A mark that skips a test where that solver is not installed."""
    present = solver in [each.name for each in installed_solvers()]
    return pytest.mark.skipif(not present, reason=f"{solver} is not installed")


def script(path):
    return runpy.run_path(str(ROOT / path))


def machines(epsilon=0.2):
    return read_source(ROOT / "models/machine_replacement.py").replace(epsilon=epsilon)


def small_windy(epsilon=0.3):
    winds = {"a": [0, 1, 1, 0], "b": [1, 0, 1, 0], "c": [0, 0, 0, 0]}
    return script("models/windy_gridworld.py")["build"](winds, 3, (1, 3), 0.95).replace(
        epsilon=epsilon
    )


def opposites(epsilon=0.2, **settings):
    """One state, two actions and opposite experts. The optimum is 20 * max(0, 1 - 2 epsilon)."""
    environments = {
        name: pycal.Environment(np.ones((1, 2, 1)), [1], expert=[expert])
        for name, expert in {"north": [10, 0], "south": [0, 10]}.items()
    }
    return pycal.Problem(environments, 0.9, epsilon, **settings)


def random_problem(seed, epsilon=None, states=3, actions=2, environments=2, **settings):
    """By chance: unavailable actions, termination, unreachable states, each kind of feature."""
    rng = np.random.default_rng(seed)
    available = rng.random((states, actions)) < 0.85
    available[np.arange(states), rng.integers(actions, size=states)] = True

    def sparse_shares(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.6)
        np.put_along_axis(weights, rng.integers(shape[-1], size=(*shape[:-1], 1)), 0.5, axis=-1)
        return weights / weights.sum(axis=-1, keepdims=True)

    ends, made = rng.random() < 0.4, {}
    for name in range(environments):
        terminated = ends * available * rng.choice([0, 0, 0.3, 1], (states, actions))
        moves = sparse_shares(states, actions, states) * (available - terminated)[..., None]
        policy = (sparse_shares(states, actions) + 1e-2 * rng.integers(2)) * available
        policy[policy.sum(axis=1) == 0] = available[policy.sum(axis=1) == 0]
        policy /= policy.sum(axis=1, keepdims=True)
        made[f"site{name}"] = pycal.Environment(
            moves, sparse_shares(states), policy=policy, terminated=terminated
        )
    by_state = np.kron(np.eye(states), np.ones((actions, 2))) * rng.uniform(
        -1, 1, (states * actions, 1)
    )
    by_state[:, ::2] = np.abs(by_state[:, ::2])
    kinds = [None, None, by_state, rng.uniform(-1, 1, (states * actions, 3))]
    settings.setdefault("features", kinds[rng.integers(4)])
    return pycal.Problem(made, rng.choice([0.5, 0.8, 0.95]), epsilon, **settings)
