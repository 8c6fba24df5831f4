"""The loading of a result into a Pyomo model, which is `Result.load_into`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.param import ParamData

from pycal._utils.labels import positions
from pycal._utils.periods import in_labels_of
from pycal.blocks.algebra import set_values, without_gc
from pycal.blocks.model import assembly_of, problem_of
from pycal.data import Candidate, Problem, Result, Solution
from pycal.data.result import require_policies
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.scale import objective_unit
from pycal.errors import InputError
from pycal.solvers import Ipopt
from pycal.standard_form.substitution import substitute

# Multipliers belong to a result if the point at which they were found has about the same objective,
# and if the user's constraints with a nonzero multiplier are tight in the result. Both tolerances
# are shares of the size of the result's objective.
_SAME_OBJECTIVE, _SLACK = 1e-2, 1e-3


@without_gc
def load_into(result: Result, model: Any) -> None:
    """Give a model the result's ε and values, and fill any `dual` suffix that imports."""
    if isinstance(model, Problem):
        raise InputError("load_into needs a model from build_model; got a Problem")
    policies = _policies_for(problem_of(model), result)
    variables = list(model.component_data_objects(pyo.Var))
    values = result._values.of(variables) if result._values else np.full(len(variables), np.nan)
    suffix = model.component("dual")
    wants_duals = isinstance(suffix, pyo.Suffix) and suffix.import_enabled()
    if wants_duals or np.isnan(values).any():
        with _restoring(model):
            job = Job(Instance(model, borrowed=not wants_duals), result.epsilon)
            candidate = replace(policies, values=values)
            if result.cross_policy is None:
                candidate = _with_cross_policy(job, candidate)
            solution = job.verifier.verify(candidate)
            if np.isnan(values).any():
                held = np.where(np.isnan(values), job.instance.held, values)
                values = job.instance.all_values(solution or replace(candidate, values=held))
        if solution is None:
            message = "the result breaks this model, so it is only a start and has no duals"
            warnings.warn(message, stacklevel=4)
        if wants_duals:
            suffix.clear()
            suffix.update({} if solution is None else _duals(job, solution, model))
    model.epsilon.set_value(result.epsilon)
    set_values(variables, values)


@contextmanager
def _restoring(model: Any) -> Iterator[None]:
    """Undo what a job does to a model that it borrows, so that a failure leaves no trace."""
    epsilon, assembly = pyo.value(model.epsilon, exception=False), assembly_of(model)
    try:
        yield
    finally:
        assembly.tracked, assembly.added_rows = [], []
        if epsilon is None:
            ParamData.clear(model.epsilon)  # Its own `clear` would also drop its only entry.
        else:
            model.epsilon.set_value(epsilon)


def _policies_for(problem: Problem, result: Result) -> Candidate:
    """Return the result's policies, in the order of a problem's labels.

    Their mean stands in for the cross policy of a result that has none.
    """
    require_policies(result)
    order, tables = positions(tuple(result.policies), problem.mdps), [*result.policies.values()]
    if (order < 0).any() or tables[0].shape != problem.available.shape:
        raise InputError("the model has other environments, states or actions than the result")

    def read(table: Any) -> np.ndarray:
        return problem.first.read_table(in_labels_of(problem.states, table), "the result")

    policies, cross = np.array([read(tables[i]) for i in order]), result.cross_policy
    return Candidate(policies, policies.mean(axis=0) if cross is None else read(cross))


def _with_cross_policy(job: Job, candidate: Candidate) -> Candidate:
    """Give policies the best cross policy that the model allows, for a result that has none.

    The model may still have constraints on its cross policy, or a cost of it in the objective.
    """
    instance = job.instance
    measures = instance.stack.occupations(candidate.policies)
    program = job.program.starting_at(instance.variables, instance.values(candidate))
    program = substitute(program, *instance.determined(None, measures))
    if (point := job.solve_remaining(program).point) is None:
        return candidate
    return replace(job.recover(program, point), policies=candidate.policies)


def _duals(job: Job, solution: Solution, model: Any) -> dict[Any, float]:
    """Return the multipliers of the exact model at a local optimum, with its integers fixed."""
    instance, program = job.instance, job.program
    program = program.starting_at(instance.variables, instance.values(solution))
    integers = [program.variables[column] for column in np.flatnonzero(program.integer)]
    program = substitute(program, integers, program.values()[program.integer].round())
    outcome = job.solve(program, Ipopt.warm() if program.nonlinear.any() else None)
    if outcome.objective is None or not outcome.stopped.converged:
        return _no_duals(f"the solver that finds them ended with: {outcome.stopped}")
    duals = np.zeros(len(program.rows)) if outcome.duals is None else outcome.duals
    sides = np.where(duals > 0, program.row_lower, program.row_upper)
    slack = np.nan_to_num(np.abs(program.activity(program.values()) - sides), posinf=0)
    score = instance.score(instance.stack.occupations(solution.policies))
    steps = abs(score) / objective_unit(job.problem)
    size = job.verifier.scale.objective * max(steps, 1)
    moved = abs(outcome.objective - solution.objective) > _SAME_OBJECTIVE * size
    added = program.rows_among(assembly_of(job.model).added_rows)
    if moved or np.abs(duals * slack)[added].sum() > _SLACK * size:
        return _no_duals(
            f"the result is no local optimum: a nearby point scores {outcome.objective:.6g}"
        )
    found = program.duals_by_row(duals)
    rows = (each.component_data_objects(pyo.Constraint) for each in (model, job.model))
    return {row: found.get(id(copy), 0.0) for row, copy in zip(*rows, strict=True) if row.active}


def _no_duals(cause: str) -> dict[Any, float]:
    warnings.warn(f"no duals were loaded: {cause}", stacklevel=6)
    return {}
