"""Starting points, and policies from nonlinear programming (NLP) solvers on the exact model."""

from math import inf

import numpy as np

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.methods.heuristics.known_costs import offer_cost_policies
from pycal.methods.subproblems import solve_and_offer, starting_at
from pycal.solvers import Ipopt, Outcome, Solver


def offer_experts(job: Job) -> Candidate:
    """Offer the experts' own policies, so that there is an answer however soon the method stops."""
    stack = job.instance.stack
    policies = shares(stack.expert, 0.0, UNVISITED)
    candidate = Candidate(policies, job.problem.first.uniform).around_mean(stack.weights)
    job.offer(candidate, source="the experts' policies")
    return candidate


def offer_starts(job: Job) -> Candidate:
    """Offer the experts' policies, any of low cost and the user's values, and return a start."""
    usual, given = offer_experts(job), job.instance.start
    if job.instance.minimises_costs:
        usual = offer_cost_policies(job)
    if given is not None:
        job.offer(given, source="the model's values")
    return given if given is not None and job.instance.resumes else job.best or given or usual


def solve_exact(job: Job, solver: Solver, start: Candidate | None, seconds: float = inf) -> Outcome:
    """Run a local or a global solver on the exact model."""
    job.watch.activity = solver.name
    program = starting_at(job, job.program, start)
    return solve_and_offer(job, program, solver, job.budget.at_most(seconds), solver.name)


def solve_locally(job: Job, solver: Solver | None, start: Candidate) -> Outcome:
    """Run the user's solver, or else Ipopt, which is warm-started from an earlier result."""
    if solver is None and job.instance.resumes:
        outcome = solve_exact(job, Ipopt.resuming(), start)
        if outcome.objective is not None and outcome.stopped.converged:
            return outcome
    return solve_exact(job, solver or Ipopt(), start)


def start_again(job: Job, solver: Solver | None = None) -> None:
    """If a changed centrality left no policies, offer one policy for all, and solve from there.

    Such policies obey any centrality. They take every action, so their logarithms are defined.
    """
    if job.best is None and job.additions.changed and not job.incumbent.settled:
        shared = 0.9 * offer_experts(job).centre + 0.1 * job.problem.first.uniform
        policies = np.broadcast_to(shared, job.instance.stack.shape)
        found = job.offer(policies, shared, source="one policy for all")
        if found and not job.done and not job.program.integer.any():
            solve_exact(job, solver or Ipopt(), found)


def polish(job: Job) -> None:
    """Run Ipopt from the best solution, with a barrier parameter so low that it stays nearby."""
    if not job.done and not job.program.integer.any():
        solve_exact(job, Ipopt.warm(), job.best)
