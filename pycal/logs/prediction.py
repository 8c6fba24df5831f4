"""Looking up the policies' probabilities for the rows of a table, as they were logged."""

import numpy as np
import pandas as pd

from pycal._utils.labels import as_index, positions
from pycal._utils.periods import states_of_one_period
from pycal.errors import InputError
from pycal.errors import unknown as unknown_label
from pycal.logs.columns import find_columns, plain
from pycal.logs.state_columns import nearest_states, state_columns
from pycal.logs.state_encoding import Layout, keys_of
from pycal.logs.table import Table, refuse_foreign_table


def wanted_columns(layout: Layout | None) -> tuple[dict[str, str], dict[str, str]]:
    """Return the headings of the state columns, and those of the environment and the period."""
    columns = (layout or Layout()).columns
    names = ("environment",) if layout is None else columns.get("environment", ())
    states = dict(zip(keys_of("state", columns["state"]), columns["state"], strict=True))
    return states, dict(zip(["environment"], names, strict=False)) | {"period": "period"}


def as_table(rows: pd.DataFrame | Table, layout: Layout | None) -> Table:
    """Take the columns that prediction needs from a pandas table, or from its index."""
    if isinstance(rows, Table):
        return rows
    if not isinstance(rows, pd.DataFrame):
        refuse_foreign_table(rows)
        state = (layout or Layout()).name("state")
        raise InputError(f"predict needs a pandas table with the column {state}")
    levels = [name for name in rows.index.names if isinstance(name, str) and name not in rows]
    frame = rows.assign(**{name: rows.index.get_level_values(name) for name in levels})
    return Table.of("the rows", frame, find_columns(frame.columns, *wanted_columns(layout)))


def locate_states(policy: pd.DataFrame, layout: Layout | None, rows: Table) -> np.ndarray:
    """Return the row of the policy that serves each row, or -1 where the state is empty or an end.

    A new number, or a new combination of known values, takes the nearest state. If the policy has a
    row for each `(period, state)`, the rows need the column `period`.

    Raises:
        InputError: If a row has a label that the log never showed. Without a layout, any unknown
            state is refused.
    """
    states = states_of_one_period(policy.index)
    whole = rows.labels("state") if layout is None else layout.states
    if states is None or (positions(policy.index, whole) >= 0).any():
        return _locate(policy, layout, rows)
    periods = len(policy) // len(states)
    if "period" not in rows or (layout and "period" in map(plain, layout.columns["state"])):
        raise InputError(
            f"the policies change with the period, so {rows.name} must have a column period that "
            f"is no part of the state, with numbers from 0 to {periods - 1}"
        )
    mean = policy.to_numpy().reshape(periods, len(states), -1).mean(axis=0)
    place = _locate(pd.DataFrame(mean, as_index(states)), layout, rows)
    return np.where(place < 0, -1, rows.periods(periods) * len(states) + place)


def _locate(policy: pd.DataFrame, layout: Layout | None, rows: Table) -> np.ndarray:
    acting = np.flatnonzero(policy.to_numpy().any(axis=1))
    labels = tuple(policy.index[acting])
    reader = layout or Layout(states={str(state): (state,) for state in policy.index})
    state, _ = reader.read(rows)
    place = state.each(positions(labels, map(reader.label, state.labels)), len(labels))
    if len(unknown := np.flatnonzero(place < 0)):
        columns, strangers, ranks = state_columns(labels, layout), rows.take(unknown), []
        for key, column in zip(keys_of("state", columns), columns, strict=True):
            cells = strangers.readings(key) if column.numeric else strangers.coded(key).cells()
            ranks.append(column.ranks(cells))
            if (new := (ranks[-1] < 0) & (not column.numeric) | (layout is None)).any():
                label = reader.label(state.labels[state.codes[unknown[new.argmax()]]])
                cause = f"the policy has no state {label!r}"
                if layout is not None:
                    cause += (
                        f": {unknown_label(column.name, str(cells[new.argmax()]), column.values)}"
                    )
                raise strangers.error(int(new.argmax()), cause)
        place[unknown] = nearest_states(columns, policy.iloc[acting], ranks, reader)
    return np.append(acting, -1)[place]
