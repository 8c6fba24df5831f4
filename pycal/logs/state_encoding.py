"""How the columns of a log become states, so that new rows can be read the same way."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import Labels, positions
from pycal._utils.spellings import as_number, equal_numbers, looks_numeric, spelling
from pycal.errors import InputError
from pycal.logs.clauses import Clause, Condition
from pycal.logs.table import MISSING, Coded, Table

_LISTS = ("columns", "ends", "states", "available")


@dataclass(frozen=True)
class Bins:
    """The intervals into which a numeric column is cut. Each holds its lower end, not its upper.

    Attributes:
        width: The width of every bin, or `None` if there are edges. Bin number 0 starts at 0.
        edges: The rising edges between the bins. Bin number −1 holds all below the first.
    """

    width: float | None = None
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: str, given: Any) -> "Bins":
        """Make the bins of the named column from a width or from a list of edges."""
        if isinstance(given, Real) and 0 < float(given) < math.inf:
            return cls(float(given))
        edges: list[Any] = list(given) if isinstance(given, Iterable) else [None]
        if all(isinstance(each, Real) for each in edges) and (np.diff(edges) > 0).all():
            edges = [float(each) for each in edges if math.isfinite(each)]
            if edges:
                return cls(None, tuple(edges))
        raise InputError(
            f"the bins of {column} must be a width above 0, or rising edges; got {given!r}"
        )

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Return the number of each value's bin, or NaN where the value is NaN."""
        if self.width is None:
            numbers = np.searchsorted(self.edges, values, "right") - 1
            return np.where(np.isnan(values), np.nan, numbers)
        ratio = values / self.width
        return np.floor(ratio + 1e-12 * np.abs(ratio))  # 0.3 / 0.1 is just below 3

    def ends(self, number: int) -> tuple[float, float]:
        """Return the lower and the upper end of a bin."""
        if self.width is not None:
            return number * self.width, (number + 1) * self.width
        edges = (-math.inf, *self.edges, math.inf)
        return edges[number + 1], edges[number + 2]

    def finite_ends(self, number: int) -> tuple[float, float]:
        """Return a bin's ends, with an open bin taken to be as wide as the one beside it."""
        (low, high), widths = self.ends(number), np.diff(self.edges).tolist() or [1.0]
        if low == -math.inf:
            return high - widths[0], high
        return low, low + widths[-1] if high == math.inf else high

    def label(self, number: int) -> str:
        """Return a bin's label, such as `5000 to 10000`."""
        low, high = (f"{each + 0:.14g}" for each in self.ends(number))
        if low == "-inf":
            return f"below {high}"
        return f"{low} or more" if high == "inf" else f"{low} to {high}"


