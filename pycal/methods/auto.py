"""The default: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.blocks.model import nonzeros
from pycal.solvers import Ipopt, Scip, Solver
from pycal.solving.job import Job
from pycal.solving.method import METHODS
from pycal.steps import bounds, centre, descent, policies, search

MOST_PAIRS, MOST_NONZEROS = 5_000, 100_000
"""Above either, over all environments, descent is far quicker than Ipopt on the windy worlds."""

MOST_LIFTED = 25_000
"""Up to so many transitions × actions, over all environments, the lifted bound takes seconds."""

_SECONDS_TO_SEARCH = 30  # for any feasible point at all


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """Ipopt and descent, the exact LPs at the better centre, and the lifted bound.

    It stops as soon as the gap is closed. A large problem is left to descent, unless that breaks
    something that the model adds.
    """

    name = "auto"

    def run(self, job: Job) -> str | None:
        problem, additions = job.problem, job.additions
        pairs = int(problem.available.sum()) * len(problem.mdps)
        large = pairs > MOST_PAIRS or nonzeros(problem) > MOST_NONZEROS
        usual_aim = additions.objective == "mismatch" and not additions.changed
        if large and usual_aim and job.solver is None:
            bounds.prove_floor(job)
            experts = policies.offer_experts(job)
            found, reason = descent.improve_by_descent(job, job.best or experts)
            if found or job.done:
                centre.recentre(job)
                return reason

        reason = find_policies(job, job.solver)
        centred = centre.recentre(job)
        transitions = sum(mdp.transitions.nnz for mdp in problem.mdps.values())
        if not job.done and transitions * len(problem.actions) <= MOST_LIFTED:
            search.branch_and_cut(job, brief=True)
        elif not job.done and not large:
            bounds.bound_by_mccormick(job)
        if job.best is None and not job.done:
            reason = _search_for_any(job)
        return None if centre.recentre(job, unless=centred) else reason


def find_policies(job: Job, solver: Solver | None) -> str | None:
    """The part of `auto` that finds policies. It returns why the local solver stopped."""
    if solver is not None and not job.program.integer.any():
        solver.check(job.program)
    solver, inherited = solver or Ipopt(), job.best
    bounds.prove_floor(job)
    guess = policies.offer_experts(job)
    if not job.done:
        guess = bounds.solve_apart(job) or guess
    if job.done:
        return None

    start, integer = job.best or guess, job.program.integer
    if integer.any() and "integer" not in solver.kinds:
        # The continuous relaxation chooses a centre, and the exact model there the rest.
        relaxed = replace(
            policies.starting_at(job, job.program, start), integer=np.zeros_like(integer)
        )
        outcome = job.solve(relaxed, solver)
        if outcome.point is not None:
            policies.solve_at_centre(job, job.recover(relaxed, outcome.point))
    else:
        outcome = policies.solve_locally(job, solver, start)
    if not job.additions.changed:
        # Ipopt's barrier forgets its start, so descent is what reaches a second local optimum.
        before = job.best
        descent.improve_by_descent(job, start, near=start is inherited)
        if job.best is not before:
            policies.polish(job)
    if job.best is not None and not job.done:
        policies.solve_at_centre(job, job.best)
    return outcome.reason


def _search_for_any(job: Job) -> str | None:
    """Let SCIP look briefly for any feasible point, or prove that there is none."""
    job.watch.activity = "searching for feasible policies"
    budget = job.budget.at_most(_SECONDS_TO_SEARCH)
    outcome = job.solve(job.program, Scip({"limits/solutions": 1}), budget)
    job.prove_from(outcome, Scip.name)
    if outcome.point is not None:
        policies.offer_or_repair(job, job.recover(job.program, outcome.point))
    return outcome.reason
