"""Dates as people write them."""

import datetime
import re

import numpy as np
import pandas as pd

from pycal.data.table import Coded, Table

# These read a date once each run of punctuation is one space, and each name has three letters.
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d"),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%m %y", "%Y m %m", "%G w %V %u"),
)
_PACKED = {8: "%Y%m%d", 6: "%Y%m"}
_TIME = re.compile(r"[T ,]+(\d{1,2}:\d\d.*)$")
_IGNORED = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")


def date_readings(table: Table, cells: Coded, date_format: str | None) -> dict[str, np.ndarray]:
    """Each way in which all labels of the step column read as dates, in seconds, by its format.

    There is none if they are plain numbers. There are two where day and month could be swapped.
    """
    labels = pd.Series(cells.labels, dtype=object)
    typed = labels.map(lambda each: isinstance(each, datetime.date | pd.Period | np.datetime64))
    known = pd.to_datetime(labels.where(typed).map(_moment, na_action="ignore"))
    texts = labels[~typed.astype(bool)].map(str)
    if date_format is not None:
        readings = {date_format: _parse(texts, date_format)}
    elif texts.str.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?").all() and len(texts):
        readings = {form: _parse(texts[texts.str.len() == n], form) for n, form in _PACKED.items()}
    elif not typed.any() and pd.to_numeric(texts, errors="coerce").notna().mean() > 0.5:
        return {}
    else:
        readings = _guesses(texts)
    readings = {form: known.fillna(dates) for form, dates in readings.items()}
    unread = min((dates.isna().to_numpy() for dates in readings.values()), key=np.sum)
    cause = (
        "{column} must hold whole numbers, or dates in one spelling; got {cell}. For an unusual "
        "spelling, give date_format (--date-format), such as %d.%m.%Y"
    )
    table.refuse(cells.each(unread, False), cause, "step")
    whole = {
        form: dates for form, dates in readings.items() if dates.notna().sum() == (~unread).sum()
    }
    seconds = {form: d.to_numpy("datetime64[s]").astype(np.int64) for form, d in whole.items()}
    distinct = {each.tobytes(): form for form, each in reversed(seconds.items())}
    return {form: seconds[form] for form in reversed(distinct.values())}


def _moment(label: datetime.date) -> pd.Timestamp:
    """By the clock on the wall, so that summer time moves no midnight."""
    moment = label.to_timestamp() if isinstance(label, pd.Period) else pd.Timestamp(label)
    return moment.tz_localize(None)


def _parse(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)


def _guesses(texts: pd.Series) -> dict[str, pd.Series]:
    iso = _parse(texts.where(texts.str.match(r"\d{4}-\d\d-\d\d")), "ISO8601")
    if iso.notna().all():
        return {"ISO8601": iso}
    clock = texts.str.extract(_TIME, expand=False).fillna("0:00")
    time_of_day = _parse("1970-01-01 " + clock, "mixed") - pd.Timestamp(0)
    words = texts.str.replace(_TIME, "", regex=True).map(_words)
    return {form: _parse(words, form) + time_of_day for form in _FORMATS}


def _words(text: str) -> str:
    parts = re.findall(r"\d+|[a-z]+", _IGNORED.sub("", text.lower()))
    parts += ["1"] * (parts[1:2] == ["w"] and len(parts) == 3)  # a week begins on its day 1
    return " ".join(part if part.isdigit() else part[:3] for part in parts)
