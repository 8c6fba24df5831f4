"""An LP that stays loaded in HiGHS, to be changed and solved again."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal.data.mdp import magnitude
from pycal.errors import InputError
from pycal.solvers.base import Budget, Outcome
from pycal.solvers.duality import dual_bound
from pycal.solvers.program import Program, Rows
from pycal.solvers.tangents import tangents, violated_tangents

_DEFAULTS = {
    "small_matrix_value": 1e-12,  # smaller coefficients are dropped; this is the least allowed
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
}
_CONE_ROUNDS = 200
_FAILED = "numerical failure"
_STOPPED = {
    "kOptimal": "optimal",
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "kTimeLimit": "time limit",
    "kInterrupt": "interrupted",
    **dict.fromkeys(("kSolveError", "kUnknown", "kNotset"), _FAILED),
}


def quiet_highs() -> Any:
    import highspy

    class Quiet(highspy.Highs):
        def enableCallbacks(self) -> None:  # the constructor calls this, and 1.16.0 then prints
            self.setOptionValue("output_flag", False)
            super().enableCallbacks()

    return Quiet()


class WarmLp:
    """The linear rows of a program in one HiGHS instance, to be changed and solved again."""

    def __init__(self, program: Program, budget: Budget, options: dict[str, Any]) -> None:
        import highspy

        self.program, self.budget, self.highs = program, budget, quiet_highs()
        self.cost, self.lower, self.upper = program.cost, program.lower.copy(), program.upper.copy()
        self.set(**_DEFAULTS | {"mip_rel_gap": budget.gap / 10} | options)
        self.highs.addVars(len(self.cost), self.lower, self.upper)
        self.set_cost(self.cost)
        for column in np.flatnonzero(program.integer):
            self.highs.changeColIntegrality(column, highspy.HighsVarType.kInteger)
        self.rows = Rows(sp.csr_array((0, len(self.cost))), np.zeros(0), np.zeros(0))
        unbounded = np.where(program.nonlinear, np.inf, 0)
        self.add(Rows(program.matrix, program.row_lower - unbounded, program.row_upper + unbounded))
        for slope in (-1, -0.1, 0.1, 1) if len(program.cones.row) else ():
            self.add(tangents(program.cones, slope + 0.0 * program.cones.row, len(self.cost)))
        # Python only notices Ctrl-C while it runs, so HiGHS must call back.
        highs = self.highs
        for hook in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            hook.subscribe(lambda event: event.interrupt(self.budget.interrupt.is_set()))

    def set(self, **options: Any) -> None:
        """Change options."""
        for name, value in options.items():
            if self.highs.setOptionValue(name, value).name == "kError":
                raise InputError(f"HiGHS does not accept the option {name} = {value!r}")

    def set_cost(self, cost: np.ndarray) -> None:
        """Change the objective."""
        self._unit = magnitude(cost)
        self.cost = cost / self._unit
        self.highs.changeColsCost(len(cost), np.arange(len(cost)), self.cost)

    def add(self, rows: Rows) -> None:
        """Append rows."""
        matrix, lower, upper = rows
        status = self.highs.addRows(
            len(lower), lower, upper, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        )
        if status.name == "kError":
            raise InputError("HiGHS refuses the model: a coefficient is too large, or no number")
        old = self.rows.matrix  # a search does this thousands of times, and sp.vstack is slow
        ends = np.append(old.indptr, old.nnz + matrix.indptr[1:])
        layout = np.append(old.data, matrix.data), np.append(old.indices, matrix.indices), ends
        joined = sp.csr_array(layout, shape=(len(ends) - 1, matrix.shape[1]))
        sides = np.append(self.rows.lower, lower), np.append(self.rows.upper, upper)
        self.rows = Rows(joined, *sides)

    def set_bounds(self, box: np.ndarray) -> None:
        """Change the bounds `[lower or upper, column]` of the first columns."""
        count = box.shape[1]
        self.lower[:count], self.upper[:count] = box
        self.highs.changeColsBounds(count, np.arange(count), *box)

    def set_sides(self, rows: Rows, which: np.ndarray, sides: np.ndarray) -> None:
        """Change the bounds `[lower or upper, row]` of some rows, in HiGHS and in `rows`."""
        rows.lower[which], rows.upper[which] = sides
        self.highs.changeRowsBounds(len(which), which, *sides)

    def truncate(self, rows: Rows) -> None:
        """Go back to what `self.rows` once was."""
        later = np.arange(len(rows.lower), self.highs.getNumRow())
        self.highs.deleteRows(len(later), later)
        self.rows = rows

    def drop_slack_rows(self, first: int) -> np.ndarray:
        """Take the rows from `first` on that are basic out of HiGHS, and mark them.

        `self.rows` still has them, so `truncate` must come before the next solve.
        """
        basic = -1 - self.highs.getBasicVariables()[1]  # HiGHS lists row i as −1 − i
        slack = np.sort(basic[basic >= first])
        self.highs.deleteRows(len(slack), slack)
        return np.isin(np.arange(first, len(self.rows.lower)), slack)

    def run(self) -> Outcome:
        """Solve the LP as it stands. Its bound is what the duals prove on the true coefficients."""
        highs, stopped = self.highs, self._attempt()
        if stopped == _FAILED and not self.program.integer.any():
            # Each of the two algorithms now and then fails on an LP that the other solves.
            chosen = highs.getOptionValue("solver")[1]
            highs.clearSolver()
            self.set(solver="simplex" if chosen == "ipx" else "ipx")
            stopped = self._attempt()
            self.set(solver=chosen)
        if stopped in ("infeasible", "unbounded", _FAILED):
            return Outcome(stopped)
        solution = highs.getSolution()
        point = np.array(solution.col_value) if solution.value_valid else None
        duals, bound = None, None
        if self.program.integer.any():
            bound = highs.getInfo().mip_dual_bound
        elif solution.dual_valid and point is not None:
            duals = np.array(solution.row_dual)
            bound = self._proved_by(duals, self.cost, point)
            duals *= self._unit
        if bound is None or not np.isfinite(bound):
            return Outcome(stopped, point, None, None, duals)
        return Outcome(stopped, point, None, self._unit * bound + self.program.offset, duals)

    def _attempt(self) -> str:
        """Why HiGHS stopped. It has been wrong about infeasibility, so an LP needs a Farkas ray."""
        self.set(time_limit=self.highs.getRunTime() + self.budget.seconds)  # it is cumulative
        self.highs.run()
        status = self.highs.getModelStatus()
        if status.name == "kInfeasible" and not self.program.integer.any():
            _, found, ray = self.highs.getDualRay()
            if not found or not np.any(ray):
                return _FAILED
            ray, ones = np.array(ray) / np.abs(ray).max(), np.ones(len(self.cost))
            if not any(
                (self._proved_by(each, 0 * ones, 100 * ones) or 0) > 1e-10 for each in (ray, -ray)
            ):
                return _FAILED
        return _STOPPED.get(status.name) or self.highs.modelStatusToString(status).lower()

    def _proved_by(self, duals: np.ndarray, cost: np.ndarray, point: np.ndarray) -> float | None:
        matrix, lower, upper = self.rows
        return dual_bound(cost, matrix, (lower, upper), (self.lower, self.upper), duals, point)

    def run_with_cones(self) -> Outcome:
        """Solve with the program's cones too, by adding tangents until none is violated."""
        outcome = self.run()
        self.set(solver="choose")  # the simplex method, from the basis
        for _ in range(_CONE_ROUNDS):
            if outcome.stopped != "optimal" or outcome.point is None:
                return outcome
            if outcome.bound is not None:
                self.budget.on_bound(outcome.bound)
            cuts = violated_tangents(self.program.cones, outcome.point)
            if not len(cuts.lower):
                return outcome
            self.add(cuts)
            earlier, outcome = outcome, self.run()
            if outcome.stopped not in ("optimal", "infeasible"):
                return Outcome(outcome.stopped, earlier.point, None, earlier.bound)
        stopped = "iteration limit" if outcome.stopped == "optimal" else outcome.stopped
        return Outcome(stopped, outcome.point, None, outcome.bound)
