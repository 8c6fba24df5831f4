"""Columns of a user's table, read as labels, numbers or truth values.

A log has many rows but few distinct cells, so a column is held as `Coded`, and work such as parsing
is done once for each distinct cell. A `Table` holds the columns that were asked for. It remembers
where they came from, so that an error can name the user's own file, line and heading.
"""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycal._utils.labels import Labels, positions
from pycal._utils.spellings import NUMBER, TRUTH_WORDS, Changes, may_be_missing, merged_spellings
from pycal.errors import InputError

MISSING, UNKNOWN = -1, -2
FORMULA = re.compile(r"'*[=+\-@]")
"""Matches the start of text that a spreadsheet would run as a formula, escaped or not."""

_NAMED_IN_ERRORS = (
    *("environment", "episode", "feature", "period"),
    *("state", "action", "next_state", "step"),
)
_EXACT = 2**53  # Floats hold every whole number below this.
_ROUNDED = re.compile(r"-?\d([.,]\d{1,9})?E\+(1[1-9]|[2-9]\d)")  # as spreadsheets show long ids
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}


class Coded(NamedTuple):
    """A column that is stored as its distinct labels and an integer code for each row.

    The cells "low", "high", (empty), "low" have the labels ["low", "high"] and the codes [0, 1,
    MISSING, 0].

    Attributes:
        codes: For each row, the position of its label in `labels`, or `MISSING` if it is empty.
        labels: The distinct labels, as an array of objects.
    """

    codes: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "Coded":
        """Encode a pandas column. Its labels are numbered in order of first appearance.

        A whole float becomes an integer, because pandas turns a column of integers into floats if
        it has an empty cell. One that is too large to be exact stays a float.
        """
        try:
            codes, labels = pd.factorize(column)
        except TypeError as error:
            raise InputError(f"cannot read {column.name} as labels: {error}") from error
        cells = map(_whole, labels.tolist())
        return cls(codes.astype(np.int32), np.fromiter(cells, object, len(labels)))

    @classmethod
    def empty(cls, length: int) -> "Coded":
        """Return a column of `length` empty cells."""
        return cls(np.full(length, MISSING, np.int32), np.array([], object))

    def take(self, rows: np.ndarray | slice) -> "Coded":
        """Return the rows that `rows` selects. Labels that no longer occur are kept."""
        return Coded(self.codes[rows], self.labels)

    def used(self) -> np.ndarray:
        """Return the labels that occur in some row, in order of first appearance."""
        codes = pd.unique(self.codes)
        return self.labels[codes[codes >= 0]]

    def each(self, by_label: Any, blank: Any) -> np.ndarray:
        """Expand one value for each label into one for each row. An empty cell gets `blank`."""
        return np.append(by_label, [blank])[self.codes]

    def relabelled(self, labels: Sequence[Any]) -> "Coded":
        """Return a copy with a new label in place of each old one.

        Labels that become equal are merged, and a label that becomes `None` leaves empty cells.
        """
        codes, distinct = pd.factorize(np.fromiter(labels, object, len(labels)))
        return Coded(self.each(codes.astype(np.int32), np.int32(MISSING)), distinct)

    def respelt(self, changes: Mapping) -> "Coded":
        """Return a copy in which the labels that are keys of `changes` are replaced."""
        return self.relabelled([changes.get(label, label) for label in self.labels])

    def where(self, chosen: np.ndarray, other: "Coded") -> "Coded":
        """Return a column with the cells of `other` in the chosen rows, and these elsewhere."""
        shifted = np.where(other.codes < 0, MISSING, other.codes + len(self.labels))
        both = Coded(np.where(chosen, shifted, self.codes), np.append(self.labels, other.labels))
        return both.relabelled(both.labels.tolist())

    def within(self, labels: Labels) -> np.ndarray:
        """Return each cell's position in `labels`.

        An empty cell gives `MISSING`, and a cell that is not among the labels gives `UNKNOWN`.
        """
        found = positions(labels, self.labels)
        return self.each(np.where(found < 0, UNKNOWN, found).astype(np.int32), np.int32(MISSING))

    def cells(self) -> np.ndarray:
        """Return the label of each row, with `None` for an empty cell."""
        return self.each(self.labels, None)

    def categorical(self) -> pd.Categorical:
        """Return the column as a pandas categorical."""
        categories = pd.Index(self.labels, dtype=object, tupleize_cols=False)
        return pd.Categorical.from_codes(self.codes, categories, validate=False)


