"""Reading a column of costs as people save it, with currency signs and accountants' negatives."""

import re
from typing import Any

import numpy as np

from pycal.logs.table import Table

_CODES = "AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|KRW|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
_SIGN = rf"[A-Z]{{0,2}}[$£¥￥\u20a0-\u20c0]|{_CODES}|kr\.?|zł|Kč|Ft"
_CURRENCY = re.compile(rf"^([-+−(]?)\s*({_SIGN})\s*|\s*({_SIGN})(\)?)$")
_NEGATIVE = re.compile(r"\(\s*(\d[^()]*?)\s*\)|(\d.*\d|\d)-")


def read_amounts(table: Table, column: str = "cost") -> np.ndarray:
    """Read a column of costs. An empty cell, or any cell of an absent column, is NaN.

    `(12.50)` and `12.50-` are negative. A dash beside a currency sign is 0, as spreadsheets show
    it, and 80% is 0.8. A column with two currencies is refused.
    """
    if column not in table:
        return np.full(len(table), np.nan)
    if table.rows[column].dtype.kind in "iuf":
        return table.readings(column)
    cells = table.coded(column)
    parts = list(map(_split, cells.labels))
    first = next((currency for _, currency in parts if currency), "")
    other = np.array([currency not in ("", first) for _, currency in parts], bool)
    cause = f"{{column}} has {{cell}} among amounts in {first}; write them all in one currency"
    table.refuse(cells.each(other, False), cause, column)
    values = table.with_column(column, cells.relabelled([x for x, _ in parts])).readings(column)
    return values / cells.each([100 if str(x).endswith("%") else 1 for x, _ in parts], 1)


def _split(cell: Any) -> tuple[Any, str]:
    """Return a cell's amount, with any minus in front, and its currency."""
    if not isinstance(cell, str):
        return cell, ""
    amount, currency = cell.strip(), ""
    if found := _CURRENCY.search(amount):
        amount, currency = _CURRENCY.sub(r"\1\4", amount, count=1), found[2] or found[3]
        amount = "0" if amount in ("-", "–") else amount
    if found := _NEGATIVE.fullmatch(amount):
        amount = f"-{found[1] or found[2]}"
    return amount or None, currency
