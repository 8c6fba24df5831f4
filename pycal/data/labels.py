"""Labels of environments, states, actions and features, and alignment by them.

Files hold labels as text, so two labels are the same if they are equal or their text is. Among
numbers, so are two spellings of one number.
"""

import difflib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pycal.data.frozen import frozen_array
from pycal.errors import InputError

Labels = tuple[Hashable, ...]

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_OTHER_NAMES = {
    "terminated": "done|terminal|isterminal|ended",
    "environment": "env",
    "next_state": "next|nextobs|newstate",
}
_MORE_NAMES = {  # folders of format version 1 may have these
    "terminated": "(is|has|episode|ep)?(done|terminal|terminat(ed?|ion)|ended|finished|"
    "absorb(ing|ed)|gameover)s?(flag|state)?|(is|episode|ep)(end|last|final|over)|"
    "endflag|endofepisode",
    "next_state": "next(state|obs|observation)s?|(state|obs)next|sprime",
    "environment": "env(ironment)?(s|id|name)",
}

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


def plain(heading: Any) -> str:
    """A column's heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(heading)).lower()


def find_columns(
    headings: Sequence[Any],
    required: Mapping[str, str],
    optional: Mapping[str, str] | None = None,
    wary: bool = True,
) -> dict[str, int]:
    """The position of the heading for each name. Others are ignored, unless they look misspelt.

    Letter case and punctuation count only where they alone tell two headings apart.
    """
    wanted, found = {**required, **(optional or {})}, {}
    texts, keys = [str(each).strip() for each in headings], list(map(plain, headings))
    for name, heading in wanted.items():
        places = [i for i, key in enumerate(keys) if key == plain(heading)]
        if len(places) > 1 and name != heading and texts.count(heading) == 1:
            places = [texts.index(heading)]
        if len(places) > 1:
            raise InputError(f"there are two columns called {heading}")
        if places:
            found[name] = places[0]
        elif name in required:
            role = "" if name == heading else f", for the {name.split()[0]},"
            present = ", ".join(filter(None, texts))
            raise InputError(f"the column {heading}{role} is missing; the columns are: {present}")
    for name in (name for name in wanted if name not in found):
        usual = [_OTHER_NAMES.get(name, ""), _MORE_NAMES.get(name, "") * wary]
        for i, key in enumerate(keys):
            alike = key and (re.fullmatch("|".join(usual), key) or resembles(key, plain(name)))
            if alike and i not in found.values():
                raise InputError(
                    f"the column {texts[i]!r} may be meant as {name}: call it so, or something "
                    f"unlike it. For a single log, {name}=None or --column {name}= says it is not"
                )
    return found


def resembles(text: str, name: str) -> bool:
    """Whether `text` is within a slip of the hand of `name`."""
    return difflib.SequenceMatcher(None, text, name).ratio() >= 0.85
