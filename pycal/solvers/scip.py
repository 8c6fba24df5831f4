"""SCIP, for spatial branch-and-bound."""

from itertools import pairwise
from typing import Any

import numpy as np

from pycal._utils.deadline import check_deadline
from pycal.errors import InputError
from pycal.solvers.base import SOLVERS, BundledSolver
from pycal.solvers.expressions import translate
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

_STOPPED = {
    "gaplimit": StopReason.OPTIMAL,
    "timelimit": StopReason.TIME_LIMIT,
    "userinterrupt": StopReason.INTERRUPTED,
    "inforunbd": "infeasible or unbounded",
}


@SOLVERS.register
class Scip(BundledSolver):
    """The solver SCIP, which solves nonconvex programs globally by spatial branch-and-bound.

    Attributes:
        options: SCIP's own parameters, such as `{"limits/nodes": 100}`.
    """

    name = "scip"
    kinds = frozenset({"linear", "integer", "conic", "nonlinear"})
    is_global = True

    def version(self) -> str:
        import pyscipopt

        scip = pyscipopt.Model()
        return f"{scip.getMajorVersion()}.{scip.getMinorVersion()}.{scip.getTechVersion()}"

    def run(self, program: Program, budget: Budget) -> Outcome:
        import pyscipopt

        scip = pyscipopt.Model()
        scip.hideOutput(not budget.tee)
        columns = _state(pyscipopt, scip, program)
        start = program.snapped(program.values())
        if np.isfinite(budget.cutoff):
            scip.setObjlimit(budget.cutoff)
        if (objective := program.objective_at(start)) is not None:
            solution = scip.createSol()
            for column, value in zip(columns, [*start, objective], strict=False):
                solution[column] = value
            scip.addSol(solution)

        def point() -> np.ndarray | None:
            if not scip.getNSols():
                return None
            best = scip.getBestSol()
            return np.array([best[column] for column in columns[: len(start)]])

        def bound() -> float | None:
            proved = min(scip.getDualbound(), budget.cutoff)
            return None if scip.isInfinity(abs(proved)) else proved

        def live_bound() -> float | None:
            """Return the bound of SCIP's open nodes, if it is still searching them.

            SCIP empties its tree when it stops, restarts or is freed. It then announces the
            incumbent's objective as a better bound.
            """
            incumbent = min(scip.getPrimalbound(), budget.cutoff)
            searching = scip.getStatus() == "unknown" and scip.getDualbound() < incumbent - 1e-9
            return bound() if searching else None

        def report(_: Any, event: Any) -> None:
            kind = None if errors else event.getType()
            try:
                if kind == events.BESTSOLFOUND and (found := point()) is not None:
                    budget.on_point(found)
                elif kind == events.DUALBOUNDIMPROVED and (proved := live_bound()) is not None:
                    budget.on_bound(proved)
            except BaseException as error:  # It cannot pass through SCIP, so it is raised later.
                errors.append(error)
            if errors or budget.interrupt.is_set():
                scip.interruptSolve()

        errors: list[BaseException] = []
        events = pyscipopt.SCIP_EVENTTYPE
        watched = [events.BESTSOLFOUND, events.DUALBOUNDIMPROVED, events.NODEFOCUSED]
        scip.attachEventHandlerCallback(report, watched)
        # Half of the gap is kept for the step that makes SCIP's policies exactly feasible.
        limits = {"limits/gap": budget.gap / 2, "limits/absgap": 5e-7}
        seed = {"randomization/randomseedshift": budget.seed}
        options = self.options | {"limits/time": min(budget.seconds, 1e20)}
        try:
            scip.setParams(limits | seed | options)
        except (LookupError, ValueError, TypeError) as error:
            raise InputError(f"SCIP does not accept the options {self.options}") from error
        try:
            scip.optimizeNogil()
        except Exception as error:  # PySCIPOpt has no class of its own for numerical failure
            return Outcome(StopReason(str(error)), point())
        finally:
            if errors:
                raise errors[0]
        work = _work(pyscipopt, scip)
        stopped = StopReason(_STOPPED.get(scip.getStatus(), scip.getStatus()))
        if stopped is StopReason.INFEASIBLE and np.isfinite(budget.cutoff):
            return Outcome(StopReason.OPTIMAL, point(), None, budget.cutoff, **work)
        if stopped is StopReason.INTERRUPTED:  # SCIP takes Ctrl-C for itself while it runs
            budget.interrupt.set()
        return Outcome(stopped, point(), None, bound(), **work)


def _work(pyscipopt: Any, scip: Any) -> dict[str, Any]:
    """Return SCIP's nodes, LP iterations and root bound. It has none until it starts to search."""
    if scip.getStage() not in (pyscipopt.SCIP_STAGE.SOLVING, pyscipopt.SCIP_STAGE.SOLVED):
        return {"nodes": 0, "iterations": 0}
    root = None if scip.isInfinity(abs(scip.getDualboundRoot())) else scip.getDualboundRoot()
    nodes, iterations = scip.getNTotalNodes(), scip.getNLPIterations()
    return {"nodes": nodes, "iterations": iterations, "root_bound": root}


def _state(pyscipopt: Any, scip: Any, program: Program) -> list[Any]:
    """Add the program to SCIP. A nonlinear objective gets one more variable, as its epigraph."""
    infinity = scip.infinity()
    if np.abs(program.matrix.data).max(initial=0) >= infinity:
        raise InputError(
            f"SCIP refuses the model, which is too badly scaled: a coefficient is over {infinity} "
            "times the typical one. Use a smaller penalty"
        )
    bounds = zip(program.lower.clip(-infinity), program.upper.clip(max=infinity), strict=True)
    columns = [
        scip.addVar(lb=lower, ub=upper, vtype="I" if integer else "C")
        for (lower, upper), integer in zip(bounds, program.integer, strict=True)
    ]
    term, matrix = pyscipopt.scip.Term, program.matrix
    entries = [term(columns[j]) for j in matrix.indices.tolist()]
    values, ends = matrix.data.tolist(), matrix.indptr.tolist()
    terms = [dict(zip(entries[i:j], values[i:j], strict=True)) for i, j in pairwise(ends)]
    for row, left, right, weight in zip(*(part.tolist() for part in program.products), strict=True):
        product = term(columns[left], columns[right])
        terms[row][product] = terms[row].get(product, 0) + weight
    rows = [pyscipopt.Expr(each) for each in terms]
    column = dict(zip(map(id, program.variables), columns, strict=True))
    for row, expression in program.general.items():
        rows[row] = rows[row] + translate(expression, lambda v: column[id(v)], pyscipopt)

    sides = program.row_lower.clip(-infinity), program.row_upper.clip(max=infinity)
    for row, lower, upper in list(zip(rows, *sides, strict=True))[1:]:
        check_deadline()
        scip.addCons(pyscipopt.ExprCons(row, lower, upper))
    objective = rows[0] + program.offset
    if program.nonlinear[0]:
        columns.append(scip.addVar(lb=None))
        scip.addCons(objective - columns[-1] <= 0)
        objective = columns[-1]
    scip.setObjective(objective)
    return columns
