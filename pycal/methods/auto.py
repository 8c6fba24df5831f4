"""The default method: the best policies that can be found quickly, with the best cheap bound."""

from dataclasses import dataclass

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.methods import subproblems, tuning
from pycal.methods.bounds import branch_and_cut, lagrangian, relaxations
from pycal.methods.first_order import run_policy_gradient
from pycal.methods.heuristics import diving, nlp, tie_breaking
from pycal.methods.heuristics.policy_gradient import GradientRun
from pycal.solvers import Highs, Ipopt, Scip, Solver


@METHODS.register
@dataclass(frozen=True)
class Auto:
    """The default method, `"auto"`, which chooses its algorithms by the size of the problem.

    It runs projected policy gradient, then Ipopt, and then the exact LPs for the better cross
    policy. The lifted relaxation gives the bound. It stops as soon as the gap is closed.

    A large problem gets only projected policy gradient and the aggregated bound, unless a solver
    is named or the model has constraints that policy gradient cannot honour. A model with integer
    variables gets a diving heuristic, and a MILP for the bound. If the time that is left may be too
    short for the solvers, the aggregated bound is computed before they start.

    It has no settings. A named solver takes the place of Ipopt.
    """

    name = "auto"

    def run(self, job: Job) -> str | None:
        gradient_run, reason = find_policies(job, job.solver, mind_time=True)
        tie_broken = tie_breaking.choose_cross_policy(job)
        large = tuning.is_large(job)
        fits = tuning.lifted_size(job) <= tuning.CURRENT.max_lifted_size
        lifted = fits and not (large and gradient_run.accepted)
        if not lifted and all(each.source != lagrangian.SOURCE for each in job.incumbent.bounds()):
            lagrangian.bound_briefly(job, gradient_run)
        if not job.done and lifted:
            branch_and_cut.branch_and_cut(job, brief=True)
        elif not job.done and not large:
            relaxations.bound_by_mccormick(job)
        if job.additions.integers and not large:
            solver = job.solver if job.solver and "integer" in job.solver.kinds else Highs()
            relaxations.bound_by_milp(job, solver, seconds=tuning.CURRENT.milp_seconds)
        if job.best is None and not job.done:
            any_point, seconds = Scip({"limits/solutions": 1}), tuning.CURRENT.feasibility_seconds
            reason = nlp.solve_exact(job, any_point, None, seconds).reason
        nlp.start_again(job, job.solver)
        tie_breaking.choose_cross_policy(job, unless=tie_broken)
        return reason if job.best is None or reason == gradient_run.reason else None


def find_policies(
    job: Job, solver: Solver | None, mind_time: bool = False
) -> tuple[GradientRun, str | None]:
    """Run the part of `auto` that finds policies.

    Projected policy gradient comes first, so that at any time limit the policies are as good as
    those of `first-order`. With `mind_time`, the aggregated bound follows it if the solvers might
    use up all the time.

    Returns:
        How policy gradient ended, and why the last step stopped.
    """
    if solver is not None and not job.additions.integers:
        solver.check(job.program)
    # Given time, the solvers need no help with a small problem near an earlier result, or at ε = 1.
    easy = job.instance.resumes or (job.epsilon >= 1 and not job.additions)
    wanted = not easy or tuning.is_large(job) or (mind_time and tuning.is_short_of_time(job))
    if wanted and (job.additions.keep_objective or job.linear_rows is not None):
        run = run_policy_gradient(job)
    else:
        run = GradientRun(nlp.offer_starts(job))
        relaxations.prove_trivial_bound(job)
    if job.done or (tuning.is_large(job) and run.accepted and solver is None):
        return run, run.reason
    if mind_time and tuning.is_short_of_time(job):
        lagrangian.bound_briefly(job, run)
    return run, _use_solvers(job, solver, job.best or run.candidate)


def _use_solvers(job: Job, solver: Solver | None, start: Candidate) -> str | None:
    """Improve the policies with LP and NLP solvers, and return why the main solver stopped."""
    if not job.done and not job.instance.resumes:
        if job.instance.start is not None:
            subproblems.solve_for_cross_policy(job, job.instance.start)
        decoupled = relaxations.solve_decoupled(job)
        start = job.best or decoupled or start
    if job.done:
        return None
    if job.program.integer.any() and (solver is None or not job.program.kinds <= solver.kinds):
        continuous_solver = solver if solver and "nonlinear" in solver.kinds else Ipopt()
        diving.IntegerSearch(job, start).run(continuous_solver)
        return None
    before = job.best
    outcome = nlp.solve_locally(job, solver, start)
    if job.best is before and before is not None and not job.instance.resumes:
        nlp.polish(job)  # Ipopt's barrier led it away from its start, to a worse local optimum.
    if job.best is not None and not job.done:
        subproblems.solve_for_cross_policy(job, job.best)
    return outcome.reason
