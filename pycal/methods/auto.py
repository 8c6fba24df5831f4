"""The default: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.methods.bounds import branch_and_cut, relaxations
from pycal.methods.bounds.lagrangian import SOURCE
from pycal.methods.first_order import bound_briefly, descend_from_starts
from pycal.methods.heuristics import nlp, policy_gradient, tie_breaking
from pycal.methods.heuristics.diving import IntegerSearch
from pycal.methods.tuning import is_large, lifted_size
from pycal.solvers import Highs, Ipopt, Scip, Solver

MOST_LIFTED = 25_000
"""Up to so many transitions × actions, over all environments, the lifted bound takes seconds."""

_SECONDS_FOR_MILP = 10  # for the bound of a model with integers
_SECONDS_FOR_SOLVERS = 600  # with less time than this they may not finish, so a bound comes first
_SECONDS_TO_SEARCH = 30  # for any feasible point at all


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """Descent, then Ipopt and the exact LPs at the better centre, then the lifted bound.

    It stops as soon as the gap is closed. A large problem is left to descent and the pooled bound,
    unless descent cannot honour its model. Integers get a search, and a MILP for the bound.
    """

    name = "auto"

    def run(self, job: Job) -> str | None:
        in_a_hurry = job.budget.seconds < _SECONDS_FOR_SOLVERS
        ended, reason = find_policies(job, job.solver, bound_early=in_a_hurry)
        centred = tie_breaking.choose_cross_policy(job)
        lifted = lifted_size(job) <= MOST_LIFTED and not (is_large(job) and ended.accepted)
        if not lifted and all(bound.source != SOURCE for bound in job.incumbent.bounds()):
            bound_briefly(job, ended)
        if not job.done and lifted:
            branch_and_cut.branch_and_cut(job, brief=True)
        elif not job.done and not is_large(job):
            relaxations.bound_by_mccormick(job)
        if job.additions.integers and not is_large(job):
            solver = job.solver if job.solver and "integer" in job.solver.kinds else Highs()
            relaxations.bound_by_milp(job, solver, seconds=_SECONDS_FOR_MILP)
        if job.best is None and not job.done:
            any_point = Scip({"limits/solutions": 1})
            reason = nlp.solve_exact(job, any_point, None, _SECONDS_TO_SEARCH).reason
        tie_breaking.choose_cross_policy(job, unless=centred)
        return reason if job.best is None or reason == ended.reason else None


def find_policies(
    job: Job, solver: Solver | None, bound_early: bool = False
) -> tuple[policy_gradient.Ended, str | None]:
    """The part of `auto` that finds policies: how descent ended, and why the last step stopped.

    Descent comes first, so that at any time limit the policies are as good as `first-order`'s.
    With `bound_early`, the pooled bound follows it, before the solvers can use up the time.
    """
    additions = job.additions
    if solver is not None and not additions.integers:
        solver.check(job.program)
    # With time enough, a small problem needs no descent near an earlier result, or at ε = 1.
    needless = job.instance.resumes or (job.epsilon >= 1 and not additions)
    wanted = bound_early or is_large(job) or not needless
    if wanted and (additions.keep_objective or job.linear_rows is not None):
        ended = descend_from_starts(job)
    else:
        ended = policy_gradient.Ended(nlp.offer_starts(job))
        relaxations.prove_trivial_bound(job)
    if job.done or (is_large(job) and ended.accepted and solver is None):
        return ended, ended.reason
    if bound_early:
        bound_briefly(job, ended)
    return ended, _use_solvers(job, solver, job.best or ended.policies)


def _use_solvers(job: Job, solver: Solver | None, start: Candidate) -> str | None:
    if not job.done and not job.instance.resumes:
        if job.instance.start is not None:
            nlp.solve_for_cross_policy(job, job.instance.start)
        apart = relaxations.solve_decoupled(job)
        start = job.best or apart or start
    if job.done:
        return None
    if job.program.integer.any() and (solver is None or not job.program.kinds <= solver.kinds):
        IntegerSearch(job, start).run(solver if solver and "nonlinear" in solver.kinds else Ipopt())
        return None
    before, outcome = job.best, nlp.solve_locally(job, solver, start)
    if job.best is before and before is not None and not job.instance.resumes:
        nlp.polish(job)  # Ipopt's barrier forgets its start, and it found a worse optimum
    if job.best is not None and not job.done:
        nlp.solve_for_cross_policy(job, job.best)
    return outcome.reason
