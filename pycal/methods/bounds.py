"""Lower bounds, from the cheapest to the strongest."""

import numpy as np

from pycal.methods.job import Job
from pycal.methods.search import branch_and_cut, searchable
from pycal.methods.steps import offer_around_mean
from pycal.solvers import Highs, Program, compile_model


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
    """Solve without centrality. That is a bound, and the optimum if the policies are close."""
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


def bound_by_lifting(job: Job) -> None:
    """The lifted bound, with a few rounds of cuts where the search can make them."""
    job.activity = "lifted bound"
    if searchable(job):
        branch_and_cut(job, brief=True)
    else:
        bound_by_convex_part(job, compile_model(job.transformed("pycal.lifted")))
