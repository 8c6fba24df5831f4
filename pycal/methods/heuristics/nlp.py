"""Policies from the experts, and from solvers on the exact model."""

from dataclasses import replace
from math import inf

import numpy as np

from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.mdp.projection import project
from pycal.solvers import Ipopt, Outcome, Program, Solver
from pycal.standard_form.substitution import substitute


def offer_experts(job: Job) -> Candidate:
    """Offer the experts' own policies, so that there is an answer however soon the method stops."""
    policies = shares(job.instance.stack.expert, 0.0, UNVISITED)
    candidate = Candidate(policies, job.problem.first.uniform).around_mean(
        job.instance.stack.weights
    )
    job.offer(candidate)
    return candidate


def offer_starts(job: Job) -> Candidate:
    """Offer the experts' policies and the user's own values, and say which to go on from."""
    experts, given = offer_experts(job), job.instance.start
    if given is not None:
        job.offer(given)
    return given if given is not None and job.instance.resumes else job.best or given or experts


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


def solve_locally(job: Job, solver: Solver | None, start: Candidate) -> Outcome:
    """Run the user's solver, or else Ipopt: near the start if that is an earlier result."""
    if solver is None and job.instance.resumes:
        outcome = solve_exact(job, Ipopt.resuming(), start)
        if outcome.objective is not None and outcome.stopped.endswith("optimal"):
            return outcome
    return solve_exact(job, solver or Ipopt(), start)


def polish(job: Job) -> None:
    """Run Ipopt from the best solution, with a barrier too low to forget it."""
    if not job.done and not job.program.integer.any():
        solve_exact(job, Ipopt.warm(), job.best)


def offer_or_repair(job: Job, candidate: Candidate) -> Solution | None:
    """Offer a candidate. If making it exact breaks a user's constraint, solve at its centre."""
    return job.offer(candidate) or solve_for_cross_policy(job, candidate)


def solve_for_cross_policy(job: Job, start: Candidate) -> Solution | None:
    """Offer the best policies for a candidate's cross policy. They are LPs, unless extended."""
    job.watch.activity = "solving at the centre"
    if job.budget.spent:
        return None
    program = starting_at(job, with_cross_policy(job, start.centre), start)
    point = job.solve(program, budget=replace(job.budget, needs_proof=False)).point
    return None if point is None else job.offer(job.recover(program, point))


def with_cross_policy(job: Job, centre: np.ndarray) -> Program:
    """What is left of the exact model once the cross policy is given."""
    centre = project(centre, 0.0, 1.0 * job.problem.available)
    return substitute(job.program, *job.instance.determined(centre))
