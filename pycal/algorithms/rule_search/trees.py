"""Decision trees over the state columns, with one action in each leaf."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from pycal.logs.binning import roundest
from pycal.logs.clauses import Clause, Condition, deciding
from pycal.logs.state_columns import StateColumn

Tree: TypeAlias = "Split | int"
"""A tree is a split, or a leaf, which is the position of its action."""

Columns: TypeAlias = Sequence[StateColumn]


class Split(NamedTuple):
    """A test on one column, and the subtree for each outcome.

    Attributes:
        column: The position of the column.
        passes: Whether each of the column's values passes the test. Numbers pass below a threshold.
        yes: The subtree of the states that pass.
        no: The subtree of the others.
    """

    column: int
    passes: np.ndarray
    yes: Tree
    no: Tree


class Node(NamedTuple):
    """A subtree, the states that reach it, and the function that puts another in its place."""

    subtree: Tree
    states: np.ndarray
    replaced: Callable[[Tree], Tree]


def count_leaves(tree: Tree) -> int:
    """Return the number of leaves."""
    return count_leaves(tree.yes) + count_leaves(tree.no) if isinstance(tree, Split) else 1


def actions_of(tree: Tree, columns: Columns) -> np.ndarray:
    """Return the position of the action that the tree names in each state."""
    if not isinstance(tree, Split):
        return np.full(len(columns[0].codes), tree, np.int32)
    passes = tree.passes[columns[tree.column].codes]
    return np.where(passes, actions_of(tree.yes, columns), actions_of(tree.no, columns))


def nodes(tree: Tree, columns: Columns) -> Iterator[Node]:
    """Yield every node of the tree, from the root down."""

    def below(subtree: Tree, states: np.ndarray, put: Callable[[Tree], Tree]) -> Iterator[Node]:
        yield Node(subtree, states, put)
        if isinstance(split := subtree, Split):
            passes = split.passes[columns[split.column].codes]
            yield from below(split.yes, states & passes, lambda new: put(split._replace(yes=new)))
            yield from below(split.no, states & ~passes, lambda new: put(split._replace(no=new)))

    return below(tree, np.ones(len(columns[0].codes), bool), lambda new: new)


def pruned(tree: Tree, columns: Columns) -> Iterator[Tree]:
    """Yield each tree in which one split has given way to one of its two subtrees."""
    for subtree, _, replaced in nodes(tree, columns):
        if isinstance(subtree, Split):
            yield from (replaced(subtree.yes), replaced(subtree.no))


def as_clauses(tree: Tree, columns: Columns) -> list[tuple[Clause, int]]:
    """Turn a tree into a decision list, in which the first clause that holds names the action.

    The list has no clause and no condition that could be left out without changing the action of
    some state. Its last clause has no conditions.
    """
    listed, wanted = _paths(tree, columns), actions_of(tree, columns)
    ranks = {column.name: (column, column.codes) for column in columns}

    def agrees(shorter: list[tuple[Clause, int]]) -> bool:
        clauses, actions = zip(*shorter, strict=True)
        return bool((deciding(clauses, ranks) @ actions == wanted).all())

    while shorter := next(filter(agrees, _shortened(listed)), None):
        listed = shorter
    return listed


def _paths(tree: Tree, columns: Columns) -> list[tuple[Clause, int]]:
    """List the leaves. At each split, the side that takes fewer words comes first."""
    if not isinstance(tree, Split):
        return [((), tree)]
    column = columns[tree.column]
    sides = [(tree.yes, tree.passes), (tree.no, ~tree.passes)]
    sides.sort(key=lambda side: (count_leaves(side[0]), 0 if column.numeric else side[1].sum()))
    (first, values), (second, _) = sides
    if column.numeric:
        threshold = _threshold(column, int(tree.passes.sum()))
        condition = Condition(column.name, "below" if values[0] else "at least", (threshold,))
    else:
        condition = Condition(column.name, "is", tuple(column.values[values].tolist()))
    own = [((condition, *clause), action) for clause, action in _paths(first, columns)]
    return own + _paths(second, columns)


def _threshold(column: StateColumn, place: int) -> float:
    """Return a number that is above the values before this place, and not above the others."""
    if column.ends is not None:
        return float(f"{column.ends[place, 0]:.14g}")  # The labels of bins have 14 digits.
    before, value = column.values[place - 1 : place + 1].tolist()
    return value if float(f"{value:.6g}") == value else roundest(before, value)


def _shortened(listed: list[tuple[Clause, int]]) -> Iterator[list[tuple[Clause, int]]]:
    """Yield each list that lacks one clause, or else one condition."""
    for place in range(len(listed) - 1):
        yield listed[:place] + listed[place + 1 :]
    for place, (clause, action) in enumerate(listed):
        for gone in range(len(clause)):
            shorter = clause[:gone] + clause[gone + 1 :]
            yield [*listed[:place], (shorter, action), *listed[place + 1 :]]
