"""`pycal.report`: from logs to validated policies, with a page that explains them."""

from os import PathLike
from pathlib import Path

from pycal.data import Problem
from pycal.engine.solve import solve
from pycal.errors import InputError
from pycal.files.result_folder import check_result_folder, write_result
from pycal.methods.new_environment import MeanOfExperts, new_environment_policy
from pycal.studies.policy_report.findings import NEW_FOLDER, Report
from pycal.studies.policy_report.page import page
from pycal.studies.validation.cross_validation import EPSILONS, choose_epsilon
from pycal.studies.validation.intervals import bootstrap_intervals
from pycal.studies.validation.learner import Learner, PoliciesOnly


def report(
    problem: Problem,
    out: str | PathLike,
    *,
    epsilon: float | None = None,
    samples: int = 19,
    time_limit: float | None = None,
    progress: bool = False,
) -> Report:
    """Choose ε, solve, compare with the baselines, and save the result with `report.html`.

    The policy for a new environment is saved in the folder `new-place` inside `out`. It is the
    one that `new_environment_policy` makes, and is tested on held-out environments.

    Args:
        problem: The problem to learn from. Some environment must have two or more episodes.
        out: The folder for the result and the page.
        epsilon: The value of ε. By default it is the problem's own, or if the problem has none, the
            one that `choose_epsilon(problem)` chooses.
        samples: The number of bootstrap samples. The default of 19 gives 90% intervals.
        time_limit: The most seconds for each solve. By default there is no limit.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        The results, their cross-validation and their bootstrap intervals.

    Raises:
        InputError: If an argument is invalid, the logs have too few episodes, or saving in `out`
            would replace files that pycal did not write.
    """
    if not isinstance(problem, Problem):
        raise InputError("a report needs a problem or a log, as it estimates each fold afresh")
    folder = Path(out)
    check_result_folder(folder, with_report=True)
    check_result_folder(folder / NEW_FOLDER)
    given = problem.epsilon if epsilon is None else epsilon
    settings: dict = {"time_limit": time_limit, "progress": progress}

    home = choose_epsilon(problem, EPSILONS if given is None else [given], **settings)
    several = sum(not each.predicted for each in problem.environments.values()) > 1
    mean = MeanOfExperts()  # This method gives the policy of `new_environment_policy`.
    new = choose_epsilon(problem, [0], "new", method=mean, **settings) if several else None

    result = solve(problem, epsilon=home.epsilon, **settings)
    for_new = new_environment_policy(problem)
    if "interrupted" in (result.stopped, for_new.stopped):
        raise KeyboardInterrupt
    quick = Learner(PoliciesOnly(), None, time_limit)
    solves = [(quick, home.epsilon), (Learner(mean, None, time_limit), 0)]
    spread, new_spread = bootstrap_intervals(problem, solves, samples, 0, progress)

    found = Report(problem, folder, result, home, spread, for_new, new, new_spread, given is None)
    text = page(found)
    write_result(for_new, folder / NEW_FOLDER)
    write_result(result, folder, text)
    return found
