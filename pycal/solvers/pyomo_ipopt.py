"""`SolverFactory("pycal.ipopt")`: Ipopt for any Pyomo model, with no executable to install."""

import math
from collections.abc import Sequence
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.contrib.solver.common import base, results, solution_loader, util
from pyomo.contrib.solver.common.factory import SolverFactory

from pycal.solvers.base import Budget, Outcome
from pycal.solvers.compiler import compile_model
from pycal.solvers.ipopt import Ipopt
from pycal.solvers.program import Program

_Condition = results.TerminationCondition
_CONDITIONS = {
    "optimal": _Condition.convergenceCriteriaSatisfied,
    "locally optimal": _Condition.convergenceCriteriaSatisfied,
    "infeasible": _Condition.provenInfeasible,
    "locally infeasible": _Condition.locallyInfeasible,
    "diverging iterates": _Condition.unbounded,
    "time limit": _Condition.maxTimeLimit,
    "iteration limit": _Condition.iterationLimit,
}


class _Loader(solution_loader.SolutionLoader):
    def __init__(self, program: Program, outcome: Outcome) -> None:
        self._pyomo_model, self._program, self._outcome = program.model, program, outcome

    def get_number_of_solutions(self) -> int:
        return int(self._outcome.objective is not None)

    def get_vars(self, vars_to_load: Sequence | None = None) -> Any:
        if self._outcome.objective is None or self._outcome.point is None:
            raise util.NoSolutionError()
        point = self._outcome.point.tolist()
        values = ComponentMap(zip(self._program.variables, point, strict=True))
        wanted = values if vars_to_load is None else vars_to_load
        return ComponentMap((each, values.get(each, each.value)) for each in wanted)

    def get_duals(self, cons_to_load: Sequence | None = None) -> dict:
        if self._outcome.duals is None:
            raise util.NoDualsError()
        objective, *rows = self._program.rows
        signed = int(objective.sense) * self._outcome.duals[1:]
        duals = dict(zip(rows, signed.tolist(), strict=True))
        every = self._pyomo_model.component_data_objects(pyo.Constraint, active=True)
        return {row: duals.get(row, 0.0) for row in cons_to_load or every}


class PyomoIpopt(base.SolverBase):
    """Ipopt behind Pyomo's solver interface."""

    def available(self) -> Any:
        return base.Availability.FullLicense

    def version(self) -> tuple:
        """That of casadi, which ships Ipopt."""
        return tuple(int(part) for part in Ipopt().version().split()[1].split(".")[:3])

    def solve(self, model: Any, **settings: Any) -> Any:
        config = self.config(value=settings, preserve_implicit=True)
        options = ({"print_level": 5} if config.tee else {}) | config.solver_options.value()
        program = compile_model(model)
        budget = Budget().at_most(math.inf if config.time_limit is None else config.time_limit)
        outcome = Ipopt(options).solve(program, budget)

        answer = results.Results()
        answer.solver_name, answer.solver_version = self.name, self.version()
        answer.termination_condition = _CONDITIONS.get(outcome.stopped, _Condition.error)
        answer.solution_loader = _Loader(program, outcome)
        self.stopped = outcome.stopped
        if outcome.objective is not None:
            answer.incumbent_objective = int(program.rows[0].sense) * outcome.objective
            proved = outcome.stopped == "optimal"
            answer.solution_status = results.SolutionStatus["optimal" if proved else "feasible"]
        if config.raise_exception_on_nonoptimal_result and "optimal" not in outcome.stopped:
            raise util.NoOptimalSolutionError()
        if config.load_solutions and outcome.objective is not None:
            answer.solution_loader.load_solution()
        return answer


class _Legacy(base.LegacySolverWrapper, PyomoIpopt):
    def solve(self, model: Any, **settings: Any) -> Any:
        answer = super().solve(model, **settings)
        if self.stopped == "locally optimal":  # Pyomo would call it optimal
            answer.solver.termination_condition = pyo.TerminationCondition.locallyOptimal
        return answer


SolverFactory.register(Ipopt.name, doc="Ipopt from the casadi wheel")(PyomoIpopt, _Legacy)
