"""Turning logged times into step numbers, which count by 1 and skip where the log has a gap."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycal.errors import InputError
from pycal.logs import dates
from pycal.logs.table import Coded, Table

# Times are counted in microseconds.
_HOUR = 3_600 * 10**6
_DAY = 24 * _HOUR
_MONTH = 365.25 / 12 * _DAY
_TOLERANCE = 0.3  # A row may be early or late by this share of a period.

_CYCLES = (12, 23, 24, 52, 53, 365, 366)  # the last month, hour, week or day before they restart

_UNREADABLE = (
    "{column} must hold whole numbers, or real dates in one spelling; got {cell}. For an unusual "
    "spelling, give date_format (--date-format), such as %d.%m.%Y"
)
_NO_YEAR = (
    "in {column}, {cell} may have no year, which leaves the order of the rows unknown. Write the "
    "year in full; or, if it has one, say where with date_format (--date-format), such as %b-%y; "
    "or sort the rows and give no step column"
)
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
        date_format: A format as for `strptime`, `NO_DATES` or `EXCEL_DATES`. By default,
            dates are read in the way that leaves the fewest gaps.
        final: Whether each row records the end of an episode. Such a row may have any date, however
            regular the others are.
    """
    if "step" not in table:
        order = episode.argsort(kind="stable")
        return Timeline(order, _counted(np.ones(len(order) - 1, int), episode[order]))
    cells, found, errors = table.coded("step"), {}, []
    readings = _whole_readings(table, cells, episode, date_format)
    final = np.zeros(len(table), dtype=bool) if final is None else final
    for form, times in readings.items():
        try:
            found[form] = _by_dates(table, episode, cells.codes, times, final)
        except InputError as error:
            errors.append(error)
    # Digits that are irregular as dates may be plain numbers. Months such as 012019 would then be
    # put in the wrong order.
    digits = all(str(label).isdigit() for label in cells.labels)
    if errors and not found and (not digits or "%m%Y" in readings or date_format):
        raise errors[0]
    if not found:
        line = _by_numbers(table, episode)
        if date_format is None:
            _refuse_cycles(table, episode)
            _refuse_short_dates(table, cells, episode, line, final)
        return line

    gaps = {form: np.count_nonzero(counts > 1) for form, (_, counts) in found.items()}
    best, *tied = (form for form in found if gaps[form] == min(gaps.values()))
    tied = [form for form in tied if form != dates.RARE_FORMAT]
    if tied:
        cause = (
            "in {column}, {cell} may have the day or the month first. Say which with date_format "
            "(--date-format), such as %d/%m/%Y or %m/%d/%Y"
        )
        table.refuse(cells.each(readings[best] != readings[tied[0]], False), cause, "step")
    order, counts = found[best]
    times = readings[best][cells.codes[order]]
    return Timeline(order, _on_one_clock(counts, episode[order], times))


