"""The default: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass

import pyomo.environ as pyo

from pycal.blocks.model import nonzeros
from pycal.methods import bounds
from pycal.methods.base import METHODS
from pycal.methods.centre import recentre
from pycal.methods.first_order import FirstOrder, improve_by_descent
from pycal.methods.job import Job
from pycal.methods.steps import offer_experts, polish, recover, solve_at_centre, solve_locally
from pycal.solvers import Ipopt, Scip, compile_model

MOST_PAIRS, MOST_NONZEROS = 5_000, 100_000
"""Above either, over all environments, a plain problem is left to `first-order`."""

MOST_LIFTED = 25_000
"""The most transitions × actions, over all environments, for which the lifted bound is cheap."""

_SECONDS_TO_SEARCH = 30


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """Ipopt and descent, the exact LPs at the better centre, and the lifted bound.

    It stops as soon as the gap is closed. A large plain problem goes to `first-order` instead.
    """

    name = "auto"

    def run(self, job: Job) -> None:
        problem = job.problem
        pairs = int(problem.available.sum()) * len(problem.mdps)
        large = pairs > MOST_PAIRS or nonzeros(problem) > MOST_NONZEROS
        if large and not job.extended and job.solver is None:
            FirstOrder().run(job)
            return
        find_policies(job)
        recentre(job)
        transitions = sum(mdp.transitions.nnz for mdp in problem.mdps.values())
        if not job.done and transitions * len(problem.actions) <= MOST_LIFTED:
            bounds.bound_by_lifting(job)
        elif not job.done and not large:
            bounds.bound_by_mccormick(job)
        if job.best is None and not job.done:
            _search_for_any(job)
        recentre(job)
        job.stopped = job.budget.spent or (job.stopped if job.best is None else None)


def find_policies(job: Job) -> None:
    """The part of `auto` that finds policies."""
    solver, inherited = job.solver or Ipopt(), job.best
    if job.solver is not None and not job.program.integer.any():
        solver.check(job.program)
    bounds.prove_floor(job)
    offer_experts(job)
    if not job.done:
        bounds.solve_apart(job)
    if job.done:
        return
    integer = job.program.integer.any() and "integer" not in solver.kinds
    if integer:  # the continuous relaxation chooses a centre, and the exact model there the rest
        model = pyo.TransformationFactory("core.relax_integer_vars").create_using(job.model)
        if job.run(compile_model(model), solver).point is not None:
            solve_at_centre(job, job.workspace.read(model)[1])
        return
    start = job.best
    solve_locally(job, solver)
    if start is not None and not job.extended:
        # Ipopt's barrier forgets its start, so descent is what reaches a second local optimum.
        before = job.best
        improve_by_descent(job, start, FirstOrder().tolerance, near=start is inherited)
        if job.best is not before:
            polish(job)
    if job.best is not None and not job.done:
        solve_at_centre(job, job.best.centre)


def _search_for_any(job: Job) -> None:
    """Let SCIP look briefly for any feasible point, or prove that there is none."""
    job.activity = "searching for feasible policies"
    budget = job.budget.at_most(_SECONDS_TO_SEARCH)
    outcome = job.run(job.program, Scip({"limits/solutions": 1}), budget)
    job.note(outcome)
    job.prove_from(outcome)
    if outcome.point is not None:
        recover(job, job.model)
