"""Lower bounds, from the cheapest to the strongest."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pycal.blocks.centrality import couplings
from pycal.methods.job import Job
from pycal.methods.steps import offer_around_mean
from pycal.solvers import Highs, Program, compile_model
from pycal.solvers.search import Search


def prove_floor(job: Job) -> None:
    """Prove the bound 0 of a plain problem, if its cost class holds the weights 0."""
    stack = job.workspace.stack
    if not job.extended and not stack.project_weights(np.zeros(len(stack.target))).any():
        job.prove(0.0)


def bound_by_convex_part(job: Job, program: Program) -> bool:
    """Prove the bound of a program without its nonconvex rows; say whether that gave a point."""
    relaxed = program.convex_part()
    if relaxed is None:
        return False
    outcome = job.run(relaxed, Highs(), job.reporting_bounds())
    job.prove_from(outcome)
    return outcome.point is not None


def bound_by_mccormick(job: Job) -> None:
    """The tight McCormick bound."""
    job.activity = "McCormick bound"
    bound_by_convex_part(job, compile_model(job.transformed("pycal.mccormick", bounds="tight")))


def solve_apart(job: Job) -> None:
    """Solve without centrality. That is a bound, and the optimum if its policies are close enough."""
    job.activity = "each environment alone"
    memory = job.workspace.memory
    if "apart" in memory:
        bound, measures = memory["apart"]
        job.prove(bound)
        offer_around_mean(job, measures)
    elif bound_by_convex_part(job, job.program):
        measures, _ = job.workspace.read(job.model)
        if not job.extended and not job.budget.spent:
            memory["apart"] = job.bound, measures
        offer_around_mean(job, measures, [each.value for each in job.model.pycal_variables])


def searchable(job: Job) -> bool:
    """Whether the built-in centrality is all that keeps the model from being linear or conic."""
    program, found = job.program, couplings(job.model)
    own = {id(each.block.component(name)) for each in found for name in ("upper", "lower")}
    rows = np.setdiff1d(np.flatnonzero(program.nonlinear), program.cones.row)
    built_in = found and all(coupling.radius is not None for coupling in found)
    ours = all(id(program.rows[row].parent_component()) in own for row in rows)
    return bool(built_in) and ours and not program.integer.any()


@contextmanager
def lifted_search(job: Job) -> Iterator[Search]:
    """The search on a `searchable` model. A plain problem keeps it from one ε to the next."""
    memory = job.workspace.memory
    if "search" not in memory or (job.extended and memory["search"][0] is not job):
        model: Any = job.transformed("pycal.lifted", lean=not job.extended)
        memory["search"] = job, Search(model, job.reporting_bounds())
    owner, search = memory["search"]
    if owner is not job:
        search.program.model.epsilon.set_value(job.epsilon)
        search.reopen(job.reporting_bounds())
        memory["search"] = job, search
    started, inside = time.monotonic(), job.solver_seconds
    yield search
    job.account(Highs(), search.program, time.monotonic() - started - (job.solver_seconds - inside))


def bound_by_lifting(job: Job) -> None:
    """The lifted bound, with some rounds of cuts where the search can make them."""
    job.activity = "lifted bound"
    if searchable(job):
        with lifted_search(job) as search:
            search.tighten_root(job.cutoff(), effort=0.3)
    else:
        bound_by_convex_part(job, compile_model(job.transformed("pycal.lifted")))
