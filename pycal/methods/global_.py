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
from pycal.methods.centre import recentre
from pycal.methods.job import Job
from pycal.methods.search import branch_and_cut, searchable
from pycal.methods.steps import recover, solve_at_centre
from pycal.registry import unknown
from pycal.solvers import Scip, Solver, compile_model


@METHODS.register
@dataclass(frozen=True)
class Global:
    """Branch-and-bound from `auto`'s policies, until the gap is closed or the time is up.

    With no solver named, pycal's own branch-and-cut searches the lifted model. SCIP takes over for
    a model with integer variables, nonlinear rows or another centrality.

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
        if not job.done and self.formulation == "paper":
            _hand_over(job, job.model, engine or Scip())
        elif not job.done and engine is None and searchable(job):
            job.activity = "branch-and-cut"
            branch_and_cut(job)
            job.stopped = job.budget.spent or "numerical limit"
        elif not job.done:
            _hand_over(job, _lifted_exactly(job), engine or Scip())
        recentre(job)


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


def _hand_over(job: Job, model: Any, engine: Solver) -> None:
    job.activity = "branch-and-bound"
    program = compile_model(model)

    def on_point(point: np.ndarray) -> None:
        program.load(point)
        job.offer_model(model)

    budget = replace(job.reporting_bounds(), cutoff=job.cutoff(), on_point=on_point)
    outcome = job.run(program, engine, budget)
    job.note(outcome)
    job.prove_from(outcome)
    if outcome.point is not None:
        _, centre = job.workspace.read(model)
        recover(job, model)
        if not job.done:
            solve_at_centre(job, centre)
