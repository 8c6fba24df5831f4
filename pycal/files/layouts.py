"""A `Layout` as JSON, for problem folders and result folders."""

from dataclasses import asdict
from typing import Any

from pycal.data.frozen import FrozenDict
from pycal.data.layout import Bins, Layout

_LISTS = ("columns", "ends", "states")


def layout_to_json(layout: Layout) -> dict[str, Any]:
    """A cell that JSON cannot hold is kept as text, by which labels are matched too."""

    def cell(value: Any) -> Any:
        return value if isinstance(value, str | int | float) else str(value)

    stored: dict[str, Any] = {"bins": {name: asdict(each) for name, each in layout.bins.items()}}
    for part in _LISTS:
        stored[part] = {key: list(map(cell, row)) for key, row in getattr(layout, part).items()}
    return stored


def layout_from_json(stored: dict[str, Any]) -> Layout:
    """The other way. A damaged one raises `KeyError`, `TypeError` or `ValueError`."""
    bins = {
        name: Bins.of(name, b["width"] or b["edges"]) for name, b in dict(stored["bins"]).items()
    }
    parts: dict[str, Any] = {
        part: FrozenDict((key, tuple(row)) for key, row in dict(stored[part]).items())
        for part in _LISTS
    }
    return Layout(bins=FrozenDict(bins), **parts)
