"""Reading tables from files as people save them, and writing safe CSV."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from packaging.version import Version
from pandas.io.common import get_handle

from pycal._utils.labels import as_tuple
from pycal._utils.spellings import NUMBER, spelling
from pycal.errors import InputError, import_extra
from pycal.files.workbooks import read_sheets
from pycal.logs.columns import find_columns, plain
from pycal.logs.table import FORMULA, Table

MAX_BYTES, MAX_ROWS = 2 * 10**9, 50_000_000
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *COMPRESSED, *WORKBOOKS, ".parquet")
STATA = ".dta"
OTHER_PROGRAMS = {
    **{".sav": "SPSS", ".sas7bdat": "SAS", ".xpt": "SAS", ".mat": "MATLAB", ".numbers": "Numbers"},
    **{".rds": "R", ".rda": "R", ".rdata": "R", ".feather": "Arrow", ".arrow": "Arrow"},
    **{".json": "JSON", ".jsonl": "JSON", ".pkl": "pickle", ".h5": "HDF5", ".xlsb": "binary Excel"},
}
"""The formats of tables that are not read, by suffix, so that an error can name them."""

_SEPARATORS = ",;\t|"
_DECIMAL_MARKS = {",": ".", ";": ","}  # The separator of the cells implies the decimal mark.
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
# Before version 3.1, pandas may misread the last digit of a float unless it is told otherwise.
_EXACT_FLOATS = (
    {"float_precision": "round_trip"} if Version(pd.__version__) < Version("3.1") else {}
)
_LEAST = {"probability": 0, "occupation": 0, "value": -np.inf, "cost": -np.inf}
_ROWS_AT_ONCE = 50_000
_TITLE_LINES = 100  # The header must be among this many lines at the top.


@dataclass(frozen=True)
class Wanted:
    """The columns to read from a table.

    Attributes:
        required: For each column that must be there, its name in the `Table` and its heading in the
            source.
        optional: The same mapping for the columns that may be absent.
        numeric: The names of the columns with many distinct numbers. Reading these as numbers is
            quicker than reading them as labels.
        as_written: Whether to ignore a column whose heading is a rarer synonym of an absent
            optional column. Otherwise such a column is refused.
        varied: The names of the columns that may have very many distinct labels. Reading these as
            text is quicker than reading them as categories, which pandas sorts.
        remedy: What to tell the user if a required column is missing.
    """

    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    numeric: Collection[str] = ()
    as_written: bool = False
    varied: Collection[str] = ()
    remedy: str = ""

    @classmethod
    def named(cls, required: Iterable[str], optional: Iterable[str] = ()) -> "Wanted":
        """Ask for columns whose headings are the same as their names."""
        return cls({name: name for name in required}, {name: name for name in optional})

    def matches(self, headings: Iterable[Any]) -> int:
        """Score a line as a header: 10 for each required heading, and 1 for each optional one."""
        present = set(map(plain, headings))
        required, optional = (set(map(plain, c.values())) for c in (self.required, self.optional))
        return 10 * len(present & required) + len(present & optional)

    def find(self, headings: Sequence[Any]) -> dict[str, int]:
        """Return the position of each wanted column among these headings, by name."""
        return find_columns(headings, self.required, self.optional, self.as_written, self.remedy)


def read_table(source: Path | pd.DataFrame, wanted: Wanted) -> Table:
    """Read the wanted columns of a file or a pandas table, without the empty rows.

    In a CSV file or a workbook, the header may come after some lines of titles.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame("the table", source, wanted)
    else:
        try:
            if source.stat().st_size > MAX_BYTES:
                limit = f"{MAX_BYTES // 10**9} GB"
                raise InputError(f"it is past the limit of {limit}; keep fewer rows")
            if kind := OTHER_PROGRAMS.get(source.suffix.lower()):
                raise InputError(f"pycal does not read {kind} files; save it as CSV UTF-8")
            readers = dict.fromkeys(WORKBOOKS, _read_workbook)
            readers |= {".parquet": _read_parquet, STATA: _read_stata}
            table = readers.get(source.suffix.lower(), _read_csv)(source, wanted)
        except UnicodeError as error:
            raise InputError(f"{source.name} is not UTF-8 text; save it as CSV UTF-8") from error
        except Exception as error:  # Each of pandas' engines raises errors of its own.
            named = str(error).startswith(source.name)
            raise InputError(str(error) if named else f"{source.name}: {error}") from error
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows")
    return table


def read_folder_table(path: Path, wanted: Wanted) -> Table:
    """Read a folder's table, which may have a number in each row and very many states.

    If any of those numbers is not valid, they are read again as text, for an error to quote.
    """
    if not (numeric := wanted.required.keys() & _LEAST.keys()):
        return read_table(path, wanted)
    wanted = replace(wanted, varied=("state", "next_state", *numeric))
    table = read_table(path, replace(wanted, numeric=numeric))
    valid = all(
        cells.dtype.kind in "if" and (np.isfinite(cells) & (cells >= _LEAST[str(name)])).all()
        for name, cells in table.rows[list(numeric)].items()
    )
    return table if valid or table.decimal_marks != "." else read_table(path, wanted)


