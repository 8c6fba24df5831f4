"""Best-first branch-and-bound over regions of one policy for all environments."""

import heapq
import math
from collections.abc import Callable
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from pycal.algorithms import pdhg
from pycal.algorithms.multi_model.regions import Models, Region
from pycal.algorithms.multi_model.relaxation import Flows, Point, Relaxation
from pycal.mdp.stacked import StackedMdp
from pycal.standard_form.outcome import Budget

# These were tuned on the problems of benchmarks/multi_model.py.
_NODE_ROUNDS, _ROOT_ROUNDS = 2, 15  # The rounds of PDHG in one solve of a node, and of the root.
_ROOT_PASSES = 6  # The root is solved again while that closes `_WORTHWHILE` of its gap.
_WORTHWHILE = 0.01
_NARROWEST = 1e-9  # A shorter edge is not halved.


class Node(NamedTuple):
    """A region, with its proved bound, its relaxed point, and what each state gains there."""

    bound: float
    region: Region
    point: Point
    undercuts: np.ndarray


class Search:
    """Branch-and-bound for the weighted cost of one policy in all environments.

    A region loses the corners that are dominated, and those that its bound shows to cost too much.
    So a node's bound holds for the best policy of its region, unless that is above the cutoff.

    Args:
        stack: The environments, with their costs.
        weights: The weight of each environment's cost.
        policy: A good policy, from which the relaxation starts.

    Attributes:
        nodes: The number of nodes that were solved.
        iterations: The number of iterations of PDHG.
        root_bound: The bound before any branching.
    """

    def __init__(self, stack: StackedMdp, weights: np.ndarray, policy: np.ndarray) -> None:
        self._models, self._flows = Models.of(stack, weights), Flows(stack, weights)
        _, states, actions = stack.shape
        corners = None if self._models.periods else np.tile(np.eye(actions), (states, 1, 1))
        policies = np.broadcast_to(policy, stack.shape)
        values = stack.system.under(policies).values((stack.costs * policies).sum(axis=2).ravel())
        point = Point(values, policy, np.zeros(stack.shape, "f4"))
        self._root = Node(-math.inf, Region(stack.available, corners), point, np.zeros(states))
        self._gains, self._trials = np.zeros(states), np.zeros(states)  # pseudo-costs
        self._closed = math.inf  # The least bound of the policies that are in no open node.
        self.nodes, self.iterations, self.root_bound = 0, 0, -math.inf

    def run(
        self,
        budget: Budget,
        cutoff: Callable[[], float],
        visit: Callable[[np.ndarray], None],
        nodes: float,
        memory: float,
    ) -> None:
        """Search until the gap is closed or the budget is spent. Bounds go to its `on_bound`.

        Args:
            budget: When to stop.
            cutoff: A function that returns the cost at which a node is pruned.
            visit: A function that is called with the policy of each node.
            nodes: The most nodes to solve, and the most times to solve the root.
            memory: Once the open nodes fill this many bytes, new ones start from the root's point.
        """
        root, order = self._root, count()
        for _ in range(math.ceil(min(_ROOT_PASSES, nodes))):
            before, root = root.bound, self._solve(root, _ROOT_ROUNDS, cutoff(), budget)
            self.nodes, self.root_bound = 1, min(root.bound, self._closed)
            budget.on_bound(self.root_bound)
            if budget.spent or not 0 < _WORTHWHILE * (cutoff() - root.bound) < root.bound - before:
                break
        visit(root.region.policy(root.point.mixture))
        size = sum(each.nbytes for each in root.point)
        heap = [(root.bound, next(order), root)]
        while heap and heap[0][0] < cutoff() and not budget.spent and self.nodes < nodes:
            budget.on_bound(min(heap[0][0], self._closed))
            node = heapq.heappop(heap)[2]
            if not (children := self._branch(node, cutoff, budget)):
                self._closed = min(self._closed, node.bound)
            for child in children:
                if child.bound < cutoff():
                    visit(child.region.policy(child.point.mixture))
                if child.bound >= cutoff():
                    self._closed = min(self._closed, child.bound)
                    continue
                if len(heap) * size > memory:
                    child = child._replace(point=root.point._replace(mixture=child.point.mixture))
                heapq.heappush(heap, (child.bound, next(order), child))
        budget.on_bound(min(heap[0][0] if heap else math.inf, self._closed))

    def _solve(self, node: Node, rounds: int, cutoff: float, budget: Budget) -> Node:
        """Narrow a node's region, and improve its point and its bound."""
        region, point = node.region, node.point
        models = self._models.over(region)
        visits = models.visit_ranges(region.allowed)
        allowed = models.undominated(region.allowed, visits)
        if (allowed != region.allowed).any() and not budget.spent:
            region, visits = Region(allowed, region.corners), models.visit_ranges(allowed)
        relaxation = Relaxation(self._flows, region, visits)
        bound, extra = relaxation.bound(point.values)
        if bound < cutoff:
            for point in islice(relaxation.rounds(node.point, lambda: budget.spent), rounds):
                self.iterations += pdhg.ROUND
                bound, extra = max(
                    (bound, extra), relaxation.bound(point.values), key=lambda each: each[0]
                )
                if bound >= cutoff:
                    break
        undercuts = relaxation.undercuts(point)
        if bound < cutoff < bound + extra[region.allowed].max():
            region, self._closed = (
                _without_costly(region, extra, cutoff - bound),
                min(self._closed, cutoff),
            )
        return Node(max(bound, node.bound), region, point, undercuts)

    def _branch(self, node: Node, cutoff: Callable[[], float], budget: Budget) -> list[Node]:
        """Split the state that promises the most, and solve both parts."""
        region, mixture = node.region, node.point.mixture
        edges = _edges(region)
        splittable = edges.max(axis=(1, 2)) > _NARROWEST
        if not splittable.any():  # One policy is left. Its bound is its cost, once it is solved so.
            again = self._solve(node, _NODE_ROUNDS, cutoff(), budget)
            return [again] if again.bound > node.bound else []
        usual = self._gains.sum() / self._trials.sum() if self._gains.any() else 1.0
        rates = (self._gains + usual) / (self._trials + 1)
        promise = node.undercuts + 1e-3 * (node.undercuts.max() or 1) * edges.max(axis=(1, 2))
        state = int(np.where(splittable, rates * promise, -1).argmax())
        if region.corners is None:
            first = np.arange(mixture.shape[1]) == (mixture[state] + region.allowed[state]).argmax()
            parts = region.keeping(state, first), region.keeping(state, ~first)
        else:
            used = edges[state] * np.sqrt(np.outer(*[mixture[state] + 0.05] * 2))
            one, other = divmod(int(used.argmax()), len(used))
            parts = region.halved(state, one, other), region.halved(state, other, one)
        children = [
            self._solve(node._replace(region=each), _NODE_ROUNDS, cutoff(), budget)
            for each in parts
        ]
        self.nodes += len(children)
        gains = (
            np.minimum([each.bound for each in children], cutoff()).clip(node.bound) - node.bound
        )
        self._gains[state] += (
            math.sqrt(np.maximum(gains, 0.1 * gains[::-1]).prod()) / promise[state]
        )
        self._trials[state] += 1
        return children


def _edges(region: Region) -> np.ndarray:
    """Return the length `[state, corner, corner]` of each edge between two allowed corners."""
    corners = np.eye(region.allowed.shape[1])[None] if region.corners is None else region.corners
    lengths = np.abs(corners[:, :, None] - corners[:, None]).sum(axis=3)
    return lengths * region.allowed[:, :, None] * region.allowed[:, None]


def _without_costly(region: Region, extra: np.ndarray, room: float) -> Region:
    """Leave out the policies whose corners add more than `room` to the bound.

    A deterministic policy takes such a corner wholly or not at all. A mixture may take some of it,
    so if all but one corner are costly, they move toward that one as far as is safe.
    """
    costly = region.allowed & (extra > room)
    if region.corners is None:
        return Region(region.allowed & ~costly)
    cheap = region.allowed & ~costly
    moving = costly & (cheap.sum(axis=1, keepdims=True) == 1)
    target, kept = (
        region.policy(cheap)[:, None],
        np.where(moving, room / np.maximum(extra, room), 1),
    )
    moved = target + kept[..., None] * (region.corners - target)
    return Region(region.allowed, np.where(moving[..., None], moved, region.corners))
