"""Environments from Gymnasium's transition tables."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal.data import Endings, Environment
from pycal.errors import InputError, import_extra

if TYPE_CHECKING:
    from gymnasium import Env

# These wrappers leave the steps and the rewards as they are.
_HARMLESS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)


def from_gymnasium(
    env: "Env | str",
    *,
    policy: ArrayLike | Callable[[int], ArrayLike] | None = None,
    demonstrations: pd.DataFrame | Iterable[tuple] | None = None,
    rewards: bool = False,
) -> Environment:
    """Make an `Environment` from a Gymnasium environment that has a transition table.

    FrozenLake, CliffWalking and Taxi have such tables. The states and actions are Gymnasium's
    numbers. A time limit is not part of the dynamics, so an episode that it truncates counts as cut
    off and not as terminated.

    Args:
        env: The Gymnasium environment, wrapped or not, or its id.
        policy: The expert's probabilities `[state, action]`, or the expert's action in each state,
            or a function that takes a state and returns its probabilities or its action.
        demonstrations: The expert's logged episodes, in place of `policy`, in any form that
            `Environment` accepts.
        rewards: Whether to give each pair a cost, which is minus its expected reward.

    Returns:
        An environment with the table's transitions and initial distribution. Each ending is
        labelled with the state in which the episode ends.

    Raises:
        InputError: If Gymnasium is not installed, the id is unknown, or the environment has no
            transition table. Also if a wrapper or a setting may make the steps differ from the
            table, or if both `policy` and `demonstrations` are given.

    Examples:
        >>> import pycal
        >>> lake = pycal.from_gymnasium("FrozenLake-v1", policy=lambda state: 1)  # Always go down.
        >>> pycal.Problem({"lake": lake}, discount=0.9).mdps["lake"].shape
        (16, 4)
    """
    gymnasium = import_extra("gymnasium")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(str(error)) from error
    core: Any = getattr(env, "unwrapped", env)
    if not hasattr(core, "P") or not hasattr(core, "initial_state_distrib"):
        raise InputError(
            f"{type(core).__name__} has no transition table. Give logs of it to "
            "Environment(demonstrations=...), or a simulator of your own to pycal.simulation"
        )
    _refuse_other_dynamics(gymnasium, env, rewards)
    size, width = len(core.P), len(core.P[0])
    # The first `size` columns are for the next states, and the others are for the endings.
    rows = [
        (state * width + action, after + size * bool(ended), probability, reward)
        for state, choices in core.P.items()
        for action, outcomes in choices.items()
        for probability, after, reward, ended in outcomes
    ]
    pairs, columns, probabilities, gains = zip(*rows, strict=True)
    matrix = sp.csr_array((probabilities, (pairs, columns)), shape=(size * width, 2 * size))
    cost = np.bincount(pairs, -np.multiply(probabilities, gains), size * width)
    expert: Any = list(map(policy, range(size))) if callable(policy) else policy
    if np.ndim(expert) == 1:
        expert = np.asarray(expert)[:, None] == np.arange(width)
    return Environment(
        transitions=matrix[:, :size],
        terminated=Endings(tuple(range(size)), matrix[:, size:]),
        initial=core.initial_state_distrib,
        policy=expert,
        demonstrations=demonstrations,
        cost=cost.reshape(size, width) if rewards else None,
    )


def _refuse_other_dynamics(gymnasium: Any, env: Any, with_rewards: bool) -> None:
    """Refuse an environment whose steps may differ from its transition table."""
    rewards = gymnasium.RewardWrapper
    while isinstance(env, gymnasium.Wrapper):
        kind = type(env)
        name = kind.__name__ if kind.__module__.startswith("gymnasium.") else ""
        only_rewards = kind.step is rewards.step and kind.reset is rewards.reset
        only_rewards |= name == "NormalizeReward"
        if name not in _HARMLESS and (with_rewards or not only_rewards):
            raise InputError(
                f"{kind.__name__} may change the steps, so the transition table may not describe "
                "this environment; give env.unwrapped, or logs alone"
            )
        env = env.env
    if getattr(env, "fickle_passenger", False):
        raise InputError("the transition table leaves the fickle passenger out; give logs alone")
