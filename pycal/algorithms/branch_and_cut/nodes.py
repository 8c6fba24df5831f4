"""The LP of one node of the search."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal.algorithms.branch_and_cut.cuts import Cuts
from pycal.algorithms.branch_and_cut.products import Terms
from pycal.solvers.cones import violated_tangents
from pycal.solvers.highs_lp import HighsLp
from pycal.standard_form.outcome import Budget
from pycal.standard_form.program import Program, Rows

_OPTIONS = {
    "solver": "ipx",  # for the root; the simplex method takes over from its basis
    "simplex_dual_edge_weight_strategy": 1,  # Devex needs no set-up after rows have changed
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": 1e-7,
    "dual_feasibility_tolerance": 1e-7,
}


@dataclass(frozen=True, eq=False)
class Node:
    """A box of policies, with a proved bound and what its children start from.

    Attributes:
        bound: No policies in the box do better.
        box: `[lower or upper, boxed column]`.
        visits: `[state, fewest or most]` for policies in the box.
        cuts: Rows that are at least 0 in the box.
        basis: HiGHS's, for the fixed rows and then the cuts.
        point: The LP's solution.
        pressure: The size of the dual of each centrality row.
    """

    bound: float
    box: np.ndarray
    visits: np.ndarray
    cuts: sp.csr_array
    basis: Any = None
    point: np.ndarray | None = None
    pressure: np.ndarray | None = None


class NodeLp:
    """The rows that all nodes share, with one node's box and cuts at a time.

    `program` is that of the terms, scaled. Bounds and cutoffs here are in its unit.
    """

    def __init__(self, terms: Terms, program: Program, budget: Budget) -> None:
        self.terms, self._cuts = terms, Cuts(terms)
        self.lp = HighsLp(program.with_rows(~terms.optional), budget, _OPTIONS, rounding=True)
        self.near = np.flatnonzero(terms.near[~terms.optional])
        self.fixed = self.lp.rows
        self._policy_rows = np.flatnonzero(np.diff(self.fixed.matrix[:, terms.boxed :].indptr) == 0)
        self._policy_cells = self.fixed.matrix[self._policy_rows].tocoo()
        self._policy_cells.eliminate_zeros()

        # The lifted inequalities, each of the form body ≤ upper, are cuts that a node may drop.
        bodies, upper = program.matrix[terms.optional], program.row_upper[terms.optional, None]
        cuts = sp.hstack([sp.csr_array(upper), -bodies[:, 1:]], format="csr")
        box = np.array([program.lower, program.upper])[:, : terms.boxed]
        box = np.where(terms.integer, box, box.clip(0, 1))
        self.start = Node(-math.inf, box, terms.ranges.visits, cuts)

    def solve(self, node: Node, rounds: int, cutoff: float, effort: float = math.inf) -> Node:
        """The node after some rounds of cuts. An unfinished LP gives only what its duals prove.

        No round starts after `effort` simplex iterations for each row.
        """
        lp, first = self.lp, len(self.fixed.lower)
        lp.truncate(self.fixed)
        lp.set_bounds(node.box)
        self._add(node.cuts)
        if node.basis is not None:
            lp.highs.setBasis(node.basis)
        visits, ranges = self.terms.factor_ranges(node.box, node.visits)
        bound, point, duals = node.bound, node.point, None
        for _ in range(rounds):
            cut_off = point is None or self._cut_off(point, node.box, ranges)
            if not cut_off and duals is not None:
                break
            if point is not None:  # a warm dual simplex can cycle
                lp.set(solver="simplex", simplex_iteration_limit=1000 + 2 * first)
                lp.highs.cbSimplexInterrupt.clear()  # it costs a tenth, and this LP ends soon
            outcome = lp.run()
            proved = math.inf if outcome.stopped == "infeasible" else outcome.bound
            bound = bound if proved is None else max(bound, proved)
            if bound >= cutoff or outcome.stopped != "optimal":
                return replace(node, bound=bound)
            point, duals = outcome.point, outcome.duals
            effort -= lp.highs.getInfo().simplex_iteration_count / first
            if effort < 0:
                break
        assert duals is not None
        slack = lp.drop_slack_rows(first)
        cuts = lp.rows.matrix[first:][~slack]
        pressure = np.abs(duals[self.near])
        return Node(bound, node.box, visits, cuts, lp.highs.getBasis(), point, pressure)

    def propagate(self, box: np.ndarray) -> bool:
        """Shrink a box in place, by the rows over its columns alone. False if it is empty."""
        rows, cells = self._policy_rows, self._policy_cells
        sides = np.array([self.fixed.lower, self.fixed.upper])[:, rows[cells.row]]
        for _ in range(3):
            ends = np.sort(cells.data * box[:, cells.col], axis=0)
            others = np.array([np.bincount(cells.row, end)[cells.row] - end for end in ends])
            lower, upper = np.sort((sides - others[::-1]) / cells.data, axis=0)
            np.maximum.at(box[0], cells.col, lower)
            np.minimum.at(box[1], cells.col, upper)
        whole = self.terms.integer
        box[:, whole] = np.ceil(box[0, whole] - 1e-7), np.floor(box[1, whole] + 1e-7)
        empty = (box[0] > box[1] + 1e-7).any()
        box.sort(axis=0)
        return not empty

    def _add(self, cuts: sp.csr_array) -> None:
        self.lp.add(Rows(cuts, np.zeros(cuts.shape[0]), np.full(cuts.shape[0], np.inf)))

    def _cut_off(self, point: np.ndarray, box: np.ndarray, ranges: np.ndarray) -> bool:
        cuts, cones = self._cuts.violated(point, box, ranges), self.lp.program.cones
        if len(cones.row):
            cuts = sp.vstack([cuts, violated_tangents(cones, point, 1e-7).matrix], "csr")
        self._add(cuts)
        return cuts.shape[0] > 0
