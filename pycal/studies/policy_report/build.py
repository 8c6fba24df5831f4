"""`pycal.report`: from logs to validated policies, with a page that explains them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import numpy as np

from pycal._utils.progress import counting, showing_progress, stage
from pycal.data import Problem, Result
from pycal.engine.solve import solve
from pycal.errors import InputError, count
from pycal.files.result_folder import check_result_folder, write_result
from pycal.methods.new_environment import MeanOfExperts, new_environment_policy
from pycal.methods.simple_rule import Rule, simple_rule, simple_rules
from pycal.studies.policy_report.differences import compare_environments
from pycal.studies.policy_report.findings import Report
from pycal.studies.policy_report.page import page
from pycal.studies.policy_report.summary import (
    NEW_FOLDER,
    POLICIES,
    RULE,
    RULE_FOLDER,
    objective_today,
)
from pycal.studies.savings import Savings, compare_costs, has_logged_costs
from pycal.studies.sweeps import checked_epsilons
from pycal.studies.validation import intervals
from pycal.studies.validation.cross_validation import EPSILONS, Trial, choice_of, run_trials
from pycal.studies.validation.learner import Learner, PoliciesOnly, suits_policy_gradient
from pycal.studies.validation.sampling import check_problem

_MOST_LEAVES = 4
_ENOUGH_GAIN = 0.75  # A rule is large enough once it has this share of what any size gains.


def report(
    problem: Problem,
    out: str | PathLike,
    *,
    epsilon: float | None = None,
    samples: int | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Report:
    """Learn and test a rule, a standard and policies, and save them with the page `report.html`.

    The page opens with what to do. It then gives a simple rule, what that and the policies cost if
    the log has costs, the price of a common standard, and which environments stand apart. Under the
    mismatch objective, a problem without a guard gets the guard `"within-experts"`.

    The folder `new-place` inside `out` holds the policy of `new_environment_policy`, and the folder
    `rule` holds the rule, if the states have columns.

    Args:
        problem: The problem to learn from. Some environment must have two or more episodes.
        out: The folder for the result and the page.
        epsilon: The value of ε. By default it is the problem's own, or if the problem has none, the
            one that `choose_epsilon` chooses under the same guard.
        samples: The number of bootstrap samples for the policies' intervals, where 19 give 90%
            intervals. By default, 90% intervals come from the folds of the cross-validation, which
            takes no further time.
        time_limit: The most seconds for each solve. By default there is no limit.
        progress: Whether to show progress on a terminal.

    Returns:
        The rule and the results, with their tests and their intervals.

    Raises:
        InputError: If an argument is invalid, the problem has a horizon, the logs have too few
            episodes, or saving in `out` would replace files that pycal did not write.
    """
    check_problem("report", problem)
    folder = Path(out)
    check_result_folder(folder, with_report=True)
    for name in (NEW_FOLDER, RULE_FOLDER):
        check_result_folder(folder / name)
    samples = None if samples is None else count("samples", samples, 2)
    with showing_progress() if progress else nullcontext():
        found = investigate(problem, folder, epsilon, samples, time_limit)
        with stage("drawing the page"):
            text = page(found)
    write_result(found.for_new, folder / NEW_FOLDER)
    if found.rule is not None:
        write_result(found.rule.result, folder / RULE_FOLDER)
    write_result(found.result, folder, text)
    return found


def investigate(
    problem: Problem,
    folder: Path,
    epsilon: float | None = None,
    samples: int | None = None,
    time_limit: float | None = None,
) -> Report:
    """Compute all that a report says, and write nothing. The arguments are those of `report`.

    Estimating the experts takes most of the time. So one set of folds serves to choose ε, to score
    the costs and to make the intervals.
    """
    if problem.matches_experts and problem.guard is None:
        problem = problem.replace(guard="within-experts")
    given = problem.epsilon if epsilon is None else epsilon
    epsilons = checked_epsilons(EPSILONS if given is None else given)
    quick = suits_policy_gradient(problem)
    learner = Learner(PoliciesOnly() if quick else "auto", None, time_limit)
    # This one stands for `new_environment_policy` in the folds and the samples.
    for_all = Learner(MeanOfExperts(), None, time_limit) if problem.matches_experts else learner

    with stage("choosing epsilon"):
        trials = list(run_trials(problem, epsilons, "home", learner))
        home, new = choice_of(problem, counting("scoring fold", trials)), None
    known = sum(not each.predicted for each in problem.environments.values())
    if problem.matches_experts and known > 1:  # The baselines are judged by how they imitate.
        with stage("testing on new environments"):
            new = choice_of(problem, run_trials(problem, [0], "new", for_all))

    # The policies are made by the very method that was tested.
    method, chosen = PoliciesOnly(bound=True) if quick else "auto", home.epsilon
    with stage("finding the policies"):
        result = solve(problem, method, epsilon=chosen, time_limit=time_limit)
        for_new = new_environment_policy(problem)
    rules = _rules(problem)
    if "interrupted" in (result.stopped, for_new.stopped, *(r.result.stopped for r in rules)):
        raise KeyboardInterrupt

    make: Callable[..., intervals.Spread]
    with stage("making intervals"):
        if samples is None:
            make = intervals.jackknife_spread
            parts = [(x.results[chosen], for_all.solve(x.fold.training, [0])[0]) for x in trials]
        else:
            make, drawn = intervals.bootstrap_spread, intervals.draw_samples(problem, samples, 0)
            parts = [(learner.solve(x, [chosen])[chosen], for_all.solve(x, [0])[0]) for x in drawn]
    at_home, in_new = zip(*parts, strict=True)
    rule = _large_enough(problem, rules) if rules else None
    return Report(
        problem=problem,
        folder=folder,
        result=result,
        home=home,
        spread=make(problem, result, at_home),
        for_new=for_new,
        new=new,
        new_spread=make(problem, for_new, in_new),
        chosen=given is None,
        rule=rule,
        rules=rules,
        savings=_savings(problem, trials, chosen, rule),
        changed={each: _changed(trials, each) for each in epsilons},
        differences=compare_environments(problem),
    )


@stage("finding rules")
def _rules(problem: Problem) -> tuple[Rule, ...]:
    """Find the rules of each size. There are none if the states have no columns."""
    try:
        return simple_rules(problem, _MOST_LEAVES)
    except InputError as error:
        if error.part != "state":
            raise
        return ()


def _large_enough(problem: Problem, rules: Sequence[Rule]) -> Rule:
    """Choose the smallest rule that has most of what any of them gains.

    The gain is on the rule with one leaf. If the experts do better than that and some rule beats
    them, it is on the experts, as a ruinous rule with one leaf would make all others look alike.
    """
    scores = np.array([each.cautious_objective for each in rules])
    start, today = scores[0], objective_today(problem)
    if scores.min() < today < start:
        start = today
    gains = start - scores
    return rules[int(np.argmax(gains >= _ENOUGH_GAIN * max(gains)))]


@stage("estimating the savings")
def _savings(
    problem: Problem, trials: Sequence[Trial], epsilon: float, rule: Rule | None
) -> Savings | None:
    """Score the costs of the rule and the policies, each learned afresh in every fold."""
    if not has_logged_costs(problem):
        return None

    def candidates(trial: Trial) -> dict[str, Result]:
        found = {POLICIES: trial.results[epsilon]}
        if rule is None:
            return found
        return {RULE: simple_rule(trial.fold.training, rule.leaves).result} | found

    learned = [(each.fold, candidates(each)) for each in counting("fold", trials)]
    try:
        return compare_costs(problem, learned)
    except InputError:  # A fold was too scant to be used, so some episodes were never held out.
        return None


def _changed(trials: Sequence[Trial], epsilon: float) -> float:
    """Return the share of the logged decisions that the policies would change."""
    changed = total = 0.0
    for fold, results in trials:
        for name, counts in fold.training.observations.counts().items():
            policy, expert = results[epsilon].policies[name], fold.training.mdps[name].expert_policy
            changed += counts.sum(axis=1) @ np.abs(policy.to_numpy() - expert).sum(axis=1) / 2
            total += counts.sum()
    return float(changed / total)
