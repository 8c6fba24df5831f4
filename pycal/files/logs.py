"""`pycal.from_logs`: a problem from one table, as it was logged."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import in_numeric_order, positions
from pycal.data import Environment, Problem
from pycal.errors import InputError, RowError, unknown
from pycal.files.spreadsheets import Wanted, read_table
from pycal.logs.columns import plain
from pycal.logs.demonstrations import Demonstrations, in_order
from pycal.logs.state_encoding import Bins, Layout, cells_of, keys_of
from pycal.logs.table import MISSING, Coded, Table
from pycal.logs.timeline import Timeline, in_strides, timeline

ONLY_ENVIRONMENT = "all"
ROLES = ("environment", "episode", "step", "state", "action", "next_state", "terminated")
_REQUIRED = ("episode", "state", "action")


def from_logs(
    source: pd.DataFrame | str | PathLike,
    discount: float,
    epsilon: float | None = None,
    *,
    environment: str | None = "environment",
    episode: str | None = "episode",
    step: str | None = "step",
    state: str | Sequence[str] = "state",
    action: str = "action",
    next_state: str | Sequence[str] | None = "next_state",
    terminated: str | None = "terminated",
    bins: Mapping[str, Any] | None = None,
    ends: Any = (),
    date_format: str | None = None,
    **settings: Any,
) -> Problem:
    """A problem from a log with one row for each decision. The dynamics are estimated from it.

    Each role names its column. `None` says that there is no such column.

    Args:
        source: A pandas table, or a CSV file (compressed or not), a workbook or a Parquet file.
        discount: γ, for one step of the log.
        epsilon: As for `Problem`.
        environment: The place. Without it there is one, called `all`.
        episode: What is followed through time, such as a machine or a patient.
        step: Whole numbers or dates. Without it, each episode's rows are in order.
        state: What was seen before deciding: one column or several.
        action: What was decided.
        next_state: What was seen afterwards. Without it, that is the next row's state.
        terminated: Whether the episode ended with this step.
        bins: For a numeric column, the width of its bins or a list of their edges.
        ends: The states that end an episode, such as death. With several state columns, a mapping
            from a column to its values that do.
        date_format: As for `strptime`, where the dates could be read in two ways.
        **settings: Other arguments of `Problem`.
    """
    given = environment, episode, step, state, action, next_state, terminated
    columns = {role: _names(role, each) for role, each in zip(ROLES, given, strict=True)}
    binned = _checked_bins(bins or {}, columns)
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise InputError(f"a log is a pandas table or a file; got {type(source).__name__}")
    source = source if isinstance(source, pd.DataFrame) else Path(source)
    table = read_table(source, _wanted(columns, binned))
    columns = {role: names for role, names in columns.items() if role in table}
    for name in ("state", "action"):
        if table.rows[name].isna().all():
            raise InputError(f"{table.name}: the column {table.heading(name)} is empty")
    if len(columns.get("next_state", columns["state"])) != len(columns["state"]):
        raise InputError("next_state needs as many columns as state, in the same order")
    layout = Layout(FrozenDict(columns), binned, _ends_by_column(table, columns, ends))
    cells, ended, layout = _decisions(table, layout, bool(settings.get("as_written")))
    seen = [*cells["state"].labels, *cells["next_state"].labels]
    for end in () if layout.ends is ends else layout.ends.get("", ()):
        if positions(seen, [end])[0] < 0:
            raise InputError(f"no row of {layout.name('state')} has the end {end!r}")
    with naming_rows(table):
        logs = by_environment(table, cells, ended, date_format, strides="next_state" not in table)
        environments = {name: Environment(demonstrations=each) for name, each in logs.items()}
        return Problem(environments, discount, epsilon, layout=layout, **settings)


def by_environment(
    table: Table,
    cells: Mapping[str, Coded],
    ended: np.ndarray,
    date_format: str | None,
    strides: bool,
) -> dict[Hashable, Demonstrations]:
    """Each environment's decisions. With `strides`, steps may go up by any one number."""
    table.refuse_empty("step")
    for name in {"environment", "episode"} & set(table.rows):
        table.refuse(cells[name].codes == MISSING, "the {column} is empty", name)
    place, used = pd.factorize(cells["environment"].codes)
    episodes, distinct = pd.factorize(cells["episode"].codes)
    key = place * len(distinct) + episodes
    line = timeline(table, key, date_format, ended & (cells["action"].codes == MISSING))
    line = in_strides(line, key) if strides else line
    parts = (np.split(each, np.bincount(place).cumsum()[:-1]) for each in line)
    pieces = zip(cells["environment"].labels[used], *parts, strict=True)
    return {name: in_order(cells, ended, Timeline(order, step)) for name, order, step in pieces}


