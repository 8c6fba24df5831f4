"""Some columns of a user's table, with errors that name the place in the user's own words."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycal._utils.labels import NUMBER, Labels, is_missing, merged_spellings, positions
from pycal.errors import InputError

FLAGS = {"true": True, "1": True, "1.0": True, "yes": True, "y": True, "t": True}
FLAGS |= {"false": False, "0": False, "0.0": False, "no": False, "n": False, "f": False, "": False}
MISSING, UNKNOWN = -1, -2
FORMULA = re.compile(r"'*[=+\-@]")
"""How text begins that a spreadsheet would run, or that has been escaped against that."""

_NAMED_IN_ERRORS = ("environment", "episode", "feature", "state", "action", "next_state", "step")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}


class Coded(NamedTuple):
    """A column as numbers into its distinct labels, with `MISSING` for an empty cell."""

    codes: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "Coded":
        """Labels are numbered in order of first appearance.

        A float that is whole becomes an integer, as pandas makes floats of those beside NaN.
        """
        try:
            codes, labels = pd.factorize(column)
        except TypeError as error:
            raise InputError(f"the column {column.name} holds no labels: {error}") from error
        cells = (int(x) if isinstance(x, float) and x.is_integer() else x for x in labels.tolist())
        return cls(codes.astype(np.int32), np.fromiter(cells, object, len(labels)))

    @classmethod
    def empty(cls, length: int) -> "Coded":
        """A column of empty cells."""
        return cls(np.full(length, MISSING, np.int32), np.array([], object))

    def take(self, rows: np.ndarray | slice) -> "Coded":
        """Some of the rows."""
        return Coded(self.codes[rows], self.labels)

    def used(self) -> np.ndarray:
        """The labels that some row has, in order of first appearance."""
        codes = pd.unique(self.codes)
        return self.labels[codes[codes >= 0]]

    def each(self, by_label: Any, blank: Any) -> np.ndarray:
        """Row by row, the entry of `by_label` for its label, or `blank`."""
        return np.append(by_label, [blank])[self.codes]

    def relabelled(self, labels: Sequence[Any]) -> "Coded":
        """With another label for each. Equal ones merge, and `None` is an empty cell."""
        place, distinct = pd.factorize(np.fromiter(labels, object, len(labels)))
        return Coded(self.each(place.astype(np.int32), np.int32(MISSING)), distinct)

    def where(self, chosen: np.ndarray, other: "Coded") -> "Coded":
        """The cells of `other` in the chosen rows, and these elsewhere."""
        shifted = np.where(other.codes < 0, MISSING, other.codes + len(self.labels))
        both = Coded(np.where(chosen, shifted, self.codes), np.append(self.labels, other.labels))
        return both.relabelled(both.labels.tolist())

    def within(self, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, or else `MISSING` or `UNKNOWN`."""
        found = positions(labels, self.labels)
        return self.each(np.where(found < 0, UNKNOWN, found).astype(np.int32), np.int32(MISSING))

    def cells(self) -> np.ndarray:
        """The labels row by row, with `None` for an empty cell."""
        return self.each(self.labels, None)


