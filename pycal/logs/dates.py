"""Reading dates in the many ways that people write them."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.spellings import spelling
from pycal.errors import InputError

NO_DATES, EXCEL_DATES = "none", "excel"
"""The values of `date_format` for steps that are plain numbers, and for Excel's serial dates."""

RARE_FORMAT = "%y %b %d"
"""This format gives way in a tie, as 01-Feb-03 nearly always has the day first."""

Readings = dict[str, np.ndarray]
"""For each format, the time of each label in microseconds, or NaT where the label does not fit."""

# These formats apply to a date that `_normalised` has rewritten.
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d", RARE_FORMAT),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%m %y", "%Y m %m", "%G w %V %u"),
)
_FORMATS_WITHOUT_YEAR = ("%m %d", "%d %m", "%b %d", "%d %b")
# A packed date has digits and no separators, such as 20240131. A short one has no century, so it
# could as well be a plain number.
_PACKED = ("%Y%m%d", "%Y%m", "%d%m%Y", "%m%d%Y", "%m%Y", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
_SHORT_PACKED = ("%y%m%d", "%d%m%y", "%m%d%y", "%m%y", "%y%m", "%m%d", "%d%m")
_EXCEL_ORIGIN = pd.Timestamp("1899-12-30")
_SERIAL_DATES = 20_000, 60_000  # Excel's numbers for the years from 1954 to 2064
_LIKELY_YEARS = 1700, 2200
_UNIT = "datetime64[us]"
_TYPED = datetime.date, datetime.timedelta, pd.Period, np.datetime64
_TIME = re.compile(r"(?:^|[T ,]+)(\d{1,2}:\d\d.*)$")
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


def date_readings(labels: np.ndarray, date_format: str | None = None) -> Readings:
    """Return each way of reading the labels of a column as dates.

    The result is empty if the labels are plain numbers. It has several entries where, say, day and
    month could be swapped.
    """
    cells = pd.Series(labels, dtype=object)
    typed = cells.map(lambda each: isinstance(each, _TYPED)).to_numpy(bool)
    texts = _texts(cells[~typed])
    if date_format == NO_DATES:
        return {}
    if date_format is not None:
        readings = {date_format: _by_format(texts, date_format)}
    elif not typed.any() and pd.to_numeric(texts, errors="coerce").notna().mean() > 0.5:
        return _packed(texts, _PACKED)
    else:
        # A spreadsheet swaps day and month in the cells that it converts, and leaves the others.
        readings = _guesses(texts, only_iso=bool(typed.any()))
    known = pd.to_datetime(cells[typed].map(_moment)).reindex(cells.index).to_numpy(_UNIT)
    return {
        form: np.where(typed, known, dates.reindex(cells.index).to_numpy(_UNIT))
        for form, dates in readings.items()
    }


def short_packed_readings(labels: np.ndarray) -> Readings:
    """Return each way of reading whole numbers as dates with no century or no year, as in 0119."""
    texts = _texts(pd.Series(labels, dtype=object))
    return {} if texts.str.fullmatch(r"(19|20)\d\d").all() else _packed(texts, _SHORT_PACKED)


def may_lack_year(labels: np.ndarray, date_format: str | None) -> bool:
    """Return whether the labels may be days without a year, as `Dec 30` may."""
    if date_format is not None:
        return date_format != EXCEL_DATES and not re.search("%[YyGcx]|ISO8601|mixed", date_format)
    if not all(isinstance(label, str) for label in labels):
        return False

    def fit(texts: np.ndarray) -> bool:
        in_leap_year = _words(pd.Series(texts, dtype=object)) + " 2000"
        forms = (f"{form} %Y" for form in _FORMATS_WITHOUT_YEAR)
        return any(_parse(in_leap_year, form).notna().all() for form in forms)

    return fit(labels[:1]) and fit(labels)  # The first label alone usually settles it.


def serial_date_hint(numbers: np.ndarray) -> str:
    """Return a sentence to add to an error if the numbers may be Excel's dates, or else nothing."""
    low, high = _SERIAL_DATES
    if not len(numbers) or not ((low <= numbers) & (numbers <= high)).all():
        return ""
    day = _EXCEL_ORIGIN + pd.Timedelta(days=int(numbers[0]))
    return (
        f". These may be Excel's serial dates, in which {int(numbers[0])} is {day:%Y-%m-%d}. If "
        f"so, format the cells as dates, or give date_format (--date-format) as {EXCEL_DATES}"
    )


def _texts(cells: pd.Series) -> pd.Series:
    """Return the cells as text, in which a whole number has no trailing `.0`."""
    return cells.map(spelling).astype(object)


def _packed(texts: pd.Series, forms: tuple[str, ...]) -> Readings:
    """Return the readings of whole numbers in those packed formats that fit them all."""
    readings: Readings = {}
    if not texts.str.fullmatch(r"\d{3,14}").all():
        return readings
    for form in forms:
        # A leading zero is lost wherever the date has been taken for a number.
        if texts.str.len().between(_width(form) - 1, _width(form)).all():
            dates = _in_one_century(_by_format(texts, form), form)
            counting = form == "%m%Y" and dates.dt.month.nunique() == 1  # as in 12019, 12020
            if dates.dt.year.between(1900, 2099).all() and not counting:
                readings[form] = dates.to_numpy(_UNIT)
    return readings


def _width(form: str) -> int:
    """Return the number of digits in a packed format, or 0 if the format is not packed."""
    return len(form) + 2 * form.count("%Y") if re.fullmatch("(%[YymdHMS])+", form) else 0


def _moment(label: Any) -> pd.Timestamp:
    """Convert a date, period or duration to a timestamp.

    A time with a zone is converted to UTC, in which no hour comes twice when the clocks change.
    """
    if isinstance(label, datetime.timedelta):
        return pd.Timestamp(0) + label
    moment = label.to_timestamp() if isinstance(label, pd.Period) else pd.Timestamp(label)
    return moment if moment.tz is None else moment.tz_convert(None)


def _by_format(texts: pd.Series, date_format: str) -> pd.Series:
    """Parse the texts with one format, and refuse a format that is not valid."""
    if date_format == EXCEL_DATES:
        days = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
        seconds = (days.where(days.between(0, 100_000)) * 86_400).round(3)
        return _EXCEL_ORIGIN + pd.to_timedelta(seconds, "s")
    try:
        return _parse(texts.str.zfill(_width(date_format)), date_format)
    except (TypeError, ValueError, re.error) as error:
        raise InputError(f"date_format {date_format!r} is not a format like %d/%m/%Y") from error


def _parse(texts: pd.Series, form: str) -> pd.Series:
    """Parse the texts with a format. A text that does not fit it becomes NaT."""
    in_utc = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    return in_utc.dt.tz_localize(None).astype(_UNIT)


def _guesses(texts: pd.Series, only_iso: bool) -> dict[str, pd.Series]:
    """Parse the texts as ISO 8601 or, if that fails, with each of the usual formats."""
    iso = _parse(texts.where(texts.str.match(r"\d{4}-\d\d-\d\d|\d{8}T")), "ISO8601")
    if only_iso or iso.notna().all():
        return {"ISO8601": iso}
    clock = texts.str.extract(_TIME, expand=False).fillna("0:00")
    time_of_day = _parse("1970-01-01 " + clock, "mixed") - np.datetime64(0, "us")
    words = _words(texts)
    days = {form: _in_one_century(_parse(words, form), form) for form in _FORMATS}
    return {
        form: each.where(each.dt.year.between(*_LIKELY_YEARS)) + time_of_day
        for form, each in days.items()
    }


def _in_one_century(dates: pd.Series, form: str) -> pd.Series:
    """Keep two-digit years together. Python reads the year 68 as 2068, but 69 as 1969."""
    wraps = "%y" in form and dates.dt.year.max() - dates.dt.year.min() > 80
    return dates.where(dates.dt.year < 2040, dates - pd.DateOffset(years=100)) if wraps else dates


def _words(texts: pd.Series) -> pd.Series:
    """Return the dates without their time of day, and rewritten by `_normalised`."""
    return texts.str.replace(_TIME, "", regex=True).map(_normalised)


def _normalised(text: str) -> str:
    """Rewrite a date as numbers and three-letter names, with single spaces between them.

    The day of the week and endings such as "th" are dropped. A quarter becomes its last month.
    """
    parts = re.findall(r"\d+|[a-z]+", _IGNORED.sub("", text.lower()))
    parts += ["1"] * (parts[1:2] == ["w"] and len(parts) == 3)  # A week stands for its first day.
    if parts[1:2] == ["q"] and parts[-1].isdigit():
        parts = [parts[0], str(3 * int(parts[-1]))]
    return " ".join(part if part.isdigit() else part[:3] for part in parts)
