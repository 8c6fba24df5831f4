"""The basis groups that the costs and the logit bias are made of. The fit decides their weights."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal.logs.state_columns import StateColumn

Role = Literal["cost", "bias", "own"]
"""The shared cost, the logit bias that all share whatever their dynamics, or one's own cost."""

_WAVES = 10  # A smooth curve over a numeric column is a sum of this many cosines.
_FEATURES_APART = 12  # Up to so many of the user's features each get a prior scale of their own.


class BasisGroup(NamedTuple):
    """Columns over the pairs, whose weights have a Gaussian prior with one common scale."""

    role: Role
    kind: Literal["action", "state", "pair", "order", "column", "feature"]
    columns: sp.csr_array


class Design:
    """The linear map from all weights to costs `[environment, pair]` and a logit bias `[pair]`.

    Every array has a last axis over several vectors at once. The shared weights come first.

    Attributes:
        group: For each weight, the position of its group in `groups`.
    """

    def __init__(self, groups: Sequence[BasisGroup], environments: int) -> None:
        self.groups = sorted(groups, key=lambda group: ("cost", "bias", "own").index(group.role))
        self.environments = environments
        self.cost, self.bias, self.own = (
            sp.hstack([group.columns for group in self.groups if group.role == role], "csr")
            for role in ("cost", "bias", "own")
        )
        self.cost_t, self.bias_t, self.own_t = (
            x.T.tocsr() for x in (self.cost, self.bias, self.own)
        )
        widths = [
            p.columns.shape[1] * (environments if p.role == "own" else 1) for p in self.groups
        ]
        self.group = np.repeat(np.arange(len(widths)), widths)
        self._cuts = np.cumsum([self.cost.shape[1], self.bias.shape[1]])

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights of the shared cost, of the bias, and of `[own cost, environment]`."""
        first, second = self._cuts
        cost, bias, own = weights[:first], weights[first:second], weights[second:]
        return cost, bias, own.reshape(self.own.shape[1], self.environments, *weights.shape[1:])

    def apply(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the costs and the logit bias that the weights give."""
        cost, bias, own = self.split(weights)
        costs = (self.own @ own.reshape(len(own), -1)).reshape(-1, *own.shape[1:])
        return costs.transpose(1, 0, 2) + self.cost @ cost, self.bias @ bias

    def transposed(self, costs: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Apply the transpose of `apply`."""
        own = self.own_t @ costs.transpose(1, 0, 2).reshape(costs.shape[1], -1)
        shared = self.cost_t @ costs.sum(axis=0), self.bias_t @ bias
        return np.concatenate([*shared, own.reshape(-1, costs.shape[2])])


def basis_groups(
    columns: Sequence[StateColumn], actions: int, features: sp.csr_array | None
) -> list[BasisGroup]:
    """Return constants for actions, states and pairs, curves over the columns, and the features."""
    states = len(columns[0].codes)

    def by_action(by_state: np.ndarray | sp.sparray) -> sp.csr_array:
        return sp.kron(sp.csr_array(by_state), sp.eye_array(actions), "csr")

    constant, pairs = by_action(np.ones((states, 1))), by_action(sp.eye_array(states))
    of_state = sp.kron(sp.eye_array(states), np.ones((actions, 1)), "csr")
    groups = [BasisGroup("cost", "state", of_state)]
    for role in ("cost", "bias", "own"):
        groups += [BasisGroup(role, "action", constant), BasisGroup(role, "pair", pairs)]
    for kind, basis in _by_state(columns):
        groups += [BasisGroup(role, kind, by_action(basis)) for role in ("cost", "bias")]
    if features is not None:
        sizes = np.sqrt(features.power(2).sum(axis=0) / np.maximum((features != 0).sum(axis=0), 1))
        scaled = sp.csr_array(features @ sp.diags_array(1 / np.where(sizes > 0, sizes, 1)))
        apart = scaled.shape[1] <= _FEATURES_APART
        blocks = [scaled[:, [j]] for j in range(scaled.shape[1])] if apart else [scaled]
        groups += [BasisGroup("cost", "feature", each) for each in blocks]
        groups.append(BasisGroup("own", "feature", scaled))
    return groups


def _by_state(columns: Sequence[StateColumn]) -> Iterator[tuple]:
    """Yield a trend and a smooth curve for each numeric column, and the others' indicators."""
    for column in columns:
        if column.numeric and len(column.values) > 2:
            values = column.values[column.codes] if column.ends is None else column.codes
            place, waves = (values - values.min()) / np.ptp(values), np.arange(1, _WAVES + 1)
            yield "order", (2 * place - 1)[:, None]
            yield "order", np.cos(np.pi * np.outer(place, waves)) / waves**1.5
        elif len(columns) > 1:
            yield "column", sp.eye_array(len(column.values), format="csr")[column.codes]
