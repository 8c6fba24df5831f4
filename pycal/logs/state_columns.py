"""The states as points: their value in each state column, and which states are near each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pycal._utils.labels import Labels, positions
from pycal._utils.spellings import as_number
from pycal.logs.clauses import deciding
from pycal.logs.state_encoding import Bins, Layout


class StateColumn(NamedTuple):
    """One of the columns that make up the states.

    Attributes:
        name: The column's name in the log.
        values: Its distinct values in rising order. They are numbers, with a bin's middle for a
            bin, or else they are text.
        codes: For each state, the position of its value in `values`.
        ends: For a binned column, the lower and upper end of each value's bin.
    """

    name: str
    values: np.ndarray
    codes: np.ndarray
    ends: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, cells: Sequence[Any], bins: Bins | None) -> "StateColumn":
        """Make the column from each state's cell, which for a binned column is a bin's number."""
        if bins is not None:
            numbers, codes = np.unique(cells, return_inverse=True)
            ends = np.array([bins.finite_ends(number) for number in numbers.tolist()])
            return cls(name, ends.mean(axis=1), codes, ends)
        numeric = all(as_number(cell) is not None for cell in set(cells))
        numeric = numeric and len({float(cell) for cell in cells}) == len(set(cells))
        values = np.array(list(map(str, cells))).astype(float if numeric else str)
        return cls(name, *np.unique(values, return_inverse=True))

    @property
    def numeric(self) -> bool:
        """Whether the values are numbers, and so have an order."""
        return self.values.dtype.kind == "f"

    def ranks(self, cells: np.ndarray) -> np.ndarray:
        """Place cells among `values`. A new number falls between two ranks, and new text is -1."""
        if not self.numeric:
            return positions(self.values.tolist(), cells)
        ranks = np.arange(len(self.values))
        if self.ends is None:
            return np.interp(cells, self.values, ranks)
        return np.interp(cells, self.ends.ravel(), np.add.outer(ranks, [-0.45, 0.45]).ravel())


def state_columns(states: Labels, layout: Layout | None) -> list[StateColumn]:
    """Return the columns of these states. Without a layout that has them, the label is the one."""
    if layout is None or any(str(state) not in layout.states for state in states):
        return [StateColumn.of("state", states, None)]
    cells = zip(*(layout.states[str(state)] for state in states), strict=True)
    pairs = zip(layout.columns["state"], cells, strict=True)
    return [StateColumn.of(name, own, layout.bins.get(name)) for name, own in pairs]


def nearest_states(
    columns: Sequence[StateColumn],
    policy: pd.DataFrame,
    ranks: Sequence[np.ndarray],
    layout: Layout,
) -> np.ndarray:
    """Find the state whose policy should stand in for each of some unknown states.

    Each column counts by how much the policy varies along it, so a column that decides nothing is
    the first to give way. A state with the same possible actions is always preferred. Those of an
    unknown state are guessed by a decision tree, which recovers a rule that is made of thresholds.
    Next comes a state to which the same clause of a simple rule applies.

    Args:
        columns: The columns of the known states.
        policy: The policy in the known states.
        ranks: For each column, where the unknown states lie, as `StateColumn.ranks` gives it.
        layout: The layout of the known states.

    Returns:
        A position among the known states for each unknown one.
    """
    known, unknown, roots = [], [], np.sqrt(policy.to_numpy().clip(0))
    if layout.available:
        from sklearn.tree import DecisionTreeClassifier

        kinds, _ = pd.factorize(np.array([str(layout.available.get(str(s))) for s in policy.index]))
        codes = np.column_stack([column.codes for column in columns])
        guess = DecisionTreeClassifier(random_state=0).fit(codes, kinds).predict
        known, unknown = [1e3 * kinds[:, None]], [1e3 * guess(np.transpose(ranks))[:, None]]
    if layout.clauses:
        for points, own in (known, [column.codes for column in columns]), (unknown, ranks):
            cells = {column.name: (column, each) for column, each in zip(columns, own, strict=True)}
            points.append(1e2 * deciding(layout.clauses, cells))
    for column, wanted in zip(columns, ranks, strict=True):
        sizes = np.bincount(column.codes)
        means = np.column_stack([np.bincount(column.codes, p) / sizes for p in roots.T])
        importance = np.sqrt(means[column.codes].var(axis=0).sum()) + 1e-3
        if column.numeric:
            scale = importance / (column.codes.std() or 1)
            known.append(scale * column.codes[:, None])
            unknown.append(scale * wanted[:, None])
        else:  # Two categories are as far apart as their mean policies, and never at one point.
            places = np.hstack([means, 0.02 * binary_digits(np.arange(len(means)))])
            known.append(places[column.codes])
            unknown.append(places[wanted.astype(int)])
    return KDTree(np.hstack(known)).query(np.hstack(unknown))[1]


def binary_digits(codes: np.ndarray) -> np.ndarray:
    """Give categories a few coordinates each, in which any two are at least 1 apart."""
    return codes[:, None] >> np.arange(max(int(codes.max()).bit_length(), 1)) & 1
