"""The function `pycal.solve`, which runs a method on a job and makes the result."""

import warnings
from collections.abc import Sequence
from itertools import compress, pairwise, product
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal._utils.frozen import FrozenDict
from pycal._utils.progress import counting
from pycal._utils.registry import describe
from pycal._utils.words import some
from pycal.data import Problem, Result, Solution
from pycal.engine.conflict import find_conflict, inherited_conflict
from pycal.engine.contradiction import prove_contradiction
from pycal.engine.incumbent import Incumbent
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.method import Method, find_method
from pycal.engine.monitor import Monitor
from pycal.mdp.dynamics import labelled
from pycal.solvers import Solver, StopReason
from pycal.solvers.external import SolverChoice


def solve(
    source: Problem | pyo.ConcreteModel,
    method: Method | str = "auto",
    solver: SolverChoice | None = None,
    *,
    epsilon: float | None = None,
    time_limit: float | None = None,
    gap: float = 1e-4,
    seed: int = 0,
    progress: bool = False,
    tee: bool = False,
) -> Result:
    """Learn a policy for each environment, and the cross policy that they all stay near.

    Args:
        source: A `Problem`, or a model from `build_model` with any extensions. It is not changed.
            Any values that its variables hold are tried as a start.
        method: The name of a method, such as `auto`, `global` or `direct`, or an object from
            `pycal.methods`. Settings may follow a name, as in `mccormick:bounds=tight`.
        solver: The solver of the method's main problem: a name, or an object from `pycal.solvers`
            or from Pyomo's `SolverFactory`. By default the method chooses.
        epsilon: The largest allowed difference between a probability of an environment's policy and
            that of the cross policy. By default it is the source's own ε. It is needed only
            if something in the model uses it.
        time_limit: The seconds after which the best policies so far are returned. They are also
            returned after Ctrl-C. By default there is no limit.
        gap: The relative gap between objective and bound within which a result is optimal.
        seed: The random seed, for the solvers that have one. The policy gradient and Ipopt draw no
            random numbers.
        progress: Whether to show the objective, the bound and the gap on a terminal.
        tee: Whether to print each solver's log, and a line for each better objective or bound.

    Returns:
        The policies with the objective that they really score, any proved lower bound, and the
        status. An infeasible model raises no error, and gives a result without policies.

    Raises:
        InputError: If an argument is not valid, if ε is needed and not set, or if the method or
            the solver cannot take the model.

    Examples:
        There is one state with two actions, and the two experts disagree. Each policy may
        differ from the cross policy by 0.2, so neither can follow its expert exactly.

        >>> import numpy as np
        >>> import pycal
        >>> stay = np.ones((1, 2, 1))
        >>> north = pycal.Environment(stay, [1], policy=[[1, 0]])
        >>> south = pycal.Environment(stay, [1], policy=[[0, 1]])
        >>> problem = pycal.Problem({"north": north, "south": south}, discount=0.9)
        >>> result = pycal.solve(problem, epsilon=0.2)
        >>> result.status, round(result.objective, 3)
        ('optimal', 12.0)
    """
    method, monitor = find_method(method), Monitor(time_limit, gap, seed, tee)
    job = Job(Instance(source), epsilon, solver, monitor, describe(method))
    run_method(method, job, None, progress)
    return result_of(job)


def solve_for_each(
    source: Any,
    epsilons: Sequence[float],
    method: Method | str,
    solver: Solver | str | None,
    time_limit: float | None,
    gap: float,
    progress: bool,
    tee: bool = False,
) -> tuple[Problem, dict[float, Result]]:
    """Solve one model at each ε, passing policies on to larger ε and bounds to smaller ε."""
    method, instance = find_method(method), Instance(source)
    jobs: list[Job] = []
    for epsilon in counting("solve", sorted(epsilons), show=progress):
        job = Job(instance, epsilon, solver, Monitor(time_limit, gap, tee=tee), describe(method))
        run_method(method, job, jobs[-1].best if jobs else None, progress)
        del job.verifier  # it holds the compiled model, and only the result is needed from here on
        jobs.append(job)
        if job.budget.interrupt.is_set():
            break
    faulty = {name for job in jobs for name in job.incumbent.withdrawn}
    for job, name in product(jobs, faulty):  # What is faulty at one ε is trusted at none.
        job.incumbent.withdraw(name)
        job.conflict = job.conflict if job.incumbent.status == "infeasible" else None
    for smaller, larger in reversed(list(pairwise(jobs))):
        for bound in () if instance.additions.uses_epsilon else larger.incumbent.bounds():
            smaller.prove(bound)
        if smaller.conflict is None and smaller.incumbent.status == "infeasible":
            smaller.conflict = inherited_conflict(larger)
    return instance.problem, {job.epsilon: result_of(job) for job in jobs}


