"""`SolverFactory("pycal.ipopt")`: Ipopt for any Pyomo model, with no executable to install.

It does what the executable does through Pyomo: the model is solved as it is written, and the last
iterate is loaded unless it has diverged. This module uses experimental and private names of Pyomo,
so only `registration` imports it, and only when the solver is asked for.
"""

import math
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.contrib.solver.common import base, results, solution_loader, util

from pycal.solvers.ipopt import Ipopt, call_ipopt
from pycal.standard_form.compiler import compile_model
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

_Condition, _Status = results.TerminationCondition, results.SolutionStatus
_CONDITIONS: dict[str, Any] = {
    StopReason.OPTIMAL: _Condition.convergenceCriteriaSatisfied,
    StopReason.LOCALLY_OPTIMAL: _Condition.convergenceCriteriaSatisfied,
    StopReason.INFEASIBLE: _Condition.provenInfeasible,
    StopReason.LOCALLY_INFEASIBLE: _Condition.locallyInfeasible,
    StopReason.DIVERGING: _Condition.unbounded,
    StopReason.TIME_LIMIT: _Condition.maxTimeLimit,
    StopReason.ITERATION_LIMIT: _Condition.iterationLimit,
}
_FOR_AMPL = ("halt_on_ampl_error", "wantsol")  # options of the executable's own interface


class _Loader(solution_loader.SolutionLoader):
    """Loads a solution into a model. Multipliers have Pyomo's sign, which depends on the sense."""

    def __init__(self, program: Program, outcome: Outcome, multipliers: np.ndarray) -> None:
        self._pyomo_model, self._program, self._outcome = program.model, program, outcome
        self._multipliers, self._sense = multipliers, int(program.rows[0].sense)

    def get_number_of_solutions(self) -> int:
        return int(self._outcome.point is not None)

    def get_vars(self, vars_to_load: Sequence | None = None) -> Any:
        values = self._by_variable(self._outcome.point)
        wanted = values if vars_to_load is None else vars_to_load
        return ComponentMap((each, values.get(each, each.value)) for each in wanted)

    def get_reduced_costs(self, vars_to_load: Sequence | None = None) -> Any:
        values = self._by_variable(self._sense * self._multipliers)
        return ComponentMap((each, values.get(each, 0.0)) for each in vars_to_load or values)

    def get_duals(self, cons_to_load: Sequence | None = None) -> dict:
        if self._outcome.duals is None:
            raise util.NoDualsError()
        signed = self._sense * self._outcome.duals[1:]
        duals = dict(zip(self._program.rows[1:], signed.tolist(), strict=True))
        every = self._pyomo_model.component_data_objects(pyo.Constraint, active=True)
        return {row: duals.get(row, 0.0) for row in cons_to_load or every}

    def multipliers(self) -> dict[str, Any]:
        """Return the multipliers of the variables' bounds, by the executable's suffix names."""
        program, signed = self._program, self._multipliers
        if self._outcome.point is None:
            return {}
        lower = np.where(np.isfinite(program.lower), self._sense * signed.clip(min=0), np.nan)
        upper = np.where(np.isfinite(program.upper), self._sense * signed.clip(max=0), np.nan)
        return {"ipopt_zL_out": self._by_variable(lower), "ipopt_zU_out": self._by_variable(upper)}

    def load_import_suffixes(self) -> None:
        suffixes = self._collect_and_clear_import_suffixes()
        if found := self.multipliers():
            found |= {"dual": self.get_duals(), "rc": self.get_reduced_costs()}
        for name in found.keys() & suffixes.keys():
            suffixes[name].update(found[name])

    def _by_variable(self, values: np.ndarray | None) -> Any:
        if values is None:
            raise util.NoSolutionError()
        pairs = zip(self._program.variables, values.tolist(), strict=True)
        return ComponentMap((variable, value) for variable, value in pairs if not math.isnan(value))


