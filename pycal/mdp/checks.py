"""The checks of a user's transitions and policies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.frozen import frozen_array, frozen_matrix
from pycal.errors import InputError
from pycal.mdp.dynamics import UNVISITED, Dynamics, shares
from pycal.mdp.improper import improper_state

ROUNDING = 1.001e-3
"""Probabilities whose sum is this close to 1 are renormalised. Others are refused."""

_NOISE = 1e-12  # A probability this little below 0, such as 1 − 0.9 − 0.1, counts as 0.
_LONGEST = 1e9  # At a discount of 1, the expected length of an episode must be below this.


def checked(given: Dynamics) -> Dynamics:
    """Refuse dynamics that are not probabilities, and renormalise those that were rounded."""
    endings = given.endings._replace(probability=_without_noise(given.endings.probability))
    start = np.where(given.initial < -_NOISE, given.initial, given.initial.clip(0))
    given = replace(given, kernel=_without_noise(given.transitions), endings=endings)
    matrices = {"transitions": given.transitions, "terminated": given.endings.probability}
    for argument, matrix in matrices.items():
        cells = matrix.tocoo()
        wrong = ~np.isfinite(cells.data) | (cells.data < 0)
        values = np.zeros(matrix.shape[0])
        values[cells.row[wrong]] = cells.data[wrong]
        given.refuse_pairs(values != 0, values, "{} is not a probability", argument)
    total = given.transitions.sum(axis=1) + given.terminated.ravel()
    off = (total > 0) & (np.abs(total - 1) > ROUNDING)
    given.refuse_pairs(off, total, "the probabilities sum to {}, not 1", "transitions")

    no_action = ~given.available.any(axis=1)
    inflow = given.transitions.sum(axis=0)
    cause = "transitions lead to it, but it has no action; give it one, or mark them terminated"
    given.refuse_states(no_action & (inflow > 0), inflow, cause, "transitions")

    wrong = ~np.isfinite(start) | (start < 0)
    given.refuse_states(wrong, start, "the initial probability is {}", "initial")
    cause = "the initial probability is {}, but it has no action"
    given.refuse_states(no_action & (start > 0), start, cause, "initial")
    if abs(start.sum() - 1) > ROUNDING:
        raise InputError(f"the initial probabilities sum to {start.sum():.6g}, not 1", "initial")

    scale = sp.diags_array(1 / np.where(total > 0, total, 1))
    transitions = frozen_matrix(scale @ given.transitions)
    endings = endings._replace(probability=frozen_matrix(scale @ endings.probability))
    initial = frozen_array(start / start.sum())
    dynamics = Dynamics(given.states, given.actions, given.discount, transitions, endings, initial)
    if dynamics.discount == 1:
        _refuse_improper_policies(dynamics)
    return dynamics


def _refuse_improper_policies(dynamics: Dynamics) -> None:
    """Refuse undiscounted dynamics in which a policy never ends, or takes too long to end."""
    continuing = dynamics.available & (dynamics.terminated <= _NOISE)
    remedy = "Give a discount below 1, or a horizon"
    if (state := improper_state(dynamics.transitions, continuing)) is not None:
        loop = f"one can return to the state {dynamics.states[state]!r} for ever"
        cause = f"at a discount of 1 every policy must end, but {loop}. {remedy}"
        raise InputError(cause, "transitions")
    if not 0 < dynamics.horizon < _LONGEST:
        cause = f"at a discount of 1, an episode may last over {_LONGEST:,.0f} steps. {remedy}"
        raise InputError(cause, "transitions")


def _without_noise(matrix: sp.csr_array) -> sp.csr_array:
    """Set to 0 the entries that are negative only because of rounding."""
    if not (matrix.data < 0).any():
        return matrix
    data = np.where(matrix.data < -_NOISE, matrix.data, matrix.data.clip(0))
    return frozen_matrix(sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape))


def checked_policy(dynamics: Dynamics, given: ArrayLike | pd.DataFrame) -> np.ndarray:
    """Check a user's policy, and return it as an array whose rows are renormalised.

    A row may be all zeros in a state that the policy never reaches. Such a row becomes uniform.
    """
    policy = dynamics.read_table(given, "policy")
    dynamics.refuse_pairs(policy < -_NOISE, policy, "the policy's probability is {}", "policy")
    policy = policy.clip(0)
    cause = "the policy gives {} to an unavailable action"
    dynamics.refuse_pairs((policy > 0) & ~dynamics.available, policy, cause, "policy")
    total = policy.sum(axis=1)
    policy = shares(policy, dynamics.uniform)
    off = np.abs(total - 1) > ROUNDING
    if (total == 0).any():
        off &= (total > 0) | (dynamics.occupation(policy).sum(axis=1) > UNVISITED)
    dynamics.refuse_states(off, total, "the policy's probabilities sum to {}, not 1", "policy")
    return policy
