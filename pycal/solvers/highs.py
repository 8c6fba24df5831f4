"""HiGHS, for linear and mixed-integer programs, and for cones through tangent cuts."""

from dataclasses import replace
from typing import Any

import numpy as np

from pycal.solvers.base import SOLVERS, BundledSolver
from pycal.solvers.highs_lp import HighsLp, quiet_highs
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

_INTERIOR_POINT_FROM = 20_000  # nonzeros; simplex is slow on the lifted LP of stochastic experts
_INTEGER_ROUNDS = 20


@SOLVERS.register
class Highs(BundledSolver):
    """The solver HiGHS, for linear, mixed-integer and conic programs.

    Attributes:
        options: HiGHS's own options, such as `{"solver": "simplex"}`.
    """

    name = "highs"
    kinds = frozenset({"linear", "integer", "conic"})

    def version(self) -> str:
        return quiet_highs().version()

    def certifies(self, program: Program) -> bool:
        return not program.integer.any()

    def run(self, program: Program, budget: Budget) -> Outcome:
        options: dict[str, Any] = {"output_flag": budget.tee} | self.options
        if not program.integer.any():
            large = program.matrix.nnz > _INTERIOR_POINT_FROM
            lp = HighsLp(program, budget, ({"solver": "ipx"} if large else {}) | options)
            return replace(lp.run_with_cones(), iterations=lp.iterations)
        lp, root_bound = HighsLp(program, budget, options), None

        def watch_the_root(event: Any) -> None:
            nonlocal root_bound
            at_root = lp.nodes == event.data_out.mip_node_count == 0
            if at_root and np.isfinite(event.data_out.mip_dual_bound):
                root_bound = event.data_out.mip_dual_bound

        lp.highs.cbMipInterrupt.subscribe(watch_the_root)
        outcome = _run_with_integers(lp)
        return replace(outcome, nodes=lp.nodes, iterations=lp.iterations, root_bound=root_bound)


def _run_with_integers(lp: HighsLp) -> Outcome:
    """Solve a mixed-integer program, by outer approximation if it has cones.

    Each MILP then chooses the integers, and LPs with those integers fixed add tangent cuts.
    """
    program, box = lp.program, lp.box.copy()
    if not len(program.cones.row):
        return lp.run_as_milp()
    lp.run_with_cones()
    best, value, bound = None, np.inf, None
    for _ in range(_INTEGER_ROUNDS):
        lp.set_bounds(box)
        outcome = lp.run_as_milp()
        bound = bound if outcome.bound is None else outcome.bound
        if outcome.point is not None:
            lp.set_bounds(np.where(program.integer, outcome.point.round(), box))
            point = lp.run_with_cones().point
            found = None if point is None else program.objective_at(point)
            if found is not None and found < value:
                best, value = point, found
        closed = bound is not None and value - bound <= lp.gap * abs(value) + 1e-7
        if (closed and best is not None) or outcome.stopped is not StopReason.OPTIMAL:
            return Outcome(outcome.stopped, best, None, bound)
    return Outcome(StopReason.ITERATION_LIMIT, best, None, bound)
