"""From the cells of a log to each environment's episodes."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import in_numeric_order, positions
from pycal.errors import InputError, RowError
from pycal.logs.amounts import read_amounts
from pycal.logs.binning import well_logged
from pycal.logs.columns import plain
from pycal.logs.demonstrations import Demonstrations, in_order
from pycal.logs.state_encoding import Layout, cells_of, keys_of
from pycal.logs.table import MISSING, Coded, Table
from pycal.logs.timeline import Timeline, in_strides, timeline

ONLY_ENVIRONMENT = "all"


def by_environment(
    table: Table,
    cells: Mapping[str, Coded],
    ended: np.ndarray,
    date_format: str | None,
    strides: bool,
) -> dict[Hashable, Demonstrations]:
    """Order the rows into each environment's episodes.

    If `strides` is true, the steps may go up by any one number, and are divided by it.
    """
    table.refuse_empty("step")
    environment, used = pd.factorize(cells["environment"].codes)
    key = episode_codes(cells)
    line = timeline(table, key, date_format, ended & (cells["action"].codes == MISSING))
    line = in_strides(line, key) if strides else line
    parts = (np.split(each, np.bincount(environment).cumsum()[:-1]) for each in line)
    pieces = zip(cells["environment"].labels[used], *parts, strict=True)
    cost = read_amounts(table)
    return {name: in_order(cells, ended, cost, Timeline(*own)) for name, *own in pieces}


def episode_codes(cells: Mapping[str, Coded]) -> np.ndarray:
    """Number the episodes, environment by environment. Two environments never share an episode."""
    environment, _ = pd.factorize(cells["environment"].codes)
    episodes, distinct = pd.factorize(cells["episode"].codes)
    return environment * len(distinct) + episodes


def cut_at_endings(
    table: Table, cells: Mapping[str, Coded], ended: np.ndarray, date_format: str | None
) -> Coded:
    """Return episodes for a log that has no column for them: a new one starts after each ending.

    The rows are taken in order of time, or as they stand if the steps start again in each episode.
    """
    if not ended.any():
        return cells["episode"]
    table.refuse_empty("step")
    episode = episode_codes(cells)
    final = ended & (cells["action"].codes == MISSING)
    order = episode.argsort(kind="stable")
    with suppress(InputError):  # The time between episodes need not be regular.
        line = timeline(table, episode, date_format, final)
        if (np.diff(line.step) > 0)[np.diff(episode[line.order]) == 0].all():
            order = line.order
    # A row that only shows the end state belongs to the episode that has just reached it.
    cuts, elsewhere = ended[order][:-1] & ~final[order][1:], np.diff(episode[order]) != 0
    if not (cuts & ~elsewhere).any():
        return cells["episode"]
    numbers = np.empty(len(table), int)
    numbers[order] = np.append(True, cuts | elsewhere).cumsum()
    return Coded.of(pd.Series(numbers))


@contextmanager
def naming_rows(table: Table) -> Iterator[None]:
    """Give an error about one of the table's decisions its line, and the user's column names."""
    try:
        yield
    except RowError as error:
        cause = error.cause.replace("next_state", table.heading("next_state"))
        raise table.error(error.row, cause) from None


def ends_by_column(table: Table, columns: Mapping[str, tuple[str, ...]], ends: Any) -> Mapping:
    """Assign each end to the one state column that has it, or else take it as a whole label."""
    if isinstance(ends, FrozenDict):  # those of an earlier log, which this one need not have
        return ends
    names, found = columns["state"], defaultdict(list)
    groups = ends.items() if isinstance(ends, Mapping) else [(None, () if ends is None else ends)]
    for column, values in groups:
        several = isinstance(values, Iterable) and not isinstance(values, str)
        for end in values if several else [values]:
            homes = {
                name
                for role in {"state", "next_state"} & set(columns)
                for key, name in zip(keys_of(role, names), names, strict=True)
                if column is None or plain(column) == plain(name)
                if (positions([end], table.labels(key)) == 0).any()
            }
            if len(homes) > 1:
                example = {min(homes): [end]}
                raise InputError(f"the end {end!r} is in several columns; say which: {example}")
            found[min(homes, default="")].append(end.item() if isinstance(end, np.generic) else end)
    return FrozenDict((name, tuple(values)) for name, values in found.items())


def read_cells(
    table: Table, layout: Layout, as_written: bool
) -> tuple[dict[str, Coded], np.ndarray, Layout]:
    """Return each role's labels, which rows end an episode, and the layout with its states."""
    one = Coded(np.zeros(len(table), np.int32), np.array([ONLY_ENVIRONMENT], object))
    cells = {"environment": one, "episode": one, "episode_group": Coded.empty(len(table))}
    for key, role in zip(("environment", "episode", "group"), list(cells), strict=True):
        if key in table:
            cells[role] = table.coded(key) if as_written else _read_names(table, key)
    for key in filter(table.__contains__, ("environment", "episode")):
        cause = "the {column} is empty. Every row needs one, also where cells were merged"
        table.refuse(cells[key].codes == MISSING, cause, key)
    cells["action"] = read_actions(table, layout, as_written)

    cells["next_state"], ended = Coded.empty(len(table)), table.flags("terminated")
    states: dict[str, tuple] = {}
    for role in (role for role in ("state", "next_state") if role in table):
        state, ending = layout.read(table, role, as_written)
        labels, over = list(map(layout.label, state.labels)), ending.codes != MISSING
        states |= dict(zip(map(str, labels), state.labels, strict=True))
        cells[role] = state.relabelled(labels)
        if over.any():
            cells[role], ended = cells[role].where(over, ending), ended | over
            if role == "state":  # nothing is decided there
                cells["action"] = cells["action"].where(over, Coded.empty(len(table)))

    if not as_written:
        _refuse_lost_actions(table, cells["state"], cells["action"], ended)

    names = layout.columns["state"]
    distinct = [list(dict.fromkeys(each[j] for each in states.values())) for j in range(len(names))]
    for key, name, values in zip(keys_of("state", names), names, distinct, strict=True):
        if name in layout.bins and len(values) == 1 and table.rows[key].nunique() > 2:
            band = layout.bins[name].label(values[0])
            raise InputError(
                f"{table.name}: all of {name} is read as {band}; check its unit and bins"
            )
    ranks = [{cell: rank for rank, cell in enumerate(in_numeric_order(each))} for each in distinct]
    ordered = sorted(states.items(), key=lambda item: list(map(dict.get, ranks, item[1])))
    return cells, ended, replace(layout, states=FrozenDict(ordered))


