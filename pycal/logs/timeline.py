"""From times as they are logged to steps that count by 1, and skip where there is a gap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycal.errors import InputError
from pycal.logs.dates import date_readings
from pycal.logs.table import Table

_DAY = 86_400
_MONTH = 365.25 / 12 * _DAY
_WOBBLE = 0.3  # of a period: how far a reading may be from its due time

NO_DATES = "none"
IRREGULAR = (
    "the spacing of {column} is irregular at {cell}. Bring the log to one row for each day, week "
    "or month; or, to take each row as one step, sort the rows and give no step column"
)


class Timeline(NamedTuple):
    """The rows in order of episode and time, and in that order the step of each."""

    order: np.ndarray
    step: np.ndarray


def timeline(
    table: Table,
    episode: np.ndarray,
    date_format: str | None = None,
    final: np.ndarray | None = None,
) -> Timeline:
    """Read the column `step`. Without it, each episode's rows are in order.

    Args:
        table: The log.
        episode: A number for each row's episode.
        date_format: As for `strptime`. Without it, the reading with the fewest gaps is taken.
            `NO_DATES` says that the steps are numbers.
        final: The rows that record an ending, which may come on any day.
    """
    if "step" not in table:
        order = episode.argsort(kind="stable")
        return Timeline(order, _counted(np.ones(len(order) - 1, int), episode[order]))
    cells, found, errors = table.coded("step"), {}, []
    readings = {} if date_format == NO_DATES else date_readings(table, cells, date_format)
    final = np.zeros(len(table), dtype=bool) if final is None else final
    for form, seconds in readings.items():
        try:
            found[form] = _by_dates(table, episode, cells.codes, seconds, final)
        except InputError as error:
            errors.append(error)
    if errors and not found and not all(str(label).isdigit() for label in cells.labels):
        raise errors[0]
    if not found:
        step = table.readings("step")
        whole = (np.abs(step) < 2**53) & (step == np.floor(step))
        table.refuse(~whole, "{column} must be a whole number or a date; got {cell}", "step")
        order = _sorted(episode, step.astype(np.int64))
        return Timeline(order, step[order].astype(np.int64))

    gaps = {form: np.count_nonzero(counts > 1) for form, (_, counts) in found.items()}
    best, *tied = (form for form in found if gaps[form] == min(gaps.values()))
    if tied:
        cause = (
            "in {column}, {cell} may have the day or the month first. Say which with date_format "
            "(--date-format), such as %d/%m/%Y or %m/%d/%Y"
        )
        table.refuse(cells.each(readings[best] != readings[tied[0]], False), cause, "step")
    order, counts = found[best]
    return Timeline(order, _counted(counts, episode[order]))


def in_strides(line: Timeline, episode: np.ndarray) -> Timeline:
    """Steps such as 0, 6, 12, 24 as 0, 1, 2, 4."""
    episode = episode[line.order]
    lengths = np.diff(line.step) * (np.diff(episode) == 0)
    stride = np.gcd.reduce(lengths, initial=0)
    return line if stride <= 1 else Timeline(line.order, _counted(lengths // stride, episode))


def _by_dates(
    table: Table, episode: np.ndarray, codes: np.ndarray, seconds: np.ndarray, final: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows, and how many periods pass from each to the next.

    `seconds` has each distinct date. The work is done once for each distinct move between two.
    """
    order = _sorted(episode, seconds[codes])
    codes, within = codes[order], np.diff(episode[order]) == 0
    move, moves = pd.factorize((codes[:-1].astype(np.int64) * len(seconds) + codes[1:]) * within)
    start, stop = seconds[np.array(np.divmod(moves, len(seconds)))]
    ending = final[order[1:]] & within
    weight = np.bincount(move, ~ending) * (stop > start)  # a repeated time is refused later
    if not weight.any():
        return order, 1 * ending
    usual = float(np.quantile(stop - start, 0.4, weights=weight, method="inverted_cdf"))
    options = [(weight @ (c < 1), weight @ (c > 1), c) for c in _periods(start, stop, usual)]
    wrong, gaps, counts = min(options, key=lambda option: option[:2])
    if wrong or gaps > weight.sum() / 2:
        odd = ((weight > 0) & ((counts < 1) if wrong else (counts > 1)))[move] & ~ending
        table.refuse(np.isin(np.arange(len(order)), order[1:][odd]), IRREGULAR, "step")
    until_ending = np.ceil((stop - start) / usual - _WOBBLE).clip(1).astype(np.int64)
    return order, np.where(ending, until_ending[move], counts[move]) if ending.any() else counts[
        move
    ]


def _periods(start: np.ndarray, stop: np.ndarray, usual: float) -> Iterator[np.ndarray]:
    """Ways to count the periods in each move, by the calendar and the clock; 0 for a misfit."""
    lengths = stop - start
    yield (exact := _nearest(lengths, usual, 0.05))
    if exact[lengths > 0].all():
        return
    months = round(usual / _MONTH)
    if months and abs(usual - months * _MONTH) <= _WOBBLE * _MONTH:
        first, second = np.array([start, stop], "datetime64[s]").astype("datetime64[M]").view("i8")
        yield np.where((second - first) % months, 0, (second - first) // months)
        yield _nearest(lengths, months * _MONTH, _WOBBLE / months)
    for period in (_DAY, 7 * _DAY):
        if abs(usual - period) <= _WOBBLE * period:
            # Weeks start on Mondays, and the seconds count from a Thursday.
            yield (stop + 3 * _DAY) // period - (start + 3 * _DAY) // period
            yield _nearest(lengths, period, _WOBBLE)
    yield _nearest(lengths, usual, 0.15)


def _nearest(lengths: np.ndarray, period: float, wobble: float) -> np.ndarray:
    counts = (lengths / period).round()
    return np.where(np.abs(lengths / period - counts) <= wobble, counts, 0).astype(np.int64)


def _sorted(episode: np.ndarray, time: np.ndarray) -> np.ndarray:
    later = np.diff(episode)
    if ((later > 0) | ((later == 0) & (np.diff(time) >= 0))).all():
        return np.arange(len(time))
    rank, moments = pd.factorize(time, sort=True)
    return np.argsort(episode.astype(np.int64) * len(moments) + rank, kind="stable")


def _counted(counts: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """The running sum of the counts between rows, from 0 in each episode."""
    total, starts = np.append(0, counts.cumsum()), np.flatnonzero(np.diff(episode, prepend=-1))
    return total - total[starts].repeat(np.diff(starts, append=len(total)))