@contextmanager
def naming_rows(table: Table) -> Iterator[None]:
    """Give an error about one of the table's decisions its line, and the user's column names."""
    try:
        yield
    except RowError as error:
        cause = error.cause.replace("next_state", table.heading("next_state"))
        raise table.error(error.row, cause) from None


def _names(role: str, given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(map(str, given if several else [] if given is None else [given]))
    if (len(names) > 1 and "state" not in role) or (not names and role in ("state", "action")):
        raise InputError(f"{role} must name one column; got {given!r}")
    return names


def _checked_bins(bins: Any, columns: Mapping[str, tuple[str, ...]]) -> Mapping[str, Bins]:
    if not isinstance(bins, Mapping):
        raise InputError(f"bins must map a column to a width or to edges; got {bins!r}")
    names = {plain(name): name for name in (*columns["state"], *columns["action"])}
    for name in (name for name in bins if plain(name) not in names):
        raise unknown("column to bin", name, names.values())
    return FrozenDict((names[plain(name)], Bins.of(name, each)) for name, each in bins.items())


def _wanted(columns: Mapping[str, tuple[str, ...]], bins: Mapping[str, Bins]) -> Wanted:
    """A column that the user has named must be there."""
    required: dict[str, str] = {}
    optional: dict[str, str] = {}
    for role, names in columns.items():
        by_default = names == (role,) and role not in _REQUIRED
        (optional if by_default else required).update(zip(keys_of(role, names), names, strict=True))
    taken = set(map(plain, required.values()))
    optional = {key: name for key, name in optional.items() if plain(name) not in taken}
    return Wanted(required, optional, [key for key, name in required.items() if name in bins])


def _ends_by_column(table: Table, columns: Mapping[str, tuple[str, ...]], ends: Any) -> Mapping:
    """Each end goes to the one state column that has it, or else is a state's whole label."""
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


def _decisions(
    table: Table, layout: Layout, as_written: bool
) -> tuple[dict[str, Coded], np.ndarray, Layout]:
    """The labels of each role, which rows end an episode, and the layout with its states."""
    one = Coded(np.zeros(len(table), np.int32), np.array([ONLY_ENVIRONMENT], object))
    labels_of = Table.coded if as_written else cells_of
    cells = {"environment": labels_of(table, "environment") if "environment" in table else one}
    episodes = table if as_written else table.merged("episode")
    cells["episode"] = episodes.coded("episode") if "episode" in table else one
    bins = layout.bins.get(layout.name("action"))
    action = labels_of(table, "action") if bins is None else cells_of(table, "action", bins)
    cells["action"] = (
        action if bins is None else action.relabelled([*map(bins.label, action.labels)])
    )
    if bins is None:
        _refuse_readings(table, "action", action.labels)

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

    names = layout.columns["state"]
    distinct = [list(dict.fromkeys(each[j] for each in states.values())) for j in range(len(names))]
    for key, name, values in zip(keys_of("state", names), names, distinct, strict=True):
        if name not in layout.bins:
            _refuse_readings(table, key, values)
        elif len(values) == 1 and table.rows[key].nunique() > 2:
            band = layout.bins[name].label(values[0])
            raise InputError(
                f"{table.name}: all of {name} is read as {band}; check its unit and bins"
            )
    ranks = [{cell: rank for rank, cell in enumerate(in_numeric_order(each))} for each in distinct]
    ordered = sorted(states.items(), key=lambda item: list(map(dict.get, ranks, item[1])))
    return cells, ended, replace(layout, states=FrozenDict(ordered))


def _refuse_readings(table: Table, key: str, labels: Any) -> None:
    """Refuse numbers that hardly repeat. A few values need few repeats, and many need ten each."""
    if len(labels) <= 12 or len(table) >= len(labels) * min(math.sqrt(len(labels)) / 3, 10):
        return
    if sum(bool(re.match(r"\W?\d", str(label))) for label in labels) > len(labels) / 2:
        readings, name = table.readings(key), table.heading(key)
        spread = np.subtract(*np.nanquantile(readings, [0.99, 0.01])) / 30 or 1
        power = 10.0 ** math.floor(math.log10(spread))
        width = f"{max(k for k in (1, 2, 5) if k * power <= spread * 1.001) * power:.12g}"
        raise InputError(
            f"{table.name}: {name} has {len(labels):,} different values in {len(table):,} rows, so "
            f'they hardly repeat. Group them, with bins={{"{name}": {width}}} or '
            f'--bin "{name}={width}"'
        )
