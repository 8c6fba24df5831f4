"""The labels `(period, state)` of a problem with a finite horizon."""

from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any

import pandas as pd

from pycal._utils.labels import Labels, as_index, positions


def has_periods(labels: Iterable[Hashable]) -> bool:
    """Return whether every label could be a `(period, state)`."""
    return all(isinstance(x, tuple) and len(x) == 2 and isinstance(x[0], int) for x in labels)


def states_of_one_period(labels: Iterable[Any]) -> Labels | None:
    """Return the states if the labels list them period by period from 0, and otherwise `None`."""
    labels = list(labels)
    if not has_periods(labels) or not (states := tuple(s for period, s in labels if period == 0)):
        return None
    return states if labels == list(product(range(len(labels) // len(states)), states)) else None


def in_labels_of(states: Labels, table: pd.DataFrame) -> pd.DataFrame:
    """Spell a table's `(period, state)` as `states` do, since a folder holds the state 3 as "3"."""
    if (own := states_of_one_period(states)) is None or not has_periods(table.index):
        return table
    found = zip(table.index, positions(own, [state for _, state in table.index]), strict=True)
    return table.set_axis(as_index(x if i < 0 else (x[0], own[i]) for x, i in found))
