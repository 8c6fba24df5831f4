"""Best-first local search over decision trees, one size after another.

A move chooses the test at one node, with all else fixed. The tests on one column form a line.
First-order estimates shortlist the lines, and exact scores choose along each. The search counts its
scores and never reads a clock, so it finds the same trees on every machine.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pycal.algorithms.rule_search.scoring import Scorer
from pycal.algorithms.rule_search.trees import (
    Columns,
    Node,
    Split,
    Tree,
    actions_of,
    count_leaves,
    nodes,
    pruned,
)

_WORK = 5 * 10**7  # Each size of tree may score this many nonzeros, which takes about two seconds.
_LEAST_SCORES = 250  # Each size may score this many policies, however large the problem.
_SCORES_PER_LINE = 50  # A shortlist has one line for each so many scores that a size may take.
_PROBES = 4  # A line is first scored at this many evenly spaced tests.
_PATIENCE = 4  # A size is done after this many rounds in a row without a better tree.
_FEW_LABELS = 6  # Up to this many labels, every subset is a test.
_GAIN = 1e-9  # A smaller relative gain is rounding.


class _Line(NamedTuple):
    """The tests `[test, value]` on one column at one node, their estimates, and their trees."""

    tests: np.ndarray
    estimates: np.ndarray
    tree: Callable[[np.ndarray], Tree]


def best_trees(scorer: Scorer, columns: Columns, leaves: int) -> list[Tree]:
    """Return the best trees found with up to 1, 2, ... leaves. Each beats the one before it."""
    search = _Search(scorer, columns)
    found = [search.best()]
    for size in range(2, min(leaves, len(columns[0].codes)) + 1):
        search.explore(size)
        if search.beats(tree := search.best(), found[-1]):
            found = [each for each in found if count_leaves(each) < count_leaves(tree)] + [tree]
    return found


class _Search:
    """The trees that were the best of their line, and the moves from them."""

    def __init__(self, scorer: Scorer, columns: Columns) -> None:
        self._scorer, self._columns = scorer, columns
        self._actions = range(scorer.stack.shape[2])
        self._allowance = max(_WORK // scorer.work, _LEAST_SCORES)
        self._trees: dict[tuple[int, bytes], tuple[float, Tree]] = {}
        for action in self._actions:
            self._keep(action)

    def best(self) -> Tree:
        """Return the best tree so far, without the splits that gain nothing."""
        tree = min(self._trees.values(), key=lambda each: each[0])[1]
        while spare := [each for each in pruned(tree, self._columns) if not self.beats(tree, each)]:
            tree = min(spare, key=count_leaves)
        return tree

    def beats(self, tree: Tree, other: Tree) -> bool:
        """Return whether a tree scores less than another, by more than rounding."""
        score = self._score(other)
        return self._score(tree) < score - _GAIN * abs(score)

    def explore(self, size: int) -> None:
        """In turn, grow the best smaller tree and revise the best of this size, each only once."""
        limit, idle, done = self._scorer.scored + self._allowance, 0, set()
        while idle < _PATIENCE and self._scorer.scored < limit:
            before = self.best()
            for leaves in (size - 1, size):
                waiting = [key for key in self._trees if key[0] == leaves and key not in done]
                if waiting:
                    done.add(key := min(waiting, key=lambda each: self._trees[each][0]))
                    self._move_from(self._trees[key][1], grow=leaves < size)
            idle = 0 if self.beats(self.best(), before) else idle + 1

    def _score(self, tree: Tree) -> float:
        return self._scorer.score(actions_of(tree, self._columns))

    def _keep(self, tree: Tree) -> None:
        key = count_leaves(tree), actions_of(tree, self._columns).tobytes()
        self._trees.setdefault(key, (self._score(tree), tree))

    def _move_from(self, tree: Tree, grow: bool) -> None:
        """Add a leaf, or else change a leaf's action, change a test, or move a leaf elsewhere."""
        changes = self._scorer.changes(actions_of(tree, self._columns))
        lines: list[_Line] = []
        for smaller in [tree] if grow else pruned(tree, self._columns):
            self._keep(smaller)
            lines += self._new_leaves(smaller, changes)
        for node in () if grow else nodes(tree, self._columns):
            if isinstance(split := node.subtree, Split):
                lines += self._lines(node, split.yes, split.no, changes)
            else:
                for action in self._actions:
                    self._keep(node.replaced(action))
        # The rules with two leaves are enumerated, if they are not too many.
        stumps = grow and not isinstance(tree, Split)
        affordable = 2 * self._allowance if stumps else self._allowance // 8
        whole = sum(len(line.tests) for line in lines) <= affordable
        if self._scorer.estimates and not whole:
            lines.sort(key=lambda line: line.estimates.min())
            del lines[self._allowance // _SCORES_PER_LINE * (3 if stumps else 1) :]
        for line in lines:
            self._keep(self._best_along(line, whole))

    def _new_leaves(self, tree: Tree, changes: np.ndarray) -> Iterator[_Line]:
        """Yield the lines that split a leaf in two, or that put a new leaf above a split."""
        for node in nodes(tree, self._columns):
            pairs: Iterator[tuple[Tree, Tree]] = combinations(self._actions, 2)
            if isinstance(node.subtree, Split):
                pairs = ((action, node.subtree) for action in self._actions)
            for first, second in pairs:
                yield from self._lines(node, first, second, changes)

    def _lines(self, node: Node, first: Tree, second: Tree, changes: np.ndarray) -> Iterator[_Line]:
        """Yield the lines that share a node's states between two subtrees."""

        def by_state(tree: Tree) -> np.ndarray:
            return np.take_along_axis(changes, actions_of(tree, self._columns)[:, None], 1)[:, 0]

        def line(place: int, tests: np.ndarray, estimates: np.ndarray, *sides: Tree) -> _Line:
            return _Line(tests, estimates, lambda test: node.replaced(Split(place, test, *sides)))

        all_second = by_state(node.replaced(second)).sum()
        extra = (by_state(first) - by_state(second))[node.states]
        for place, column in enumerate(self._columns):
            codes, width = column.codes[node.states], len(column.values)
            if len(present := np.unique(codes)) < 2:
                continue
            extras = np.bincount(codes, extra, width)
            if column.numeric:
                tests, below = np.arange(width) < present[1:, None], extras.cumsum()[present[:-1]]
                yield line(place, tests, all_second + below, first, second)
                yield line(place, tests, all_second + extras.sum() - below, second, first)
            else:
                tests = _subsets(present, extras, _current_test(node.subtree, place))
                tests = tests[np.argsort(tests @ extras, kind="stable")]
                yield line(place, tests, all_second + tests @ extras, first, second)

    def _best_along(self, line: _Line, whole: bool) -> Tree:
        """Score the whole line, or some tests and then ever closer neighbours of the best one."""

        def score(place: int) -> float:
            return self._score(line.tree(line.tests[place]))

        size = len(line.tests)
        step = 1 if whole else -(-size // _PROBES)
        best = min([*range(step // 2, size, step), int(line.estimates.argmin())], key=score)
        while step > 1:
            step = -(-step // 2)
            best = min(best, max(best - step, 0), min(best + step, size - 1), key=score)
        return line.tree(line.tests[best])


def _current_test(subtree: Tree, column: int) -> np.ndarray | None:
    """Return the test at the top of a subtree, if it is on this column."""
    return subtree.passes if isinstance(subtree, Split) and subtree.column == column else None


def _subsets(present: np.ndarray, extras: np.ndarray, test: np.ndarray | None) -> np.ndarray:
    """Return the subsets `[subset, label]` of the present labels that are worth a test.

    Among many labels, those are the best few by their estimates `extras`, each label alone, all but
    one, and the current test with one label moved across.
    """
    count = len(present)
    if count <= _FEW_LABELS:
        chosen = np.arange(1, 2**count - 1)[:, None] >> np.arange(count) & 1 > 0
    else:
        ranks, alone = extras[present].argsort(kind="stable").argsort(), np.eye(count, dtype=bool)
        moved = [] if test is None else [alone ^ test[present]]
        chosen = np.vstack([ranks < np.arange(1, count)[:, None], alone, ~alone, *moved])
        chosen = chosen[chosen.any(axis=1) & ~chosen.all(axis=1)]
    subsets = np.zeros((len(chosen), len(extras)), bool)
    subsets[:, present] = chosen
    return subsets
