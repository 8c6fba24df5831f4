"""Any other solver that Pyomo can find, by its Pyomo name."""

import io
import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from pycal.blocks.algebra import present_values, set_values
from pycal.errors import InputError, unknown
from pycal.solvers.base import SOLVERS, Budget, Outcome, Solver
from pycal.solvers.program import Program

_MIXED_INTEGER = frozenset({"linear", "integer"})
_CONTINUOUS = frozenset({"linear", "conic", "nonlinear"})
_ANYTHING = _MIXED_INTEGER | _CONTINUOUS
_STOPPED = {"maxTimeLimit": "time limit", "globallyOptimal": "optimal"}
_FAMILIES = {  # what each can take, and whether its bounds hold for nonconvex models
    **dict.fromkeys(("highs", "cbc", "glpk"), (_MIXED_INTEGER, False)),
    **dict.fromkeys(("cplex", "mosek", "xpress"), (_MIXED_INTEGER | {"conic"}, False)),
    **dict.fromkeys(("ipopt", "conopt"), (_CONTINUOUS, False)),
    **dict.fromkeys(("bonmin", "knitro"), (_ANYTHING, False)),
    **dict.fromkeys(("baron", "couenne", "gurobi", "scip"), (_ANYTHING, True)),
}


class External(Solver):
    """A solver from Pyomo's `SolverFactory`. An unfamiliar one is trusted on linear models only."""

    def __init__(self, name: str, interface: Any) -> None:
        self.name, self.interface = name, interface
        known = (traits for family, traits in _FAMILIES.items() if family in name)
        self.kinds, self.is_global = next(known, (_ANYTHING, False))

    def version(self) -> str:
        return ".".join(map(str, self.interface.version() or ())) or "unknown"

    def run(self, program: Program, budget: Budget) -> Outcome:
        limit = {"timelimit": math.ceil(budget.seconds)} if math.isfinite(budget.seconds) else {}
        before = present_values(program.variables)
        program.load(program.values())
        with LoggingIntercept(io.StringIO(), "pyomo"):
            try:
                answer = self.interface.solve(program.model, load_solutions=False, **limit)
                point = None
                if len(answer.solution):
                    program.model.solutions.load_from(answer)
                    point = np.nan_to_num(present_values(program.variables))
            except Exception as error:  # each interface has errors of its own
                if budget.spent:
                    return Outcome(budget.spent)
                raise InputError(f"{self.name} could not solve the model: {error}") from error
            finally:
                set_values(program.variables, before)

        condition = str(answer.solver.termination_condition)
        stopped = _STOPPED.get(condition, condition)
        if not self.is_global and (program.nonlinear.any() or "integer" not in self.kinds):
            local = stopped in ("optimal", "infeasible")
            return Outcome(f"locally {stopped}" if local else stopped, point)
        if program.kinds == {"linear"}:  # an unfinished LP proves nothing
            value = None if point is None else program.objective_at(point)
            return Outcome(stopped, point, None, value if stopped == "optimal" else None)
        bound = answer.problem.lower_bound
        proved = isinstance(bound, int | float) and math.isfinite(bound)
        return Outcome(stopped, point, None, bound if proved else None)


def _from_pyomo(name: str) -> External | None:
    with LoggingIntercept(io.StringIO(), "pyomo"):
        try:
            interface = pyo.SolverFactory(name)
            return External(name, interface) if interface.available(exception_flag=False) else None
        except Exception:  # a broken installation or licence is one that is not there
            return None


def installed_solvers() -> list[Solver]:
    """The registered solvers, and the well-known others that Pyomo finds."""
    names = [*_FAMILIES, "gurobi_direct", "cplex_direct", "knitro_direct"]
    others = (_from_pyomo(name) for name in names if name not in SOLVERS.classes)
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
    known = choice in _FAMILIES or choice in SOLVERS.classes or choice in pyo.SolverFactory
    return choice if known else find_solver(choice).name
