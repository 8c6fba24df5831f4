"""The explanation of an infeasible model."""

from collections.abc import Iterable
from typing import Self

from pycal.estimation.notes import some


class Conflict(tuple[str, ...]):
    """The names of the user's constraints and bounds that cannot all hold. It is a tuple.

    Args:
        names: The names of the constraints, and of the variables whose bounds take part.
        minimal: Whether the others were shown to be feasible without any one of them.
        larger_epsilon_helps: Whether they can all hold at some larger ε, or `None` if unknown.
    """

    minimal: bool
    larger_epsilon_helps: bool | None

    def __new__(
        cls, names: Iterable[str], minimal: bool = True, larger_epsilon_helps: bool | None = None
    ) -> Self:
        conflict = super().__new__(cls, names)
        conflict.minimal, conflict.larger_epsilon_helps = minimal, larger_epsilon_helps
        return conflict

    def __repr__(self) -> str:
        return some(self)
