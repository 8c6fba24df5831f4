"""The best-first search."""

import heapq
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from pycal.algorithms.branch_and_cut.nodes import Node, NodeLp
from pycal.algorithms.branch_and_cut.products import Terms
from pycal.solvers.certify.branching import WHOLE
from pycal.standard_form.outcome import Budget
from pycal.standard_form.scaling import Units

# These three were tuned on benchmarks/revision.py.
_ROOT_ROUNDS, _NODE_ROUNDS = 25, 2  # the most rounds of cuts
_TRIALS = 4  # the most columns whose children are solved to choose a branching
_NARROWEST = 1e-7  # a range this narrow is not split
_WARM_BYTES = 10**9  # open nodes beyond this keep only their box and bound


class Search:
    """Bounds for a model after `pycal.lifted`. It leaves out nonconvex rows.

    It works on the scaled program, but its arguments and what it reports are in the model's units.

    Attributes:
        root: The last root that was solved.
    """

    def __init__(self, terms: Terms, budget: Budget) -> None:
        self.terms, self.program, boxed = terms, terms.program, terms.boxed
        self._units = units = Units.of(self.program)
        self._nodes = NodeLp(terms, units.program(self.program), units.budget(budget))
        self.root = self._nodes.start
        self._near = abs(self._nodes.fixed.matrix[self._nodes.near][:, :boxed])
        self._gains, self._trials = np.zeros((2, boxed)), np.zeros(boxed)  # pseudo-costs

    def reopen(self, rows: np.ndarray, sides: np.ndarray, budget: Budget) -> None:
        """Search again with other bounds `[lower or upper, row]` on some rows of the program.

        The root's cuts follow from the flow rows alone, so they still hold.
        """
        lp, fixed = self._nodes.lp, self._nodes.fixed
        lp.budget = self._units.budget(budget)
        lp.truncate(fixed)
        lp.set_sides((~self.terms.optional).cumsum()[rows] - 1, sides / self._units.rows[rows])
        self.root = replace(self.root, bound=-math.inf)

    def tighten_root(self, cutoff: float, effort: float) -> None:
        """Solve the root with rounds of cuts, for about `effort` simplex iterations a row."""
        cutoff /= self._units.rows[0]
        for part in (1, _ROOT_ROUNDS) if self.root.point is None else (_ROOT_ROUNDS,):
            if self.root.bound < cutoff and not self._nodes.lp.budget.spent:
                self.root = self._nodes.solve(self.root, part, cutoff, effort)
                self._nodes.lp.budget.on_bound(self.root.bound)

    def run(
        self, enough: Callable[[], float], visit: Callable[[np.ndarray], None], nodes: float
    ) -> None:
        """Search until no node is left below `enough()`, or the budget or the `nodes` are spent.

        Each better bound goes to the budget's `on_bound`, and each node's point to `visit`.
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
            if not children:
                closed = min(closed, node.bound)
            for child in children:
                if child.bound >= cutoff():
                    closed = min(closed, child.bound)
                    continue
                if len(heap) * size > _WARM_BYTES:
                    child = replace(root, bound=child.bound, box=child.box)
                heapq.heappush(heap, (child.bound, next(order), child))
        budget.on_bound(min(heap[0][0], closed) if heap else closed)

    def _branch(self, node: Node, cutoff: float) -> list[Node]:
        """The best pair of children among the columns tried; none if all products are exact."""
        assert node.point is not None
        boxed = node.point[: self.terms.boxed].clip(*node.box)
        fraction = np.abs(boxed - boxed.round()) * self.terms.integer
        if fraction.max() > WHOLE:
            return [self._child(node, fraction.argmax(), side, cutoff) for side in (1, 0)]
        error, mass = self.terms.errors(node.point)
        charged = self._near.T @ (node.pressure * (self._near @ (error / np.maximum(mass, 1e-9))))
        promise = np.sqrt(charged + 0.01 * error) * (node.box[1] - node.box[0] > _NARROWEST)
        if promise.max() < 1e-5:
            return self._refine(node, cutoff)
        gains, trials = self._gains, self._trials
        usual = gains.sum(axis=1, keepdims=True) / trials.sum() if trials.any() else 1
        expected = _merit(np.where(trials, gains / np.maximum(trials, 1), usual) * promise)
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
        """With exact products, only more tangents to cones can raise the bound."""
        refined = self._nodes.solve(node, 10, cutoff)
        return [refined] if refined.bound > node.bound + 1e-9 else []

    def _child(self, node: Node, column: int, side: int, cutoff: float) -> Node:
        assert node.point is not None
        box, limits = node.box.copy(), node.box[:, column]
        # Between the LP's value and the middle, as tuned on benchmarks/revision.py.
        box[side, column] = 0.3 * node.point[column].clip(*limits) + 0.7 * limits.mean()
        if self.terms.integer[column]:
            below = min(np.floor(node.point[column].clip(*limits)), limits[1] - 1)
            box[side, column] = below if side else below + 1
        if not self._nodes.propagate(box):
            return replace(node, bound=math.inf)
        return self._nodes.solve(replace(node, box=box), _NODE_ROUNDS, cutoff)


def _merit(gain: np.ndarray) -> np.ndarray:
    """The product of the two children's gains, with a little credit for one alone."""
    return np.maximum(gain, 0.1 * gain[::-1] + 1e-12).prod(axis=0)
