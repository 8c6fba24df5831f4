"""CSV files as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from pycal.data.demonstrations import FLAGS
from pycal.data.labels import Labels, find_columns, plain, positions
from pycal.errors import InputError

MAX_BYTES = 2 * 10**9
_SEPARATORS = ",;\t|"
_TITLE_LINES = 100
_LABELS = ("environment", "episode", "feature", "state", "action", "next_state")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FORMULA = re.compile(r"'*[=+\-@]")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file, as categories of text, indexed by line number."""

    name: str
    separator: str
    rows: pd.DataFrame

    def __contains__(self, column: str) -> bool:
        return column in self.rows

    def take(self, chosen: np.ndarray) -> "Table":
        """Some of the rows."""
        return Table(self.name, self.separator, self.rows.iloc[chosen])

    def labels(self, column: str) -> tuple[str, ...]:
        """A column's distinct cells, in order of first appearance."""
        return tuple(self.rows[column].dropna().unique())

    def by(self, column: str) -> Iterator[tuple[str, "Table"]]:
        """The rows for each label of a column, in order of first appearance."""
        for label, rows in self.rows.groupby(column, sort=False, observed=True):
            yield label, Table(self.name, self.separator, rows)

    def refuse(self, bad: np.ndarray, cause: str, column: str | None = None) -> None:
        """Raise for the first row marked `bad`. Its cell of `column` replaces the braces."""
        if bad.any():
            row = self.rows.iloc[int(bad.argmax())].dropna()
            named = [f"{name} {row[name]!r}" for name in (*_LABELS, "step") if name in row]
            cause = cause.format(repr(row.get(column, "")))
            raise InputError(f"{self.name}, line {row.name} ({', '.join(named)}): {cause}")

    def refuse_repeats(self, *columns: str) -> None:
        """Refuse two rows that agree in all of `columns`."""
        repeated = self.rows.duplicated([name for name in columns if name in self]).to_numpy()
        self.refuse(repeated, "this repeats an earlier row")

    def find(self, column: str, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, or -1."""
        cells = self.rows[column].cat
        found = np.append(positions(labels, cells.categories.tolist()), -1)
        return found.astype(np.int32)[cells.codes]

    def locate(self, column: str, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, which must hold them all."""
        found = self.find(column, labels)
        self.refuse(found < 0, f"unknown {column} {{}}", column)
        return found

    def flags(self, column: str) -> np.ndarray:
        """A column of true and false; all false if it is absent."""
        if column not in self:
            return np.zeros(len(self.rows), dtype=bool)
        cells = self.rows[column].cat
        meaning = [FLAGS.get(cell.lower()) for cell in cells.categories] + [False]
        unclear = np.array([each is None for each in meaning])[cells.codes]
        self.refuse(unclear, f"{column} must be true, false, 1 or 0; got {{}}", column)
        return np.array(meaning, dtype=bool)[cells.codes]

    def numbers(self, column: str, signed: bool = False) -> np.ndarray:
        """A column of finite numbers, with decimal points or commas, or as percentages."""
        cells = self.rows[column].cat
        texts, codes = cells.categories.tolist(), cells.codes.to_numpy()
        comma = np.array(["," in text for text in texts])
        if comma.any():
            grouped = np.array([bool(_GROUPED.fullmatch(text)) for text in texts])
            if any("." in text for text in texts) or (
                self.separator != ";" and grouped[comma].all()
            ):
                cause = (
                    "the comma in {} may mark decimals or thousands; write the whole column with "
                    "one decimal mark and no thousands separator"
                )
                self.refuse(comma[codes], cause, column)
        values = np.array([_number(text) for text in texts])[codes]
        self.refuse(~np.isfinite(values), f"{column} must be a number; got {{}}", column)
        if not signed:
            self.refuse(values < 0, f"{column} cannot be negative; got {{}}", column)
        return values


def _number(text: str) -> float:
    digits = text.replace(",", ".").replace("−", "-").removesuffix("%").strip()
    if not _NUMBER.fullmatch(digits):
        return np.nan
    return float(digits) / 100 if text.endswith("%") else float(digits)


def read_csv(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), may_be_blank: str = ""
) -> Table:
    """Read the named columns, wherever the header stands and whatever separates the cells."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES // 10**9} GB; keep fewer rows")
        line, separator, headings = _find_header(path, required)
        columns = find_columns(headings, required, optional)
        with path.open("rb") as file:  # given a path, pandas reads categories twice as slowly
            cells = _read_cells(file, line, separator, len(headings))
    except UnicodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from error
    except (InputError, OSError, csv.Error) as error:
        raise InputError(f"{path.name}: {error}") from error

    rows = pd.DataFrame({name: _tidy(cells[place]) for name, place in columns.items()}, copy=False)
    table = Table(path.name, separator, rows)
    named = max(place for place, heading in enumerate(headings) if heading.strip()) + 1
    for place in range(named, cells.shape[1]):
        cause = "this row has more cells than the header; is there an unquoted decimal comma?"
        table.refuse(_tidy(cells[place]).notna().to_numpy(), cause)
    blank = rows.isna()
    if blank.any(axis=None):
        filled = ~blank.all(axis=1).to_numpy()
        for name in rows.columns.difference([may_be_blank, "terminated"]):
            table.refuse(blank[name].to_numpy() & filled, f"the {name} is empty")
        table = table.take(filled)
    if table.rows.empty:
        raise InputError(f"{path.name} has a header but no rows")
    return table


def _find_header(path: Path, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line, separator and cells that name the most of the required columns."""
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, _TITLE_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError
    wanted = {plain(name) for name in required}
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
    ]

    def matches(candidate: tuple[int, str, list[str]]) -> int:
        return len(wanted & set(map(plain, candidate[2])))

    if not candidates or not matches(best := max(candidates, key=matches)):
        raise InputError(f"no header line with the columns {', '.join(required)}")
    return best


def _read_cells(file: BinaryIO, header: int, separator: str, width: int) -> pd.DataFrame:
    """The cells below the header, and one more column to catch those that stick out."""
    try:
        cells = pd.read_csv(
            file,
            encoding="utf-8-sig",
            sep=separator,
            skiprows=header,  # the header stays, or pandas would take a long first row for an index
            header=None,
            names=range(width + 1),
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        cause = re.sub(r"Expected \d+ fields in (line \d+).*", r"\1 has too many cells", cause)
        raise InputError(cause) from error
    cells.index += header + 1
    return cells.iloc[1:]


def _tidy(column: pd.Series) -> pd.Series:
    """Strip the cells, undo the escape of `write_csv`, and make empty cells missing."""
    texts = column.cat.categories.tolist()
    tidy = [text.strip() for text in texts]
    tidy = [text[1:] if text[:1] == "'" and _FORMULA.match(text) else text for text in tidy]
    if tidy == texts and "" not in tidy:
        return column
    codes, labels = pd.factorize(np.array([text or None for text in tidy] + [None], dtype=object))
    return pd.Series(pd.Categorical.from_codes(codes[column.cat.codes], labels), column.index)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file in which no text can be taken for a spreadsheet formula."""
    safe, texts = {}, []
    for name in table.select_dtypes(exclude=["number", "bool"]):
        codes, labels = pd.factorize(table[name])
        texts.append([*map(_escape, labels), ""])
        safe[name] = np.array(texts[-1], dtype=object)[codes]
    # Python quotes a cell for a carriage return only if its lines end with one.
    bare = any("\r" in label for labels in texts for label in labels)
    table.assign(**safe).to_csv(path, index=False, lineterminator="\r\n" if bare else "\n")


def _escape(label: object) -> str:
    text = str(label)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
