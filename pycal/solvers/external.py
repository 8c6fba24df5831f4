"""Any other solver that Pyomo can find, by its Pyomo name."""

import io
import math
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from pycal.blocks.algebra import present_values
from pycal.errors import InputError, unknown
from pycal.solvers.base import SOLVERS, Solver
from pycal.solvers.outcome import Budget, Outcome
from pycal.solvers.program import Program
from pycal.solvers.restating import restate

_MIXED_INTEGER = frozenset({"linear", "integer"})
_CONTINUOUS = frozenset({"linear", "conic", "nonlinear"})
_ANYTHING = _MIXED_INTEGER | _CONTINUOUS
_OFTEN_ABSENT = ("bonmin", "couenne", "knitro")  # Pyomo knows these only where they are installed
_STOPPED = {
    "maxTimeLimit": "time limit",
    "globallyOptimal": "optimal",
    "locallyOptimal": "optimal",
    "maxIterations": "iteration limit",
}


class Family(NamedTuple):
    """What is known of a solver from running it.

    Attributes:
        kinds: What it can take.
        time_option: Its option for the time limit. Without one, Pyomo's `timelimit` is given.
        gap_option: Its option for the relative gap.
        bound_when: The ends after which Pyomo's `lower_bound` is a true bound.
        is_global: Whether that holds for nonconvex programs too.
        has_duals: Whether an LP's duals can be asked for.
    """

    kinds: frozenset[str] = _ANYTHING
    time_option: str | None = None
    gap_option: str | None = None
    bound_when: tuple[str, ...] = ()
    is_global: bool = False
    has_duals: bool = True


_SEARCHED = ("optimal", "time limit")
_FAMILIES = {
    **dict.fromkeys(("baron", "couenne"), Family(is_global=True)),
    "cbc": Family(_MIXED_INTEGER, "sec", "ratio", _SEARCHED),
    "glpk": Family(_MIXED_INTEGER, "tmlim", "mipgap", ("optimal",)),  # else it is the incumbent
    "gurobi": Family(_ANYTHING, "TimeLimit", "MIPGap", _SEARCHED, is_global=True),
    "highs": Family(_MIXED_INTEGER, None, "mip_rel_gap", _SEARCHED),
    "ipopt": Family(_CONTINUOUS, "max_wall_time"),
    "scip_": Family(_ANYTHING, None, "limits/gap", _SEARCHED, is_global=True, has_duals=False),
}
# Every name for Gurobi means this interface, as the older ones report the incumbent as the bound.
_GUROBI = "gurobi_direct_minlp"


class External(Solver):
    """A solver from Pyomo's `SolverFactory`. An unfamiliar one gives points, and an LP's duals."""

    takes_scaled = True

    def __init__(self, name: str, interface: Any) -> None:
        self.name, self.interface = name, interface
        self.family = next((each for key, each in _FAMILIES.items() if key in name), Family())
        self.kinds, self.is_global = self.family.kinds, self.family.is_global

    def version(self) -> str:
        return ".".join(map(str, self.interface.version() or ())) or "unknown"

    def run(self, program: Program, budget: Budget) -> Outcome:
        model, linear = restate(program), program.kinds == {"linear"}
        wanted = linear and self.family.has_duals
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT if wanted else pyo.Suffix.LOCAL)
        with LoggingIntercept(io.StringIO(), "pyomo"):
            try:
                answer = self.interface.solve(model, **self._limits(budget))
                if found := len(answer.solution) > 0:
                    answer.solver.status = pyo.SolverStatus.ok  # or Pyomo refuses an early stop
                    model.solutions.load_from(answer)
            except Exception as error:  # each interface has errors of its own
                if budget.spent:
                    return Outcome(budget.spent)
                raise InputError(f"{self.name} could not solve the model: {error}") from error

        condition = str(answer.solver.termination_condition)
        stopped = _STOPPED.get(condition, condition)
        stopped = stopped if stopped in ("optimal", "infeasible") else budget.spent or stopped
        point = np.nan_to_num(present_values(model.x.values())) if found else None
        duals = None
        if len(model.dual):
            duals = np.array([0, *(model.dual.get(row) or 0 for row in model.row.values())], float)
        if not self.is_global and (program.nonlinear.any() or "integer" not in self.kinds):
            local = stopped == "infeasible" or (stopped == "optimal" and not linear)
            return Outcome(f"locally {stopped}" if local else stopped, point, duals=duals)
        bound = answer.problem.lower_bound
        searched = stopped == "optimal" or bool(program.integer.any() or program.nonconvex.any())
        true = stopped in self.family.bound_when and searched and isinstance(bound, int | float)
        proved = bound if true and math.isfinite(bound) else None
        return Outcome(stopped, point, None, proved, duals)

    def _limits(self, budget: Budget) -> dict[str, Any]:
        family, settings = self.family, {"load_solutions": False}
        options: dict[str, float] = {family.gap_option: budget.gap / 2} if family.gap_option else {}
        if not math.isfinite(budget.seconds):
            return settings | {"options": options}
        # GLPK takes whole seconds. Pyomo's own limit kills an executable, which loses its work.
        seconds = math.ceil(budget.seconds) if "glpk" in self.name else max(budget.seconds, 0.01)
        if family.time_option:
            return settings | {"options": options | {family.time_option: seconds}}
        return settings | {"options": options, "timelimit": seconds}


def _from_pyomo(name: str) -> External | None:
    with LoggingIntercept(io.StringIO(), "pyomo"):
        try:
            interface = pyo.SolverFactory(
                _GUROBI if "gurobi" in name and name in pyo.SolverFactory else name
            )
            return External(name, interface) if interface.available(exception_flag=False) else None
        except Exception:  # a broken installation or licence is one that is not there
            return None


def installed_solvers() -> list[Solver]:
    """The registered solvers, and those of the others that have been run and are installed."""
    others = map(_from_pyomo, ("cbc", "glpk", "gurobi", "ipopt"))
    return [*map(SOLVERS.resolve, SOLVERS.classes), *filter(None, others)]


def find_solver(choice: Solver | str) -> Solver:
    """The solver of that name. `ipopt` is the executable if there is one, or else pycal's own."""
    if isinstance(choice, Solver) or choice in list(SOLVERS.classes):
        return SOLVERS.resolve(choice)
    found = _from_pyomo(choice) if isinstance(choice, str) else None
    if found is None and choice == "ipopt":
        return SOLVERS.resolve("pycal.ipopt")
    if found is None:
        raise unknown("or not installed solver", choice, [s.name for s in installed_solvers()])
    return found


def check_solver_name(choice: Solver | str | None) -> str:
    """What to call a choice in a table. It need not be installed, but must name a solver."""
    if isinstance(choice, Solver):
        options = getattr(choice, "options", {})
        return ":".join([choice.name, *(f"{key}={value}" for key, value in options.items())])
    if choice is None:
        return "default"
    known = choice in _OFTEN_ABSENT or choice in SOLVERS.classes or choice in pyo.SolverFactory
    return choice if known else find_solver(choice).name
