"""Which texts spell the same label, and which stand for a missing value.

Two labels are the same only if they look the same, apart from a trailing `.0`, which programs add
to whole numbers. So `7.1` and `7.10` are different labels, and so are `042` and `42`.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable
from decimal import Decimal
from typing import Any

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?")
TRUTH_WORDS = dict.fromkeys(("true", "yes", "y", "t"), True)
TRUTH_WORDS |= dict.fromkeys(("false", "no", "n", "f"), False)

# An error cell of a spreadsheet, in any language, is missing wherever it stands.
_ERROR_CELL = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#N/?[ABDV]|#{3,}|Err:\d{3}")
# These are what R, Python, databases and Stata write for a missing value.
_MISSING_CODE = re.compile(r"NA|N/A|NaN|nan|NaT|<NA>|NULL|\\N|\.[a-z_]")
# These could be names among other text, but not among numbers or truth values.
_MISSING_WORD = re.compile(r"(?i:#?n/?a|n\.a\.|-?nan|<na>|nat|null|\.[a-z])|None|missing|[-–—?.]")
_ANY_MISSING = re.compile(f"{_ERROR_CELL.pattern}|{_MISSING_CODE.pattern}|{_MISSING_WORD.pattern}")
_ABBREVIATION = re.compile(r"[A-Z]{2,}")
_MEASUREMENT = re.compile(r"[-+−]?(\d{1,3}([\s'’]\d{3})+([.,]\d+)?|[.,]?\d[\d.,]*([eE][-+]?\d+)?)")
_NEEDLESS = re.compile(r"^[-−](?=0([.,]0*)?$)|(?<=\d)[.,]0$")
_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})

Changes = dict[Hashable, Hashable | None]
"""The labels that are to be replaced. A label that maps to `None` is a missing value."""

SpellingRule = Callable[..., Changes]
"""A function with the arguments and the result of `merged_spellings`."""


def spelling(label: Any) -> str:
    """Return the text by which a label is compared with others.

    Accents are composed, invisible differences between spaces are removed, and a number loses a
    trailing `.0`, and the minus of a negative zero.
    """
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()
    suspect = text.endswith((".0", ",0")) or text.startswith(("-0", "−0"))
    return _NEEDLESS.sub("", text) if suspect and looks_numeric(text) else text


def as_number(label: Any) -> Decimal | None:
    """Return the exact number that a label is or spells, or `None` if it is not a number."""
    return Decimal(text) if NUMBER.fullmatch(text := str(label)) else None


def looks_numeric(label: Any) -> bool:
    """Return whether a label is made of digits and marks, as a number is in some country."""
    return bool(_MEASUREMENT.fullmatch(str(label)))


def may_be_missing(label: Any) -> bool:
    """Return whether a cell stands for a missing value in a column of numbers."""
    return isinstance(label, str) and bool(_ANY_MISSING.fullmatch(label))


def merged_spellings(
    labels: Iterable[Hashable], kept: Collection[Hashable] = (), declared: bool = False
) -> Changes:
    """Return the replacements that leave each label with one spelling, and missing values empty.

    Args:
        labels: The distinct cells of a column.
        kept: Labels of the same kind that are known to be real. They are never replaced.
        declared: Whether the column defines its labels, as a table of transitions does, and does
            not merely log them. Among text, `NA` and `1.0` are then taken literally.
    """
    kept = dict.fromkeys(kept)
    everything = dict.fromkeys([*kept, *labels])
    if not any(isinstance(label, str) for label in everything):
        return {}
    doubtful = {label for label in everything if label not in kept and may_be_missing(label)}
    if not doubtful and len(set(map(spelling, everything))) == len(everything):
        return {}
    others = [label for label in everything if label not in doubtful]
    among_text = bool(doubtful or declared) and not _are_numbers_or_truths(others)
    missing = doubtful
    if among_text:
        missing = {label for label in doubtful if _is_missing_among(str(label), others, declared)}

    alike: dict[str, list[Hashable]] = {}
    for label in everything:
        if label not in missing and not (declared and among_text and looks_numeric(label)):
            alike.setdefault(spelling(label), []).append(label)
    changes: Changes = dict.fromkeys(missing)
    for text, same in alike.items():
        if len(same) > 1:
            best = min(same, key=lambda label: (label not in kept, str(label) != text))
            changes |= {label: best for label in same if label != best and label not in kept}
    return changes


def equal_numbers(labels: Iterable[Hashable]) -> list[list[Hashable]]:
    """Return each group of labels that are spelt differently, but would be equal as numbers."""
    groups: dict[Decimal, dict[str, Hashable]] = {}
    for label in labels:
        if (value := as_number(str(label).replace(",", "."))) is not None:
            groups.setdefault(value, {})[str(label)] = label
    return [list(group.values()) for group in groups.values() if len(group) > 1]


def _are_numbers_or_truths(labels: list[Hashable]) -> bool:
    """Return whether there are labels, and each is a number or a word such as `TRUE` or `no`."""
    return bool(labels) and all(looks_numeric(x) or str(x).lower() in TRUTH_WORDS for x in labels)


def _is_missing_among(text: str, others: list[Hashable], declared: bool) -> bool:
    """Decide whether a doubtful cell is missing in a column of text.

    Beside abbreviations such as `EU` and `ZA`, `NA` is North America or Namibia.
    """
    if _ERROR_CELL.fullmatch(text):
        return True
    if declared or not others or not _MISSING_CODE.fullmatch(text):
        return False
    return text != "NA" or not all(_ABBREVIATION.fullmatch(str(label)) for label in others)
