"""How the columns of a log become states, so that new rows can be read the same way."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import is_missing, positions
from pycal.errors import InputError
from pycal.logs.table import MISSING, Coded, Table

_LISTS = ("columns", "ends", "states")
_NUMBER_LIKE = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Bins:
    """Intervals that hold their lower end and not their upper: of one `width`, or between `edges`.

    They are numbered. With a width, bin 0 starts at 0. With edges, bin −1 is all below the first.
    """

    width: float | None = None
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: str, given: Any) -> "Bins":
        """From a width, or from a list of edges."""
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
        """The bin of each value; NaN for NaN."""
        if self.width is None:
            return np.where(
                np.isnan(values), np.nan, np.searchsorted(self.edges, values, "right") - 1
            )
        ratio = values / self.width
        return np.floor(ratio + 1e-12 * np.abs(ratio))  # 0.3 / 0.1 is just below 3

    def ends(self, number: int) -> tuple[float, float]:
        """Where a bin starts and stops."""
        if self.width is not None:
            return number * self.width, (number + 1) * self.width
        edges = (-math.inf, *self.edges, math.inf)
        return edges[number + 1], edges[number + 2]

    def label(self, number: int) -> str:
        """Such as `5000 to 10000`."""
        low, high = (f"{each + 0:.14g}" for each in self.ends(number))
        return (
            f"below {high}"
            if low == "-inf"
            else f"{low} or more"
            if high == "inf"
            else f"{low} to {high}"
        )


@dataclass(frozen=True)
class Layout:
    """What `from_logs` made of a table. A problem and its results carry it.

    Attributes:
        columns: The user's columns for each role. Only a state may have several.
        bins: Those of each binned column.
        ends: The values that end an episode, for each state column; and under `""`, such labels.
        states: For each state's label as text, in order, its cell in each state column: the number
            of a bin, or the value itself.
    """

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: {"state": ("state",)})
    bins: Mapping[str, Bins] = field(default_factory=FrozenDict)
    ends: Mapping[str, tuple[Hashable, ...]] = field(default_factory=FrozenDict)
    states: Mapping[str, tuple[Any, ...]] = field(default_factory=FrozenDict)

    def name(self, role: str) -> str:
        """What the user calls a role."""
        return " and ".join(self.columns.get(role, (role,)))

    def to_json(self) -> dict[str, Any]:
        """Return the layout as folders store it. A cell that JSON cannot hold becomes text."""

        def cell(value: Any) -> Any:
            return value if isinstance(value, str | int | float) else str(value)

        stored: dict[str, Any] = {"bins": {name: asdict(each) for name, each in self.bins.items()}}
        for part in _LISTS:
            stored[part] = {key: list(map(cell, row)) for key, row in getattr(self, part).items()}
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Layout":
        """Undo `to_json`. Damaged input raises `KeyError`, `TypeError` or `ValueError`."""
        bins = {n: Bins.of(n, b["width"] or b["edges"]) for n, b in dict(stored["bins"]).items()}
        parts: dict[str, Any] = {
            part: FrozenDict((key, tuple(row)) for key, row in dict(stored[part]).items())
            for part in _LISTS
        }
        return cls(bins=FrozenDict(bins), **parts)

    def label(self, cells: Sequence[Any]) -> Hashable:
        """A state's label, from its cell in each column."""
        names = self.columns["state"]
        pairs = zip(names, cells, strict=True)
        parts = [self.bins[name].label(cell) if name in self.bins else cell for name, cell in pairs]
        if len(parts) == 1:
            return parts[0]
        return ", ".join(f"{name} {part}" for name, part in zip(names, parts, strict=True))

    def read(
        self, table: Table, role: str = "state", as_written: bool = False
    ) -> tuple[Coded, Coded]:
        """Each row's state as a tuple of cells; and its ending, where it has one instead."""
        parts, ending = [], Coded.empty(len(table))
        for key, name in zip(keys_of(role, self.columns[role]), self.columns["state"], strict=True):
            if ends := self.ends.get(name):
                cells = table.coded(key)
                found = positions(ends, cells.labels)
                own = cells.relabelled([None if place < 0 else ends[place] for place in found])
                ending = ending.where(own.codes != MISSING, own)
                others = np.where(found < 0, cells.labels, np.array(None))
                table = table.with_column(key, cells.relabelled(others.tolist()))
            parts.append(self._cells(table, key, name, as_written))
        state = _joined(parts)
        if ends := self.ends.get(""):
            labelled = state.relabelled(list(map(self.label, state.labels)))
            over = labelled.within(ends) >= 0
            state, ending = state.where(over, Coded.empty(len(table))), ending.where(over, labelled)
        return state, ending

    def _cells(self, table: Table, key: str, name: str, as_written: bool) -> Coded:
        """Cells that the log had are taken as it had them."""
        if name in self.bins or not (self.states or as_written):
            return cells_of(table, key, self.bins.get(name))
        place, cells = self.columns["state"].index(name), table.coded(key)
        known = tuple(dict.fromkeys(each[place] for each in self.states.values()))
        if ((found := positions(known, cells.labels)) >= 0).all():
            return cells.relabelled([known[i] for i in found])
        return cells if as_written else cells_of(table, key)

    def nearest(self, cells: Sequence[Any], readings: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For rows of one unknown state, the nearest of some `states` that differ in bins alone.

        Args:
            cells: The unknown state.
            readings: `[row, binned column]`.
            among: Which of `states` may be chosen.

        Returns:
            Positions in `states`, or -1 if none fits.
        """
        kinds, ends, spread = self._geometry
        fits = np.flatnonzero(among & (kinds == self._kind(cells)))
        if not len(fits) or not readings.size:
            return np.full(len(readings), -1)
        parts = np.array_split(readings, 1 + readings.size * len(fits) // 10**7)
        outside = (np.abs(part[:, None].clip(*ends[:, fits]) - part[:, None]) for part in parts)
        return fits[
            np.concatenate([(each / spread).sum(axis=2).argmin(axis=1) for each in outside])
        ]

    def _kind(self, cells: Sequence[Any]) -> str:
        pairs = zip(self.columns["state"], cells, strict=True)
        return repr([str(cell) for name, cell in pairs if name not in self.bins])

    @cached_property
    def _geometry(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each state's kind and `[low or high, state, binned column]`, and a bin's usual width."""
        binned = [(j, self.bins[n]) for j, n in enumerate(self.columns["state"]) if n in self.bins]
        ends = [[bins.ends(cells[j]) for j, bins in binned] for cells in self.states.values()]
        widths = [b.width or np.ptp(b.edges) / len(b.edges) or 1 for _, b in binned]
        kinds = np.array(list(map(self._kind, self.states.values())), dtype=object)
        shaped = np.reshape(ends, (len(kinds), len(binned), 2)).transpose(2, 0, 1)
        return kinds, shaped, np.array(widths)


def keys_of(role: str, names: Sequence[str]) -> list[str]:
    """What a `Table` calls the columns of a role."""
    return [role if not place else f"{role} {place + 1}" for place in range(len(names))]


def cells_of(table: Table, key: str, bins: Bins | None = None) -> Coded:
    """A column as the numbers of its bins; or as labels, which are numbers if all of them are."""
    if bins is not None:
        return Coded.of(pd.Series(bins.numbers(table.readings(key))))
    cells = table.coded(key)
    blank = [is_missing(label) for label in cells.labels]
    if not any(isinstance(label, str) for label in cells.labels) or all(blank):
        return cells
    others = (str(label) for label, gone in zip(cells.labels, blank, strict=True) if not gone)
    if not all(map(_NUMBER_LIKE.fullmatch, others)):
        return cells
    values = table.parsed(key, cells)
    if (np.isnan(values) != blank).any():
        return cells
    return cells.relabelled(list(map(_as_number, cells.labels, values.tolist())))


def _as_number(label: Any, value: float) -> Any:
    """A code such as 007 stays as it is written."""
    if math.isnan(value):
        return None
    if isinstance(label, str) and label.isdigit():
        return label if label != str(int(label)) else int(label)
    return int(value) if value.is_integer() else value


def _joined(parts: list[Coded]) -> Coded:
    """Several columns as one of tuples. A row is empty if any of its cells is."""
    codes, labels = parts[0].codes, [(label,) for label in parts[0].labels]
    for part in parts[1:]:
        whole, width = (codes != MISSING) & (part.codes != MISSING), len(part.labels)
        pairs, distinct = pd.factorize((codes.astype(np.int64) * width + part.codes)[whole])
        codes = np.full(len(codes), MISSING, np.int32)
        codes[whole] = pairs
        labels = [(*labels[each // width], part.labels[each % width]) for each in distinct]
    return Coded(codes, np.fromiter(labels, object, len(labels)))