@dataclass(frozen=True)
class Table:
    """Columns under the names that pycal asked for, indexed by their place in the source.

    Attributes:
        name: What errors call the source.
        rows: The cells. An empty one is missing.
        headings: The user's own heading for each column.
        place: What the index counts: `"line"` or `"row"`.
        decimal_marks: Those that mark decimals even where they could separate thousands.
    """

    name: str
    rows: pd.DataFrame
    headings: Mapping[str, Any] = field(default_factory=dict)
    place: str = "row"
    decimal_marks: str = "."

    @classmethod
    def of(
        cls, name: str, frame: pd.DataFrame, places: Mapping[str, int], headings: Any = None
    ) -> "Table":
        """Some of a frame's columns, with text stripped, and with blank cells as missing."""
        headings = frame.columns if headings is None else headings
        cells = {key: _tidied(frame.iloc[:, place]) for key, place in places.items()}
        rows = pd.DataFrame(cells, frame.index, copy=False)
        return cls(name, rows, {key: headings[place] for key, place in places.items()})

    def __contains__(self, column: str) -> bool:
        return column in self.rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Table":
        """Some of the rows."""
        return replace(self, rows=self.rows.iloc[chosen])

    def heading(self, column: str) -> str:
        """What the user calls a column."""
        return str(self.headings.get(column, column)).strip()

    def coded(self, column: str) -> Coded:
        """A column as labels; all empty if it is absent."""
        return Coded.of(self.rows[column]) if column in self else Coded.empty(len(self))

    def labels(self, column: str) -> Labels:
        """A column's distinct cells, in order of first appearance."""
        return tuple(self.coded(column).labels)

    def with_column(self, column: str, cells: Coded) -> "Table":
        """With other cells in a column."""
        values = pd.Categorical.from_codes(cells.codes, _categories(cells))
        return replace(self, rows=self.rows.assign(**{column: values}))

    def merged(self, column: str) -> "Table":
        """If a column holds numbers, with one spelling of each, and with NA as an empty cell."""
        cells = self.coded(column)
        changes = merged_spellings(cells.labels)
        labels = [changes.get(label, label) for label in cells.labels]
        return self.with_column(column, cells.relabelled(labels)) if changes else self

    def by(self, column: str) -> Iterator[tuple[str, "Table"]]:
        """The rows for each label of a column, in order of first appearance."""
        for label, rows in self.rows.groupby(column, sort=False, observed=True):
            yield label, replace(self, rows=rows)

    def error(self, row: int, cause: str) -> InputError:
        """The error for the row at a position."""
        cells = {name: self.rows[name].iloc[row] for name in _NAMED_IN_ERRORS if name in self}
        named = [f"{self.heading(n)} {shown(c)}" for n, c in cells.items() if not _is_empty(c)]
        where = f"{self.name}, {self.place} {shown(self.rows.index[row])}"
        return InputError(
            f"{where} ({', '.join(named)}): {cause}" if named else f"{where}: {cause}"
        )

    def refuse(self, bad: np.ndarray, cause: str, column: str | None = None) -> None:
        """Raise for the first row marked `bad`. `cause` may say `{column}` and `{cell}`."""
        if bad.any():
            row = int(bad.argmax())
            if column is not None:
                cell = shown(self.rows[column].iloc[row])
                cause = cause.replace("{column}", self.heading(column)).replace("{cell}", cell)
            raise self.error(row, cause)

    def refuse_empty(self, *columns: str) -> None:
        """Refuse an empty cell in those of the columns that are there."""
        for name in filter(self.__contains__, columns):
            self.refuse(self.rows[name].isna().to_numpy(), "the {column} is empty", name)

    def refuse_repeats(self, *columns: str) -> None:
        """Refuse two rows that agree in all of `columns`."""
        repeated = self.rows.duplicated([name for name in columns if name in self]).to_numpy()
        self.refuse(repeated, "this repeats an earlier row")

    def find(self, column: str, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, or -1."""
        return self.coded(column).within(labels).clip(-1)

    def locate(self, column: str, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, which must hold them all."""
        found = self.find(column, labels)
        self.refuse(found < 0, "unknown {column} {cell}", column)
        return found

    def flags(self, column: str) -> np.ndarray:
        """A column of true and false; all false if it is absent."""
        cells = self.coded(column)
        meaning = [FLAGS.get(str(cell).strip().lower()) for cell in cells.labels]
        unclear = cells.each([each is None for each in meaning], False)
        self.refuse(unclear, "{column} must be true, false, 1 or 0; got {cell}", column)
        return cells.each(np.array(meaning, dtype=bool), False)

    def readings(self, column: str) -> np.ndarray:
        """A column of numbers, with NaN for a cell that is empty or says NA. 80% is 80."""
        if self.rows[column].dtype.kind in "iuf":
            values = self.rows[column].to_numpy(float, na_value=np.nan)
            wrong = np.isinf(values)
        else:
            cells = self.coded(column)
            parsed = self.parsed(column, cells)
            blank = np.array([is_missing(label) for label in cells.labels], dtype=bool)
            values, wrong = cells.each(parsed, np.nan), cells.each(np.isnan(parsed) & ~blank, False)
        self.refuse(wrong, "{column} must be a number; got {cell}", column)
        return values

    def numbers(self, column: str, signed: bool = False) -> np.ndarray:
        """Finite numbers, where 80% is 0.8. Unless `signed`, none is below 0 beyond rounding."""
        values = replace(self, decimal_marks=self.decimal_marks + ".").readings(column)
        self.refuse(np.isnan(values), "{column} must be a number; got {cell}", column)
        cells = self.coded(column)
        values = values / cells.each([100 if str(x).endswith("%") else 1 for x in cells.labels], 1)
        if not signed:
            self.refuse(values < -1e-12, "{column} cannot be negative; got {cell}", column)
        return values if signed else values.clip(0)

    def parsed(self, column: str, cells: Coded) -> np.ndarray:
        """The number that each of a column's labels spells, or NaN.

        They may have decimal points or commas, thousands separators, or a percent sign.
        """
        typed = {i: _plain(label) for i, label in enumerate(cells.labels) if isinstance(label, str)}
        marked = {mark: [text for text in typed.values() if mark in text] for mark in ",."}
        grouping = [mark for mark in ",." if marked[mark] and _may_group(marked[mark], mark)]
        # Two marks in one cell, as in 1,234.5 or 1.234.567, leave no doubt.
        certain = [mark for mark in grouping if np.isnan([*map(_number, marked[mark])]).any()]
        doubtful = [mark for mark in grouping if mark not in self.decimal_marks]
        doubtful += [","] if all(marked.values()) else []
        if doubtful and not certain:
            cause = (
                "the mark in {cell} may be for decimals or thousands; write all of {column} with "
                "one decimal mark and no thousands separator"
            )
            suspect = [doubtful[0] in typed.get(i, "") for i in range(len(cells.labels))]
            self.refuse(cells.each(np.array(suspect, bool), False), cause, column)
        if certain:
            typed = {i: text.replace(certain[0], "") for i, text in typed.items()}
        return np.array([_number(typed.get(i, str(x))) for i, x in enumerate(cells.labels)], float)


def shown(cell: Any) -> str:
    """A cell as a message quotes it."""
    if isinstance(cell, datetime.date):
        return str(cell).removesuffix(" 00:00:00")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return repr(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _tidied(column: pd.Series) -> Any:
    """It also undoes the apostrophe with which `write_csv` escapes a formula."""
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:  # 0.7 would become 0.699999988
        codes, values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
        return np.append(values.astype(str).astype(float), np.nan)[codes]
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.PeriodDtype):
        return column.array
    cells = Coded.of(column)
    labels: list[Any] = [x.strip() or None if isinstance(x, str) else x for x in cells.labels]
    escaped = (isinstance(x, str) and x[0] == "'" and FORMULA.match(x) for x in labels)
    labels = [x[1:] if quoted else x for x, quoted in zip(labels, list(escaped), strict=True)]
    if labels != cells.labels.tolist():
        cells = cells.relabelled(labels)
    return pd.Categorical.from_codes(cells.codes, _categories(cells), validate=False)


def _is_empty(cell: Any) -> bool:
    return pd.isna(cell) is True or pd.isna(cell) is np.True_


def _categories(cells: Coded) -> pd.Index:
    return pd.Index(cells.labels, dtype=object, tupleize_cols=False)


def _plain(text: str) -> str:
    """With an ordinary minus, and without spaces or apostrophes between thousands."""
    return re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", text.replace("−", "-"))


def _may_group(texts: list[str], mark: str) -> bool:
    """Whether a mark could separate thousands in all of the texts that have it."""
    other = ",.".replace(mark, "")
    return all(_GROUPED[mark].fullmatch(text.partition(other)[0]) for text in texts)


def _number(text: str) -> float:
    digits = text.replace(",", ".").removesuffix("%").strip()
    if not NUMBER.fullmatch(digits) or np.isinf(value := float(digits)):
        return np.nan
    return value
