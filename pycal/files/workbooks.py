"""Reading the cells of a workbook's sheets, with their errors and their merged ranges."""

import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from pycal.errors import InputError


class Sheet(NamedTuple):
    """One sheet of a workbook.

    Attributes:
        cells: Every cell from A1 onward. An empty cell is `""`, and an error cell is its text.
        merged: The first and the last cell of each merged range, as (row, column) from 0.
    """

    cells: pd.DataFrame
    merged: list[tuple[tuple[int, int], tuple[int, int]]]

    def below(self, header: int, needed: set[int]) -> pd.DataFrame:
        """Return the rows below the header, indexed by the numbers that the sheet shows.

        Cells that are merged down a column all get their value. Cells that are merged across
        columns are refused if any of those columns is `needed`.
        """
        cells = self.cells.to_numpy(copy=True)
        for (top, left), (bottom, right) in self.merged:
            if header < top < len(cells) and left < cells.shape[1] and cells[top, left] != "":
                if left < right and needed.intersection(range(left, right + 1)):
                    raise InputError(
                        f"row {top + 1} has cells that are merged across columns; unmerge them, "
                        "and give each its own value"
                    )
                cells[top : bottom + 1, left] = cells[top, left]
        return pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object).iloc[header + 1 :]


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Return the sheets of a workbook by name, without those that hold only a chart."""
    with_merged = path.suffix.lower() != ".ods"  # For that format calamine cannot list them.
    sheets = {}
    with CalamineWorkbook.from_path(path) as book:
        for each in book.sheets_metadata:
            if each.typ == SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_name(each.name, load_merged_cells=with_merged)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                cells = pd.DataFrame([list(map(_cell, row)) for row in rows], dtype=object)
                sheets[each.name] = Sheet(cells, sheet.merged_cell_ranges if with_merged else [])
    return sheets


def _cell(value: Any) -> Any:
    """Turn an error into its text, and a date into a time at midnight."""
    if isinstance(value, CellError):
        return value.value
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return value
