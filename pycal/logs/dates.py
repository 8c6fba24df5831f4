"""Reading dates in the many ways that people write them."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from pycal.errors import InputError
from pycal.logs.table import Coded, Table

# These formats apply to a date that `_normalised` has rewritten.
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%m %y", "%Y m %m", "%G w %V %u"),
)
# A packed date has digits and no separators, such as 20240131.
_PACKED = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?|[0-3]?\d[0-3]\d(19|20)\d\d"
_PACKED_FORMATS = {"%Y%m%d": 8, "%Y%m": 6, "%d%m%Y": 8, "%m%d%Y": 8}
_TYPED = datetime.date, datetime.timedelta, pd.Period, np.datetime64
_TIME = re.compile(r"[T ,]+(\d{1,2}:\d\d.*)$")
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


def date_readings(table: Table, cells: Coded, date_format: str | None) -> dict[str, np.ndarray]:
    """Return each way of reading all the labels of the step column as dates.

    The result maps a format to the time of each label, in seconds since 1970. It is empty if the
    labels are plain numbers. It has several entries where, say, day and month could be swapped.
    """
    labels = pd.Series(cells.labels, dtype=object)
    typed = labels.map(lambda each: isinstance(each, _TYPED))
    known = pd.to_datetime(labels.where(typed).map(_moment, na_action="ignore"))
    texts = labels[~typed.astype(bool)].map(str)
    if date_format is not None:
        readings = {date_format: _by_format(texts, date_format)}
    elif len(texts) and texts.str.fullmatch(_PACKED).all():
        digits = texts.where(texts.str.len() != 7, "0" + texts)
        fitting = {form: digits[digits.str.len() == n] for form, n in _PACKED_FORMATS.items()}
        readings = {form: _parse(each, form) for form, each in fitting.items()}
        if not any(each.notna().sum() == len(texts) for each in readings.values()):
            return {}
    elif not typed.any() and pd.to_numeric(texts, errors="coerce").notna().mean() > 0.5:
        return {}
    else:
        # A spreadsheet swaps day and month in the cells that it converts, and leaves the others.
        readings = _guesses(texts, only_iso=bool(typed.any()))
    readings = {form: known.fillna(dates) for form, dates in readings.items()}
    unread = min((dates.isna().to_numpy() for dates in readings.values()), key=np.sum)
    cause = (
        "{column} must hold whole numbers, or real dates in one spelling; got {cell}. For an "
        "unusual spelling, give date_format (--date-format), such as %d.%m.%Y"
    )
    table.refuse(cells.each(unread, False), cause, "step")
    whole = {form: dates for form, dates in readings.items() if dates.notna().all()}
    seconds = {form: d.to_numpy("datetime64[s]").astype(np.int64) for form, d in whole.items()}
    distinct = {each.tobytes(): form for form, each in reversed(seconds.items())}
    return {form: seconds[form] for form in reversed(distinct.values())}


def _moment(label: Any) -> pd.Timestamp:
    """Convert a date, period or duration to a timestamp.

    A time with a zone is converted to UTC, in which no hour comes twice when the clocks change.
    """
    if isinstance(label, datetime.timedelta):
        return pd.Timestamp(0) + label
    moment = label.to_timestamp() if isinstance(label, pd.Period) else pd.Timestamp(label)
    return moment if moment.tz is None else moment.tz_convert(None)


def _by_format(texts: pd.Series, date_format: str) -> pd.Series:
    """Parse the texts with the user's format, and refuse a format that is not valid."""
    try:
        return _parse(texts, date_format)
    except (TypeError, ValueError, re.error) as error:
        raise InputError(f"date_format {date_format!r} is not a format like %d/%m/%Y") from error


def _parse(texts: pd.Series, form: str) -> pd.Series:
    """Parse the texts with a format. A text that does not fit it becomes NaT."""
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)


def _guesses(texts: pd.Series, only_iso: bool) -> dict[str, pd.Series]:
    """Parse the texts as ISO 8601 or, if that fails, with each of the usual formats."""
    iso = _parse(texts.where(texts.str.match(r"\d{4}-\d\d-\d\d")), "ISO8601")
    if only_iso or iso.notna().all():
        return {"ISO8601": iso}
    clock = texts.str.extract(_TIME, expand=False).fillna("0:00")
    time_of_day = _parse("1970-01-01 " + clock, "mixed") - pd.Timestamp(0)
    words = texts.str.replace(_TIME, "", regex=True).map(_normalised)
    return {form: _in_one_century(_parse(words, form), form) + time_of_day for form in _FORMATS}


def _in_one_century(dates: pd.Series, form: str) -> pd.Series:
    """Keep two-digit years together. Python reads the year 68 as 2068, but 69 as 1969."""
    wraps = "%y" in form and dates.dt.year.max() - dates.dt.year.min() > 80
    return dates.where(dates.dt.year < 2040, dates - pd.DateOffset(years=100)) if wraps else dates


def _normalised(text: str) -> str:
    """Rewrite a date as numbers and three-letter names, with single spaces between them.

    The day of the week and endings such as "th" are dropped. A quarter becomes its last month.
    """
    parts = re.findall(r"\d+|[a-z]+", _IGNORED.sub("", text.lower()))
    parts += ["1"] * (parts[1:2] == ["w"] and len(parts) == 3)  # A week stands for its first day.
    if parts[1:2] == ["q"] and parts[-1].isdigit():
        parts = [parts[0], str(3 * int(parts[-1]))]
    return " ".join(part if part.isdigit() else part[:3] for part in parts)
