"""The adapter for any other solver that Pyomo can find, and the lookup of solvers by name."""

import io
import math
import os
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.opt import OptSolver, UnknownSolver

from pycal._utils.processes import cores
from pycal._utils.registry import named_settings
from pycal.blocks.algebra import present_values
from pycal.errors import InputError, unknown
from pycal.solvers.base import SOLVERS, Solver
from pycal.solvers.highs_lp import allow_threads
from pycal.solvers.logs import logging_to, work_in
from pycal.solvers.options import own_time_limit, thread_options, time_options
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program
from pycal.standard_form.to_pyomo import restate

SolverChoice: TypeAlias = Solver | str | OptSolver
"""A solver of pycal, its name, or an object from Pyomo's `SolverFactory`."""

_MIXED_INTEGER = frozenset({"linear", "integer"})
_CONTINUOUS = frozenset({"linear", "conic", "nonlinear"})
_ANYTHING = _MIXED_INTEGER | _CONTINUOUS
_OFTEN_ABSENT = ("bonmin", "couenne", "knitro")  # Pyomo knows these only where they are installed
_SECONDS_PER_ENTRY = 1e-5  # for Pyomo to write a model and read the answer, on benchmarks/limits.py
_STOPPED = {
    "maxTimeLimit": StopReason.TIME_LIMIT,
    "globallyOptimal": StopReason.OPTIMAL,
    "locallyOptimal": StopReason.OPTIMAL,
    "maxIterations": StopReason.ITERATION_LIMIT,
}


class Family(NamedTuple):
    """What is known about a family of Pyomo solvers from running them.

    Attributes:
        kinds: The kinds of program that the solver takes.
        time_option: Its option for the time limit. Without one, Pyomo's `timelimit` is given.
        gap_option: Its option for the relative gap.
        bound_when: The reasons for stopping after which Pyomo's `lower_bound` is a true bound.
        is_global: Whether that bound holds for nonconvex programs too.
        has_duals: Whether it can return the multipliers of an LP.
        seed_option: Its option for the random seed.
        threads_option: Its option for the number of threads, if it would use several.
    """

    kinds: frozenset[str] = _ANYTHING
    time_option: str | None = None
    gap_option: str | None = None
    bound_when: tuple[StopReason, ...] = ()
    is_global: bool = False
    has_duals: bool = True
    seed_option: str | None = None
    threads_option: str | None = None


_SEARCHED = (StopReason.OPTIMAL, StopReason.TIME_LIMIT)
_FAMILIES = {
    **dict.fromkeys(("baron", "couenne"), Family(is_global=True)),
    "cbc": Family(_MIXED_INTEGER, "sec", "ratio", _SEARCHED, seed_option="randomCbcSeed"),
    # After any other stop, what Pyomo calls GLPK's lower bound is its incumbent.
    "glpk": Family(_MIXED_INTEGER, "tmlim", "mipgap", (StopReason.OPTIMAL,)),
    "gurobi": Family(_ANYTHING, "TimeLimit", "MIPGap", _SEARCHED, True, True, "Seed", "Threads"),
    "highs": Family(
        _MIXED_INTEGER,
        "time_limit",
        "mip_rel_gap",
        _SEARCHED,
        seed_option="random_seed",
        threads_option="threads",
    ),
    "ipopt": Family(_CONTINUOUS, "max_wall_time"),
    "scip_": Family(
        _ANYTHING, "limits/time", "limits/gap", _SEARCHED, is_global=True, has_duals=False
    ),
}
# Every name for Gurobi means this interface. The older ones report the incumbent as the bound.
_GUROBI = "gurobi_direct_minlp"


def _family(name: str) -> Family:
    return next((each for key, each in _FAMILIES.items() if key in name), Family())


