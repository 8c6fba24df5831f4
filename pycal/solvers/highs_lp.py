"""An LP that stays loaded in HiGHS, to be changed and solved again.

Second-order cones are approximated from outside, by tangent cuts.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal._utils.frozen import rounded
from pycal.errors import InputError
from pycal.solvers.certify.safe_bounds import Certificates
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Cones, Program, Rows

_DEFAULTS = {
    "small_matrix_value": 1e-12,  # smaller coefficients are dropped; this is the least allowed
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
}
# Each of the two algorithms now and then fails on an LP that the other solves, and presolve calls
# some feasible LPs infeasible. Looser tolerances make no bound false, only weaker.
_RETRIES: tuple[dict[str, Any], ...] = (
    {"solver": "simplex", "presolve": "off"},
    {"solver": "ipx", "presolve": "off", "ipm_iteration_limit": 200},
    {"solver": "simplex", "primal_feasibility_tolerance": 1e-6, "dual_feasibility_tolerance": 1e-6},
)
_CONE_ROUNDS = 200
# HiGHS's own words serve for the other statuses, which include optimal, infeasible and unbounded.
_STOPPED = {"kTimeLimit": StopReason.TIME_LIMIT, "kInterrupt": StopReason.INTERRUPTED}
_FAILURES = ("kSolveError", "kUnknown", "kNotset", "kUnboundedOrInfeasible")
_STOPPED |= dict.fromkeys(_FAILURES, StopReason.NUMERICAL_FAILURE)
# After these statuses, the dual bound of a mixed-integer search is meaningful.
_SEARCHED = {"kOptimal", "kTimeLimit", "kInterrupt", "kIterationLimit", "kSolutionLimit"}
_SEARCHED |= {"kMemoryLimit", "kObjectiveBound", "kObjectiveTarget"}


def quiet_highs() -> Any:
    """Return a new instance of HiGHS that prints nothing."""
    import highspy

    class Quiet(highspy.Highs):
        def enableCallbacks(self) -> None:  # the constructor calls this, and 1.16.0 then prints
            self.setOptionValue("output_flag", False)
            super().enableCallbacks()

    return Quiet()


def allow_threads(options: dict[str, Any]) -> None:
    """Stop HiGHS's pool of threads if the options ask for a number of threads.

    All instances of HiGHS share the pool that the first run starts, and a run that asks for another
    number fails. A run that asks for none uses the pool as it finds it.
    """
    if "threads" in options:
        import highspy

        highspy.Highs.resetGlobalScheduler(True)


class HighsLp:
    """The linear constraints of a scaled program in one HiGHS instance, with integrality relaxed.

    With `rounding`, HiGHS gets twelve digits of each number. Programs that differ only by rounding
    errors in their scaling then take the same path, and so get the same cuts.

    Attributes:
        box: The bounds of the variables, `[lower or upper, column]`.
        rows: The constraints with their true coefficients, of which HiGHS drops the smallest.
        iterations: The simplex and interior-point iterations of all runs so far.
        nodes: The nodes of all mixed-integer runs so far.
    """

    def __init__(
        self, program: Program, budget: Budget, options: dict[str, Any], rounding: bool = False
    ) -> None:
        self._given = rounded if rounding else np.asarray
        self.program, self.budget, self.highs = program, budget, quiet_highs()
        self.box, self.gap = program.box, budget.gap / 10
        self.iterations = self.nodes = 0
        self.set(**_DEFAULTS | {"mip_rel_gap": self.gap, "random_seed": budget.seed} | options)
        allow_threads(options)
        self.cost = program.cost
        self.highs.addVars(len(self.cost), *self.box)
        self.highs.changeObjectiveOffset(program.offset)
        self.rows = Rows(sp.csr_array((0, len(self.cost))), np.zeros(0), np.zeros(0))
        self.add(program.linear_rows)
        for slope in (-1, -0.1, 0.1, 1) if len(program.cones.row) else ():
            self.add_cuts(tangents(program.cones, slope + 0.0 * program.cones.row, len(self.cost)))
        self.set_cost(self.cost)
        # Python only notices Ctrl-C while it runs, so HiGHS must call back.
        highs = self.highs
        for hook in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            hook.subscribe(lambda event: event.interrupt(self.budget.interrupt.is_set()))

    def set(self, **options: Any) -> None:
        """Change HiGHS's options."""
        for name, value in options.items():
            if self.highs.setOptionValue(name, value).name == "kError":
                raise InputError(f"HiGHS does not accept the option {name} = {value!r}")

    def set_cost(self, cost: np.ndarray) -> None:
        """Change the objective."""
        self.cost, self._certificates = cost, Certificates(cost, self.rows, self.program.box)
        self.highs.changeColsCost(len(cost), np.arange(len(cost)), self._given(cost))

    def add(self, rows: Rows) -> None:
        """Append constraints."""
        matrix, lower, upper = rows
        sides, entries = map(self._given, (lower, upper)), self._given(matrix.data)
        pattern = matrix.nnz, matrix.indptr[:-1], matrix.indices
        status = self.highs.addRows(len(lower), *sides, *pattern, entries)
        if status.name == "kError":
            raise InputError(
                "HiGHS refuses the model, which is too badly scaled: a coefficient is over 1e15 "
                "times the typical one. Use a smaller penalty"
            )
        old = self.rows.matrix  # a search does this thousands of times, and sp.vstack is slow
        ends = np.append(old.indptr, old.nnz + matrix.indptr[1:])
        layout = np.append(old.data, matrix.data), np.append(old.indices, matrix.indices), ends
        joined = sp.csr_array(layout, shape=(len(ends) - 1, matrix.shape[1]))
        lower, upper = np.append(self.rows.lower, lower), np.append(self.rows.upper, upper)
        self.rows = Rows(joined, lower, upper)

    def add_cuts(self, cuts: sp.csr_array) -> None:
        """Append the constraints cuts · x ≥ 0."""
        self.add(Rows(cuts, np.zeros(cuts.shape[0]), np.full(cuts.shape[0], np.inf)))

    def set_bounds(self, box: np.ndarray) -> None:
        """Change the bounds `[lower or upper, column]` of the first columns."""
        count = box.shape[1]
        self.box[:, :count] = box
        self.highs.changeColsBounds(count, np.arange(count), *box)

    def set_sides(self, which: np.ndarray, sides: np.ndarray) -> None:
        """Change the right-hand sides `[lower or upper, row]` of some constraints, in place."""
        self.rows.lower[which], self.rows.upper[which] = sides
        self.highs.changeRowsBounds(len(which), which, *self._given(sides))
        self.set_cost(self.cost)  # the certificates have ranges that the old bounds implied

    def truncate(self, rows: Rows) -> None:
        """Delete the latest constraints, to return to an earlier value of `self.rows`."""
        later = np.arange(len(rows.lower), self.highs.getNumRow())
        self.highs.deleteRows(len(later), later)
        self.rows = rows

    def drop_slack_rows(self, first: int) -> np.ndarray:
        """Delete the basic constraints from row `first` on, and return a mask of them.

        They leave HiGHS but stay in `self.rows`, so `truncate` must come before the next solve.
        """
        basic = -1 - self.highs.getBasicVariables()[1]  # HiGHS lists row i as −1 − i
        slack = np.sort(basic[basic >= first])
        self.highs.deleteRows(len(slack), slack)
        return np.isin(np.arange(first, len(self.rows.lower)), slack)

    def run(self) -> Outcome:
        """Solve the LP. The bound is what its multipliers prove on the true coefficients."""
        stopped = self._attempt()
        for options in _RETRIES:
            if stopped is not StopReason.NUMERICAL_FAILURE:
                break
            before = {name: self.highs.getOptionValue(name)[1] for name in options}
            self.highs.clearSolver()
            self.set(**options)
            stopped = self._attempt()
            self.set(**before)
        solution = self.highs.getSolution()
        if stopped in (StopReason.INFEASIBLE, StopReason.UNBOUNDED) or not solution.value_valid:
            return Outcome(stopped)
        point, duals = np.array(solution.col_value), np.array(solution.row_dual)
        if not solution.dual_valid or not np.isfinite(point).all():
            return Outcome(stopped, point)
        bound = self._certificates.bound(self.rows, self.box, duals, self.cost @ point)
        bound = None if bound is None else bound + self.program.offset
        return Outcome(stopped, point, None, bound, duals)

    def run_as_milp(self) -> Outcome:
        """Solve with integrality. The bound and the status are HiGHS's claims, not yet checked."""
        highs, columns = self.highs, np.flatnonzero(self.program.integer)
        highs.changeColsIntegrality(len(columns), columns, np.ones(len(columns), np.uint8))
        self.set(time_limit=self.budget.seconds)  # for a MILP, the clock restarts at each run
        given = columns[~np.isnan(self.program.start[columns])]
        if len(given):  # HiGHS solves for the other variables
            highs.setSolution(len(given), given.astype(np.int32), self.program.start[given].round())
        self._run_and_count()
        solution, bound = highs.getSolution(), highs.getInfo().mip_dual_bound
        point = np.array(solution.col_value) if solution.value_valid else None
        stopped = self._status()
        searched = highs.getModelStatus().name in _SEARCHED
        highs.changeColsIntegrality(len(columns), columns, np.zeros(len(columns), np.uint8))
        return Outcome(stopped, point, None, bound if searched and np.isfinite(bound) else None)

    def _attempt(self) -> StopReason:
        """Run HiGHS once, and return why it stopped.

        HiGHS has been wrong about infeasibility, so that status is accepted only with a Farkas ray.
        """
        if self.budget.spent:
            self.highs.clearSolver()
            return self.budget.spent
        self.set(time_limit=self.highs.getRunTime() + self.budget.seconds)  # its clock adds up runs
        self._run_and_count()
        if (stopped := self._status()) is not StopReason.INFEASIBLE:
            return stopped
        _, found, ray = self.highs.getDualRay()
        proved = found and self._certificates.infeasible(self.rows, self.box, np.array(ray))
        return stopped if proved else StopReason.NUMERICAL_FAILURE

    def _run_and_count(self) -> None:
        """Run HiGHS, and add up its work. It reports −1 for a count that does not apply."""
        self.highs.run()
        info = self.highs.getInfo()
        self.iterations += max(info.simplex_iteration_count, 0) + max(info.ipm_iteration_count, 0)
        self.nodes += max(info.mip_node_count, 0)

    def _status(self) -> StopReason:
        status = self.highs.getModelStatus()
        return _STOPPED.get(status.name, StopReason(self.highs.modelStatusToString(status).lower()))

    def run_with_cones(self) -> Outcome:
        """Solve with the program's cones too, by adding tangents until none is violated."""
        outcome = self.run()
        self.set(solver="choose")  # later rounds use the simplex method, from the last basis
        for _ in range(_CONE_ROUNDS):
            if outcome.stopped is not StopReason.OPTIMAL or outcome.point is None:
                return outcome
            if outcome.bound is not None:
                self.budget.on_bound(outcome.bound)
            cuts = violated_tangents(self.program.cones, outcome.point)
            if not cuts.shape[0]:
                return outcome
            self.add_cuts(cuts)
            earlier, outcome = outcome, self.run()
            if not outcome.stopped.conclusive:
                return Outcome(outcome.stopped, earlier.point, None, earlier.bound)
        if outcome.stopped is StopReason.INFEASIBLE:
            return outcome
        return Outcome(StopReason.ITERATION_LIMIT, outcome.point, None, outcome.bound)


def tangents(cones: Cones, slope: np.ndarray, width: int) -> sp.csr_array:
    """Return the cut u − 2ax + a²t ≥ 0 for each cone x² ≤ t·u. It is valid for every slope a."""
    count = len(slope)
    cells = np.tile(np.arange(count), 3), np.concatenate([cones.second, cones.side, cones.first])
    values = np.concatenate([np.ones(count), -2 * slope, slope**2])
    return sp.csr_array((values, cells), (count, width))


def violated_tangents(cones: Cones, point: np.ndarray, tolerance: float = 2e-9) -> sp.csr_array:
    """Return the most violated tangent cut of each cone that the point is outside of."""
    side, first, second = (point[columns] for columns in cones[1:])
    # The slope is that of the eigenvector of the least eigenvalue of [[u, −x], [−x, t]].
    least = (first + second) / 2 - np.hypot((first - second) / 2, side)
    outside = least < -tolerance
    slope = (side[outside] / np.maximum(first - least, 1e-300)[outside]).clip(-1e4, 1e4)
    return tangents(Cones(*(part[outside] for part in cones)), slope, len(point))