def run_method(
    method: Method,
    job: Job,
    start: Solution | None = None,
    progress: bool = False,
    explain: bool = True,
) -> None:
    """Run a method on a job, from any solution at a smaller ε. `explain` asks for a conflict."""
    inherited, job.watch.activity = "the solve at a smaller ε", job.method
    with job.watch.running(job.incumbent, progress):
        if start is not None and job.additions.uses_epsilon:
            job.offer(start, source=inherited)
        elif start is not None:  # policies that are feasible at a smaller ε still are
            job.incumbent.keep(start, inherited)
        if getattr(method, "unaided", False) or not prove_contradiction(job):
            job.watch.activity = job.method
            if isinstance(reason := method.run(job), str):
                job.watch.stopped = reason
        if start is not None and not job.additions.uses_epsilon:
            # Breaking ties may have exchanged the start for a slightly worse solution.
            job.incumbent.keep(start, inherited)
        job.conflict = find_conflict(job) if explain else None


def result_of(job: Job) -> Result:
    """Make the result of a job on which a method has run."""
    problem, best = job.problem, job.best
    fields: dict = {"method": job.method, "epsilon": job.epsilon, "evidence": problem.evidence}
    fields |= {"layout": problem.layout, "notes": problem.notes, "conflict": job.conflict}
    if best is not None and any(mdp.costs is not None for mdp in problem.mdps.values()):
        measures = job.instance.stack.occupations(best.policies)
        pairs = zip(problem.mdps.values(), measures, strict=True)
        costs = {m.name: float(np.vdot(m.costs, each)) for m, each in pairs if m.costs is not None}
        fields["costs"] = FrozenDict(costs)
    if best is not None and job.instance.has_cross_policy:
        fields["cross_objective"] = job.instance.cross_objective(best.centre)
        distances = np.abs(best.policies - best.centre).max(axis=(1, 2))
        if apart := list(compress(problem.mdps, distances > job.epsilon + 1e-6)):
            note = f"The model lets these be further than ε from the cross policy: {some(apart)}."
            fields["notes"] = (*problem.notes, note)
    else:
        fields |= {"cross_policy": None, "cross_objective": None}
    fields["_values"] = best and job.instance.solved(best, job.epsilon)
    labels = problem.mdps, problem.states, problem.actions
    return conclude(job.incumbent, job.watch, labels, fields)


def conclude(incumbent: Incumbent, watch: Monitor, labels: tuple, fields: dict[str, Any]) -> Result:
    """Make a result. `labels` holds the labels of the environments, the states and the actions."""
    best, (names, *axes), stopped = incumbent.best, labels, watch.stopped
    for bound in incumbent.bounds(contradicted=True):
        message = (
            f"the bound {bound.value:.9g} from {bound.source} is false, as feasible policies score "
            f"{incumbent.objective:.9g}, and is discarded. That is a defect in its source"
        )
        if best is not None and best.values is not None:  # They were checked against a model.
            message += ", unless the policies gain that much from the tolerance on your constraints"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    if incumbent.settled and stopped != StopReason.INTERRUPTED:
        stopped = "gap closed" if best else "finished"
    tables = [] if best is None else [labelled(policy, *axes) for policy in best.policies]
    fields = {"cross_policy": best and labelled(best.centre, *axes)} | fields
    return Result(
        policies=FrozenDict(zip(names, tables, strict=False)),
        objective=incumbent.objective,
        lower_bound=incumbent.lower_bound,
        found_by=incumbent.found_by,
        statistics=watch.statistics(incumbent.lower_bound),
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
