"""The default: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass

from pycal.blocks.model import nonzeros
from pycal.methods.first_order import descend_from_experts
from pycal.solvers import Highs, Ipopt, Scip, Solver
from pycal.solving.job import Job
from pycal.solving.method import METHODS
from pycal.steps import bounds, centre, descent, policies, search
from pycal.steps.integers import IntegerSearch

MOST_PAIRS, MOST_NONZEROS = 5_000, 100_000
"""Above either, over all environments, descent is far quicker than Ipopt on the windy worlds."""

MOST_LIFTED = 25_000
"""Up to so many transitions × actions, over all environments, the lifted bound takes seconds."""

_SECONDS_FOR_MILP = 10  # for the bound of a model with integers
_SECONDS_TO_SEARCH = 30  # for any feasible point at all


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """Ipopt and descent, the exact LPs at the better centre, and the lifted bound.

    It stops as soon as the gap is closed. A large problem is left to descent, unless that breaks
    something that the model adds. Integers get a search of their own, and a MILP for the bound.
    """

    name = "auto"

    def run(self, job: Job) -> str | None:
        problem, additions = job.problem, job.additions
        pairs = int(problem.available.sum()) * len(problem.mdps)
        large = pairs > MOST_PAIRS or nonzeros(problem) > MOST_NONZEROS
        descent_applies = additions.objective == "mismatch" and not additions.changed
        if large and descent_applies and job.solver is None:
            found, reason = descend_from_experts(job)
            if found or job.done:
                return reason

        reason = find_policies(job, job.solver)
        centred = centre.recentre(job)
        transitions = sum(mdp.transitions.nnz for mdp in problem.mdps.values())
        if not job.done and transitions * len(problem.actions) <= MOST_LIFTED:
            search.branch_and_cut(job, brief=True)
        elif not job.done and not large:
            bounds.bound_by_mccormick(job)
        if job.program.integer.any() and not large:
            solver = job.solver if job.solver and "integer" in job.solver.kinds else Highs()
            bounds.bound_by_milp(job, solver, seconds=_SECONDS_FOR_MILP)
        if job.best is None and not job.done:
            any_point = Scip({"limits/solutions": 1})
            reason = policies.solve_exact(job, any_point, None, _SECONDS_TO_SEARCH).reason
        centre.recentre(job, unless=centred)
        return reason if job.best is None else None


def find_policies(job: Job, solver: Solver | None) -> str | None:
    """The part of `auto` that finds policies. It returns why the local solver stopped."""
    integer, resumes = job.program.integer.any(), job.instance.resumes
    if solver is not None and not integer:
        solver.check(job.program)
    inherited = job.best
    bounds.prove_floor(job)
    start = policies.offer_starts(job)
    if not job.done and not resumes:
        if job.instance.start is not None:
            policies.solve_at_centre(job, job.instance.start)
        apart = bounds.solve_apart(job)
        start = job.best or apart or start
    if job.done:
        return None
    if integer and (solver is None or not job.program.kinds <= solver.kinds):
        IntegerSearch(job, start).run(solver if solver and "nonlinear" in solver.kinds else Ipopt())
        return None

    outcome = policies.solve_locally(job, solver, start)
    if not job.additions.changed and not resumes:
        # Ipopt's barrier forgets its start, so descent is what reaches a second local optimum.
        before = job.best
        descent.improve_by_descent(job, start, near=start is inherited)
        if job.best is not before:
            policies.polish(job)
    if job.best is not None and not job.done:
        policies.solve_at_centre(job, job.best)
    return outcome.reason
