"""Environments from Gymnasium's transition tables."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal.data import Endings, Environment
from pycal.errors import InputError, import_extra

_HARMLESS = (  # and so is any wrapper that changes rewards alone
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering", "NormalizeReward"),
)


def from_gymnasium(env: Any, *, policy: Any = None, demonstrations: Any = None) -> Environment:
    """An `Environment` from a Gymnasium one with a table, such as FrozenLake, CliffWalking or Taxi.

    States and actions are Gymnasium's numbers. A time limit is no part of the dynamics: an
    episode that it truncates counts as cut off.

    Args:
        env: The environment, wrapped or not, or its id.
        policy: The expert's probabilities `[state, action]`, or its action in each state, or a
            function that gives either for a state.
        demonstrations: In place of `policy`, as for `Environment`.
    """
    gymnasium = import_extra("gymnasium")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(str(error)) from error
    core = getattr(env, "unwrapped", env)
    if not hasattr(core, "P") or not hasattr(core, "initial_state_distrib"):
        raise InputError(
            f"{type(core).__name__} has no transition table. Give logs of it to "
            "Environment(demonstrations=...), or a simulator of your own to pycal.simulation"
        )
    _refuse_other_dynamics(gymnasium, env)
    size, width = len(core.P), len(core.P[0])
    rows = [
        (state * width + action, after + size * bool(ended), probability)
        for state, choices in core.P.items()
        for action, outcomes in choices.items()
        for probability, after, _, ended in outcomes
    ]
    pairs, columns, probabilities = zip(*rows, strict=True)
    matrix = sp.csr_array((probabilities, (pairs, columns)), shape=(size * width, 2 * size))
    if callable(policy):
        policy = [policy(state) for state in range(size)]
    if np.ndim(policy) == 1:
        policy = np.asarray(policy)[:, None] == np.arange(width)
    return Environment(
        transitions=matrix[:, :size],
        terminated=Endings(tuple(range(size)), matrix[:, size:]),
        initial=core.initial_state_distrib,
        policy=policy,
        demonstrations=demonstrations,
    )


def _refuse_other_dynamics(gymnasium: Any, env: Any) -> None:
    """Refuse an environment whose steps are not those of its table."""
    while isinstance(env, gymnasium.Wrapper):
        kind = type(env)
        known = kind.__module__.startswith("gymnasium.") and kind.__name__ in _HARMLESS
        inherited = all(
            getattr(kind, m) is getattr(gymnasium.RewardWrapper, m) for m in ("step", "reset")
        )
        if not known and not inherited:
            raise InputError(
                f"{kind.__name__} may change the steps, so the transition table may not describe "
                "this environment; give env.unwrapped, or logs alone"
            )
        env = env.env
    if getattr(env, "fickle_passenger", False):
        raise InputError("the transition table leaves the fickle passenger out; give logs alone")
