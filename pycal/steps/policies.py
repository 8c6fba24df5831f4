"""Policies from the experts, and from solvers on the exact model."""

from dataclasses import replace
from math import inf

from pycal.data import Candidate, Solution
from pycal.data.dynamics import UNVISITED, shares
from pycal.evaluation.projection import project
from pycal.solvers import Ipopt, Outcome, Program, Solver
from pycal.solvers.substitution import substitute
from pycal.solving.job import Job


def offer_experts(job: Job) -> Candidate:
    """Offer the experts' own policies, so that there is an answer however soon the method stops."""
    policies = shares(job.instance.stack.expert, 0.0, UNVISITED)
    candidate = Candidate(policies, job.problem.first.uniform).around_mean()
    job.offer(candidate)
    return candidate


def starting_at(job: Job, program: Program, start: Candidate | None) -> Program:
    """A program of the exact model, with a start for the solvers that can use one."""
    instance = job.instance
    return program.starting_at(instance.variables, instance.values(start)) if start else program


def solve_exact(job: Job, solver: Solver, start: Candidate | None, seconds: float = inf) -> Outcome:
    """Run a solver, local or global, on the exact model."""
    job.watch.activity = solver.name
    outcome = job.solve(starting_at(job, job.program, start), solver, job.budget.at_most(seconds))
    job.prove_from(outcome, solver.name)
    if outcome.point is not None:
        offer_or_repair(job, job.recover(job.program, outcome.point))
    return outcome


def polish(job: Job) -> None:
    """Run Ipopt from the best solution, with a barrier too low to forget it."""
    if not job.done and not job.program.integer.any():
        solve_exact(job, Ipopt.warm(), job.best)


def offer_or_repair(job: Job, candidate: Candidate) -> Solution | None:
    """Offer a candidate. If making it exact breaks a user's constraint, solve at its centre."""
    return job.offer(candidate) or solve_at_centre(job, candidate)


def solve_at_centre(job: Job, start: Candidate) -> Solution | None:
    """Offer the best policies for a candidate's cross policy. They are LPs, unless extended."""
    job.watch.activity = "solving at the centre"
    if job.budget.spent:
        return None
    available = job.problem.available
    centre = project(start.centre, 0.0, 1.0 * available)[available]
    program = substitute(job.program, list(job.model.cross_policy.values()), centre)
    budget = replace(job.budget, needs_proof=False)
    point = job.solve(starting_at(job, program, start), budget=budget).point
    return None if point is None else job.offer(job.recover(program, point))
