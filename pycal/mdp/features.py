"""The features on which occupation measures are compared with the expert's."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array, frozen_matrix
from pycal._utils.labels import Labels, checked_labels, positions
from pycal.errors import InputError
from pycal.mdp.dynamics import Dynamics


class Features(NamedTuple):
    """The user's features, with the labels of their rows and columns.

    Attributes:
        matrix: Row `s * A + a` belongs to the pair, and each column to a feature.
        names: The labels of the features.
        states: The states that the rows run over.
        actions: The actions that the rows run over.
    """

    matrix: sp.csr_array
    names: Labels
    states: Labels
    actions: Labels

    def on(self, dynamics: Dynamics) -> sp.csr_array:
        """Return the matrix with zeros for the pairs that are unavailable in these dynamics."""
        matrix = sp.vstack([self.matrix] * (dynamics.periods or 1))
        return frozen_matrix(sp.diags_array(dynamics.available.ravel() * 1.0) @ matrix)


def default_features(
    dynamics: Dynamics, expert: np.ndarray, expert_end: float
) -> tuple[sp.csr_array, np.ndarray]:
    """Return a feature for each available pair and the end state, and the expert's totals."""
    pairs = np.flatnonzero(dynamics.available)
    features = sp.eye_array(expert.size, format="csc")[:, pairs]
    target = expert.ravel()[pairs]
    if dynamics.terminated.any() and dynamics.discount < 1:
        end = dynamics.time_after_end * dynamics.terminated.reshape(-1, 1)
        features, target = sp.hstack([features, sp.csc_array(end)]), np.append(target, expert_end)
    return frozen_matrix(features), target


def checked_features(
    given: Any, names: Labels | None, states: Labels, actions: Labels, from_logs: bool
) -> Features:
    """Check the user's features, and align them with these states and actions.

    If the states and actions come `from_logs`, the features may also name pairs that no log shows.
    """
    size, pairs = len(states) * len(actions), None
    if isinstance(given, Features):
        state, action = positions(states, given.states), positions(actions, given.actions)
        pairs = state.repeat(len(action)), np.tile(action, len(state))
        given, names = given.matrix, names or given.names
    elif isinstance(given, pd.DataFrame):
        names, index = tuple(given.columns), given.index
        if index.nlevels == 2:
            state, action = index.get_level_values(0), index.get_level_values(1)
            pairs = positions(states, state), positions(actions, action)
            wrong = index.duplicated() | ((np.minimum(*pairs) < 0) & (not from_logs))
            if wrong.any():
                cause = f"features: the pair {index[wrong.argmax()]} is unknown or repeated"
                raise InputError(cause)
    matrix = given if sp.issparse(given) else frozen_array(given, "features")
    if pairs is not None:
        if not len(known := np.flatnonzero(np.minimum(*pairs) >= 0)):
            raise InputError("the features name no state and action of this problem", "features")
        cells = (pairs[0] * len(actions) + pairs[1])[known], known
        placing = sp.csr_array((np.ones(len(known)), cells), (size, matrix.shape[0]))
        matrix = placing @ sp.csr_array(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != size or matrix.shape[1] == 0:
        raise InputError(
            f"features must have {size} rows, with row s * A + a for the pair, and a column for "
            f"each feature; got the shape {matrix.shape}",
            "features",
        )
    names = checked_labels("features", range(matrix.shape[1]) if names is None else names)
    if len(names) != matrix.shape[1]:
        raise InputError(f"{len(names)} names for {matrix.shape[1]} features", "features")
    matrix = frozen_matrix(matrix)
    if not np.isfinite(total := matrix.sum(axis=1)).all():
        s, a = divmod(row := int(np.isfinite(total).argmin()), len(actions))
        cause = f"state {states[s]!r}, action {actions[a]!r}: a feature is {total[row]}"
        raise InputError(cause, "features")
    return Features(matrix, names, states, actions)