def _header_of(path: Path, wanted: Wanted) -> tuple[int, int, str, list[str]]:
    """Find the line of a CSV file that is most like the wanted header.

    Returns:
        The number of the header's last line, the number of bytes before the header, the separator,
        and the headings.
    """
    with get_handle(path, "r", encoding="utf-8", compression="infer") as opened:
        lines = list(islice(opened.handle, _TITLE_LINES))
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
    too_long = InputError(f"it is past the limit of {MAX_ROWS:,} rows; keep fewer")
    if path.stat().st_size > MAX_ROWS and _has_more_lines(path, line + MAX_ROWS):
        raise too_long
    columns, width = wanted.find(headings), len(headings)
    named = max(position for position, heading in enumerate(headings) if heading.strip()) + 1
    # pandas reads 12.345 as a decimal, which is certain only if commas separate the cells.
    numeric = {columns[name] for name in wanted.numeric if name in columns and separator == ","}
    unnamed = range(named, width + 1)
    labelled = {*columns.values(), *unnamed} - numeric
    varied = {columns[name] for name in wanted.varied if name in columns}
    blanks = ["", "NA", "NaN", "nan"]  # With any rarer word, a column is read as text at first.
    line_of = partial(_line_of, path, offset, separator, line)
    try:
        with (
            get_handle(path, "rb", compression="infer", is_text=False) as opened,
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            opened.handle.read(offset)
            cells = pd.read_csv(
                opened.handle,
                sep=separator,
                header=None,  # Read as a row, the header stops labels becoming numbers.
                names=range(width + 1),  # The extra column catches rows with too many cells.
                dtype={i: object if i in varied else "category" for i in labelled},
                na_values={i: [*blanks, headings[i]] for i in range(width) if i not in labelled},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                nrows=MAX_ROWS + 2,
                **_EXACT_FLOATS,
            ).iloc[1:]
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        if found := re.match(r"Expected \d+ fields in line (\d+)", cause):
            cause = f"line {line_of(int(found[1]) + line - 1)} has too many cells"
        elif found := re.match(r"EOF inside string starting at row (\d+)", cause):
            cause = f"line {line_of(int(found[1]) + line)} opens a quote that is never closed"
        raise InputError(cause) from error
    if len(cells) > MAX_ROWS:
        raise too_long
    cells.index += line
    table = Table.of(path.name, cells, columns, headings)
    marks, others = _DECIMAL_MARKS.get(separator, ""), _others(cells, headings[:named], columns)
    table = replace(table, place="line", decimal_marks=marks, others=others, line_of=line_of)
    for position in unnamed:
        overflows = Table.of(path.name, cells, {"more": position}).rows["more"].notna().to_numpy()
        table.refuse(overflows, "this row has more cells than the header; is a comma unquoted?")
    return _without_empty_rows(table, cells)


def _has_more_lines(path: Path, most: int) -> bool:
    """Count the lines of a file, which takes a small part of the time that parsing them does."""
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        blocks = iter(partial(opened.handle.read, 2**20), b"")
        return any(lines > most for lines in accumulate(block.count(b"\n") for block in blocks))


def _line_of(path: Path, offset: int, separator: str, header: int, index: int) -> int:
    """Return the line on which a row starts. pandas counts rows, which may have several lines.

    The rows are indexed onward from `header`, the number of the header's last line. The header
    starts `offset` bytes into the file.
    """
    with (
        suppress(csv.Error, OSError, UnicodeError),
        get_handle(path, "rb", compression="infer", is_text=False) as opened,
    ):
        opened.handle.read(offset)
        with io.TextIOWrapper(opened.handle, "utf-8-sig", newline="") as text:
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
            ends = [reader.line_num for _ in islice(reader, index - header)]
        return header + ends[-1] - ends[0] + 1
    return index


def _read_workbook(path: Path, wanted: Wanted) -> Table:
    """Read the sheet whose header fits best. Refuse a workbook with two sheets that fit."""
    sheets, headers = read_sheets(path), {}
    for name, (sheet, _) in sheets.items():
        top = [[cell for cell in row if cell != ""] for row in sheet[:_TITLE_LINES].to_numpy()]
        merits = [(wanted.matches(row), len(row), -number) for number, row in enumerate(top)]
        headers[name] = max(merits, default=(0, 0, 0))
    best, *others = sorted(headers, key=headers.__getitem__, reverse=True)
    if others and headers[others[0]][0] >= 10 * max(len(set(wanted.required.values())) - 1, 1):
        raise InputError(
            f"the sheets {best!r} and {others[0]!r} both hold a log; keep one, or join them"
        )
    header = -headers[best][2]
    headings = sheets[best].cells.iloc[header : header + 1].to_numpy().ravel()
    cells = sheets[best].below(header, set(wanted.find(list(headings)).values()))
    return _from_frame(path.name, cells.set_axis(headings, axis=1), wanted)


def _read_parquet(path: Path, wanted: Wanted) -> Table:
    import_extra("pyarrow", "parquet")
    # Without nullable types, long integers are rounded to floats in a column with an empty cell.
    return _from_frame(path.name, pd.read_parquet(path, dtype_backend="numpy_nullable"), wanted)


def _read_stata(path: Path, wanted: Wanted) -> Table:
    return _from_frame(path.name, pd.read_stata(path), wanted)


def _from_frame(name: str, frame: pd.DataFrame, wanted: Wanted) -> Table:
    """Take the wanted columns from a pandas table. An index with a name or dates is a column."""
    if frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.rename_axis("index")
    if levels := [level for level in frame.index.names if level is not None and level not in frame]:
        frame = frame.reset_index(levels)
    columns = wanted.find(frame.columns)
    table, others = Table.of(name, frame, columns), _others(frame, list(frame.columns), columns)
    # Nothing here says which decimal mark a number that is stored as text uses.
    return _without_empty_rows(replace(table, decimal_marks="", others=others), frame)


def _others(frame: pd.DataFrame, headings: list[Any], used: Mapping[str, int]) -> pd.DataFrame:
    """Return the columns that were not asked for, except those with no heading and no content."""
    names = {}
    for place, heading in enumerate(headings):
        if place not in used.values():
            name = " ".join(spelling(heading).split())
            if name or not _blank(frame.iloc[:, [place]]).all():
                names[place] = name or f"number {place + 1} (no heading)"
    return frame.iloc[:, list(names)].set_axis(list(names.values()), axis=1)


def _blank(frame: pd.DataFrame) -> np.ndarray:
    """Return whether each row has only empty cells."""
    return (frame.isna() | frame.isin([""])).all(axis=1).to_numpy()


def _without_empty_rows(table: Table, frame: pd.DataFrame) -> Table:
    """Drop the empty rows, and those that repeat the header because two files were joined."""
    blank = {name: column.isna().to_numpy() for name, column in table.rows.items()}
    empty = np.logical_and.reduce(list(blank.values()))
    heading = ~empty & (len(blank) > 1)
    for name, column in table.rows.items():
        if heading.any() and column.dtype == "category":
            heading &= (column == table.heading(name)).to_numpy()
        else:
            heading &= blank[name]
    if all(name.startswith(("state", "period")) for name in table.rows):
        # These are states to predict for. A row with a cell in any other column needs a prediction
        # too, even if its state is empty.
        empty[empty] = _blank(frame[empty])
        if frame.shape[1] <= 1 + (table.place == "line"):
            # In a table of one column a blank line is an empty cell, unless it is at the end.
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
    return table.take(~(empty | heading)) if empty.any() or heading.any() else table


def write_csv(table: pd.DataFrame, target: Path | TextIO) -> None:
    """Write a CSV file in UTF-8, in which no text can be taken for a spreadsheet formula.

    Repeated cells are formatted only once, which makes this much quicker than `to_csv`.
    """
    blank = '""' if table.shape[1] == 1 else ""  # An empty line would not count as a row.
    columns = [_in_blocks(column, blank) for _, column in table.items()]
    with target.open("wb") if isinstance(target, Path) else nullcontext(target) as opened:
        # A stream of text would apply the system's own encoding and line endings, so use its bytes.
        stream: Any = getattr(opened, "buffer", opened)

        def write(rows: Iterable[Iterable[str]]) -> None:
            text = "\n".join(map(",".join, rows)) + "\n"
            stream.write(text if isinstance(stream, io.TextIOBase) else text.encode())

        write([[_escape(heading) or blank for heading in table]])
        for blocks in zip(*columns, strict=True):
            write(zip(*blocks, strict=True))


def _in_blocks(column: pd.Series, blank: str) -> Iterator[list[str]]:
    """Yield a column's cells as text, in blocks of rows. An empty cell becomes `blank`."""
    numeric = column.dtype.kind in "biuf"
    # Numbers may all differ, so only one block of them is held as text at a time.
    span = _ROWS_AT_ONCE if numeric else max(len(column), 1)
    for first in range(0, len(column), span):
        codes, cells = pd.factorize(column.iloc[first : first + span])
        written = map(str if numeric else _escape, as_tuple(cells))
        texts = np.array([*(text or blank for text in written), blank], object)
        for start in range(0, len(codes), _ROWS_AT_ONCE):
            yield texts[codes[start : start + _ROWS_AT_ONCE]].tolist()


def _escape(label: object) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and quote it."""
    text = str(label)
    text = "'" + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