@dataclass(frozen=True)
class Layout:
    """How `from_logs` turned a table's columns into states. A problem and its results carry it.

    Attributes:
        columns: The user's columns for each role. Only a state may have several.
        bins: The bins of each binned column, whether they were given or chosen automatically.
        ends: For each state column, the values that end an episode. The key `""` has the whole
            labels that do.
        states: For each state's label as text, in order, its cell in each state column: the number
            of a bin, or the value itself.
        available: The possible actions, for each state in which the user ruled any out.
        notes: What was decided in reading the log, in plain words.
        clauses: For the result of a simple rule, its clauses. A state that was never logged takes
            the policy of a state to which the same clause applies.
    """

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"state": ("state",)})
    bins: Mapping[str, Bins] = field(default_factory=FrozenDict)
    ends: Mapping[str, tuple[Hashable, ...]] = field(default_factory=FrozenDict)
    states: Mapping[str, tuple[Any, ...]] = field(default_factory=FrozenDict)
    available: Mapping[str, tuple[Hashable, ...]] = field(default_factory=FrozenDict)
    notes: tuple[str, ...] = ()
    clauses: tuple[Clause, ...] = ()

    def name(self, role: str) -> str:
        """Return the user's name for a role, such as `"Miles"` for `"state"`."""
        return " and ".join(self.columns.get(role, (role,)))

    def to_json(self) -> dict[str, Any]:
        """Return the layout as folders store it. A cell that JSON cannot hold becomes text."""

        def cell(value: Any) -> Any:
            return value if isinstance(value, str | int | float) else str(value)

        stored: dict[str, Any] = {"bins": {name: asdict(each) for name, each in self.bins.items()}}
        for part in _LISTS:
            stored[part] = {key: list(map(cell, row)) for key, row in getattr(self, part).items()}
        if self.clauses:
            stored["clauses"] = self.clauses
        return stored | {"notes": list(self.notes)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        """Undo `to_json`. Damaged input raises `KeyError`, `TypeError` or `ValueError`."""
        bins = {n: Bins.of(n, b["width"] or b["edges"]) for n, b in dict(stored["bins"]).items()}
        parts: dict[str, Any] = {
            part: FrozenDict((key, tuple(row)) for key, row in dict(stored.get(part, ())).items())
            for part in _LISTS
        }
        parts["clauses"] = tuple(
            tuple(Condition(name, relation, tuple(values)) for name, relation, values in clause)
            for clause in stored.get("clauses", ())
        )
        return cls(bins=FrozenDict(bins), notes=tuple(stored.get("notes", ())), **parts)

    def label(self, cells: Sequence[Any]) -> Hashable:
        """Return a state's label, given its cell in each column."""
        names = self.columns["state"]
        pairs = zip(names, cells, strict=True)
        parts = [self.bins[name].label(cell) if name in self.bins else cell for name, cell in pairs]
        if len(parts) == 1:
            return parts[0]
        return ", ".join(f"{name} {part}" for name, part in zip(names, parts, strict=True))

    def cells(
        self, table: Table, role: str = "state", as_written: bool = False
    ) -> tuple[dict[str, Coded], Coded]:
        """Return the cells of each state column, and each row's ending where it has one instead."""
        columns, ending = {}, Coded.empty(len(table))
        known = self._known_cells(table, role, as_written)
        for key, name in zip(keys_of(role, self.columns[role]), self.columns["state"], strict=True):
            if ends := self.ends.get(name):
                cells = table.coded(key)
                found = positions(ends, cells.labels)
                own = cells.relabelled([None if place < 0 else ends[place] for place in found])
                ending = ending.where(own.codes != MISSING, own)
                others = np.where(found < 0, cells.labels, np.array(None))
                table = table.with_column(key, cells.relabelled(others.tolist()))
            if as_written and name not in self.bins:
                columns[name] = table.coded(key)
            else:
                columns[name] = cells_of(table, key, self.bins.get(name), known.get(name, ()))
        return columns, ending

    def read(
        self, table: Table, role: str = "state", as_written: bool = False
    ) -> tuple[Coded, Coded]:
        """Return each row's state as a tuple of cells, and its ending where it has one instead."""
        columns, ending = self.cells(table, role, as_written)
        state = joined([*columns.values()])
        if ends := self.ends.get(""):
            labelled = state.relabelled(list(map(self.label, state.labels)))
            over = labelled.within(ends) >= 0
            state, ending = state.where(over, Coded.empty(len(table))), ending.where(over, labelled)
        return state, ending

    def _known_cells(self, table: Table, role: str, as_written: bool) -> dict[str, Labels]:
        """Return the labels that each state column already has, which new cells should match."""
        if self.states:
            by_column = zip(*self.states.values(), strict=True)
            columns = zip(self.columns["state"], by_column, strict=True)
            return {name: tuple(dict.fromkeys(cells)) for name, cells in columns}
        if role == "state":
            return {}
        states, _ = self.cells(table, "state", as_written)
        return {name: tuple(cells.labels) for name, cells in states.items()}


def keys_of(role: str, names: Sized) -> list[str]:
    """Return the names under which a `Table` holds the columns of a role."""
    return [role if not place else f"{role} {place + 1}" for place in range(len(names))]


def cells_of(table: Table, key: str, bins: Bins | None = None, known: Labels = ()) -> Coded:
    """Read a column as the numbers of its bins, or as labels.

    A label that is among the `known` ones is spelt as it is there. The others are numbers if all
    are, unless that would merge labels that are spelt differently.
    """
    if bins is not None:
        return Coded.of(pd.Series(bins.numbers(table.readings(key))))
    cells = table.coded(key)
    cells = cells.respelt(table.respellings(key, known))
    if alike := equal_numbers(known):
        _refuse_lost_spellings(table, key, alike)
    found = positions(known, cells.labels)
    own = cells.labels if alike or (found >= 0).all() else _as_numbers(table, key, cells)
    pairs = zip(own, found, strict=True)
    return cells.relabelled([label if place < 0 else known[place] for label, place in pairs])


def _as_numbers(table: Table, key: str, cells: Coded) -> Sequence[Any] | np.ndarray:
    """Return a column's labels as numbers if all are and none would merge, or else as they are."""
    labels = cells.labels
    if not any(isinstance(label, str) for label in labels) or not all(map(looks_numeric, labels)):
        return labels
    values = table.parsed(key, cells)
    if np.isnan(values).any():
        return labels
    numbers = list(map(_as_number, labels, values.tolist()))
    if len(set(numbers)) < len(numbers):
        return labels
    # A code such as 007 stays as it is written, and beside it so does 7.
    codes = {i: text for i, text in enumerate(map(spelling, labels)) if _is_padded(text)}
    return [codes.get(i, number) for i, number in enumerate(numbers)]


def _as_number(label: Any, value: float) -> int | float:
    """Return the number that a label spells. A whole number is exact, however long it is."""
    if not value.is_integer():
        return value
    exact = as_number(label)
    return int(exact) if exact is not None and float(exact) == value else int(value)


def _is_padded(text: str) -> bool:
    """Return whether a text is a whole number with leading zeros."""
    return text.isdigit() and text != str(int(text))


def _refuse_lost_spellings(table: Table, key: str, alike: list[list[Hashable]]) -> None:
    """Refuse a number, in a column of numbers, that could stand for several known labels."""
    if table.rows[key].dtype.kind in "iuf":
        for first, second, *_ in alike:
            same = table.readings(key) == float(str(first).replace(",", "."))
            cause = (
                f"{{column}} holds numbers, so {{cell}} may be the label {first!r} or {second!r}. "
                "Read that column as text, as with dtype=str"
            )
            table.refuse(same, cause, key)


def joined(parts: list[Coded]) -> Coded:
    """Join several columns into one of tuples. A row is empty if any of its cells is."""
    codes, labels = parts[0].codes, [(label,) for label in parts[0].labels]
    for part in parts[1:]:
        whole, width = (codes != MISSING) & (part.codes != MISSING), len(part.labels)
        pairs, distinct = pd.factorize((codes.astype(np.int64) * width + part.codes)[whole])
        codes = np.full(len(codes), MISSING, np.int32)
        codes[whole] = pairs
        labels = [(*labels[each // width], part.labels[each % width]) for each in distinct]
    return Coded(codes, np.fromiter(labels, object, len(labels)))
