"""Carrying a policy over to an environment with other states or actions."""

from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import frozen_array
from pycal._utils.labels import Labels, as_index, checked_labels, positions
from pycal._utils.periods import has_periods
from pycal.data import Mdp
from pycal.errors import InputError
from pycal.logs.state_columns import nearest_states, state_columns
from pycal.logs.state_encoding import Layout
from pycal.mdp.checks import ROUNDING, checked_policy
from pycal.mdp.dynamics import shares


def fit_policy(
    mdp: Mdp, given: Any, layouts: tuple[Layout | None, Layout | None] = (None, None)
) -> tuple[np.ndarray, np.ndarray]:
    """Extend a policy to all of an environment's states and actions.

    A state that the policy lacks takes the nearest state's probabilities if both come from logs,
    and equal ones otherwise. Probability on an action that the environment's logs never show is
    spread over the policy's other actions. With a finite horizon, a policy that has no periods is
    used in all of them.

    Args:
        mdp: The environment.
        given: The policy, as a labelled table. An array must already fit the environment.
        layouts: The layout of the logs that the policy was learned from, and the layout of the
            environment's logs.

    Returns:
        The policy as an array, and for each state the share of its probability that was filled in.
    """
    if not isinstance(given, pd.DataFrame):
        return checked_policy(mdp, given), np.zeros(len(mdp.states))
    given = given[frozen_array(given, "policy").any(axis=1)]
    _, actions = (checked_labels("policy", axis) for axis in given.axes)
    own, state = _rows(mdp, given, layouts)
    action = positions(actions, mdp.actions)
    for kind, found in {"states": state, "actions": action}.items():
        if (found < 0).all():
            raise InputError(f"the policy has none of this problem's {kind}; read both logs alike")
    table = np.pad(frozen_array(given), (0, 1))[state]  # position −1 is a row or column of zeros
    total = table.sum(axis=1)
    wrong = (state >= 0) & ~((np.abs(total - 1) <= ROUNDING) & (table >= -1e-12).all(axis=1))
    mdp.refuse_states(wrong, total, "the policy is no distribution; its sum is {}", "policy")

    table = shares(table.clip(0), 0.0)
    kept = table[:, action] * mdp.available
    lost = np.delete(table, action[action >= 0], axis=1).sum(axis=1)
    lost += (table[:, action] * ~mdp.available).sum(axis=1)
    if not (mdp.evidence and mdp.evidence.estimated_dynamics):
        barred = (lost > 0) & (own >= 0) & mdp.available.any(axis=1)
        mdp.refuse_states(barred, lost, "the policy gives {} to an unavailable action", "policy")
    return shares(kept, mdp.uniform), np.where(own < 0, 1.0, lost)


def _rows(mdp: Mdp, given: pd.DataFrame, layouts: tuple) -> np.ndarray:
    """Find the policy's own row for each of the environment's states, and the row that serves it.

    Both are -1 where there is none.
    """

    def find(states: Labels, table: pd.DataFrame) -> np.ndarray:
        own = positions(table.index.tolist(), states)
        nearest = _nearest(states, table, *layouts) if (own < 0).any() else own
        return np.array([own, np.where(own < 0, nearest, own)])

    states = mdp.states_of_a_period
    timed = mdp.periods is not None and (positions(mdp.states, given.index) >= 0).all()
    untimed = not has_periods(given.index) or (positions(states, given.index) >= 0).any()
    if not len(given) or (untimed and not timed):  # A state's own label may look like a period's.
        return np.tile(find(states, given), mdp.periods or 1)
    periods, labels = zip(*given.index, strict=True)
    if set(periods) != set(range(mdp.periods or 0)):
        horizon = "no horizon" if mdp.periods is None else f"the horizon {mdp.periods}"
        raise InputError(
            f"the policy has none of this problem's states. If its labels are (period, state), it "
            f"is for the horizon {max(periods) + 1}, but the problem has {horizon}"
        )
    given, parts = given.set_axis(as_index(labels)), []
    for period in sorted(set(periods)):
        rows = np.flatnonzero(np.equal(periods, period))
        parts.append(np.append(rows, -1)[find(states, given.iloc[rows])])
    return np.hstack(parts)


def _nearest(
    states: Labels, given: pd.DataFrame, theirs: Layout | None, ours: Layout | None
) -> np.ndarray:
    """Find the policy's nearest state to each of these, or -1 where none compares."""
    found = np.full(len(states), -1)
    if theirs is None or ours is None:
        return found
    known, wanted = state_columns(tuple(given.index), theirs), state_columns(states, ours)
    if [column.numeric for column in known] != [column.numeric for column in wanted]:
        return found
    ranks = np.array([a.ranks(b.values)[b.codes] for a, b in zip(known, wanted, strict=True)])
    if (placed := (ranks > -1).all(axis=0)).any():
        found[placed] = nearest_states(known, given, [*ranks[:, placed]], theirs)
    return found
