"""`pycal.solve`."""

from typing import Any

from pycal.data import Result
from pycal.methods.base import Method, describe, find_method
from pycal.methods.job import Job
from pycal.methods.workspace import Workspace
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
    return conclude(job, method)


def conclude(job: Job, method: Method) -> Result:
    """The result of a job."""
    problem, best, cross_objective, evaluate = job.problem, job.best, None, None
    if best is not None:
        cross_objective = job.workspace.stack.score(best.centre)
        if best.values is not None:
            evaluate = job.workspace.evaluator(best.values, job.epsilon)
    labels = list(problem.mdps), problem.states, problem.actions
    return job.result(describe(method), job.epsilon, labels, cross_objective, problem.evidence, evaluate)
