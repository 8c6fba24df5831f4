"""Lists of labels, as messages and reports write them."""

from collections.abc import Iterable, Sequence
from typing import Any


def listed(names: Iterable[Any], word: str = "and", most: int = 4) -> str:
    """Join names as in "a, b and c". Of more than `most`, the last are only counted."""
    texts = [*map(str, names)]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return f" {word} ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def some(labels: Sequence[Any]) -> str:
    """List the first three labels, which may hold commas, and say how many more there are."""
    more = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
    return "; ".join(map(str, labels[:3])) + more
