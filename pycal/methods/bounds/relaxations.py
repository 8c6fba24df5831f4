"""Lower bounds from convex relaxations, the cheapest first. `search` has the strongest."""

import math
from dataclasses import replace

import numpy as np

from pycal.blocks.metadata import find_metadata
from pycal.blocks.model import Assembly
from pycal.data import Bound, Candidate
from pycal.engine.extensions import range_of
from pycal.engine.job import Job
from pycal.methods.heuristics.nlp import offer_or_repair
from pycal.solvers import Highs, Outcome, Program, Solver
from pycal.standard_form.compiler import the_objective

_APART = "each environment alone"


def prove_trivial_bound(job: Job) -> None:
    """No mismatch is below 0, if the cost class holds the weights 0.

    No LP bounds a nonlinear objective, so there the floor is what the variables' ranges allow.
    """
    stack = job.instance.stack
    if job.additions.objective == "nonlinear":
        job.prove(range_of(the_objective(job.model).expr)[0], "the variables' ranges")
    if (
        job.additions.keep_objective
        and not stack.project_weights(np.zeros(len(stack.target))).any()
    ):
        job.prove(Bound(0.0, "the floor", up_to_epsilon=math.inf))


def solve_decoupled(job: Job) -> Candidate | None:
    """Solve without centrality. That is a bound, and the optimum if the policies are close."""
    job.watch.activity, memory = _APART, job.instance.memory
    program, outcome = memory.get(_APART) or (job.program, _solve_convex(job, job.program, _APART))
    if outcome is None or outcome.point is None:
        return None
    if outcome.bound is not None and not job.additions and not job.budget.spent:
        memory[_APART] = program, outcome
        job.prove(Bound(outcome.bound, _APART, up_to_epsilon=math.inf))
    found = job.recover(program, outcome.point)
    candidate = replace(found, centre=job.problem.first.uniform).around_mean(
        job.instance.stack.weights
    )
    job.offer(candidate)
    return candidate


def bound_by_mccormick(job: Job) -> None:
    """The tight McCormick bound."""
    job.watch.activity = "McCormick bound"
    program = job.compile(job.transformed("pycal.mccormick", bounds="tight"))
    _solve_convex(job, program, "pycal.mccormick")


def bound_by_milp(
    job: Job, solver: Solver, lifted: bool = False, seconds: float = math.inf
) -> str | None:
    """A relaxation with the model's integers. For a cross policy of zeros and ones it is exact."""
    if job.done or job.additions.objective == "nonlinear":
        return None
    job.watch.activity = source = "lifted MILP" if lifted else "McCormick MILP"
    name, options = ("pycal.lifted", {}) if lifted else ("pycal.mccormick", {"bounds": "tight"})
    program = job.compile(model := job.transformed(name, **options))
    program = program.with_rows(~program.nonconvex)
    if job.best is not None:
        tracked = find_metadata(model, Assembly)[0].tracked
        program = program.starting_at(tracked, job.instance.values(job.best))
    outcome = job.solve(program, solver, job.budget.at_most(seconds))
    job.prove_from(outcome, source)
    if outcome.point is not None:
        offer_or_repair(job, job.recover(program, outcome.point))
    return outcome.reason


def _solve_convex(job: Job, program: Program, source: str) -> Outcome | None:
    relaxed = program.convex_part()
    if relaxed is None:
        return None
    outcome = job.solve(relaxed, Highs(), job.proving(source))
    job.prove_from(outcome, source)
    return outcome
