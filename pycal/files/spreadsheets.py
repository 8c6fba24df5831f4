"""CSV files, workbooks and Parquet files, as people and programs save them."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from pycal._utils.labels import MISSING_WORDS, NUMBER
from pycal.errors import InputError, import_extra
from pycal.logs.columns import find_columns, plain
from pycal.logs.table import FORMULA, Table

MAX_BYTES, MAX_ROWS = 2 * 10**9, 50_000_000
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *COMPRESSED, *WORKBOOKS, ".parquet")
_SEPARATORS = ",;\t|"
_DECIMAL_MARKS = {",": ".", ";": ","}  # what a separator implies
_TITLE_LINES = 100


@dataclass(frozen=True)
class Wanted:
    """The columns to read, as the heading for each name that the `Table` is to use.

    Attributes:
        required: Those that must be there.
        optional: Those that may be.
        numeric: The names of columns with many distinct numbers, which are quicker read as such.
        as_written: Whether to accept a column that has another usual name of an optional one.
    """

    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    numeric: Collection[str] = ()
    as_written: bool = False

    @classmethod
    def named(cls, required: Iterable[str], optional: Iterable[str] = ()) -> "Wanted":
        """Columns whose headings are their names."""
        return cls({name: name for name in required}, {name: name for name in optional})

    def matches(self, headings: Iterable[Any]) -> int:
        """How many of the columns a line names, with the required ones counting most."""
        present = set(map(plain, headings))
        required, optional = (set(map(plain, c.values())) for c in (self.required, self.optional))
        return 10 * len(present & required) + len(present & optional)

    def find(self, headings: Sequence[Any]) -> dict[str, int]:
        """The position of each."""
        return find_columns(headings, self.required, self.optional, self.as_written)


def read_table(source: Path | pd.DataFrame, wanted: Wanted) -> Table:
    """The wanted columns, wherever the header stands, without the rows that are empty."""
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the table", source, wanted)
    else:
        try:
            if source.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"it is past the limit of {MAX_BYTES // 10**9} GB; keep fewer rows"
                )
            suffix = source.suffix.lower()
            readers = dict.fromkeys(WORKBOOKS, _read_workbook) | {".parquet": _read_parquet}
            table = readers.get(suffix, _read_csv)(source, wanted)
        except UnicodeError as error:
            raise InputError(f"{source.name} is not UTF-8 text; save it as CSV UTF-8") from error
        except Exception as error:  # each of pandas' engines has errors of its own
            named = str(error).startswith(source.name)
            raise InputError(str(error) if named else f"{source.name}: {error}") from error
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows")
    return table


def _header_of(path: Path, wanted: Wanted) -> tuple[int, int, str, list[str]]:
    """What is most like a header: its last line, the bytes before it, its separator and cells."""
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        lines = list(islice(io.TextIOWrapper(opened.handle, "utf-8", newline=""), _TITLE_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError
    candidates = []
    for number in range(len(lines)):
        for separator in _SEPARATORS:
            rest = [lines[number].lstrip("\ufeff"), *lines[number + 1 : number + 10]]
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            cells = next(reader, [])
            merit = wanted.matches(cells), sum(map(bool, cells)), -number
            candidates.append((merit, number, reader.line_num, separator, cells))
    if not candidates:
        raise InputError(f"no header line with the columns {', '.join(wanted.required.values())}")
    _, number, height, separator, cells = max(candidates, key=lambda each: each[0])
    return number + height, len("".join(lines[:number]).encode()), separator, cells


def _read_csv(path: Path, wanted: Wanted) -> Table:
    line, offset, separator, headings = _header_of(path, wanted)
    columns, width = wanted.find(headings), len(headings)
    named = max(place for place, heading in enumerate(headings) if heading.strip()) + 1
    # pandas takes 12.345 for a decimal, which is certain only between commas.
    numeric = {columns[name] for name in wanted.numeric if name in columns and separator == ","}
    labelled = [
        place for place in (*columns.values(), *range(named, width + 1)) if place not in numeric
    ]
    blanks = ["", *MISSING_WORDS, *map(str.upper, MISSING_WORDS), "NaN"]
    try:
        with (
            get_handle(path, "rb", compression="infer", is_text=False) as opened,
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            opened.handle.read(offset)
            cells = pd.read_csv(
                opened.handle,
                sep=separator,
                header=None,  # as a row, it keeps pandas from making numbers of the labels
                names=range(width + 1),  # one more, to catch the cells that stick out
                dtype=dict.fromkeys(labelled, "category"),
                na_values={i: [*blanks, headings[i]] for i in range(width) if i not in labelled},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                nrows=MAX_ROWS + 2,
            ).iloc[1:]
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        if found := re.match(r"Expected \d+ fields in line (\d+)", cause):
            cause = f"line {int(found[1]) + line - 1} has too many cells"
        raise InputError(cause) from error
    if len(cells) > MAX_ROWS:
        raise InputError(f"it is past the limit of {MAX_ROWS:,} rows; keep fewer")
    cells.index += line
    table = Table.of(path.name, cells, columns, headings)
    table = replace(table, place="line", decimal_marks=_DECIMAL_MARKS.get(separator, ""))
    for place in range(named, width + 1):
        sticks_out = Table.of(path.name, cells, {"more": place}).rows["more"].notna().to_numpy()
        table.refuse(sticks_out, "this row has more cells than the header; is a comma unquoted?")
    return _without_empty_rows(table, cells)


def _read_workbook(path: Path, wanted: Wanted) -> Table:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, engine="calamine", na_filter=False
    )
    headers = {}
    for name, sheet in sheets.items():
        top = [[cell for cell in row if cell != ""] for row in sheet[:_TITLE_LINES].to_numpy()]
        merits = [(wanted.matches(row), len(row), -number) for number, row in enumerate(top)]
        headers[name] = max(merits, default=(0, 0, 0))
    best, *others = sorted(headers, key=headers.__getitem__, reverse=True)
    if others and headers[others[0]][0] >= 10 * max(len(set(wanted.required.values())) - 1, 1):
        raise InputError(
            f"the sheets {best!r} and {others[0]!r} both hold a log; keep one, or join them"
        )
    header = -headers[best][2]
    headings, cells = sheets[best].iloc[header : header + 1], sheets[best].iloc[header + 1 :]
    cells.index += 1
    return _from_frame(path.name, cells.set_axis(headings.to_numpy().ravel(), axis=1), wanted)


def _read_parquet(path: Path, wanted: Wanted) -> Table:
    import_extra("pyarrow", "parquet")
    return _from_frame(path.name, pd.read_parquet(path), wanted)


def _from_frame(name: str, frame: pd.DataFrame, wanted: Wanted) -> Table:
    if levels := [level for level in frame.index.names if level is not None and level not in frame]:
        frame = frame.reset_index(levels)
    table = Table.of(name, frame, wanted.find(frame.columns))
    # A number that is kept as text may be in any style.
    return _without_empty_rows(replace(table, decimal_marks=""), frame)


def _without_empty_rows(table: Table, frame: pd.DataFrame) -> Table:
    """Nor with those that repeat the header, as where two files were joined."""
    blank = {name: column.isna().to_numpy() for name, column in table.rows.items()}
    empty = np.logical_and.reduce(list(blank.values()))
    heading = ~empty & (len(blank) > 1)
    for name, column in table.rows.items():
        if heading.any() and column.dtype == "category":
            heading &= (column == table.heading(name)).to_numpy()
        else:
            heading &= blank[name]
    if all(name.startswith("state") for name in table.rows):  # each other row is owed a prediction
        others = frame[empty]
        empty[empty] = (others.isna() | (others.astype(object) == "")).all(axis=1).to_numpy()
        if frame.shape[1] <= 1 + (table.place == "line"):  # a lone column's blanks are its cells
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
    return table.take(~(empty | heading)) if empty.any() or heading.any() else table


def write_csv(table: pd.DataFrame, target: Path | TextIO) -> None:
    """Write a CSV file in which no text can be taken for a spreadsheet formula."""
    safe, headings = table.set_axis(range(table.shape[1]), axis=1), list(map(_escape, table))
    texts = list(headings)
    for place in safe.select_dtypes(exclude=["number", "bool"]):
        codes, labels = pd.factorize(safe[place])
        texts += (escaped := [*map(_escape, labels), ""])
        safe[place] = np.array(escaped, dtype=object)[codes]
    # Python quotes a cell for a carriage return only if its lines end with one.
    ending = "\r\n" if any("\r" in text for text in texts) else "\n"
    safe.to_csv(target, index=False, header=headings, lineterminator=ending)


def _escape(label: object) -> str:
    text = str(label)
    return "'" + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