def _refuse_lost_actions(table: Table, state: Coded, action: Coded, ended: np.ndarray) -> None:
    """Refuse a recurring action whose rows all lack a state, as no policy would have it."""
    taken = (action.codes != MISSING) & ~ended
    rows, seen = (
        np.bincount(action.codes[each], minlength=len(action.labels))
        for each in (taken, taken & (state.codes != MISSING))
    )
    cause = (
        "every row with the action {cell} lacks a state, so no policy could have that action. Fill "
        "in the state's columns, leave out the one that is empty there, or remove those rows"
    )
    table.refuse(taken & action.each((rows >= 3) & (seen == 0), False), cause, "action")


def _read_names(table: Table, key: str) -> Coded:
    """Read the column of environments, episodes or groups, in which no value may be missing."""
    changes = table.respellings(key)
    table.refuse_missing(key, changes)
    return cells_of(table, key) if key == "environment" else table.coded(key).respelt(changes)


def read_actions(table: Table, layout: Layout, as_written: bool) -> Coded:
    """Return each row's action. Numbers that hardly repeat are refused unless they have bins."""
    if (bins := layout.bins.get(layout.name("action"))) is not None:
        numbers = cells_of(table, "action", bins)
        return numbers.relabelled([*map(bins.label, numbers.labels)])
    actions = table.coded("action") if as_written else cells_of(table, "action")
    labels = actions.labels
    numeric = sum(bool(re.match(r"\W?\d", str(label))) for label in labels) > len(labels) / 2
    if numeric and not well_logged(len(labels), len(table)):
        readings, name = table.readings("action"), table.heading("action")
        spread = np.subtract(*np.nanquantile(readings, [0.99, 0.01])) / 30 or 1
        power = 10.0 ** math.floor(math.log10(spread))
        width = f"{max(k for k in (1, 2, 5) if k * power <= spread * 1.001) * power:.12g}"
        raise InputError(
            f"{table.name}: {name} has {len(labels):,} different values in {len(table):,} rows, so "
            f'they hardly repeat. Group them, with bins={{"{name}": {width}}} or '
            f'--bin "{name}={width}"'
        )
    return actions
