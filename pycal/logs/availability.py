"""The user's rule for which actions are possible in a state, which `from_logs` takes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from pycal._utils.labels import positions
from pycal.errors import InputError
from pycal.logs.binning import roundest
from pycal.logs.state_encoding import Bins, joined
from pycal.logs.table import Coded, Table

AvailabilityRule = Callable[[Mapping[str, Any]], Iterable[Hashable] | None]
"""It gets a row's state columns by name, and returns the possible actions, or `None` for all."""

_MOST_CUTS = 40  # A rule that needs more edges than this in one column is not a set of thresholds.


def allowed_actions(
    rule: AvailabilityRule, table: Table, columns: Mapping[str, Coded], action: Coded
) -> np.ndarray:
    """Ask the rule about each distinct row, and return whether it allows each `[row, action]`.

    Args:
        rule: The user's function.
        table: The rows that hold a decision.
        columns: Their cells in each state column, before any binning.
        action: Their actions.
    """
    if not callable(rule):
        raise InputError(f"available must be a function of a state's columns; got {rule!r}")
    rows, actions = joined([*columns.values()]), tuple(action.labels)
    allowed = np.ones((len(rows.labels), len(actions)), dtype=bool)
    for code in np.unique(rows.codes):
        state = dict(zip(columns, rows.labels[code], strict=True))
        try:
            answer = rule(state)
            named = [answer] if isinstance(answer, str) else None if answer is None else [*answer]
        except Exception as error:
            raise InputError(f"available failed on the state {state}: {error!r}") from error
        if named is not None:
            allowed[code] = np.isin(np.arange(len(actions)), positions(actions, named))
    logged = allowed[rows.codes, action.codes]
    table.refuse(~logged, "available rules out the action {cell}, which was logged", "action")
    return allowed[rows.codes]


def cut_at_thresholds(
    bins: Mapping[str, Bins], columns: Mapping[str, Coded], allowed: np.ndarray
) -> dict[str, Bins]:
    """Add an edge to automatic bins wherever the possible actions change.

    The thresholds are those of a decision tree that separates the rows by what is allowed.
    """
    from sklearn.tree import DecisionTreeClassifier

    values = {name: np.sort(columns[name].labels.astype(float)) for name in bins}
    ranks = [
        values[name].searchsorted(cells.cells().astype(float)) if name in bins else cells.codes
        for name, cells in columns.items()
    ]
    kinds = np.unique(allowed, axis=0, return_inverse=True)[1].ravel()
    tree = DecisionTreeClassifier(random_state=0).fit(np.column_stack(ranks), kinds).tree_
    cut = dict(bins)
    for name, own in bins.items():
        below = np.unique(tree.threshold[tree.feature == [*columns].index(name)].astype(int))
        if len(below) <= _MOST_CUTS:
            edges = {roundest(values[name][i], values[name][i + 1]) for i in below}
            cut[name] = Bins(None, tuple(sorted({*own.edges, *edges})))
    return cut


def by_state(
    state: Coded, action: Coded, allowed: np.ndarray
) -> tuple[dict[str, tuple[Hashable, ...]], list[str]]:
    """Return the possible actions of each state that lacks any, and the states that mix rows.

    An action is possible in a state if it is in any of that state's rows.
    """
    votes = np.column_stack([np.bincount(state.codes, each) for each in allowed.T])
    rows = np.bincount(state.codes)
    restricted = np.flatnonzero((votes == 0).any(axis=1) & (rows > 0))
    mixed = np.flatnonzero(((votes > 0) & (votes < rows[:, None])).any(axis=1))
    possible = {str(state.labels[s]): tuple(action.labels[votes[s] > 0]) for s in restricted}
    return possible, [str(state.labels[s]) for s in mixed]
