"""Spatial branch-and-bound."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import algebra
from pycal.blocks.centrality import couplings
from pycal.errors import InputError
from pycal.methods.auto import find_policies
from pycal.methods.base import METHODS
from pycal.methods.bounds import bound_by_lifting
from pycal.methods.centre import recentre
from pycal.methods.job import Job
from pycal.methods.search import branch_and_cut, searchable
from pycal.methods.steps import recover, solve_at_centre
from pycal.registry import unknown
from pycal.solvers import Budget, Scip, Solver, compile_model

_TINY = 200  # variables


@METHODS.register
@dataclass(frozen=True)
class Global:
    """Branch-and-bound from `auto`'s policies, until the gap is closed or the time is up.

    With no solver named, pycal's own branch-and-cut searches the lifted model. SCIP takes over for
    a model with integer variables, nonlinear rows or another centrality. On a tiny model SCIP
    first tries the plain formulation for a few seconds.

    Attributes:
        formulation: `"lifted"`, or `"paper"` for the plain bilinear model (21), which SCIP solves.
    """

    formulation: str = "lifted"

    name = "global"

    def run(self, job: Job) -> None:
        if self.formulation not in ("lifted", "paper"):
            raise unknown("formulation", self.formulation, ("lifted", "paper"))
        engine, job.solver = job.solver, None
        if engine is not None and not engine.is_global:
            engine.check(job.program)
            raise InputError(f"{engine.name} finds local optima only; scip can search globally")
        find_policies(job)
        recentre(job)
        if self.formulation == "paper":
            _hand_over(job, job.model, engine or Scip(), job.budget)
        else:
            _search_lifted(job, engine)
        recentre(job)


def _search_lifted(job: Job, engine: Solver | None) -> None:
    own, tiny = engine is None and searchable(job), len(job.program.variables) <= _TINY
    if not job.done and (tiny or not own):
        bound_by_lifting(job)
    if not job.done and tiny and engine is None:
        # With few states it pays to branch on the cross policy alone, as SCIP does on this model.
        _hand_over(job, job.model, Scip(), job.budget.at_most(min(job.budget.seconds / 2, 10)))
    if not job.done and own:
        job.activity = "branch-and-cut"
        branch_and_cut(job)
        job.stopped = job.budget.spent or "numerical limit"
    elif not job.done:
        _hand_over(job, _lifted_exactly(job), engine or Scip(), job.budget)


def _lifted_exactly(job: Job) -> Any:
    """The lifted model with its products put back, which makes it exact."""
    model = job.transformed("pycal.lifted")
    for coupling in couplings(model):
        block, pairs = coupling.block.relaxation, coupling.environment.pairs
        ties = [(coupling.environment.occupation.values(), block.policy.values())]
        ties += [(block.product.values(), coupling.centre)]
        for name, (products, shares) in zip(("own", "shared"), ties, strict=True):
            rows = (w == p * y for w, p, y in zip(products, shares, coupling.visits, strict=True))
            block.add_component(name, algebra.over(pyo.Constraint, pairs, rows))
    return model


def _hand_over(job: Job, model: Any, engine: Solver, budget: Budget) -> None:
    if job.done:
        return
    job.activity = "branch-and-bound"
    program = compile_model(model)

    def on_point(point: np.ndarray) -> None:
        program.load(point)
        job.offer_model(model)

    budget = replace(budget, on_bound=job.prove, cutoff=job.cutoff(), on_point=on_point)
    outcome = job.run(program, engine, budget)
    job.note(outcome)
    job.prove_from(outcome)
    if outcome.point is not None:
        _, centre = job.workspace.read(model)
        recover(job, model)
        if not job.done:
            solve_at_centre(job, centre)
