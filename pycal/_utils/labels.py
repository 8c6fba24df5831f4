"""Labels of environments, states, actions and features, and the alignment of data by label.

A label is the user's name for one such thing: a number, a text or a tuple. Arrays are indexed by
position, and a tuple of labels says what each position stands for.

Files hold labels as text, so two labels count as the same if they are equal or if their text is
equal: `3` matches `"3"`. A label that has no such match can still be found under another spelling,
as `positions` describes.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import frozen_array
from pycal._utils.spellings import as_number, spelling
from pycal.errors import InputError

Labels = tuple[Hashable, ...]

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")


def checked_labels(kind: str, given: Iterable[Hashable]) -> Labels:
    """Return the labels as a tuple. Refuse any that would not survive being written as text."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{kind} must be a sequence of labels; got {given!r}")
    if _are_plain_texts(labels := as_tuple(given)):
        return labels
    labels = tuple(each.item() if isinstance(each, np.generic) else each for each in labels)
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


def _are_plain_texts(labels: tuple) -> bool:
    """Tell quickly whether all the labels are texts that `checked_labels` would accept."""
    return (
        set(map(type, labels)) == {str}
        and all(labels)
        and len(set(labels)) == len(labels)
        and tuple(map(str.strip, labels)) == labels
        and not _UNWRITABLE.search("".join(labels))
    )


def as_tuple(labels: Iterable[Hashable]) -> Labels:
    """Return the labels as a tuple. For a pandas index, that is far quicker than iterating."""
    return tuple(labels.to_numpy(object).tolist() if isinstance(labels, pd.Index) else labels)


def as_index(labels: Iterable[Hashable], name: str | None = None) -> pd.Index:
    """Return the labels as a flat pandas index. Tuples do not become a `MultiIndex`."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def positions(labels: Sequence[Hashable], wanted: Iterable[Hashable]) -> np.ndarray:
    """Return the position in `labels` of each wanted label, or -1 where it is absent.

    A label that is not there as it is written is looked up by its `spelling`. Failing that, it is
    looked up by its value, so that `"0.50"` finds 0.5 and `"TRUE"` finds `True`, unless that would
    confuse two different labels.
    """
    index, wanted = dict(zip(labels, range(len(labels)), strict=True)), as_tuple(wanted)
    found = np.fromiter(map(index.get, wanted, repeat(-1)), np.int64, len(wanted))
    if (absent := np.flatnonzero(found < 0)).size:
        by_text = {str(label): i for i, label in enumerate(labels)}
        found[absent] = [by_text.get(str(wanted[i]), -1) for i in absent]
    if not len(labels) or (found >= 0).all():
        return found

    by_spelling = {spelling(label): i for i, label in enumerate(labels)}
    spelt = [spelling(each) for each in wanted]
    found = np.where(found < 0, [by_spelling.get(text, -1) for text in spelt], found)
    by_value = {_value(label): i for i, label in enumerate(labels)}
    if None not in by_value and len(by_value) == len(labels):
        values = {text: _value(text) for text in spelt}
        claims = Counter(values.values())
        for i in np.flatnonzero(found < 0):
            if claims[value := values[spelt[i]]] == 1:
                found[i] = by_value.get(value, -1)
    return found


def _value(label: Any) -> Decimal | str | None:
    """Return the number or the truth value that a label spells, or else `None`."""
    word = str(label).lower()
    return word if word in ("true", "false") else as_number(label)


def in_numeric_order(labels: Sequence[Hashable]) -> list[Hashable]:
    """Sort the labels if all are numbers or truth values. Otherwise keep their order."""
    values = [label if isinstance(label, bool) else as_number(label) for label in labels]
    return list(labels) if None in values else [labels[i] for i in np.argsort(np.array(values))]


def aligned(values: Any, what: str, **axes: Labels) -> np.ndarray:
    """Return `values` as a read-only array with one dimension for each of the `axes`.

    A pandas object is aligned by label, and the entries that it leaves out are 0. Anything else is
    taken by position and must have the right shape. `what` names the values in an error.
    """
    shape = tuple(len(labels) for labels in axes.values())
    array = frozen_array(values, what)
    if isinstance(values, pd.Series | pd.DataFrame) and array.ndim == len(shape):
        indices = []
        for (kind, labels), given in zip(axes.items(), values.axes, strict=True):
            found = positions(labels, checked_labels(what, given))
            if (found < 0).any():
                unnamed = labels == tuple(range(len(labels))) and given.dtype.kind not in "iu"
                hint = f"; give the labels as {kind}s= to the problem" * (
                    unnamed and what != "weights"
                )
                raise InputError(
                    f"{what} has the unknown {kind} {given[found.argmin()]!r}{hint}", what
                )
            indices.append(found)
        full = np.zeros(shape)
        full[np.ix_(*indices)] = array
        return frozen_array(full)
    if array.shape != shape:
        layout = ", ".join(axes)
        raise InputError(f"{what} must be [{layout}], of shape {shape}; got {array.shape}", what)
    return array


def text_order(labels: Iterable[Hashable]) -> np.ndarray:
    """Return the positions that sort the labels by their text, whatever order they came in."""
    return np.argsort([str(label) for label in labels])
