"""What a block is, declared as a typed record in Pyomo's private data.

The `add_` functions fill any block that they are given, so the block's Python class cannot tell
what it holds, and the names of its components may be anyone's. Its declared parts tell.

Relaxations and verification take a part's rows to say what the problem's data says. So a part
also remembers its rows as they were built: a model may add to them, but not edit them.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyomo.environ as pyo

from pycal.errors import InputError

pyo.Block.register_private_data_initializer(list, __name__)


@dataclass(eq=False)
class Metadata:
    """The base of all declarations. They survive cloning and pickling.

    Attributes:
        block: The Pyomo block that holds the part's components.
        rows: Its constraints and named expressions, each with what it said when it was built.
        optional_rows: Likewise, those that a model may deactivate.
        variables: Its variables, each with the bounds that it was built with.
    """

    block: Any
    rows: list[tuple[Any, Any]] = field(default_factory=list, init=False, repr=False)
    optional_rows: list[tuple[Any, Any]] = field(default_factory=list, init=False, repr=False)
    variables: list[tuple[Any, tuple]] = field(default_factory=list, init=False, repr=False)

    def declare(self, *components: Any) -> None:
        """Make this a part of its block, which consists of these components."""
        self.block.private_data().append(self)
        for component in components:
            if component.ctype is pyo.Var:
                self.variables += ((each, each.bounds) for each in component.values())
            else:
                self.rows += ((row, row.expr) for row in component.values())

    def holds(self, row: Any) -> bool:
        """Whether one of the part's rows is still in its block, and active."""
        present = row.parent_component() is not None and row.parent_block() is self.block
        return present and row.active


P = TypeVar("P", bound=Metadata)


def find_metadata(model: Any, kind: type[P]) -> list[P]:
    """The parts of one type in a block and in the active blocks inside it."""
    blocks = model.block_data_objects(active=True)
    return [part for block in blocks for part in block.private_data() if isinstance(part, kind)]


def refuse_edits(model: Any) -> None:
    """Refuse a model in which a built-in row was rewritten, or dropped where it may not be."""
    for part in find_metadata(model, Metadata):
        kept = [each for each in part.optional_rows if part.holds(each[0])]
        for row, expression in (*part.rows, *kept):
            if not part.holds(row) or row.expr is not expression:
                name = f"a row of {part.block.name}" if row.parent_component() is None else row.name
                raise InputError(
                    f"{name} is built in, and was changed or removed. Add rows of your own, "
                    "deactivate those of centrality, or give build_model your own mismatch= or "
                    "centrality="
                )