class External(Solver):
    """A solver from Pyomo's `SolverFactory`.

    From a solver of no known family, only points and the multipliers of an LP are used.
    """

    takes_scaled = True

    def __init__(self, name: str, interface: Any) -> None:
        self.name, self.interface = name, interface
        self.options: dict[str, Any] = {}
        self.family = _family(name)
        self.kinds, self.is_global = self.family.kinds, self.family.is_global

    def version(self) -> str:
        return ".".join(map(str, self.interface.version() or ())) or "unknown"

    def run(self, program: Program, budget: Budget) -> Outcome:
        model, linear = restate(program), program.kinds == {"linear"}
        budget = budget.at_most(budget.seconds - _SECONDS_PER_ENTRY * program.matrix.nnz)
        if budget.spent:
            return Outcome(budget.spent)
        wanted = linear and self.family.has_duals
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT if wanted else pyo.Suffix.LOCAL)
        settings = self._settings(budget)
        if "highs" in self.name:
            allow_threads(settings["options"])
        log = io.StringIO()
        with LoggingIntercept(io.StringIO(), "pyomo"):
            try:
                with logging_to(log, self.name, self.interface, budget.tee) as output:
                    answer = self.interface.solve(model, load_solutions=False, **settings, **output)
                if found := len(answer.solution) > 0:
                    answer.solver.status = pyo.SolverStatus.ok  # or Pyomo refuses an early stop
                    model.solutions.load_from(answer)
            except Exception as error:  # each interface has errors of its own
                # After numerical trouble Gurobi has an objective, but no point. The class of that
                # error is experimental, so it is not imported.
                if budget.spent or type(error).__name__ == "NoSolutionError":
                    return Outcome(budget.spent or StopReason.NUMERICAL_FAILURE)
                raise InputError(f"{self.name} could not solve the model: {error}") from error

        condition = str(answer.solver.termination_condition)
        stopped = StopReason(_STOPPED.get(condition, condition))
        stopped = stopped if stopped.conclusive else budget.spent or stopped
        point = np.nan_to_num(present_values(model.x.values())) if found else None
        duals, work = None, work_in(log.getvalue(), self.name)
        if len(model.dual):
            duals = np.array([0, *(model.dual.get(row) or 0 for row in model.row.values())], float)
        if not self.is_global and (program.nonlinear.any() or "integer" not in self.kinds):
            if stopped is StopReason.INFEASIBLE:
                stopped = StopReason.LOCALLY_INFEASIBLE
            elif stopped is StopReason.OPTIMAL and not linear:
                stopped = StopReason.LOCALLY_OPTIMAL
            return Outcome(stopped, point, duals=duals, **work)
        bound = answer.problem.lower_bound
        searched = stopped is StopReason.OPTIMAL or program.kinds & {"integer", "nonlinear"}
        valid = stopped in self.family.bound_when and searched and isinstance(bound, int | float)
        proved = bound if valid and math.isfinite(bound) else None
        return Outcome(stopped, point, None, proved, duals, **work)

    def _settings(self, budget: Budget) -> dict[str, Any]:
        """Return the arguments of Pyomo's `solve`. The user's options take precedence over ours.

        The exception is the time limit, which is the shorter of the user's and the budget's.
        """
        family = self.family
        ours: dict[str | None, Any] = {family.gap_option: budget.gap / 2}
        if budget.seed:  # to CBC, 0 means the time of day
            ours[family.seed_option] = budget.seed
        if "OMP_NUM_THREADS" in os.environ and not thread_options(self.options):
            ours[family.threads_option] = cores()
        # Ipopt obeys any ipopt.opt in the working folder, unless it is given another file. Pyomo
        # gives it one for the options that start with OF_.
        if self.name == "ipopt" and not any(name.startswith("OF_") for name in self.options):
            ours["option_file_name"] = os.devnull
        options = ours | self.options
        remaining = max(budget.seconds, 0.01)
        if math.isfinite(seconds := min(remaining, own_time_limit(self.options))):
            if "glpk" in self.name:  # It takes no fraction.
                seconds = max(int(seconds), 1)
            options |= dict.fromkeys([*time_options(self.options), family.time_option], seconds)
        settings: dict[str, Any] = {"options": {name: v for name, v in options.items() if name}}
        # Pyomo's own limit is the last resort, as it kills an executable, which loses its work.
        if math.isfinite(remaining) and not family.time_option:
            settings["timelimit"] = remaining
        return settings


