"""The clauses of a simple rule, which are conditions on the state columns, and their words."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from pycal._utils.words import listed

if TYPE_CHECKING:
    from pycal.logs.state_columns import StateColumn


class Condition(NamedTuple):
    """A condition on one state column.

    Attributes:
        column: The column's name.
        relation: `"below"` or `"at least"` for numbers, and `"is"` for labels.
        values: The one threshold, or the labels as text.
    """

    column: str
    relation: str
    values: tuple[Any, ...]

    def holds(self, column: "StateColumn", ranks: np.ndarray) -> np.ndarray:
        """Tell where the condition holds, for cells that are given by their ranks in the column."""
        own = column.ranks(np.array(self.values))
        if self.relation == "is":
            return np.isin(ranks, own)
        return ranks < own[0] if self.relation == "below" else ranks >= own[0]


Clause: TypeAlias = tuple[Condition, ...]
"""Conditions that must all hold."""


def deciding(
    clauses: Sequence[Clause], cells: Mapping[str, tuple["StateColumn", np.ndarray]]
) -> np.ndarray:
    """Mark the clause that decides in each of some states, which is the first that holds.

    If a clause names a column that is not given, such as the period, several may be marked.

    Args:
        clauses: The clauses, of which the last has no conditions.
        cells: By name, each column and the states' ranks in it.

    Returns:
        The marks `[state, clause]`.
    """
    undecided, marks = np.ones(len(next(iter(cells.values()))[1]), bool), []
    for clause in clauses:
        holds = [each.holds(*cells[each.column]) for each in clause if each.column in cells]
        marks.append(np.all([undecided, *holds], axis=0))
        if len(holds) == len(clause):
            undecided = undecided & ~marks[-1]
    return np.transpose(marks)


def in_words(clause: Clause, columns: Sequence["StateColumn"]) -> str:
    """Word a clause, as in `Miles at least 5,000 and below 9,000 and Shift is early or late`."""
    parts = []
    for column in columns:
        if own := [each for each in clause if each.column == column.name]:
            parts.append(f"{column.name} {_on_one_column(own, column)}")
    return " and ".join(parts)


def _on_one_column(conditions: list[Condition], column: "StateColumn") -> str:
    flag = column.numeric and column.ends is None and column.values.tolist() == [0, 1]
    if column.numeric and not flag:
        return " and ".join(
            f"{relation} {_number(threshold, column)}"
            for _, relation, (threshold,) in sorted(conditions)
        )
    ranks = np.arange(len(column.values))
    chosen = column.values[np.all([each.holds(column, ranks) for each in conditions], axis=0)]
    return f"is {listed(chosen.astype(int) if flag else chosen, 'or', len(chosen))}"


def _number(value: float, column: "StateColumn") -> str:
    """Write a threshold with commas, unless it may be a year or a code."""
    plain = column.ends is None and abs(value) < 10_000
    return format(value + 0, ".15g" if plain else ",.15g")
