"""`pycal.report`: from logs to checked policies, with one page for whoever signs them off."""

import textwrap
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pycal.data import Problem
from pycal.errors import InputError, number
from pycal.files.results import check_result_folder, write_result
from pycal.solving.solve import solve
from pycal.studies.findings import NEW_FOLDER, Findings
from pycal.studies.folds import logs_of
from pycal.studies.signoff_page import page
from pycal.studies.spread import spreads
from pycal.studies.validation import Learner, choose_epsilon

_EPSILONS = (0, 0.02, 0.1, 0.3, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Findings):
    """What `report` found."""

    def __repr__(self) -> str:
        return "\n\n".join(textwrap.fill(each, 100) for each in self.advice())


def report(
    problem: Problem,
    out: str | PathLike,
    *,
    epsilon: float | None = None,
    samples: int = 20,
    time_limit: float | None = None,
    progress: bool = False,
) -> Report:
    """Choose ε, solve, test against cloning, and write the result with `report.html`.

    The best one policy for all places goes to the folder `new-place` inside `out`.

    Args:
        problem: It needs demonstrations, with two or more episodes somewhere.
        out: The result's folder.
        epsilon: By default the problem's own, or else the best on held-out episodes.
        samples: For the intervals, as in `bootstrap`.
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
    settings: dict = {"time_limit": time_limit, "progress": progress}
    home = choose_epsilon(problem, _EPSILONS if given is None else [given], **settings)
    several = sum(not each.predicted for each in problem.environments.values()) > 1
    new = choose_epsilon(problem, [0], "new", **settings) if several else None
    result = solve(problem, epsilon=home.epsilon, **settings)
    for_new = solve(problem, epsilon=0, **settings) if home.epsilon else result
    if "interrupted" in (result.stopped, for_new.stopped):
        raise KeyboardInterrupt
    learner = Learner(None, None, time_limit)
    spread, new_spread = spreads(problem, [home.epsilon, 0], samples, 0, learner, progress)
    found = Report(problem, folder, result, home, spread, for_new, new, new_spread, given is None)
    text = page(found)
    write_result(for_new, folder / NEW_FOLDER)
    write_result(result, folder, text)
    return found
