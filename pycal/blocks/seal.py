"""Noticing when a built-in row was rewritten.

Relaxations and verification take the built-in rows to say what the problem's data says. So those
rows may be added to, but not edited.
"""

from typing import Any


def seal(block: Any, *components: Any, may_be_dropped: bool = False) -> None:
    """Remember what these constraints or expressions say. The record survives cloning."""
    rows = [row for component in components for row in component.values()]
    record = rows, [row.expr for row in rows], may_be_dropped
    block.pycal_seals = [*getattr(block, "pycal_seals", ()), record]


def first_edited(model: Any) -> str | None:
    """The name of a sealed row that was rewritten, or deactivated or deleted without leave."""
    for block in model.block_data_objects(active=True):
        for rows, expressions, may_be_dropped in getattr(block, "pycal_seals", ()):
            for row, expression in zip(rows, expressions, strict=True):
                present = row.parent_component() is not None and row.parent_block() is block
                dropped = not present or not getattr(row, "active", True)
                if not may_be_dropped if dropped else row.expr is not expression:
                    return row.name if present else f"a row of {block.name}"
    return None
