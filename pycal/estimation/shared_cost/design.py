"""What the experts' costs and habits may be made of. The fit decides how much of each there is."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.labels import as_number
from pycal.logs.state_encoding import Layout
from pycal.mdp.dynamics import Dynamics

Role = Literal["cost", "habit", "own"]
"""A cost that all share and plan for; a leaning that all share; or one environment's own cost."""

_WAVES = 10  # in a smooth curve over a numeric state
_FEATURES_APART = 12  # up to so many of the user's features each get a size of their own


class Part(NamedTuple):
    """Columns over the pairs, whose weights are drawn around 0 with one common size."""

    role: Role
    kind: Literal["action", "state", "pair", "order", "column", "feature"]
    columns: sp.csr_array


class Design:
    """The linear map from all weights to costs `[environment, pair]` and a habit `[pair]`.

    Every array has a last axis over several vectors at once. The shared weights come first.

    Attributes:
        part: For each weight, the position of its part in `parts`.
    """

    def __init__(self, parts: Sequence[Part], environments: int) -> None:
        self.parts = sorted(parts, key=lambda part: ("cost", "habit", "own").index(part.role))
        self.environments = environments
        self.cost, self.habit, self.own = (
            sp.hstack([part.columns for part in self.parts if part.role == role], "csr")
            for role in ("cost", "habit", "own")
        )
        widths = [p.columns.shape[1] * (environments if p.role == "own" else 1) for p in self.parts]
        self.part = np.repeat(np.arange(len(widths)), widths)
        self._cuts = np.cumsum([self.cost.shape[1], self.habit.shape[1]])

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights of the shared cost and of the habit, and `[own column, environment]`."""
        cost, habit, own = np.split(weights, self._cuts)
        return cost, habit, own.reshape(self.own.shape[1], self.environments, *weights.shape[1:])

    def apply(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The costs and the habit."""
        cost, habit, own = self.split(weights)
        costs = (self.own @ own.reshape(len(own), -1)).reshape(-1, *own.shape[1:])
        return costs.transpose(1, 0, 2) + self.cost @ cost, self.habit @ habit

    def transposed(self, costs: np.ndarray, habit: np.ndarray) -> np.ndarray:
        """The transpose of `apply`."""
        own = self.own.T @ costs.transpose(1, 0, 2).reshape(costs.shape[1], -1)
        shared = self.cost.T @ costs.sum(axis=0), self.habit.T @ habit
        return np.concatenate([*shared, own.reshape(-1, costs.shape[2])])


def parts_for(
    dynamics: Dynamics, layout: Layout | None, features: sp.csr_array | None
) -> list[Part]:
    """Constants for actions, states and pairs; curves over numeric states; and the features."""
    states, actions = dynamics.shape

    def by_action(by_state: np.ndarray | sp.sparray) -> sp.csr_array:
        return sp.kron(sp.csr_array(by_state), sp.eye_array(actions), "csr")

    constant, pairs = by_action(np.ones((states, 1))), by_action(sp.eye_array(states))
    parts = [Part("cost", "state", sp.kron(sp.eye_array(states), np.ones((actions, 1)), "csr"))]
    for role in ("cost", "habit", "own"):
        parts += [Part(role, "action", constant), Part(role, "pair", pairs)]
    for kind, columns in _by_state(dynamics, layout):
        parts += [Part(role, kind, by_action(columns)) for role in ("cost", "habit")]
    if features is not None:
        sizes = np.sqrt(features.power(2).sum(axis=0) / np.maximum((features != 0).sum(axis=0), 1))
        scaled = sp.csr_array(features @ sp.diags_array(1 / np.where(sizes > 0, sizes, 1)))
        apart = scaled.shape[1] <= _FEATURES_APART
        groups = [scaled[:, [j]] for j in range(scaled.shape[1])] if apart else [scaled]
        parts += [Part("cost", "feature", each) for each in groups]
        parts.append(Part("own", "feature", scaled))
    return parts


def _by_state(dynamics: Dynamics, layout: Layout | None) -> Iterator[tuple]:
    """For each state column, a trend and waves if it is numeric, and else its categories."""
    known = {} if layout is None else layout.states
    cells = [known.get(str(state)) for state in dynamics.states]
    rows = [(state,) for state in dynamics.states] if None in cells else cells
    for column in zip(*rows, strict=True):
        numbers = [as_number(cell) for cell in column]
        if None not in numbers and len(set(numbers)) > 2:
            values = np.array(numbers, dtype=float)
            place, waves = (values - values.min()) / np.ptp(values), np.arange(1, _WAVES + 1)
            yield "order", (2 * place - 1)[:, None]
            yield "order", np.cos(np.pi * np.outer(place, waves)) / waves**1.5
        elif len(rows[0] or ()) > 1:
            codes, _ = pd.factorize(np.array(list(map(str, column))))
            yield "column", sp.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
