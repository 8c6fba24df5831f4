"""The sentences in `problem.notes` that say what was made of a log's columns and cells."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from pycal._utils.spellings import equal_numbers, looks_numeric
from pycal.logs.table import MISSING, Table


def on_unused_columns(others: pd.DataFrame | None) -> Iterator[str]:
    """List the columns that play no role."""
    if others is not None and others.shape[1]:
        yield f"These columns of the log are not used: {', '.join(others.columns)}."


def on_labels(table: Table, key: str) -> Iterator[str]:
    """Say which cells of a column were taken as missing, and which could have been, or merged."""
    cells, heading = table.coded(key), table.heading(key)
    if not any(isinstance(label, str) for label in cells.labels):
        return
    changes = table.respellings(key)
    missing = np.array([changes.get(label, label) is None for label in cells.labels])
    if missing.any():
        words = ", ".join(map(repr, cells.labels[missing]))
        yield (
            f"In {heading}, {cells.each(missing, False).sum():,} cells were read as missing "
            f"values: {words}. To keep such labels, rename them or give as_written=True."
        )
    labels = [label for label in cells.labels if label not in changes]
    if "NA" in labels:
        yield f"In {heading}, 'NA' was read as a label. If it is a missing value, empty its cells."
    for first, second, *_ in equal_numbers(labels)[:1]:
        yield (
            f"In {heading}, {first!r} and {second!r} are different labels, so that column was not "
            "read as numbers. If they are the same, spell them alike."
        )


def on_stray_text(heading: str, labels: Collection[Hashable]) -> Iterator[str]:
    """Say so if a few words keep a state column from being read as numbers."""
    words = [label for label in labels if isinstance(label, str) and not looks_numeric(label)]
    if 0 < 2 * len(words) < len(labels):
        yield (
            f"In {heading}, {words[0]!r} is not a number, so that whole column was read as text, "
            "with no order and no bins. If that is a slip, correct it or empty its cells."
        )


def on_empty_flags(table: Table) -> Iterator[str]:
    """Count the empty end flags, unless an empty cell is the log's way of writing false."""
    empty = table.coded("terminated").codes == MISSING
    ended = table.flags("terminated")
    if "terminated" in table and empty.any() and not (ended.any() and (ended | empty).all()):
        yield (
            f"In {table.heading('terminated')}, {empty.sum():,} cells are empty. Those steps count "
            "as not terminated, so an episode that stops at one counts as cut off."
        )
