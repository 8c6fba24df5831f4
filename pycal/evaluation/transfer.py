"""Carrying a policy over to an environment with other states or actions."""

from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import frozen_array
from pycal._utils.labels import checked_labels, positions
from pycal.data import Mdp
from pycal.errors import InputError
from pycal.logs.state_encoding import Layout
from pycal.mdp.dynamics import ROUNDING, checked_policy, shares


def fit_policy(
    mdp: Mdp, given: Any, layouts: tuple[Layout | None, Layout | None] = (None, None)
) -> tuple[np.ndarray, np.ndarray]:
    """Extend a policy to all of an environment's states and actions.

    A state that the policy lacks takes the probabilities of the nearest bin, or else equal ones.
    Probability on an action that the environment's logs never show is spread over the policy's
    other actions.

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
    states, actions = (checked_labels("policy", axis) for axis in given.axes)
    own = positions(states, mdp.states)
    state = np.where(own < 0, _nearest(mdp, states, own, *layouts), own)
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


def _nearest(
    mdp: Mdp, states: tuple, own: np.ndarray, theirs: Layout | None, ours: Layout | None
) -> np.ndarray:
    """Find the nearest state to each that the policy lacks if the bins agree, and else -1."""
    found = np.full(len(own), -1)
    if theirs is None or ours is None or [*theirs.bins.values()] != [*ours.bins.values()]:
        return found
    names, known = ours.columns["state"], np.append(positions(states, theirs.states), -1)
    for state in np.flatnonzero(own < 0) if len(names) == len(theirs.columns["state"]) else ():
        cells = ours.states.get(str(mdp.states[state]), ())
        ends = [ours.bins[n].ends(c) for n, c in zip(names, cells, strict=False) if n in ours.bins]
        middle = np.ma.masked_invalid(np.reshape(ends, (-1, 2))).mean(axis=1).filled()
        if len(middle):
            found[state] = known[theirs.nearest(cells, middle[None], known[:-1] >= 0)[0]]
    return found
