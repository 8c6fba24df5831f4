"""A policy's regret against the expert, and episodes from a simulator."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycal.errors import count
from pycal.evaluation.scores import Table, read_policy
from pycal.simulation.features import MixturePolicy, known_dynamics
from pycal.simulation.task import Policy, Simulator, Task


class Regret(NamedTuple):
    """A policy's discounted total of each cost feature, less the expert's.

    Attributes:
        worst: The largest difference, which is the worst case over the cost class `simplex`.
        error: The standard error of `worst` from simulation, taking the expert's totals as exact.
        by_feature: The difference for each feature.
    """

    worst: float
    error: float
    by_feature: np.ndarray


def regret(
    task: Task, policy: Table | Policy | MixturePolicy, *, episodes: int = 10_000, seed: int = 0
) -> Regret:
    """Measure how much worse than the expert a policy is on each cost feature.

    Args:
        task: The simulator, the cost features and the expert.
        policy: A table or array `[state, action]`, which is scored exactly; or a function of
            `(states, rng)` or a `MixturePolicy`, which is simulated.
        episodes: The number of episodes to simulate, at least 2.
        seed: The seed of the simulation.

    Returns:
        The regret for each feature, and the worst of them.

    Raises:
        InputError: If the policy does not fit the task, or is a table while the dynamics are
            unknown.
    """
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
    simulator: Simulator,
    policy: Policy | MixturePolicy,
    *,
    episodes: int,
    steps: int,
    seed: int = 0,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Simulate episodes of a policy.

    Args:
        simulator: The simulator to run.
        policy: A function of `(states, rng)` that draws actions, or a `MixturePolicy`.
        episodes: The number of episodes.
        steps: The number of steps in each episode.
        seed: The random seed. The same seed gives the same episodes.

    Returns:
        A pair `(states, actions)` for each episode, as `Task` takes its demonstrations.

    Raises:
        InputError: If a number is out of range, or the policy does not return one action for each
            state.
    """
    run = _run(simulator, policy, count("episodes", episodes), count("steps", steps), seed)
    states, actions = (np.stack(part, axis=1) for part in zip(*run, strict=True))
    return list(zip(states, actions, strict=True))


def _run(
    simulator: Simulator, policy: Policy | MixturePolicy, episodes: int, steps: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(seed)
    mixture = policy if isinstance(policy, MixturePolicy) else MixturePolicy((policy,), np.ones(1))
    which = rng.choice(len(mixture.policies), episodes, p=mixture.weights)
    states = np.asarray(simulator.initial(episodes, rng))
    for _ in range(steps):
        actions = mixture.act(which, states, rng)
        yield states, actions
        states = np.asarray(simulator.step(states.copy(), actions, rng))