class PyomoIpopt(base.SolverBase):
    """Ipopt behind Pyomo's solver interface, as `SolverFactory("pycal.ipopt")` makes it."""

    name = Ipopt.name

    def available(self) -> base.Availability:
        return base.Availability.FullLicense

    def version(self) -> tuple:
        """Return the version of casadi, which ships Ipopt."""
        return tuple(int(part) for part in Ipopt().version().split()[1].split(".")[:3])

    def solve(self, model: pyo.Block, **settings: Any) -> results.Results:
        config = self.config(value=settings, preserve_implicit=True)
        options = ({"print_level": 5} if config.tee else {}) | config.solver_options.value()
        options = {name.removeprefix("OF_"): value for name, value in options.items()}
        options = {name: value for name, value in options.items() if name not in _FOR_AMPL}
        program = compile_model(model, merge=False)
        Ipopt().check(program)
        budget = Budget().at_most(math.inf if config.time_limit is None else config.time_limit)
        outcome, multipliers = Outcome(StopReason.INFEASIBLE), np.zeros(0)
        if not program.contradiction and program.variables:
            outcome, multipliers = call_ipopt(program, budget, options)
        elif not program.contradiction:
            outcome = Outcome(StopReason.OPTIMAL, multipliers, duals=np.zeros(1))
        if outcome.stopped is StopReason.DIVERGING:
            outcome = Outcome(outcome.stopped)

        answer = results.Results()
        answer.solver_name, answer.solver_version = self.name, self.version()
        answer.termination_condition = _CONDITIONS.get(outcome.stopped, _Condition.error)
        answer.solution_loader = self.loader = _Loader(program, outcome, multipliers)
        self.stopped, converged = outcome.stopped, outcome.stopped.converged
        if outcome.point is not None:
            answer.solution_status = _Status.unknown
            if converged or program.objective_at(outcome.point) is not None:
                value = program.activity(outcome.point)[0]
                answer.incumbent_objective = int(program.rows[0].sense) * float(value)
                answer.solution_status = _Status.optimal if converged else _Status.feasible
        if config.raise_exception_on_nonoptimal_result and not converged:
            raise util.NoOptimalSolutionError()
        if config.load_solutions and outcome.point is not None:
            answer.solution_loader.load_solution()
        return answer


class LegacyIpopt(base.LegacySolverWrapper, PyomoIpopt):
    """The interface that `pyo.SolverFactory` gives."""

    def set_options(self, options: Any) -> None:
        """Set options from a dict, or from text such as `"tol=1e-6 max_iter=50"`."""
        self.options.update(_as_options(options))

    def solve(self, model: Any, options: Any = None, options_string: str = "", **rest: Any) -> Any:
        """Solve a model. The options that are given here hold for this call alone."""
        merged = self.options.value() | _as_options(options) | _as_options(options_string)
        if logfile := rest.pop("logfile", None):
            merged |= {"output_file": str(logfile), "file_print_level": 5}
        rest.pop("suffixes", None)  # the model's own suffixes say what to load
        once = type(self)()  # Pyomo's wrapper would keep this call's settings
        answer = base.LegacySolverWrapper.solve(once, model, options=merged, **rest)
        summary, found = answer.solver, once.loader.multipliers()
        summary.message = f"Ipopt: {once.stopped}"
        if once.stopped is StopReason.LOCALLY_OPTIMAL:  # Pyomo would call it optimal
            summary.termination_condition = pyo.TerminationCondition.locallyOptimal
        elif once.stopped is not StopReason.OPTIMAL and once.stopped in _CONDITIONS:
            summary.status = pyo.SolverStatus.warning
        for solution in answer.solution:  # there is one only if it was not loaded
            for name, values in found.items():
                for variable, value in values.items():
                    solution.variable[answer._smap.getSymbol(variable)][name] = value
        return answer


def _as_options(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        return dict(each.partition("=")[::2] for each in shlex.split(given))
    return dict(given or {})
