"""The best-first search tree, with reliability branching on pseudo-costs."""

import heapq
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from pycal.algorithms.branch_and_cut.nodes import Node, NodeLp
from pycal.algorithms.branch_and_cut.products import Terms
from pycal.algorithms.branch_and_cut.separation import CutPool
from pycal.solvers.certify.branching import WHOLE
from pycal.standard_form.outcome import Budget
from pycal.standard_form.scaling import Units

# These three were tuned on benchmarks/revision.py.
_ROOT_ROUNDS, _NODE_ROUNDS = 25, 2  # The most rounds of cuts at the root, and at another node.
_TRIALS = 4  # The most columns on which strong branching is tried at a node.

_NARROWEST = 1e-7  # A range this narrow is not split.


class Search:
    """Branch-and-cut for a relaxed model. It leaves out nonconvex constraints.

    It works on the scaled program, but its arguments and what it reports are in the model's units.

    Args:
        terms: The relaxed model.
        budget: The limits at which to stop, and the receiver of the bounds.
        pool: The user's own cuts, if there are any.

    Attributes:
        root: The root node, as it was last solved.
        bound_box: An optional function that proves another bound for the box of each node.
    """

    def __init__(self, terms: Terms, budget: Budget, pool: CutPool | None = None) -> None:
        self.terms, self.program, boxed = terms, terms.program, terms.boxed
        self._units = units = Units.of(self.program)
        self._nodes = NodeLp(terms, units.program(self.program), units.budget(budget))
        self._nodes.separators += [pool.violated] if pool else []
        self.root, self._count = self._nodes.start, 0
        self.bound_box: Callable[[np.ndarray], float] | None = None
        self._centrality = abs(self._nodes.fixed.matrix[self._nodes.centrality][:, :boxed])
        self._gains, self._trials = np.zeros((2, boxed)), np.zeros(boxed)  # pseudo-costs

    @property
    def root_bound(self) -> float:
        """The bound before any branching."""
        return self.root.bound * self._units.rows[0]

    def take_counts(self) -> tuple[int, int]:
        """Return the numbers of nodes and of LP iterations since the last call."""
        counts = self._count, self._nodes.lp.iterations
        self._count = self._nodes.lp.iterations = 0
        return counts

    def reopen(self, rows: np.ndarray, rhs: np.ndarray, budget: Budget) -> None:
        """Prepare to search again, with new right-hand sides `[lower or upper, row]` in some rows.

        The root's cuts follow from the flow constraints alone, so they still hold.
        """
        lp, fixed = self._nodes.lp, self._nodes.fixed
        lp.budget = self._units.budget(budget)
        lp.truncate(fixed)
        lp.set_sides((~self.terms.optional).cumsum()[rows] - 1, rhs / self._units.rows[rows])
        self.root = replace(self.root, bound=-math.inf)

    def tighten_root(self, cutoff: float, effort: float) -> None:
        """Solve the root with cuts, for about `effort` simplex iterations for each constraint."""
        cutoff /= self._units.rows[0]
        self._count += 1
        for part in (1, _ROOT_ROUNDS) if self.root.point is None else (_ROOT_ROUNDS,):
            if self.root.bound < cutoff and not self._nodes.lp.budget.spent:
                self.root = self._nodes.solve(self.root, part, cutoff, effort)
                self._nodes.lp.budget.on_bound(self.root.bound)

    def run(
        self, enough: Callable[[], float], visit: Callable, nodes: float, memory: float
    ) -> None:
        """Search until the gap is closed or the budget is spent. Bounds go to its `on_bound`.

        Args:
            enough: A function that returns the cutoff. A node whose bound reaches it is pruned.
            visit: A function that is called with the point of each node.
            nodes: The most nodes to visit.
            memory: Once the open nodes fill this many bytes, new ones keep only a box and a bound.
        """

        def cutoff() -> float:
            return enough() / self._units.rows[0]

        budget, root, order = self._nodes.lp.budget, self.root, count()
        if root.point is None:
            return
        size = 8 * len(root.point) + 16 * root.cuts.nnz + 10 * len(self.program.rows)
        heap, closed = [(root.bound, next(order), root)], math.inf
        while heap and heap[0][0] < cutoff() and not budget.spent and nodes > 0:
            nodes -= 1
            budget.on_bound(min(heap[0][0], closed))
            node = heapq.heappop(heap)[2]
            if node.cuts is root.cuts and node.box is not root.box:
                node = self._nodes.solve(node, 2 * _NODE_ROUNDS, cutoff())
            assert node.point is not None
            visit(node.point * self._units.columns)
            children = self._branch(node, cutoff()) if node.bound < cutoff() else []
            self._count += len(children) // 2 * 2  # A single child is the same node, refined.
            if not children:
                closed = min(closed, node.bound)
            for child in children:
                if child.bound >= cutoff():
                    closed = min(closed, child.bound)
                    continue
                if len(heap) * size > memory:
                    child = replace(root, bound=child.bound, box=child.box)
                heapq.heappush(heap, (child.bound, next(order), child))
        budget.on_bound(min(heap[0][0], closed) if heap else closed)

    def _branch(self, node: Node, cutoff: float) -> list[Node]:
        """The best pair of children among the columns tried, or none if all products are exact."""
        assert node.point is not None
        boxed = node.point[: self.terms.boxed].clip(*node.box)
        fraction = np.abs(boxed - boxed.round()) * self.terms.integer
        fraction[fraction <= WHOLE] = 0
        if (needed := fraction * ~self.terms.auxiliary).any():
            return [self._child(node, needed.argmax(), side, cutoff) for side in (1, 0)]
        error, mass = self.terms.errors(node.point)
        policy_error = self._centrality @ (error / np.maximum(mass, 1e-9))
        charged = self._centrality.T @ (node.multipliers * policy_error)
        promise = np.sqrt(charged + 0.01 * error) * (node.box[1] - node.box[0] > _NARROWEST)
        promise += fraction  # The relaxation's own integers are branched on only where that pays.
        if promise.max() < 1e-5:
            return self._refine(node, cutoff)
        gains, trials = self._gains, self._trials
        mean_gain = gains.sum(axis=1, keepdims=True) / trials.sum() if trials.any() else 1
        expected = _merit(np.where(trials, gains / np.maximum(trials, 1), mean_gain) * promise)
        best = -1.0
        chosen: list[Node] = []
        for column in np.argsort(-expected * (promise > 0))[:_TRIALS]:
            familiar = trials[column] > 0
            if chosen and (not promise[column] or (familiar and expected[column] <= best)):
                break
            children = [self._child(node, column, side, cutoff) for side in (1, 0)]
            ceiling = min(cutoff, node.bound + max(1, abs(node.bound)))
            gain = np.array([min(child.bound, ceiling) - node.bound for child in children])
            gains[:, column] += gain / promise[column]
            trials[column] += 1
            if _merit(gain) > best:
                best, chosen = float(_merit(gain)), children
            if familiar:
                break
        return chosen

    def _refine(self, node: Node, cutoff: float) -> list[Node]:
        """Separate further cuts. With exact products, nothing else can raise the bound."""
        refined = self._nodes.solve(node, 10, cutoff)
        return [refined] if refined.bound > node.bound + 1e-9 else []

    def _child(self, node: Node, column: int, side: int, cutoff: float) -> Node:
        assert node.point is not None
        box, limits = node.box.copy(), node.box[:, column]
        # The split is between the LP's value and the middle, as tuned on benchmarks/revision.py.
        box[side, column] = 0.3 * node.point[column].clip(*limits) + 0.7 * limits.mean()
        if self.terms.integer[column]:
            below = min(np.floor(node.point[column].clip(*limits)), limits[1] - 1)
            box[side, column] = below if side else below + 1
        if not self._nodes.propagate(box):
            return replace(node, bound=math.inf)
        child = self._nodes.solve(replace(node, box=box), _NODE_ROUNDS, cutoff)
        if self.bound_box is None or child.bound >= cutoff:
            return child
        return replace(child, bound=max(child.bound, self.bound_box(box) / self._units.rows[0]))


def _merit(gain: np.ndarray) -> np.ndarray:
    """The score of a branching: the product of its two gains, with some credit for one alone."""
    return np.maximum(gain, 0.1 * gain[::-1] + 1e-12).prod(axis=0)