@dataclass(frozen=True)
class Table:
    """The columns that pycal asked for, under its own names, such as `state` and `action`.

    Attributes:
        name: What error messages call the source, such as the name of a file.
        rows: The cells, indexed by their line or row in the source. An empty cell is NA.
        headings: The user's own heading for each column.
        place: The word for what the index counts, either `"line"` or `"row"`.
        decimal_marks: The marks that are read as decimal marks in an ambiguous number such as
            1.234, where they could also separate thousands.
        others: The source's remaining columns, under their own headings, with the same rows.
        line_of: For a CSV file, a function from the index of a row to its first line. The two
            differ after a cell that holds a line break.
        real: Labels that the user has named elsewhere, which are never taken for missing values.
    """

    name: str
    rows: pd.DataFrame
    headings: Mapping[str, Any] = field(default_factory=dict)
    place: str = "row"
    decimal_marks: str = "."
    others: pd.DataFrame | None = None
    line_of: Callable[[int], int] | None = None
    real: Labels = ()
    _coded: dict[str, Coded] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls, name: str, frame: pd.DataFrame, places: Mapping[str, int], headings: Any = None
    ) -> "Table":
        """Take the columns of a frame at the positions `places`, and tidy their cells.

        `headings` gives the user's headings, where they are not those of the frame.
        """
        headings = frame.columns if headings is None else headings
        cells = {key: _tidied(frame.iloc[:, i]) for key, i in places.items()}
        rows = pd.DataFrame(cells, frame.index, copy=False)
        return cls(name, rows, {key: headings[i] for key, i in places.items()})

    def __contains__(self, column: str) -> bool:
        return column in self.rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Table":
        """Return the rows that `chosen` selects."""
        others = None if self.others is None else self.others.iloc[chosen]
        return replace(self, rows=self.rows.iloc[chosen], others=others)

    def heading(self, column: str) -> str:
        """Return the user's heading for a column."""
        return str(self.headings.get(column, column)).strip()

    def coded(self, column: str) -> Coded:
        """Return a column as codes and labels. An absent column has only empty cells."""
        if column not in self:
            return Coded.empty(len(self))
        if column not in self._coded:
            self._coded[column] = Coded.of(self.rows[column])
        return self._coded[column]

    def labels(self, column: str) -> Labels:
        """Return the distinct cells of a column, in order of first appearance."""
        return tuple(self.coded(column).labels)

    def with_column(self, column: str, cells: Coded) -> "Table":
        """Return a copy in which a column holds these cells."""
        return replace(self, rows=self.rows.assign(**{column: cells.categorical()}))

    def respellings(self, column: str, known: Labels = ()) -> Changes:
        """Return `merged_spellings` for a column, in which the `known` labels are real."""
        labels = self.labels(column)
        return merged_spellings(labels, [*known, *(each for each in self.real if each in labels)])

    def respelt(self, column: str, changes: Changes) -> "Table":
        """Return a copy in which the labels of a column are replaced as `changes` says."""
        return self.with_column(column, self.coded(column).respelt(changes)) if changes else self

    def by(self, column: str) -> Iterator[tuple[str, "Table"]]:
        """Yield each label of a column with the rows that have it, in order of first appearance."""
        for label, rows in self.rows.groupby(column, sort=False, observed=True):
            yield label, replace(self, rows=rows, others=None)

    def error(self, row: int, cause: str) -> InputError:
        """Return an error that names the row at this position, and quotes its labels."""
        cells = self.rows.iloc[[row]].filter(_NAMED_IN_ERRORS).dropna(axis=1)
        named = ", ".join(f"{self.heading(name)} {shown(cells[name].iloc[0])}" for name in cells)
        index = self.rows.index[row]
        where = f"{self.name}, {self.place} {self.line_of(index) if self.line_of else shown(index)}"
        return InputError(f"{where} ({named}): {cause}" if named else f"{where}: {cause}")

    def refuse(self, bad: np.ndarray, cause: str, column: str | None = None) -> None:
        """Raise an `InputError` for the first row marked `bad`, if there is one.

        In the message `cause`, the heading of `column` replaces `{column}`, and the bad row's cell
        replaces `{cell}`.
        """
        if bad.any():
            row = int(bad.argmax())
            if column is not None:
                cell = shown(self.rows[column].iloc[row])
                cause = cause.replace("{column}", self.heading(column)).replace("{cell}", cell)
            raise self.error(row, cause)

    def refuse_empty(self, *columns: str) -> None:
        """Refuse an empty cell in any of these columns. Absent columns are passed over."""
        for name in filter(self.__contains__, columns):
            self.refuse(self.rows[name].isna().to_numpy(), "the {column} is empty", name)

    def refuse_missing(self, column: str, changes: Changes) -> None:
        """Refuse a cell that `changes` takes for a missing value."""
        cells = self.coded(column)
        missing = [changes.get(label, label) is None for label in cells.labels]
        cause = (
            "the {column} is {cell}, which stands for a missing value. Fill it in; or, if it is a "
            "real name, rename it or set as_written to true"
        )
        self.refuse(cells.each(np.array(missing, bool), False), cause, column)

    def refuse_rounded(self, column: str) -> None:
        """Refuse a label that has lost its last digits, as different labels may have merged."""
        cells = self.coded(column)
        rounded = [
            _EXACT <= abs(label) < np.inf
            if isinstance(label, float)
            else isinstance(label, str) and bool(_ROUNDED.fullmatch(label))
            for label in cells.labels
        ]
        cause = (
            "the {column} {cell} has lost its last digits, so different ones may have merged. Keep "
            "long numbers as text, from their source onward"
        )
        self.refuse(cells.each(np.array(rounded, bool), False), cause, column)

    def refuse_repeats(self, *columns: str) -> None:
        """Refuse two rows that agree in all of `columns`."""
        repeated = self.rows.duplicated([name for name in columns if name in self]).to_numpy()
        self.refuse(repeated, "this repeats an earlier row")

    def locate(self, column: str, labels: Labels) -> np.ndarray:
        """Return each cell's position in `labels`, and refuse a cell that is not among them."""
        found = self.coded(column).within(labels)
        self.refuse(found < 0, "unknown {column} {cell}", column)
        return found

    def periods(self, horizon: int) -> np.ndarray:
        """Read the column `period`, whose cells must be whole numbers below the horizon."""
        values = self.readings("period")
        cause = f"{{column}} must be a whole number from 0 to {horizon - 1}; got {{cell}}"
        self.refuse(~((values >= 0) & (values < horizon) & (values % 1 == 0)), cause, "period")
        return values.astype(int)

    def flags(self, column: str) -> np.ndarray:
        """Read a column as truth values. An empty cell or an absent column is false."""
        cells = self.coded(column)
        meaning = [as_flag(cell) for cell in cells.labels]
        unclear = cells.each([each is None for each in meaning], False)
        self.refuse(unclear, "{column} must be true, false, 1 or 0; got {cell}", column)
        return cells.each(np.array(meaning, dtype=bool), False)

    def readings(self, column: str) -> np.ndarray:
        """Read a column of measurements. A cell that is empty or says NA is NaN, and 80% is 80."""
        if self.rows[column].dtype.kind in "iuf":
            values = self.rows[column].to_numpy(float, na_value=np.nan)
            wrong = np.isinf(values)
        else:
            cells = self.coded(column)
            parsed = self.parsed(column, cells)
            blank = np.array([may_be_missing(label) for label in cells.labels], dtype=bool)
            values, wrong = cells.each(parsed, np.nan), cells.each(np.isnan(parsed) & ~blank, False)
        self.refuse(wrong, "{column} must be a number; got {cell}", column)
        return values

    def numbers(self, column: str, signed: bool = False) -> np.ndarray:
        """Read a column in which every cell must be a finite number. Here 80% is 0.8.

        Unless `signed` is true, a number that is negative by more than rounding is refused.
        """
        values = replace(self, decimal_marks=self.decimal_marks + ".").readings(column)
        self.refuse(np.isnan(values), "{column} must be a number; got {cell}", column)
        if self.rows[column].dtype.kind not in "iuf":
            cells = self.coded(column)
            values = values / cells.each([100 if str(x)[-1] == "%" else 1 for x in cells.labels], 1)
        if not signed:
            self.refuse(values < -1e-12, "{column} cannot be negative; got {cell}", column)
        return values if signed else values.clip(0)

    def parsed(self, column: str, cells: Coded) -> np.ndarray:
        """Return the number that each label of a column spells, or NaN if it spells none.

        A number may have a decimal point or comma, thousands separators and a percent sign. The
        column is refused if it does not show whether a mark is for decimals or for thousands.
        """
        texts = {i: _plain(label) for i, label in enumerate(cells.labels) if isinstance(label, str)}
        marked = {mark: [text for text in texts.values() if mark in text] for mark in ",."}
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
            suspect = [doubtful[0] in texts.get(i, "") for i in range(len(cells.labels))]
            self.refuse(cells.each(np.array(suspect, bool), False), cause, column)
        if certain:
            texts = {i: text.replace(certain[0], "") for i, text in texts.items()}
        return np.array([_number(texts.get(i, str(x))) for i, x in enumerate(cells.labels)], float)