def in_strides(line: Timeline, episode: np.ndarray) -> Timeline:
    """Divide the steps by their common stride, so that 0, 6, 12, 24 become 0, 1, 2, 4."""
    episode = episode[line.order]
    lengths = np.diff(line.step) * (np.diff(episode) == 0)
    stride = np.gcd.reduce(lengths, initial=0)
    return line if stride <= 1 else line._replace(step=line.step // stride)


def directions(episode: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return 1 for a row that is later than its episode's previous row, and -1 if it is earlier.

    The first row of an episode gets 0, and so does a row whose time is the same or is missing.
    """
    rows = np.flatnonzero(~pd.isna(times))
    rows = rows[episode[rows].argsort(kind="stable")]
    before, after, signs = rows[:-1], rows[1:], np.zeros(len(times), int)
    sign = 1 * (times[after] > times[before]) - 1 * (times[after] < times[before])
    signs[after] = sign * (episode[after] == episode[before])
    return signs


def _against_the_run(episode: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Mark the rows at which time turns, in a log that is mostly oldest or newest first."""
    signs = directions(episode, times)
    return signs == (-1 if signs.sum() >= 0 else 1)


def _whole_readings(
    table: Table, cells: Coded, episode: np.ndarray, date_format: str | None
) -> dict[str, np.ndarray]:
    """Return each distinct way of reading every step as a date, with the times as integers.

    Dates that may lack a year are trusted only if the rows are already in their order.
    """
    if not (readings := dates.date_readings(cells.labels, date_format)):
        return {}
    doubtful = dates.may_lack_year(cells.labels, date_format)
    unread = min(map(np.isnat, readings.values()), key=np.sum)
    if unread.any():
        numbers = pd.to_numeric(pd.Series(cells.labels[unread]).map(str), errors="coerce")
        hint = dates.serial_date_hint(numbers.to_numpy(float))
        cause = _NO_YEAR if doubtful and date_format is None else _UNREADABLE + hint
        table.refuse(cells.each(unread, False), cause, "step")
    distinct: dict[bytes, str] = {}
    for form, times in readings.items():
        if not np.isnat(times).any():
            distinct.setdefault(times.tobytes(), form)
            if doubtful:
                table.refuse(_against_the_run(episode, times[cells.codes]), _NO_YEAR, "step")
    return {form: readings[form].astype(np.int64) for form in distinct.values()}


def _by_numbers(table: Table, episode: np.ndarray) -> Timeline:
    """Read the steps as whole numbers."""
    step = table.readings("step")
    whole = (np.abs(step) < 2**53) & (step == np.floor(step))
    if not whole.all():
        cause = "{column} must be a whole number of at most 15 digits, or a date; got {cell}"
        table.refuse(~whole, cause + dates.serial_date_hint(step), "step")
    order = _sorted(episode, step.astype(np.int64))
    return Timeline(order, step[order].astype(np.int64))


def _refuse_cycles(table: Table, episode: np.ndarray) -> None:
    """Refuse numbers such as 11, 12, 1, 2, which are in order except where a year or a day ends."""
    step = table.readings("step")
    if step.max() not in _CYCLES or not (turns := _against_the_run(episode, step)).any():
        return
    leaps = np.abs(pd.Series(step).groupby(episode).diff().to_numpy())
    if (leaps[turns] >= step.max() - 1).all():
        cause = (
            "{column} starts again at {cell}, as months or days with no year do. Write whole "
            "dates; or give no step column; or, if these are plain numbers, sort the rows by them"
        )
        table.refuse(turns, cause, "step")


def _refuse_short_dates(
    table: Table, cells: Coded, episode: np.ndarray, line: Timeline, final: np.ndarray
) -> None:
    """Refuse numbers such as 1219 and 0120 if, as numbers, they have gaps that dates may explain.

    That is so if they have fewer gaps as dates, or if the rows are not in the order of the numbers.
    """
    if not (readings := dates.short_packed_readings(cells.labels)):
        return
    within = np.diff(episode[line.order]) == 0
    after_gap = line.order[1:][within & (np.diff(in_strides(line, episode).step) > 1)]
    likely = []
    for form, times in readings.items():
        with suppress(InputError):
            _, counts = _by_dates(table, episode, cells.codes, times.astype(np.int64), final)
            if np.count_nonzero(counts > 1) < len(after_gap):
                likely.append(form)
    if likely or _against_the_run(episode, table.readings("step")).any():
        cause = (
            "in {column}, {cell} may be a number, or a date with a short year or no year. Say "
            f"which with date_format (--date-format): {' or '.join(likely or readings)} for dates, "
            f"or {dates.NO_DATES} for numbers"
        )
        table.refuse(np.isin(np.arange(len(table)), after_gap), cause, "step")


def _by_dates(
    table: Table, episode: np.ndarray, codes: np.ndarray, times: np.ndarray, final: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the rows, and the number of periods from each row to the next.

    `times` holds the time of each distinct date, and `codes` says which date each row has. A move
    is the pair of dates in two consecutive rows. The work is done once for each distinct move.
    """
    order = _sorted(episode, times[codes])
    codes, within = codes[order], np.diff(episode[order]) == 0
    move, moves = pd.factorize((codes[:-1].astype(np.int64) * len(times) + codes[1:]) * within)
    start, stop = times[np.array(np.divmod(moves, len(times)))]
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

    `usual` is the typical length of a move in microseconds. A move that does not fit counts as 0.
    """
    lengths = stop - start
    yield (exact := _nearest(lengths, usual, 0.05))
    if exact[lengths > 0].all():
        return
    months = round(usual / _MONTH)
    if months and abs(usual - months * _MONTH) <= _TOLERANCE * _MONTH:
        first, second = np.array([start, stop], "datetime64[us]").astype("datetime64[M]").view("i8")
        yield np.where((second - first) % months, 0, (second - first) // months)
        yield _nearest(lengths, months * _MONTH, _TOLERANCE / months)
    for period in (_DAY, 7 * _DAY):
        if abs(usual - period) <= _TOLERANCE * period:
            # Weeks start on Mondays, and times count from a Thursday.
            yield (stop + 3 * _DAY) // period - (start + 3 * _DAY) // period
            yield _nearest(lengths, period, _TOLERANCE)
    yield _nearest(lengths, usual, 0.15)
    if 2 * _HOUR <= usual < _DAY:
        yield _across_clock_changes(start, lengths, usual)


def _across_clock_changes(start: np.ndarray, lengths: np.ndarray, period: float) -> np.ndarray:
    """Count periods where a move may be an hour too long or too short, as the clocks changed.

    That needs no time zone, so it serves local times and UTC alike. Clocks change at most once in
    four weeks, and moves that are an hour off more often than that do not fit.
    """
    counts = _nearest(lengths, period, 0.15)
    longer, shorter = (_nearest(lengths + shift, period, 0.05) for shift in (-_HOUR, _HOUR))
    shifted = np.where(longer > 0, longer, shorter) * ((counts < 1) & (lengths > 0))
    apart = np.diff(np.unique(start[shifted > 0]))
    rare = ((apart < period) | (apart > 28 * _DAY)).all()
    return np.where(shifted > 0, shifted, counts) if rare else counts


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


def _on_one_clock(counts: np.ndarray, episode: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Number the steps from the log's first date, so that a later episode has later steps."""
    within = (np.diff(episode) == 0) & (counts > 0)
    period = np.diff(times)[within].mean() / counts[within].mean() if within.any() else _DAY
    starts = np.flatnonzero(np.diff(episode, prepend=-1))
    late = ((times[starts] - times.min()) / period).round().astype(np.int64)
    return _counted(counts, episode) + late.repeat(np.diff(starts, append=len(episode)))
