"""Numbers, lists and ranges as the report writes them, and its tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pycal._utils.words import listed
from pycal.logs.state_columns import StateColumn


def percent(share: float) -> str:
    """Format a share with enough digits that neither it nor its complement rounds to 0."""
    if np.isnan(share):
        return ""
    rare = abs(1 - abs(share)) if abs(share) > 0.99 else abs(share)
    digits = 0 if rare >= 0.0995 or rare < 5e-5 else 1 if rare >= 0.01 else 2
    digits = 1 if 0.99 < abs(share) <= 0.999 else digits
    return f"{round(100 * share, digits) + 0:.{digits}f}%"


def amount(value: float, typical: float) -> str:
    """Format a number with the decimals that give a typical one three significant digits."""
    digits = max(2 - int(np.log10(abs(typical)) // 1), 0) if abs(typical) > 0 else 0
    return f"{round(value, digits) + 0:,.{digits}f}".replace("-", "−")


def is_ordered(column: StateColumn) -> bool:
    """Whether a column is a scale. Two numbers that are not bins are taken as labels."""
    return column.numeric and (column.ends is not None or len(column.values) > 2)


def values_in_words(column: StateColumn, places: np.ndarray) -> str:
    """Word some of a column's values, given by position. On a scale they must be a range."""

    def number(value: float) -> str:  # A small whole number may be a year or a code.
        return format(value + 0, ".12g" if column.ends is None and abs(value) < 1e4 else ",.12g")

    if not is_ordered(column):
        values = column.values[places]
        return listed(map(number, values) if column.numeric else values, "or")
    first, last = places[0], places[-1]
    low, high = column.values[[first, last]]
    if column.ends is not None:
        low, high = column.ends[first, 0], column.ends[last, 1]
    if low == high:
        return number(low)
    if last == len(column.values) - 1:
        return f"{number(low)} or more"
    if first == 0:
        return f"{'at most' if column.ends is None else 'below'} {number(high)}"
    return f"{number(low)} to {number(high)}"


def condition(column: StateColumn, places: np.ndarray) -> str:
    """Say that a column has one of some values, as in `Miles is 5,000 to 9,000`."""
    return f"{column.name} is {values_in_words(column, places)}"


def state_in_words(columns: Sequence[StateColumn], state: int) -> str:
    """Word the state at a position. Of several columns, each is named."""
    values = [values_in_words(each, each.codes[[state]]) for each in columns]
    named = (f"{each.name} {value}" for each, value in zip(columns, values, strict=True))
    return ", ".join(named if len(columns) > 1 else values)


def table(rows: Sequence, columns: Sequence[str], prose: Sequence[int] = ()) -> pd.DataFrame:
    """Make a table of finished text. The columns at the positions `prose` are aligned left."""
    made = pd.DataFrame(rows, columns=columns, dtype=object)
    made.attrs.update(in_users_words=True, prose=[each % len(columns) for each in prose])
    return made
