"""`pycal.solve`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pycal.data import Problem, Result
from pycal.methods.base import Method, describe, find_method
from pycal.methods.job import Job
from pycal.methods.workspace import Workspace
from pycal.progress import progress_bar
from pycal.solvers import Solver


def solve(
    source: Any,
    method: Method | str = "auto",
    solver: Solver | str | None = None,
    *,
    epsilon: float | None = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    progress: bool = False,
) -> Result:
    """Learn a policy for each environment, and the cross policy.

    Args:
        source: A `Problem`, or a model from `build_model` with any extensions. It is not changed.
        method: A name, or an object from `pycal.methods` that carries its own settings.
        solver: For the method's main problem: a name, or an object from `pycal.solvers`.
        epsilon: In place of the source's own.
        time_limit: Seconds, after which the best policies so far are returned. So are they after
            Ctrl-C.
        gap: The relative gap within which a result is optimal.
        progress: Whether to show objective, bound and gap on a terminal.
    """
    method = find_method(method)
    job = Job(Workspace(source), epsilon, solver, time_limit, gap)
    with job.watching(progress):
        method.run(job)
    return _conclude(job, method)


def solve_for_each(
    source: Any,
    epsilons: Sequence[float],
    method: Method | str,
    solver: Solver | str | None,
    time_limit: float | None,
    gap: float,
    progress: bool,
) -> tuple[Problem, dict[float, Result]]:
    """Solve one model for each ε, with policies handed upward and bounds downward."""
    method, workspace = find_method(method), Workspace(source)
    widens = workspace.only_widens_with_epsilon()
    jobs: list[Job] = []
    for epsilon in progress_bar(progress, "sweep", iterable=sorted(epsilons)):
        job = Job(workspace, epsilon, solver, time_limit, gap)
        with job.watching(progress):
            if jobs and (earlier := jobs[-1].best) is not None:
                if widens:
                    job.keep(earlier)
                else:
                    job.offer(earlier.policies, earlier.centre, earlier.values)
            method.run(job)
        vars(job).pop("program", None)  # only the result is needed from here on
        jobs.append(job)
        if job.budget.interrupt.is_set():
            break
    for smaller, larger in reversed(list(pairwise(jobs))) if widens else ():
        smaller.prove(larger.bound if larger.best is None else larger.lower_bound)
    return workspace.problem, {job.epsilon: _conclude(job, method) for job in jobs}


def _conclude(job: Job, method: Method) -> Result:
    problem, best, cross_objective, evaluate = job.problem, job.best, None, None
    if best is not None:
        cross_objective = job.workspace.stack.score(best.centre)
        if best.values is not None:
            evaluate = job.workspace.evaluator(best.values, job.epsilon)
    labels = list(problem.mdps), problem.states, problem.actions
    return job.result(
        describe(method), job.epsilon, labels, cross_objective, problem.evidence, evaluate
    )
