"""Running a solver on a program, and handing what it finds to the job."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pycal.blocks.model import assembly_of
from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.mdp.projection import project
from pycal.methods.heuristics.known_costs import offer_best_responses
from pycal.solvers import Budget, Outcome, Program, Solver
from pycal.standard_form.substitution import substitute


def offer_or_repair(job: Job, candidate: Candidate) -> Solution | None:
    """Offer a candidate. If it breaks a user's constraint, solve with its cross policy fixed."""
    return job.offer(candidate) or solve_for_cross_policy(job, candidate)


def solve_and_offer(
    job: Job,
    program: Program,
    solver: Solver | None,
    budget: Budget,
    source: str | None = None,
    offer: Callable[[Job, Candidate], object] = offer_or_repair,
    below: float | None = None,
) -> Outcome:
    """Solve a program, record the bound that it proves, and offer the policies at its point.

    Args:
        job: The job that receives the bound and the policies.
        program: The exact model, or a relaxation or a restriction of it.
        solver: The solver, or `None` for the first that can take the program.
        budget: When the solver must stop.
        source: The name under which the bound is recorded. Give none for a restriction, whose
            bound does not hold for the exact model.
        offer: What to do with the recovered policies.
        below: If this is given, only a feasible point with a lower objective is offered.
    """
    outcome = job.solve(program, solver, budget)
    if source is not None:
        job.prove_from(outcome, source)
    wanted = below is None or (outcome.objective is not None and outcome.objective < below)
    if outcome.point is not None and wanted:
        offer(job, job.recover(program, outcome.point))
    return outcome


def solve_for_cross_policy(job: Job, start: Candidate) -> Solution | None:
    """Offer the best policies for a candidate's cross policy. For a plain problem these are LPs.

    Nothing is tried if a nonconvex MINLP remains, as in a model of groups with their own cross
    policies. That would be about as hard as the whole model.
    """
    job.watch.activity = "solving with the cross policy fixed"
    if job.budget.spent:
        return None
    if job.instance.minimises_costs and not job.additions:
        return job.offer(offer_best_responses(job, start.centre))
    program = starting_at(job, with_cross_policy(job, start.centre), start)
    if program.nonconvex.any() and program.integer.any():
        return None
    point = job.solve(program, budget=replace(job.budget, needs_proof=False)).point
    return None if point is None else job.offer(job.recover(program, point))


def with_cross_policy(job: Job, cross_policy: np.ndarray) -> Program:
    """The program that is left of the exact model once the cross policy is fixed."""
    cross_policy = project(cross_policy, 0.0, 1.0 * job.problem.available)
    return substitute(job.program, *job.instance.determined(cross_policy))


def starting_at(job: Job, program: Program, start: Candidate | None) -> Program:
    """Give a program of the model, or of a transformed copy, a candidate as its start."""
    variables = assembly_of(program.model).tracked
    return program.starting_at(variables, job.instance.values(start)) if start else program
