"""The default method: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass
from typing import NamedTuple

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.methods import subproblems, tuning
from pycal.methods.bounds import relaxations
from pycal.methods.bounds.selection import Bounds, has_multi_model_search
from pycal.methods.first_order import run_policy_gradient
from pycal.methods.heuristics import nlp, tie_breaking
from pycal.methods.heuristics.integer_search import IntegerSearch
from pycal.methods.heuristics.policy_gradient import GradientRun
from pycal.solvers import Scip, Solver


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """The default method, `"auto"`, which chooses its algorithms by the size of the problem.

    It runs projected policy gradient, then Ipopt, and then the exact LPs for the better cross
    policy. The lifted relaxation gives the bound. It stops as soon as the gap is closed.

    A large problem gets only projected policy gradient and the aggregated bound, unless a solver
    is named or the model has constraints that policy gradient cannot honour. So does a plain
    problem of a few hundred states. A model with integer variables gets a large-neighbourhood
    search. Integer variables and nonlinear constraints stay in a relaxation, on which a solver
    works for some seconds. If the time that is left may be too short for the solvers, the
    aggregated bound is computed before they start.

    It has no settings. A named solver takes the place of Ipopt.
    """

    name = "auto"

    def run(self, job: Job) -> str | None:
        gradient_run, integers, reason = find_policies(job, job.solver, mind_time=True)
        tie_broken = None if integers else tie_breaking.choose_cross_policy(job)
        bounds = Bounds(job, gradient_run)
        bounds.by_lp()
        begin_integer_search(job, integers)
        bounds.by_solver()
        if integers and not job.done:
            integers.run()
        if job.best is None and not job.done:
            any_point, seconds = Scip({"limits/solutions": 1}), tuning.CURRENT.feasibility_seconds
            reason = nlp.solve_exact(job, any_point, None, seconds).reason
        nlp.start_again(job, job.solver)
        tie_breaking.choose_cross_policy(job, unless=tie_broken)
        return reason if job.best is None or reason == gradient_run.reason else None


class FirstPolicies(NamedTuple):
    """How the search for the first policies ended.

    Attributes:
        gradient_run: How policy gradient ended.
        integers: The integer search that is to follow, if the model needs one.
        reason: Why the last step stopped.
    """

    gradient_run: GradientRun
    integers: IntegerSearch | None = None
    reason: str | None = None


def find_policies(job: Job, solver: Solver | None, mind_time: bool = False) -> FirstPolicies:
    """Run the part of `auto` that finds the first policies.

    Projected policy gradient comes first, so that at any time limit the policies are as good as
    those of `first-order`. With `mind_time`, solvers that would gain little are left out, and the
    aggregated bound comes before them if they might use up all the time.
    """
    if solver is not None and not job.additions.integers:
        solver.check(job.program)
    # Given time, the solvers need no help with a small problem near an earlier result, or at ε = 1.
    easy = job.instance.resumes or (job.epsilon >= 1 and not job.additions)
    large = tuning.is_large(job) or (mind_time and tuning.is_slow_to_refine(job))
    wanted = not easy or large or (mind_time and tuning.is_short_of_time(job))
    if wanted and (job.additions.keep_objective or job.linear_rows is not None):
        run = run_policy_gradient(job)
    else:
        run = GradientRun(nlp.offer_starts(job))
        relaxations.prove_trivial_bound(job)
    needs_no_solver = large and run.accepted and solver is None
    if job.done or needs_no_solver or has_multi_model_search(job, brief=mind_time):
        return FirstPolicies(run, reason=run.reason)
    if mind_time:
        Bounds(job, run).before_solvers()
    start = job.best or run.candidate
    if not job.done and not job.instance.resumes:
        if job.instance.start is not None:
            subproblems.solve_for_cross_policy(job, job.instance.start)
        decoupled = relaxations.solve_decoupled(job)
        start = job.best or decoupled or start
    if job.done:
        return FirstPolicies(run)
    if job.program.integer.any() and (solver is None or not job.program.kinds <= solver.kinds):
        return FirstPolicies(run, IntegerSearch(job, start, solver))
    return FirstPolicies(run, reason=_solve_locally(job, solver, start))


def begin_integer_search(job: Job, integers: IntegerSearch | None) -> None:
    """Give any integer search its first turn, which leaves most of the time for a bound."""
    if integers and not job.done:
        integers.run(work=min(tuning.CURRENT.first_integer_work, job.budget.seconds / 4))


def _solve_locally(job: Job, solver: Solver | None, start: Candidate) -> str | None:
    """Improve the policies with an NLP solver and then LPs, and return why the first stopped."""
    before = job.best
    outcome = nlp.solve_locally(job, solver, start)
    if job.best is before and before is not None and not job.instance.resumes:
        nlp.polish(job)  # Ipopt's barrier led it away from its start, to a worse local optimum.
    if job.best is not None and not job.done:
        subproblems.solve_for_cross_policy(job, job.best)
    return outcome.reason
