"""Labels of environments, states, actions and features, and alignment by them.

Files hold labels as text, so two labels are the same if they are equal or their text is. Among
numbers, so are two spellings of one number.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import frozen_array
from pycal.errors import InputError

Labels = tuple[Hashable, ...]

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?")
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "-", "?", ".")
"""Among numbers, these stand for an empty cell, in any letter case."""


def checked_labels(kind: str, given: Iterable[Hashable]) -> Labels:
    """`given` as a tuple of labels that survive being written as text."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{kind} must be a sequence of labels; got {given!r}")
    labels = tuple(each.item() if isinstance(each, np.generic) else each for each in given)
    seen: set[Hashable] = set()
    for label in labels:
        text = str(label)
        if not isinstance(label, Hashable) or label is None or not text or text != text.strip():
            raise InputError(
                f"{kind}: {label!r} cannot be a label; use a number, a tuple, or text with no "
                "space at either end"
            )
        if _UNWRITABLE.search(text):
            raise InputError(f"{kind}: the label {label!r} has a character that no file can hold")
        if label in seen or text in seen:
            raise InputError(f"{kind}: the label {label!r} appears twice")
        seen.update((label, text))
    return labels


def as_index(labels: Iterable[Hashable], name: str | None = None) -> pd.Index:
    """A flat pandas index, even where labels are tuples."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def positions(labels: Sequence[Hashable], wanted: Iterable[Hashable]) -> np.ndarray:
    """Where each of `wanted` stands in `labels`, or -1."""
    place: dict[Hashable, int] = {str(label): i for i, label in enumerate(labels)}
    place.update(zip(labels, range(len(labels)), strict=True))
    wanted = list(wanted)
    found = [place[each] if each in place else place.get(str(each), -1) for each in wanted]
    if -1 in found and all(as_number(label) is not None for label in labels):
        by_value = {as_number(label): i for i, label in enumerate(labels)}
        found = [
            by_value.get(as_number(x), -1) if i < 0 else i
            for x, i in zip(wanted, found, strict=True)
        ]
    return np.array(found, dtype=np.int64)


def as_number(label: Any) -> Decimal | None:
    """The number that a label is or spells, exactly."""
    return Decimal(text) if NUMBER.fullmatch(text := str(label)) else None


def is_missing(label: Any) -> bool:
    """Whether a label is one of the words for an empty cell."""
    return isinstance(label, str) and label.lower() in MISSING_WORDS


def merged_spellings(labels: Iterable[Hashable]) -> dict[Hashable, Hashable | None]:
    """If all labels are numbers or NA, what replaces some: the shortest spelling, or `None`."""
    spellings: dict[Decimal | None, list[Hashable]] = {}
    for label in labels:
        if (value := as_number(label)) is None and not is_missing(label):
            return {}
        spellings.setdefault(value, []).append(label)
    changes: dict[Hashable, Hashable | None] = dict.fromkeys(spellings.pop(None, []))
    for same in (each for each in spellings.values() if len(each) > 1):
        shortest = min(same, key=lambda label: len(str(label)))
        changes |= {label: shortest for label in same if label != shortest}
    return changes if spellings else {}


def in_numeric_order(labels: Sequence[Hashable]) -> list[Hashable]:
    """Sorted if all are numbers, or all are true and false; otherwise as they are."""
    values = [label if isinstance(label, bool) else as_number(label) for label in labels]
    return list(labels) if None in values else [labels[i] for i in np.argsort(np.array(values))]


def aligned(values: Any, what: str, **axes: Labels) -> np.ndarray:
    """`values` as an array over `axes`. A pandas object is aligned by label, and 0 elsewhere."""
    shape = tuple(len(labels) for labels in axes.values())
    array = frozen_array(values, what)
    if isinstance(values, pd.Series | pd.DataFrame) and array.ndim == len(shape):
        places = []
        for (kind, labels), given in zip(axes.items(), values.axes, strict=True):
            found = positions(labels, checked_labels(what, given))
            if (found < 0).any():
                raise InputError(f"{what} has the unknown {kind} {given[found.argmin()]!r}", what)
            places.append(found)
        full = np.zeros(shape)
        full[np.ix_(*places)] = array
        return frozen_array(full)
    if array.shape != shape:
        layout = ", ".join(axes)
        raise InputError(f"{what} must be [{layout}], of shape {shape}; got {array.shape}", what)
    return array
