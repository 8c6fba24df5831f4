"""`pycal.from_logs`: a problem from one table, as it was logged."""

import difflib
import inspect
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import Labels, positions
from pycal.data import Environment, Problem
from pycal.errors import InputError, unknown
from pycal.files.spreadsheets import Wanted, read_table
from pycal.logs.availability import AvailabilityRule
from pycal.logs.columns import plain
from pycal.logs.episodes import (
    by_environment,
    cut_at_endings,
    ends_by_column,
    episode_codes,
    naming_rows,
    read_cells,
)
from pycal.logs.notes import on_empty_flags, on_labels, on_stray_text, on_unused_columns
from pycal.logs.row_order import check_row_order
from pycal.logs.state_choice import choose_states
from pycal.logs.state_encoding import Bins, Layout, keys_of
from pycal.logs.table import Table, refuse_foreign_table

ROLES = (
    *("environment", "episode", "step", "state", "action"),
    *("next_state", "terminated", "group", "cost"),
)
_REQUIRED = ("episode", "state", "action", "group", "cost")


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
    group: str | None = None,
    cost: str | None = None,
    bins: Mapping[str, float | Iterable[float] | None] | None = None,
    ends: Hashable | Iterable[Hashable] | Mapping[str, Iterable[Hashable]] = (),
    available: AvailabilityRule | None = None,
    date_format: str | None = None,
    **settings: Any,
) -> Problem:
    """Make a problem from a log with one row for each decision, estimating dynamics and experts.

    Each role's argument names its column, and `None` says that there is no such column.

    Args:
        source: A pandas table, or a CSV file (compressed or not), a workbook, a Parquet file or
            a Stata file.
        discount: The discount factor γ for one step of the log.
        epsilon: How far each policy may be from the cross policy. It can be given later.
        environment: Where the decision was taken. Without it there is one, called `all`.
        episode: What is followed through time, such as a machine or a patient. With `None`, a new
            episode starts after each ending.
        step: Whole numbers or dates. Without it, each episode's rows are taken in order.
        state: What was seen before deciding, in one column or several.
        action: What was decided.
        next_state: What was seen afterwards. Without it, that is the next row's state.
        terminated: Whether the episode ended with this step.
        group: What ties episodes together, such as one race. Folds and samples never split it.
        cost: What the step cost. An empty cell is unknown, and not 0. The policies minimise it
            only if `objective` says so, as in `objective="cost"`.
        bins: For a numeric column, the width of its bins, a list of their edges, or `None` for no
            bins. A state column with no entry is binned if its values would be logged too thinly.
        ends: The states that end an episode, such as death. With several state columns, it may be
            a mapping from a column to its values that do.
        available: A function that gets a state's columns as a mapping, and returns the possible
            actions, or `None` for all.
        date_format: A format as for `strptime`, where the dates could be read in two ways. `"none"`
            says that the steps are plain numbers, and `"excel"` that they are Excel's serial dates.
        **settings: Other arguments of `Problem`, such as `objective`, `guard` and `estimator`.

    Returns:
        The problem. Its `notes` say which bins were chosen, which columns were not used, and what
        was assumed.

    Raises:
        InputError: If the log is inconsistent or could be read in two ways, or if `available` rules
            out a logged action. The message names the row and the cause.

    Examples:
        >>> import pandas as pd, pycal
        >>> log = pd.DataFrame({"Van": [1, 1, 1, 2, 2], "Wear": [0, 1, 0, 0, 1]})
        >>> log["Done"] = ["run", "fix", "run", "run", "fix"]
        >>> pycal.from_logs(log, 0.9, episode="Van", state="Wear", action="Done")
        <Problem: 1 environments, 2 states, 2 actions, discount 0.9, epsilon None>
    """
    _refuse_unknown_arguments(settings)
    given = environment, episode, step, state, action, next_state, terminated, group, cost
    columns = {role: _names(role, each) for role, each in zip(ROLES, given, strict=True)}
    stated = _checked_bins(bins or {}, columns)
    binned: Mapping[str, Bins] = FrozenDict(
        (name, each) for name, each in stated.items() if each is not None
    )
    if not isinstance(source, pd.DataFrame | str | PathLike):
        refuse_foreign_table(source)
        raise InputError(f"a log is a pandas table or a file; got {type(source).__name__}")
    source = source if isinstance(source, pd.DataFrame) else Path(source)
    table = read_table(source, _wanted(columns, binned))
    unused = table.others
    table = replace(table, others=None, real=_named_labels(settings))
    columns = {role: names for role, names in columns.items() if role in table}
    for name in filter(table.__contains__, ("state", "action", "cost")):
        if table.rows[name].isna().all():
            raise InputError(f"{table.name}: the column {table.heading(name)} is empty")
    if len(columns.get("next_state", columns["state"])) != len(columns["state"]):
        raise InputError("next_state needs as many columns as state, in the same order")

    as_written = bool(settings.get("as_written"))
    # States or features that the user has given belong to the labels as they were logged.
    labelled = as_written or any(settings.get(name) is not None for name in ("states", "features"))
    layout = Layout(FrozenDict(columns), binned, ends_by_column(table, columns, ends))
    settled = columns["state"] if labelled else stated
    layout = choose_states(table, layout, settled, available, as_written)
    cells, ended, layout = read_cells(table, layout, as_written)
    seen = [*cells["state"].labels, *cells["next_state"].labels]
    for end in () if layout.ends is ends else layout.ends.get("", ()):
        if positions(seen, [end])[0] < 0:
            raise InputError(f"no row of {layout.name('state')} has the end {end!r}")
    notes = [] if as_written else _checked_labels(table, layout)
    if "episode" not in table:
        cells["episode"] = cut_at_endings(table, cells, ended, date_format)
    if "step" not in table and unused is not None:
        vouched = not _names("step", step)
        notes += check_row_order(table, unused, episode_codes(cells), vouched)
    notes += [*on_empty_flags(table), *on_unused_columns(unused)]
    layout = replace(layout, notes=(*layout.notes, *notes))
    with naming_rows(table):
        logs = by_environment(table, cells, ended, date_format, strides="next_state" not in table)
        environments = {name: Environment(demonstrations=each) for name, each in logs.items()}
        try:
            return Problem(environments, discount, epsilon, layout=layout, **settings)
        except InputError as error:
            if error.part != "cost" or "cost" in table:
                raise
            advice = "name the log's column of costs, with cost= or --column cost=NAME"
            raise InputError(f"{error}; {advice}", "cost") from None


