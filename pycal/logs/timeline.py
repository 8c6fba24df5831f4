"""Turning logged times into step numbers, which count by 1 and skip where the log has a gap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycal.errors import InputError
from pycal.logs.dates import date_readings
from pycal.logs.table import Table

_DAY = 86_400
_MONTH = 365.25 / 12 * _DAY
_TOLERANCE = 0.3  # A row may be early or late by this share of a period.

NO_DATES = "none"
_IRREGULAR = (
    "the spacing of {column} is irregular at {cell}. Bring the log to one row for each day, week "
    "or month; or, to take each row as one step, sort the rows and give no step column"
)


class Timeline(NamedTuple):
    """The order of a log's rows, and their step numbers.

    Attributes:
        order: The positions of the rows, sorted by episode and then by time.
        step: The step number of each row, in that order.
    """

    order: np.ndarray
    step: np.ndarray


def timeline(
    table: Table,
    episode: np.ndarray,
    date_format: str | None = None,
    final: np.ndarray | None = None,
) -> Timeline:
    """Read a log's column `step`. Without that column, each episode's rows are taken in order.

    Args:
        table: The log.
        episode: The integer code of each row's episode.
        date_format: A format as for `strptime`, or `NO_DATES` if the steps are numbers. By default,
            dates are read in the way that leaves the fewest gaps.
        final: Whether each row records the end of an episode. Such a row may have any date, however
            regular the others are.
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
    return Timeline(
        order, _on_one_clock(counts, episode[order], readings[best][cells.codes[order]])
    )


def in_strides(line: Timeline, episode: np.ndarray) -> Timeline:
    """Divide the steps by their common stride, so that 0, 6, 12, 24 become 0, 1, 2, 4."""
    episode = episode[line.order]
    lengths = np.diff(line.step) * (np.diff(episode) == 0)
    stride = np.gcd.reduce(lengths, initial=0)
    return line if stride <= 1 else line._replace(step=line.step // stride)


def _by_dates(
    table: Table, episode: np.ndarray, codes: np.ndarray, seconds: np.ndarray, final: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the rows, and the number of periods from each row to the next.

    `seconds` holds the time of each distinct date, and `codes` says which date each row has. A move
    is the pair of dates in two consecutive rows. The work is done once for each distinct move.
    """
    order = _sorted(episode, seconds[codes])
    codes, within = codes[order], np.diff(episode[order]) == 0
    move, moves = pd.factorize((codes[:-1].astype(np.int64) * len(seconds) + codes[1:]) * within)
    start, stop = seconds[np.array(np.divmod(moves, len(seconds)))]
    ending = final[order[1:]] & within
    weight = np.bincount(move, ~ending) * (stop > start)  # A repeated time is refused later.
    if not weight.any():
        return order, 1 * ending
    usual = float(np.quantile(stop - start, 0.4, weights=weight, method="inverted_cdf"))
    # The best way of counting has the fewest moves that do not fit, and then the fewest gaps.
    options = [(weight @ (c < 1), weight @ (c > 1), c) for c in _periods(start, stop, usual)]
    wrong, gaps, counts = min(options, key=lambda option: option[:2])
    if wrong or gaps > weight.sum() / 2:
        odd = ((weight > 0) & ((counts < 1) if wrong else (counts > 1)))[move] & ~ending
        table.refuse(np.isin(np.arange(len(order)), order[1:][odd]), _IRREGULAR, "step")
    until_ending = np.ceil((stop - start) / usual - _TOLERANCE).clip(1).astype(np.int64)
    return order, np.where(ending, until_ending[move], counts[move])


def _periods(start: np.ndarray, stop: np.ndarray, usual: float) -> Iterator[np.ndarray]:
    """Yield ways of counting the periods in each move, by the clock and by the calendar.

    `usual` is the typical length of a move in seconds. A move that does not fit counts as 0.
    """
    lengths = stop - start
    yield (exact := _nearest(lengths, usual, 0.05))
    if exact[lengths > 0].all():
        return
    months = round(usual / _MONTH)
    if months and abs(usual - months * _MONTH) <= _TOLERANCE * _MONTH:
        first, second = np.array([start, stop], "datetime64[s]").astype("datetime64[M]").view("i8")
        yield np.where((second - first) % months, 0, (second - first) // months)
        yield _nearest(lengths, months * _MONTH, _TOLERANCE / months)
    for period in (_DAY, 7 * _DAY):
        if abs(usual - period) <= _TOLERANCE * period:
            # Weeks start on Mondays, and the seconds count from a Thursday.
            yield (stop + 3 * _DAY) // period - (start + 3 * _DAY) // period
            yield _nearest(lengths, period, _TOLERANCE)
    yield _nearest(lengths, usual, 0.15)


def _nearest(lengths: np.ndarray, period: float, tolerance: float) -> np.ndarray:
    """Round lengths to whole periods. One that is off by over `tolerance` periods gives 0."""
    counts = (lengths / period).round()
    return np.where(np.abs(lengths / period - counts) <= tolerance, counts, 0).astype(np.int64)


def _sorted(episode: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the stable order of the rows by episode and then by time."""
    later = np.diff(episode)
    if ((later > 0) | ((later == 0) & (np.diff(time) >= 0))).all():
        return np.arange(len(time))
    rank, moments = pd.factorize(time, sort=True)
    return np.argsort(episode.astype(np.int64) * len(moments) + rank, kind="stable")


def _counted(counts: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Add up the periods between rows into step numbers, which start at 0 in each episode."""
    total, starts = np.append(0, counts.cumsum()), np.flatnonzero(np.diff(episode, prepend=-1))
    return total - total[starts].repeat(np.diff(starts, append=len(total)))


def _on_one_clock(counts: np.ndarray, episode: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Number the steps from the log's first date, so that a later episode has later steps."""
    within = (np.diff(episode) == 0) & (counts > 0)
    period = np.diff(seconds)[within].sum() / counts[within].sum() if within.any() else _DAY
    starts = np.flatnonzero(np.diff(episode, prepend=-1))
    late = ((seconds[starts] - seconds.min()) / period).round().astype(np.int64)
    return _counted(counts, episode) + late.repeat(np.diff(starts, append=len(episode)))
