"""`pycal.solve`."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pycal._utils.frozen import FrozenDict
from pycal._utils.progress import progress_bar
from pycal.data import Problem, Result, Solution
from pycal.engine.incumbent import Incumbent
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.method import Method, describe, find_method
from pycal.engine.monitor import Monitor
from pycal.mdp.dynamics import labelled
from pycal.solvers import Solver, StopReason


def solve(
    source: Any,
    method: Method | str = "auto",
    solver: Any = None,
    *,
    epsilon: float | None = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    seed: int = 0,
    progress: bool = False,
) -> Result:
    """Learn a policy for each environment, and the cross policy.

    Args:
        source: A `Problem`, or a model from `build_model` with any extensions. It is not changed.
            Values that its variables hold are tried as a start.
        method: A name, or an object from `pycal.methods` that carries its own settings.
        solver: For the method's main problem: a name, or an object from `pycal.solvers` or from
            Pyomo's `SolverFactory`.
        epsilon: In place of the source's own.
        time_limit: Seconds, after which the best policies so far are returned. So are they after
            Ctrl-C.
        gap: The relative gap within which a result is optimal.
        seed: For the solvers that have one. Descent and Ipopt draw nothing.
        progress: Whether to show objective, bound and gap on a terminal.
    """
    method, watch = find_method(method), Monitor(time_limit, gap, seed)
    job = Job(Instance(source), epsilon, solver, watch, describe(method))
    _run(method, job, None, progress)
    return _result(job)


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
    method, instance = find_method(method), Instance(source)
    jobs: list[Job] = []
    for epsilon in progress_bar(progress, "sweep", iterable=sorted(epsilons)):
        job = Job(instance, epsilon, solver, Monitor(time_limit, gap), describe(method))
        _run(method, job, jobs[-1].best if jobs else None, progress)
        del job.verifier  # it holds the compiled model, and only the result is needed from here on
        jobs.append(job)
        if job.budget.interrupt.is_set():
            break
    for smaller, larger in reversed(list(pairwise(jobs))):
        for bound in () if instance.additions.uses_epsilon else larger.incumbent.bounds():
            smaller.prove(bound)
    return instance.problem, {job.epsilon: _result(job) for job in jobs}


def _run(method: Method, job: Job, start: Solution | None, progress: bool) -> None:
    with job.watch.running(job.incumbent, progress):
        if start is not None and job.additions.uses_epsilon:
            job.offer(start)
        elif start is not None:  # a larger ε allows all that a smaller one did, at the same cost
            job.incumbent.keep(start)
        if job.additions and job.program.contradiction:
            job.prove(math.inf, "the model's own bounds and constants")
        elif isinstance(reason := method.run(job), str):
            job.watch.stopped = reason
        if start is not None and not job.additions.uses_epsilon:
            job.incumbent.keep(
                start
            )  # a method may exchange the best for one that is a trifle worse


def _result(job: Job) -> Result:
    problem, best = job.problem, job.best
    fields: dict = {"method": job.method, "epsilon": job.epsilon, "evidence": problem.evidence}
    fields |= {"layout": problem.layout, "notes": problem.notes}
    fields["cross_objective"] = best and job.instance.cross_objective(best.centre)
    fields["_values"] = best and job.instance.solved(best, job.epsilon)
    return conclude(
        job.incumbent, job.watch, (problem.mdps, problem.states, problem.actions), fields
    )


def conclude(incumbent: Incumbent, watch: Monitor, labels: tuple, fields: dict[str, Any]) -> Result:
    """The result, for the labels of the environments, states and actions, and its other fields."""
    best, (names, *axes), stopped = incumbent.best, labels, watch.stopped
    for bound in incumbent.bounds(contradicted=True):
        message = (
            f"the bound {bound.value:.9g} from {bound.source} is false, as feasible policies score "
            f"{incumbent.objective:.9g}, and is discarded. That is a defect in its source"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    if incumbent.settled and stopped != StopReason.INTERRUPTED:
        stopped = "gap closed" if best else "finished"
    tables = [] if best is None else [labelled(policy, *axes) for policy in best.policies]
    return Result(
        policies=FrozenDict(zip(names, tables, strict=False)),
        cross_policy=None if best is None else labelled(best.centre, *axes),
        objective=incumbent.objective,
        lower_bound=incumbent.lower_bound,
        bounds=tuple(incumbent.bounds()),
        resolution=incumbent.resolution,
        status=incumbent.status,
        stopped=str(stopped),
        seconds=watch.ended - watch.started,
        solver_seconds=watch.solver_seconds,
        solvers=FrozenDict(watch.solvers),
        size=FrozenDict(watch.size),
        milestones=tuple(incumbent.history(watch.started, watch.ended)),
        **fields,
    )
