"""A policy's probabilities for raw rows."""

from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.labels import positions
from pycal.errors import InputError
from pycal.logs.columns import find_columns
from pycal.logs.state_encoding import Layout, keys_of
from pycal.logs.table import Table


def state_columns(layout: Layout) -> dict[str, str]:
    """The heading of each column that a `Table` needs for `predict`."""
    return dict(
        zip(keys_of("state", layout.columns["state"]), layout.columns["state"], strict=True)
    )


def predict(policy: pd.DataFrame, layout: Layout, rows: Any) -> pd.DataFrame:
    """A row of probabilities for each row. It is NaN where the state is empty, or an end."""
    if isinstance(rows, pd.DataFrame):
        levels = [name for name in rows.index.names if isinstance(name, str) and name not in rows]
        frame = rows.assign(**{name: rows.index.get_level_values(name) for name in levels})
        rows = Table.of("the rows", frame, find_columns(frame.columns, state_columns(layout)))
    elif not isinstance(rows, Table):
        raise InputError(f"predict needs a pandas table with the column {layout.name('state')}")
    state, _ = layout.read(rows)
    acts = policy.to_numpy().any(axis=1)
    labels = tuple(policy.index[acts])
    place = state.each(positions(labels, map(layout.label, state.labels)), len(labels))

    unknown = np.flatnonzero(place < 0)
    binned = [key for key, name in state_columns(layout).items() if name in layout.bins]
    if len(unknown) and binned:
        known, strangers = np.append(positions(labels, layout.states), -1), rows.take(unknown)
        readings = np.column_stack([strangers.readings(key) for key in binned])
        for code, members in pd.Series(unknown).groupby(state.codes[unknown]).indices.items():
            nearest = layout.nearest(state.labels[code], readings[members], known[:-1] >= 0)
            place[unknown[members]] = known[nearest]
    if (place < 0).any():
        label = layout.label(state.labels[state.codes[place.argmin()]])
        raise rows.error(int(place.argmin()), f"the policy has no state {label!r}")
    chances = np.vstack([policy.to_numpy()[acts], np.full(policy.shape[1], np.nan)])[place]
    return pd.DataFrame(chances, rows.rows.index, policy.columns)
