"""Best-first branch-and-bound over regions of one policy for all environments."""

import heapq
import math
from collections.abc import Callable
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from pycal.algorithms import pdhg
from pycal.algorithms.multi_model.regions import Models, Region
from pycal.algorithms.multi_model.relaxation import Flows, Point, RegionLp
from pycal.mdp.stacked import StackedMdp
from pycal.standard_form.outcome import Budget

# These were tuned on the problems of benchmarks/known_costs.py.
_NODE_ROUNDS, _ROOT_ROUNDS = 2, 15  # The rounds of PDHG in one solve of a node, and of the root.
_ROOT_PASSES = 6  # The root is solved again while that closes `_WORTHWHILE` of its gap.
_WORTHWHILE = 0.01
_PENALISED = 0.2  # A corner whose cap is below this is worth another test for dominance.
# In branching, a state's width counts for this share of the largest undercut, a corner counts as
# having this much more probability, and the weaker child is credited with this share of the other.
_WIDTH, _UNUSED, _ONE_SIDED = 1e-3, 0.05, 0.1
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
            before = root.bound
            root = self._solve(root, _ROOT_ROUNDS, cutoff(), budget)
            self.nodes, self.root_bound = 1, min(root.bound, self._closed)
            budget.on_bound(self.root_bound)
            if budget.spent or not 0 < _WORTHWHILE * (cutoff() - root.bound) < root.bound - before:
                break
        visit(root.region.policy(root.point.mixture))
        size = sum(np.asarray(each).nbytes for each in (*root.point, root.region.corners))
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
        if budget.spent:
            return node
        region, point = node.region, node.point
        models = self._models.over(region)
        visits = models.visit_ranges(region.allowed)
        allowed = models.undominated(region.allowed, visits)
        if (allowed != region.allowed).any() and not budget.spent:
            region, visits = Region(allowed, region.corners), models.visit_ranges(allowed)
        relaxation = RegionLp(self._flows, region, visits)
        bound, extra = relaxation.bound(point.values)
        points = relaxation.rounds(node.point, lambda: budget.spent)
        for point in islice(points, rounds if bound < cutoff else 0):
            self.iterations += pdhg.ROUND
            if (proved := relaxation.bound(point.values))[0] > bound:
                bound, extra = proved
            if bound >= cutoff:
                break
        undercuts = relaxation.undercuts(point)
        if bound < cutoff < bound + extra[region.allowed].max() and not budget.spent:
            room = cutoff - bound
            region = self._without_costly(region, models, room / np.maximum(extra, room))
            self._closed = min(self._closed, cutoff)
        return Node(max(bound, node.bound), region, point, undercuts)

    def _without_costly(self, region: Region, models: Models, caps: np.ndarray) -> Region:
        """Leave out the policies that take a corner more often than its cap, as they cost too much.

        A deterministic policy takes a corner wholly or not at all. A mixture may take a little of a
        costly one. But the values under the caps are often narrow enough to show it dominated.
        """
        if region.corners is None:
            return Region(region.allowed & (caps == 1))
        free = (region.allowed & (caps == 1)).sum(axis=1, keepdims=True)
        if (region.allowed & (caps < _PENALISED) & (free > 1)).any():
            polytope = region.capped(caps)
            near = self._models.over(polytope)
            ranges = near.visit_ranges(polytope.allowed), near.value_ranges(polytope.allowed)
            return Region(models.undominated(region.allowed, *ranges), region.corners)
        return region.shrunk(caps)

    def _branch(self, node: Node, cutoff: Callable[[], float], budget: Budget) -> list[Node]:
        """Split the state that promises the most, and solve both parts."""
        region, mixture = node.region, node.point.mixture
        edges = None if region.corners is None else region.edges()
        widths = 2.0 * (region.allowed.sum(axis=1) > 1) if edges is None else edges.max(axis=(1, 2))
        if widths.max() <= _NARROWEST:  # One policy is left, and its bound may not be its cost yet.
            again = self._solve(node, _NODE_ROUNDS, cutoff(), budget)
            return [again] if again.bound > node.bound else []
        usual = self._gains.sum() / self._trials.sum() if self._gains.any() else 1.0
        rates = (self._gains + usual) / (self._trials + 1)
        promise = node.undercuts + _WIDTH * (node.undercuts.max() or 1) * widths
        state = int(np.where(widths > _NARROWEST, rates * promise, -1).argmax())
        if edges is None:
            first = np.arange(mixture.shape[1]) == (mixture[state] + region.allowed[state]).argmax()
            parts = region.keeping(state, first), region.keeping(state, ~first)
        else:
            in_use = np.sqrt(mixture[state] + _UNUSED)
            merits = edges[state] * np.outer(in_use, in_use)
            one, other = divmod(int(merits.argmax()), len(in_use))
            parts = region.halved(state, one, other), region.halved(state, other, one)
        children = [node._replace(region=each) for each in parts]
        children = [self._solve(each, _NODE_ROUNDS, cutoff(), budget) for each in children]
        self.nodes += len(children)
        bounds = np.minimum([each.bound for each in children], cutoff())
        smaller, larger = np.sort(bounds - node.bound).clip(0)
        self._gains[state] += math.sqrt(max(smaller, _ONE_SIDED * larger) * larger) / promise[state]
        self._trials[state] += 1
        return children