def _from_pyomo(name: str) -> External | None:
    is_gurobi = "gurobi" in name and name in pyo.SolverFactory
    # A solver whose installation or licence is broken counts as not installed.
    with LoggingIntercept(io.StringIO(), "pyomo"), suppress(Exception):
        interface = pyo.SolverFactory(_GUROBI if is_gurobi else name)
        if interface.available(exception_flag=False):
            return External(name, interface)
    return None


def installed_solvers() -> list[Solver]:
    """List the solvers that can be used on this machine.

    Returns:
        The registered solvers, followed by whichever of CBC, GLPK, Gurobi and the Ipopt executable
        are installed.
    """
    others = map(_from_pyomo, ("cbc", "glpk", "gurobi", "ipopt"))
    return [*map(SOLVERS.resolve, SOLVERS.classes), *filter(None, others)]


def find_solver(choice: SolverChoice) -> Solver:
    """Turn a user's choice of solver into a `Solver`.

    Args:
        choice: A `Solver`, an object from Pyomo's `SolverFactory`, or a name. Options may follow a
            name, as in `highs:solver=ipm`. The name `ipopt` means the executable if it is
            installed, and otherwise `pycal.ipopt`.

    Returns:
        The solver, with the options of the name or the object. A `Solver` is returned unchanged.

    Raises:
        InputError: If the solver is unknown or not installed, or is given options and takes none.
    """
    if isinstance(choice, Solver):
        return choice
    name, options = name_and_options(choice)
    found: Any = SOLVERS.resolve(name) if name in SOLVERS.classes else _from_pyomo(name)
    # An object of Pyomo's older interface may know the path of an executable, so it is used itself.
    if isinstance(choice, OptSolver) and "gurobi" not in name and choice.available(False):
        found = External(name, choice)
    if found is None and name == "ipopt":
        found = SOLVERS.resolve("pycal.ipopt")
    if found is None:
        raise unknown("or not installed solver", name, [s.name for s in installed_solvers()])
    if options and not hasattr(found, "options"):
        raise InputError(f"the solver {name} takes no options")
    if options:
        found.options = found.options | options
    return found


def name_and_options(choice: Any) -> tuple[str, dict[str, Any]]:
    """Return the name of a choice of solver, and the options that it brings."""
    if isinstance(choice, str):
        return named_settings(choice)
    if isinstance(choice, Solver):
        return choice.name, dict(getattr(choice, "options", {}))
    if isinstance(choice, OptSolver | UnknownSolver):
        return choice.name, dict(choice.options)
    # Pyomo's two newer interfaces are experimental, so they are recognised without importing them.
    modules = [each.__module__ for each in type(choice).__mro__]
    if appsi := [each for each in modules if ".appsi.solvers." in each]:
        name = appsi[0].rpartition(".")[2]
        options = dict(getattr(choice, f"{name}_options", {})) | getattr(choice, "options", {})
    elif hasattr(getattr(choice, "config", None), "solver_options"):
        name, options = choice.name, choice.config.solver_options.value()
    else:
        raise InputError(f"solver must be a name, or an object from SolverFactory; got {choice!r}")
    return name, _configured_limits(name, choice.config) | options


def _configured_limits(name: str, config: Any) -> dict[str, Any]:
    """Turn the time limit and the threads in a Pyomo solver's `config` into options."""
    family, options = _family(name), {}
    for setting, option in (("time_limit", family.time_option), ("threads", family.threads_option)):
        if (value := getattr(config, setting, None)) is None:
            continue
        if option is None:
            raise InputError(f"config.{setting} cannot be passed to {name}; use its own option")
        options[option] = value
    return options


def check_solver_name(choice: Any) -> str:
    """Return the label of a choice in a table. The solver must exist, but need not be installed."""
    if choice is None:
        return "default"
    name, options = name_and_options(choice)
    if not (name in _OFTEN_ABSENT or name in SOLVERS.classes or name in pyo.SolverFactory):
        find_solver(choice)
    return ":".join([name, *(f"{key}={value}" for key, value in options.items())])
