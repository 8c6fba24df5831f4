"""Metadata that says what a block holds, kept as typed records in Pyomo's private data.

The `add_` functions fill any block that they are given, so the Python class of a block cannot tell
what it holds, and a user may give other components the same names. The metadata can tell.

Relaxations and verification assume that the built-in constraints say what the problem's data says.
So the metadata also records those constraints as they were built, and a model may add to them but
may not edit them.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import pyomo.environ as pyo

from pycal.errors import InputError

pyo.Block.register_private_data_initializer(list, __name__)


@dataclass(eq=False)
class Metadata:
    """The base class of all metadata. It survives when its model is cloned or pickled.

    Attributes:
        block: The Pyomo block that holds the components.
        rows: The constraints and named expressions, each with the expression that it was built
            with.
        optional_rows: The constraints that a model may deactivate, in the same form.
        variables: The variables, each with the bounds that it was built with.
    """

    block: Any
    rows: list[tuple[Any, Any]] = field(default_factory=list, init=False, repr=False)
    optional_rows: list[tuple[Any, Any]] = field(default_factory=list, init=False, repr=False)
    variables: list[tuple[Any, tuple]] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def all_in(cls, model: Any) -> list[Self]:
        """Return the metadata of this type in a block and in the active blocks inside it."""
        blocks = model.block_data_objects(active=True)
        return [each for block in blocks for each in block.private_data() if isinstance(each, cls)]

    @classmethod
    def rows_in(cls, model: Any) -> list[Any]:
        """Return the required built-in constraints of all the metadata of this type in a model."""
        return [row for each in cls.all_in(model) for row, _ in each.rows]

    def declare(self, *components: Any) -> None:
        """Attach this metadata to its block, and record these components as built in."""
        self.block.private_data().append(self)
        for component in components:
            if component.ctype is pyo.Var:
                self.variables += ((each, each.bounds) for each in component.values())
            else:
                self.rows += ((row, row.expr) for row in component.values())

    def holds(self, row: Any) -> bool:
        """Return whether a built-in constraint is still in its block, and active."""
        present = row.parent_component() is not None and row.parent_block() is self.block
        return present and row.active


def refuse_edits(model: Any) -> None:
    """Refuse a model in which a built-in constraint was edited, or a required one removed."""
    for metadata in Metadata.all_in(model):
        kept = [each for each in metadata.optional_rows if metadata.holds(each[0])]
        for row, expression in (*metadata.rows, *kept):
            if not metadata.holds(row) or row.expr is not expression:
                deleted = row.parent_component() is None
                name = f"a constraint of {metadata.block.name}" if deleted else row.name
                raise InputError(
                    f"{name} is built in, and was changed or removed. You can add constraints, "
                    "deactivate those of centrality, or give build_model mismatch= or centrality="
                )
