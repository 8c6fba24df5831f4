"""Checking that a log with no step column has its rows in order of time."""

import datetime
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.spellings import may_be_missing
from pycal.logs.columns import plain
from pycal.logs.dates import date_readings, may_lack_year
from pycal.logs.table import Coded, Table
from pycal.logs.timeline import directions

_TIME_HEADING = re.compile(
    "t|.*(date|timestamp)|(time|datetime|timestep|year|quarter|month|week|day|hour|period|round|wave)"
    "(no|nr|number|index|id)?"
)
_NO_TIME = np.datetime64("NaT", "us")
_SAMPLE = 50  # This many cells decide whether a column is worth reading as dates.


def check_row_order(
    table: Table, others: pd.DataFrame, episode: np.ndarray, vouched: bool
) -> Iterator[str]:
    """Refuse a log in which an unused column shows that the rows are not in order of time.

    A log passes if any column of dates runs forward, because others, such as the date of the last
    edit, need not. Days without a year, or numbers under a heading such as `Month`, may start
    again each year, so they count only if they mostly fall.

    Args:
        table: The log.
        others: Its unused columns.
        episode: The integer code of each row's episode.
        vouched: Whether the user has said that there is no step column. Then only dates that never
            rise are refused.

    Yields:
        A note for each column that is out of order and was not refused.
    """
    backward = []
    for heading, column in others.items():
        readings, dated = _as_times(column, named=bool(_TIME_HEADING.fullmatch(plain(heading))))
        signs = [directions(episode, times) for times in readings]
        for sign in sorted(signs, key=lambda each: np.count_nonzero(each < 0))[:1]:
            rises, falls = np.count_nonzero(sign > 0), np.count_nonzero(sign < 0)
            if dated and rises and not falls:
                return
            if falls > (0 if dated else 2 * rises):
                backward.append((heading, sign < 0, dated and not rises))
    for heading, falling, newest_first in backward:
        if newest_first or not vouched:
            way_out = "leave that column out" if newest_first else "pass step=None (--column step=)"
            cause = (
                f"the column {heading} goes back in time here, and without a step column the rows "
                f"are taken in order. If it is the time, name it with step={heading!r} (--column "
                f"step=...), or sort the rows oldest first. If the order is right, {way_out}"
            )
            table.refuse(falling, cause)
        yield f"The rows were taken in their order, although {heading} goes back in time."


def _as_times(column: pd.Series, named: bool) -> tuple[list[np.ndarray], bool]:
    """Return each row's time in each best reading of a column, and whether those are full dates.

    Numbers, durations and times of day are read only if the column is `named` like a time.
    """
    sample = [_stripped(cell) for cell in column.dropna().iloc[:_SAMPLE].tolist()]
    if not all(map(pd.api.types.is_scalar, sample)):
        return [], False
    first = Coded.of(pd.Series(sample, dtype=object))
    durations = any(isinstance(cell, datetime.timedelta) for cell in sample)
    for form in (None, "%H:%M:%S", "%H:%M") if named else () if durations else (None,):
        if _best_readings(first, form):
            cells = Coded.of(column)
            cells = cells.relabelled([_stripped(label) for label in cells.labels])
            readings = [cells.each(each, _NO_TIME) for each in _best_readings(cells, form)]
            return readings, not (durations or may_lack_year(cells.labels, form))
    if not named:
        return [], False
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return [numbers.to_numpy(float, na_value=np.nan)], False


def _best_readings(cells: Coded, form: str | None) -> list[np.ndarray]:
    """Return the readings that fit the most labels, provided that they fit over half of them."""
    readings = list(date_readings(cells.labels, form).values()) if len(cells.labels) else []
    fits = [int(np.count_nonzero(~np.isnat(times))) for times in readings]
    enough = max([*fits, len(cells.labels) // 2 + 1])
    return [times for times, fit in zip(readings, fits, strict=True) if fit == enough]


def _stripped(cell: Any) -> Any:
    """Return a cell without the spaces around it, or `None` if it holds no value."""
    cell = cell.strip() or None if isinstance(cell, str) else cell
    return None if may_be_missing(cell) else cell
