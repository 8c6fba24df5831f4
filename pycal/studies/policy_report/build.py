"""`pycal.report`: from logs to checked policies, with one page for whoever signs them off."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from pycal._utils.progress import progress_bar
from pycal.data import Problem
from pycal.engine.job import Job
from pycal.engine.solve import solve
from pycal.errors import InputError, number
from pycal.files.result_folder import check_result_folder, write_result
from pycal.methods.bounds.relaxations import prove_trivial_bound
from pycal.methods.heuristics.nlp import offer_experts
from pycal.methods.heuristics.policy_gradient import TOLERANCE, improve_by_policy_gradient
from pycal.methods.heuristics.tie_breaking import follow_experts
from pycal.studies.policy_report.findings import NEW_FOLDER, Findings, is_beaten
from pycal.studies.policy_report.page import page
from pycal.studies.validation.cross_validation import (
    POOLED,
    Choice,
    Learner,
    by_epsilon,
    choice_of,
    cross_validate,
)
from pycal.studies.validation.folds import by_environment, by_episode, logs_of, pooled_cloning
from pycal.studies.validation.intervals import spreads

_EPSILONS, _FOLDS = (0, 0.02, 0.1, 0.3, 1), 5


class _Quick:
    """Descent alone. A report's folds and samples need no bound, and no better cross policy."""

    name = "descent"

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        experts = offer_experts(job)
        improve_by_policy_gradient(job, job.best or experts, 10 * TOLERANCE)
        follow_experts(job)


class _Pooled:
    """Pooled cloning as a method, so that it is saved and used as any result is."""

    name = POOLED

    def run(self, job: Job) -> None:
        policy = pooled_cloning(job.problem)
        job.offer(np.array([policy] * len(job.problem.mdps)), policy)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Findings):
    """What `report` found."""

    def __repr__(self) -> str:
        return "\n\n".join(
            textwrap.fill(each, 100, break_on_hyphens=False) for each in self.advice()
        )


def report(
    problem: Problem,
    out: str | PathLike,
    *,
    epsilon: float | None = None,
    samples: int = 19,
    time_limit: float | None = None,
    progress: bool = False,
) -> Report:
    """Choose ε, solve, test against cloning, and write the result with `report.html`.

    The policy for a new place goes to the folder `new-place` inside `out`. It is the cross policy
    at ε = 0, or pooled cloning if held-out places show that to be better.

    Args:
        problem: It needs demonstrations, with two or more episodes somewhere.
        out: The result's folder.
        epsilon: By default the problem's own, or else the one with the least held-out log-loss
            among those whose mismatch is within a standard error of the least.
        samples: For the intervals, as in `bootstrap`. The range of 19 is a 90% interval.
        time_limit: Seconds for each solve.
        progress: Whether to show bars on a terminal.
    """
    if not isinstance(problem, Problem):
        raise InputError("a report needs a problem or a log, as it estimates each fold afresh")
    if not any(each.first.sum() > 1 for each in logs_of(problem).values()):
        raise InputError("a report tests on held-out episodes, so it needs logs of two or more")
    folder, given = Path(out), problem.epsilon if epsilon is None else number("epsilon", epsilon)
    check_result_folder(folder, with_report=True)
    check_result_folder(folder / NEW_FOLDER)
    learner = Learner(_Quick(), None, time_limit)

    def tested(split: Callable, epsilons: list[float]) -> Choice:
        folds = split(problem, _FOLDS, np.random.default_rng(0))
        every = cross_validate(progress_bar(progress, "folds", iterable=folds), epsilons, learner)
        table = by_epsilon(every)
        best = table.loc[table["mismatch"].idxmin()]
        close = table[table["mismatch"] <= best["mismatch"] + best["standard_error"]]
        return choice_of(every, close["epsilon"][close["log_loss"].round(9).idxmin()])

    home = tested(by_episode, list(_EPSILONS) if given is None else [given])
    several = sum(not each.predicted for each in problem.environments.values()) > 1
    new = tested(by_environment, [0]) if several else None
    cloning = new is not None and is_beaten(new, POOLED)
    settings: dict = {"time_limit": time_limit, "progress": progress}
    result = solve(problem, epsilon=home.epsilon, **settings)
    for_new = solve(problem, _Pooled() if cloning else "first-order", epsilon=0, **settings)
    if "interrupted" in (result.stopped, for_new.stopped):
        raise KeyboardInterrupt
    new_learner = learner._replace(method=_Pooled()) if cloning else learner
    solves = [(learner, home.epsilon), (new_learner, 0.0)]
    spread, new_spread = spreads(problem, solves, samples, 0, progress)
    found = Report(problem, folder, result, home, spread, for_new, new, new_spread, given is None)
    text = page(found)
    write_result(for_new, folder / NEW_FOLDER)
    write_result(result, folder, text)
    return found
