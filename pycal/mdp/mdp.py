"""One environment as the model needs it: dynamics, the expert's measure and features."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array, frozen_matrix
from pycal._utils.labels import Labels, checked_labels, positions
from pycal.errors import InputError
from pycal.logs.demonstrations import Demonstrations
from pycal.mdp.cost_class import CostClass
from pycal.mdp.dynamics import END, Dynamics


@dataclass(frozen=True)
class Evidence:
    """What an estimate from demonstrations rests on.

    Attributes:
        episodes: The episodes used.
        steps: The steps used.
        tail_share: The share of the expert's measure that completes cut-off episodes.
        borrowed_share: Its share in states where this environment's logs show no action.
        estimated_dynamics: Whether the transitions are estimated too. Only then are pairs borrowed
            or steps dropped.
        borrowed_pairs: The pairs whose transitions are pooled from other environments' logs.
        dropped_steps: The steps left out because no log shows a way onward from them.
        dropped_states: The states that those steps led to.
        gaps: The places inside episodes where steps are missing.
        impossible_steps: The steps that lead where the given dynamics cannot.
        unlogged_share: The share of the measure on pairs that no environment's logs show.
        predicted: Whether there are no logs here, and the expert is predicted from the others.
    """

    episodes: int
    steps: int
    tail_share: float
    borrowed_share: float
    estimated_dynamics: bool = False
    borrowed_pairs: int = 0
    dropped_steps: int = 0
    dropped_states: tuple[str, ...] = ()
    gaps: int = 0
    impossible_steps: int = 0
    unlogged_share: float = field(default=0.0, compare=False)  # format version 1 lacks it
    predicted: bool = False


@dataclass(frozen=True, eq=False)
class Mdp(Dynamics):
    """An environment with everything derived. `problem.mdps[name]` holds one for each.

    Attributes:
        name: The environment's label.
        expert: The expert's occupation measure `[state, action]`.
        expert_policy: Its policy. Where nothing says what the expert would do, the row is empty.
        features: Ψ, with row `s * A + a` and one column a feature. The default has a column for
            each available pair, and a last one for the end state if anything terminates and γ < 1.
        feature_names: The labels of the user's features; `None` for the default ones.
        target: The expert's total of each feature.
        cost: The class of costs that the expert may be minimising.
        weight: What its mismatch counts for in the objective.
        evidence: What `expert` rests on, if it was estimated.
        demonstrations: The steps that it was estimated from.
    """

    name: Hashable
    expert: np.ndarray = field(repr=False)
    expert_policy: np.ndarray = field(repr=False)
    features: sp.csr_array = field(repr=False)
    feature_names: Labels | None = field(repr=False)
    target: np.ndarray = field(repr=False)
    cost: CostClass = field(repr=False)
    weight: float = field(repr=False)
    evidence: Evidence | None = field(repr=False)
    demonstrations: Demonstrations | None = field(repr=False)

    @cached_property
    def unit(self) -> float:
        """The size of the largest of the user's features. Rows state them divided by this."""
        largest = float(np.abs(self.features.data).max(initial=0))
        return largest if largest and self.feature_names is not None else 1.0

    @cached_property
    def feature_labels(self) -> Labels:
        """The user's names of the features; by default the pairs, and `"end"` for the end state."""
        return self.feature_names or (*self.pairs, END)[: len(self.target)]

    @property
    def can_fall_short(self) -> np.ndarray:
        """The features on which a measure can be below the expert's."""
        return (self.target > 0) | ((self.features < 0).sum(axis=0) > 0)

    def residual(self, occupation: np.ndarray) -> np.ndarray:
        """r = Ψᵀ(μ − E): by how much a measure exceeds the expert's on each feature."""
        return self.features.T @ occupation.ravel() - self.target

    def mismatch(self, policy: np.ndarray) -> float:
        """The worst case, over the cost class, of the policy's cost less the expert's."""
        return self.cost.worst_case(self.residual(self.occupation(policy)))


def default_features(
    dynamics: Dynamics, expert: np.ndarray, expert_end: float
) -> tuple[sp.csr_array, np.ndarray]:
    """One feature for each available pair and one for the end state, with the expert's totals."""
    pairs = np.flatnonzero(dynamics.available)
    features = sp.eye_array(expert.size, format="csc")[:, pairs]
    target = expert.ravel()[pairs]
    if dynamics.terminated.any() and dynamics.discount < 1:
        end = dynamics.time_after_end * dynamics.terminated.reshape(-1, 1)
        features, target = sp.hstack([features, sp.csc_array(end)]), np.append(target, expert_end)
    return frozen_matrix(features), frozen_array(target)


def checked_features(
    dynamics: Dynamics, given: Any, names: Labels | None, estimated: bool
) -> tuple[sp.csr_array, Labels]:
    """The user's features as a matrix that is 0 on unavailable pairs, and their labels.

    If the dynamics are `estimated`, features may name pairs that the logs do not show.
    """
    size = dynamics.available.size
    if isinstance(given, Mdp):
        state, action = (
            positions(given.states, dynamics.states),
            positions(given.actions, dynamics.actions),
        )
        new = np.logical_or.outer(state < 0, action < 0)
        dynamics.refuse_pairs(new & dynamics.available, new, "it has no features yet", "features")
        given = given.features[(np.add.outer(state * len(given.actions), action) * ~new).ravel()]
    if isinstance(given, pd.DataFrame):
        names = tuple(given.columns)
        if given.index.nlevels == 2:
            given = _by_pair(dynamics, given, estimated)
    matrix = given if sp.issparse(given) else frozen_array(given, "features")
    if matrix.ndim != 2 or matrix.shape[0] != size or matrix.shape[1] == 0:
        raise InputError(
            f"features must have {size} rows, with row s * A + a for the pair, and one column a "
            f"feature; got the shape {matrix.shape}",
            "features",
        )
    names = checked_labels("features", range(matrix.shape[1]) if names is None else names)
    if len(names) != matrix.shape[1]:
        raise InputError(f"{len(names)} names for {matrix.shape[1]} features", "features")
    matrix = sp.csr_array(matrix, dtype=float)
    total = matrix.sum(axis=1)
    dynamics.refuse_pairs(~np.isfinite(total), total, "a feature is {}", "features")
    return frozen_matrix(sp.diags_array(dynamics.available.ravel() * 1.0) @ matrix), names


def _by_pair(dynamics: Dynamics, table: pd.DataFrame, estimated: bool) -> np.ndarray:
    state = positions(dynamics.states, table.index.get_level_values(0))
    action = positions(dynamics.actions, table.index.get_level_values(1))
    shown = (state >= 0) & (action >= 0)
    wrong = table.index.duplicated() | (~shown & (not (estimated and shown.any())))
    if wrong.any():
        raise InputError(f"features: the pair {table.index[wrong.argmax()]} is unknown or repeated")
    matrix = np.zeros((dynamics.available.size, table.shape[1]))
    matrix[(state * len(dynamics.actions) + action)[shown]] = frozen_array(table, "features")[shown]
    return matrix