def _refuse_unknown_arguments(settings: Collection[str]) -> None:
    """Refuse an argument that neither `from_logs` nor `Problem` has."""
    names = {**inspect.signature(from_logs).parameters, **inspect.signature(Problem).parameters}
    valid = [name for name in names if name not in ("settings", "environments", "layout")]
    for name in settings:
        if name not in valid:
            close = difflib.get_close_matches(name, valid, 1)
            advice = f"did you mean {close[0]}?" if close else f"it takes: {', '.join(valid)}"
            raise InputError(f"from_logs has no argument {name!r}; {advice}")


def _named_labels(settings: Mapping[str, Any]) -> Labels:
    """Return the texts that the user has given as states, actions or weighted environments."""
    given = (settings.get(name) for name in ("states", "actions", "weights"))
    labels = (label for each in given if isinstance(each, Collection) for label in each)
    return tuple(label for label in labels if isinstance(label, str))


def _checked_labels(table: Table, layout: Layout) -> list[str]:
    """Refuse labels that have lost digits, and return the notes on how the labels were read."""
    notes: list[str] = []
    for role, names in layout.columns.items():
        binned_as = layout.columns["state"] if role == "next_state" else names
        for key, name in zip(keys_of(role, names), binned_as, strict=True):
            if role not in ("step", "terminated", "cost") and name not in layout.bins:
                table.refuse_rounded(key)
                notes += on_labels(table, key)
    for place, name in enumerate(layout.columns["state"]):
        labels = dict.fromkeys(cells[place] for cells in layout.states.values())
        notes += on_stray_text(name, labels)
    return notes


def _names(role: str, given: Any) -> tuple[str, ...]:
    """Return the headings that the user gave for a role."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(map(str, given if several else [] if given is None else [given]))
    if (len(names) > 1 and "state" not in role) or (not names and role in ("state", "action")):
        raise InputError(f"{role} must name one column; got {given!r}")
    return names


def _checked_bins(bins: Any, columns: Mapping[str, tuple[str, ...]]) -> dict[str, Bins | None]:
    if not isinstance(bins, Mapping):
        raise InputError(f"bins must map a column to a width or to edges; got {bins!r}")
    names = {plain(name): name for name in (*columns["state"], *columns["action"])}
    for name in (name for name in bins if plain(name) not in names):
        raise unknown("column to bin", name, names.values())
    return {
        names[plain(name)]: None if each is None else Bins.of(name, each)
        for name, each in bins.items()
    }


def _wanted(columns: Mapping[str, tuple[str, ...]], bins: Mapping[str, Bins]) -> Wanted:
    """Say which columns to read. One that the user has named must be there."""
    required: dict[str, str] = {}
    optional: dict[str, str] = {}
    for role, names in columns.items():
        by_default = names == (role,) and role not in _REQUIRED
        (optional if by_default else required).update(zip(keys_of(role, names), names, strict=True))
    taken = set(map(plain, required.values()))
    optional = {key: name for key, name in optional.items() if plain(name) not in taken}
    numeric = [key for key, name in required.items() if name in bins]
    if list(required.values()).count(required.get("cost", "")) == 1:  # It has no other role.
        numeric.append("cost")
    remedy = (
        "Give each role its column, as ROLE=NAME or --column ROLE=NAME. For several state columns, "
        "give a list, or repeat --column state=NAME"
    )
    return Wanted(required, optional, numeric, remedy=remedy)
