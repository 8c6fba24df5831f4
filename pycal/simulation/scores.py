"""How much worse than the expert a policy can be."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pycal.errors import count
from pycal.evaluation.scores import read_policy
from pycal.simulation.features import MixturePolicy, known_dynamics
from pycal.simulation.task import Policy, Task


class Regret(NamedTuple):
    """A policy's discounted total of each cost feature, less the expert's.

    Attributes:
        worst: The largest of them: the worst case over the class `simplex`.
        error: Its standard error from simulation, with the expert's totals taken as given.
        by_feature: All of them.
    """

    worst: float
    error: float
    by_feature: np.ndarray


def regret(task: Task, policy: Any, *, episodes: int = 10_000, seed: int = 0) -> Regret:
    """The regret: exact for a table, and by simulation for a function or a `MixturePolicy`."""
    if not callable(policy) and not isinstance(policy, MixturePolicy):
        mdp = known_dynamics(task).mdp
        totals = mdp.residual(mdp.occupation(read_policy(mdp, policy))) + mdp.target
        excess = totals - task.unnormalised(task.expert)
        return Regret(float(excess.max()), 0.0, excess)
    horizon = math.ceil(math.log(1e4) / (1 - task.discount))  # all but 1e-4 of discounted time
    totals = np.zeros((count("episodes", episodes, least=2), len(task.expert)))
    for time, step in enumerate(_run(task, policy, episodes, horizon, seed)):
        totals += (1 - task.discount) * task.discount**time * task.costs(*step)
    excess = task.unnormalised(totals.mean(axis=0) - task.expert)
    spread = task.unnormalised(totals[:, excess.argmax()].std(ddof=1))
    return Regret(float(excess.max()), float(spread / math.sqrt(episodes)), excess)


def rollouts(
    simulator: Any, policy: Policy | MixturePolicy, *, episodes: int, steps: int, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Episodes `(states, actions)` of a policy in a simulator, as `Task` takes them."""
    run = _run(simulator, policy, count("episodes", episodes), count("steps", steps), seed)
    states, actions = (np.stack(part, axis=1) for part in zip(*run, strict=True))
    return list(zip(states, actions, strict=True))


def _run(
    simulator: Any, policy: Policy | MixturePolicy, episodes: int, steps: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(seed)
    mixture = policy if isinstance(policy, MixturePolicy) else MixturePolicy((policy,), np.ones(1))
    which = rng.choice(len(mixture.policies), episodes, p=mixture.weights)
    states = np.asarray(simulator.initial(episodes, rng))
    for _ in range(steps):
        actions = mixture.act(which, states, rng)
        yield states, actions
        states = np.asarray(simulator.step(states.copy(), actions, rng))