def as_flag(cell: Any) -> bool | None:
    """Read a truth value from a word or from any spelling of 0 and 1. Other cells give `None`."""
    text = str(cell).strip().lower() or "0"
    return TRUTH_WORDS.get(text, {0.0: False, 1.0: True}.get(_number(text.replace("%", "?"))))


def refuse_foreign_table(given: Any) -> None:
    """Refuse a table of another library, such as polars, and say how to convert it."""
    if hasattr(given, "to_pandas") or hasattr(given, "collect"):
        kind = f"{type(given).__module__.partition('.')[0]} {type(given).__name__}"
        call = ".to_pandas()" if hasattr(given, "to_pandas") else ".collect().to_pandas()"
        raise InputError(f"this is a {kind}; convert it to a pandas table with {call}")


def shown(cell: Any) -> str:
    """Return a cell in the form in which an error message quotes it."""
    if isinstance(cell, datetime.date):
        return str(cell).removesuffix(" 00:00:00")
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return repr(_whole(cell))


def _whole(cell: Any) -> Any:
    """Turn a float into an integer if it is exactly one. Any other cell stays as it is."""
    exact = isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT
    return int(cell) if exact else cell


def _tidied(column: pd.Series) -> Any:
    """Strip the spaces around a column's text, and make its blank cells missing.

    This also removes the apostrophe with which `write_csv` escapes a formula.
    """
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        # Short floats are widened through their text, or else 0.7 would become 0.699999988.
        codes, values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
        return np.append(values.astype(str).astype(float), np.nan)[codes]
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.PeriodDtype):
        return column.array
    cells = Coded.of(column)
    labels = [_tidied_label(x) if isinstance(x, str) else x for x in cells.labels]
    return cells.relabelled(labels).categorical()


def _tidied_label(text: str) -> str | None:
    """Tidy one label as `_tidied` describes."""
    text = text.strip()
    return text.removeprefix("'") if FORMULA.match(text) else text or None


def _plain(text: str) -> str:
    """Rewrite a number with an ordinary minus, and no spaces or apostrophes between thousands."""
    return re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", text.replace("−", "-"))


def _may_group(texts: list[str], mark: str) -> bool:
    """Return whether a mark could be the thousands separator in all these texts."""
    other = ",.".replace(mark, "")
    return all(_GROUPED[mark].fullmatch(text.partition(other)[0]) for text in texts)


def _number(text: str) -> float:
    """Read a finite number with a decimal point or comma. Any other text gives NaN."""
    digits = text.replace(",", ".").removesuffix("%").strip()
    if not NUMBER.fullmatch(digits) or np.isinf(value := float(digits)):
        return np.nan
    return value
