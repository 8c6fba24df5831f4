"""Labels of environments, states, actions and features, and alignment by them.

Files hold labels as text, so two labels are the same if they are equal or their text is.
"""

import difflib
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pycal.data.frozen import frozen_array
from pycal.errors import InputError

Labels = tuple[Hashable, ...]

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_OTHER_NAMES = {
    "terminated": {"done", "terminal", "isterminal", "ended"},
    "environment": {"env"},
    "next_state": {"next", "nextobs", "newstate"},
}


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
    found = (place[each] if each in place else place.get(str(each), -1) for each in wanted)
    return np.fromiter(found, dtype=np.int64)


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


def plain(heading: Any) -> str:
    """A column's heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(heading)).lower()


def find_columns(
    headings: Sequence[Any], required: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, int]:
    """The position of each named column. Others are ignored, unless they look misspelt."""
    keys = [plain(heading) for heading in headings]
    names = {plain(name): name for name in (*required, *optional)}
    found = {names[key]: i for i, key in enumerate(keys) if key in names}
    for key, name in names.items():
        if keys.count(key) > 1:
            raise InputError(f"there are two columns called {name}")
        if name in found:
            continue
        if name in required:
            present = ", ".join(map(str, headings))
            raise InputError(f"the column {name} is missing; the columns are: {present}")
        for heading, other in zip(headings, keys, strict=True):
            alike = other in _OTHER_NAMES.get(name, ()) or resembles(other, key)
            if alike and other not in names:
                raise InputError(
                    f"the column {heading!r} may be meant as {name}: rename it to {name}, or to "
                    "something unlike it"
                )
    return found


def resembles(text: str, name: str) -> bool:
    """Whether `text` is within a slip of the hand of `name`."""
    return difflib.SequenceMatcher(None, text, name).ratio() >= 0.85
