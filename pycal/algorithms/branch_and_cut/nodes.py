"""The LP of one node of the search."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal.algorithms.branch_and_cut.cuts import Cuts
from pycal.algorithms.branch_and_cut.products import Terms
from pycal.solvers.highs_lp import HighsLp, violated_tangents
from pycal.standard_form.outcome import Budget, StopReason
from pycal.standard_form.program import Program

_OPTIONS = {
    "solver": "ipx",  # This is for the root. The simplex method takes over from its basis.
    "simplex_dual_edge_weight_strategy": 1,  # Devex pricing needs no set-up after new cuts.
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": 1e-7,
    "dual_feasibility_tolerance": 1e-7,
}


@dataclass(frozen=True, eq=False)
class Node:
    """A box of policies, with a proved bound and what its children start from.

    Attributes:
        bound: A lower bound for all policies in the box.
        box: Bounds `[lower or upper, boxed column]`.
        visits: Bounds `[state, lower or upper]` on the visits, for policies in the box.
        cuts: The cuts, as rows that are at least 0 in the box.
        basis: HiGHS's basis, for the fixed constraints and then the cuts.
        point: The solution of the LP.
        multipliers: The absolute value of the multiplier of each centrality constraint.
    """

    bound: float
    box: np.ndarray
    visits: np.ndarray
    cuts: sp.csr_array
    basis: Any = None
    point: np.ndarray | None = None
    multipliers: np.ndarray | None = None


class NodeLp:
    """An LP with the constraints that all nodes share, and one node's box and cuts at a time.

    `program` is the scaled program of the terms. Bounds and cutoffs here are in its unit.

    Attributes:
        separators: Further sources of cuts. Each takes a point, and returns rows that are negative
            there and at least 0 at every true point.
    """

    def __init__(self, terms: Terms, program: Program, budget: Budget) -> None:
        self.terms, self._cuts = terms, Cuts(terms)
        self.separators: list[Callable[[np.ndarray], sp.csr_array]] = []
        if len(program.cones.row):
            self.separators.append(lambda point: violated_tangents(program.cones, point, 1e-7))
        self.lp = HighsLp(program.with_rows(~terms.optional), budget, _OPTIONS, rounding=True)
        self.centrality = np.flatnonzero(terms.centrality[~terms.optional])
        self.fixed = self.lp.rows
        self._policy_rows = np.flatnonzero(np.diff(self.fixed.matrix[:, terms.boxed :].indptr) == 0)
        self._policy_cells = self.fixed.matrix[self._policy_rows].tocoo()
        self._policy_cells.eliminate_zeros()

        # The lifted inequalities, each of the form body ≤ upper, are cuts that a node may drop.
        bodies, upper = program.matrix[terms.optional], program.row_upper[terms.optional, None]
        cuts = sp.hstack([sp.csr_array(upper), -bodies[:, 1:]], format="csr")
        box = program.box[:, : terms.boxed]
        box = np.where(terms.integer, box, box.clip(0, 1))
        self.start = Node(-math.inf, box, terms.ranges.visits, cuts)

    def solve(self, node: Node, rounds: int, cutoff: float, effort: float = math.inf) -> Node:
        """Solve a node with some rounds of cuts, and return it with its new bound.

        An unfinished LP gives only the bound that its multipliers prove. No round starts after
        `effort` simplex iterations for each constraint.
        """
        lp, first = self.lp, len(self.fixed.lower)
        lp.truncate(self.fixed)
        lp.set_bounds(node.box)
        lp.add_cuts(node.cuts)
        if node.basis is not None:
            lp.highs.setBasis(node.basis)
        visits, ranges = self.terms.factor_ranges(node.box, node.visits)
        bound, point, duals = node.bound, node.point, None
        for _ in range(rounds):
            cut_off = point is None or self._cut_off(point, node.box, ranges)
            if not cut_off and duals is not None:
                break
            if point is not None:  # A warm-started dual simplex can cycle, so it gets a limit.
                lp.set(solver="simplex", simplex_iteration_limit=1000 + 2 * first)
                lp.highs.cbSimplexInterrupt.clear()  # It costs a tenth of the time of a short LP.
            outcome = lp.run()
            bound = bound if outcome.proved_bound is None else max(bound, outcome.proved_bound)
            if bound >= cutoff or outcome.stopped is not StopReason.OPTIMAL:
                return replace(node, bound=bound)
            point, duals = outcome.point, outcome.duals
            effort -= lp.highs.getInfo().simplex_iteration_count / first
            if effort < 0:
                break
        assert duals is not None
        slack = lp.drop_slack_rows(first)
        cuts = lp.rows.matrix[first:][~slack]
        multipliers = np.abs(duals[self.centrality])
        return Node(bound, node.box, visits, cuts, lp.highs.getBasis(), point, multipliers)

    def propagate(self, box: np.ndarray) -> bool:
        """Shrink a box in place by the constraints on its columns. Return false if it is empty."""
        rows, cells = self._policy_rows, self._policy_cells
        rhs = np.array([self.fixed.lower, self.fixed.upper])[:, rows[cells.row]]
        for _ in range(3):
            ends = np.sort(cells.data * box[:, cells.col], axis=0)
            others = np.array([np.bincount(cells.row, end)[cells.row] - end for end in ends])
            lower, upper = np.sort((rhs - others[::-1]) / cells.data, axis=0)
            np.maximum.at(box[0], cells.col, lower)
            np.minimum.at(box[1], cells.col, upper)
        integer = self.terms.integer
        box[:, integer] = np.ceil(box[0, integer] - 1e-7), np.floor(box[1, integer] + 1e-7)
        empty = (box[0] > box[1] + 1e-7).any()
        box.sort(axis=0)
        return not empty

    def _cut_off(self, point: np.ndarray, box: np.ndarray, ranges: np.ndarray) -> bool:
        """Add the cuts that a point violates, and return whether there were any."""
        cuts = self._cuts.violated(point, box, ranges)
        for separator in self.separators:
            cuts = sp.vstack([cuts, separator(point)], "csr")
        self.lp.add_cuts(cuts)
        return cuts.shape[0] > 0
