"""Choosing ε by cross-validation, beside cloning and two classifiers on the same folds."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycal._utils.progress import counting, stage
from pycal.blocks.model import BlockData
from pycal.data import Problem, Result
from pycal.errors import count, one_of
from pycal.estimation import Fit
from pycal.evaluation.transfer import fit_policy
from pycal.methods import Method
from pycal.studies.html import table_html, table_text
from pycal.studies.sweeps import checked_epsilons
from pycal.studies.validation import verdicts
from pycal.studies.validation.baselines import counts_of, fit_baselines
from pycal.studies.validation.folds import Fold, make_folds
from pycal.studies.validation.learner import Learner, PoliciesOnly, suits_policy_gradient
from pycal.studies.validation.sampling import check_problem

EPSILONS = (0, 0.02, 0.1, 0.3, 1)
"""The values of ε that are tried unless the user gives others."""

LEAST_PROBABILITY = 1e-4
"""The log-loss counts a decision as at least this probable, so that it is always finite."""

_TIE = 1e-6  # scores this close count as equal, so that a solver's rounding never decides
_MEASURES = list(verdicts.PREFIXES)


class Trial(NamedTuple):
    """A fold, with the result that was learned from its training part at each ε."""

    fold: Fold
    results: dict[float, Result]


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The ε that `choose_epsilon` chose, with the held-out scores that it was chosen by.

    Attributes:
        epsilon: The chosen value.
        table: A row for each ε, with the mean occupation `mismatch` of a held-out environment, its
            `standard_error`, and the mean `log_loss` of a held-out decision. Environments and their
            decisions count by the environments' weights. Under any other objective than the
            mismatch, `objective` is its mean held-out value. The last column says whether the ε is
            `clearly_worse` than another.
        scores: The mismatch, the log-loss and the number of `decisions` for each ε, fold and
            held-out environment, with any `objective` of the whole fold.
        baselines: A row for each baseline. `mismatch` is the baseline's score, `difference` is the
            chosen ε's score less that, so negative is good, and `low` and `high` are the ends of a
            paired 95% interval for the difference. A difference below `threshold` does not matter.
            The columns that begin with `log_loss` hold the same five figures for the log-loss.
    """

    epsilon: float
    table: pd.DataFrame
    scores: pd.DataFrame
    baselines: pd.DataFrame

    @property
    def verdict(self) -> str:
        """Whether pycal beats each baseline, by log-loss and by occupation mismatch, in words."""
        return verdicts.verdict(self.baselines)

    def __repr__(self) -> str:
        tables = map(table_text, (self.table, verdicts.comparisons(self.baselines)))
        return "\n\n".join([f"epsilon = {self.epsilon:g}", *tables, self.verdict])

    def _repr_html_(self) -> str:
        tables = map(table_html, (self.table, verdicts.comparisons(self.baselines)))
        return f"<p>ε = {self.epsilon:g}</p>{''.join(tables)}<p>{self.verdict}</p>"


def choose_epsilon(
    problem: Problem,
    epsilons: Iterable[float] = EPSILONS,
    purpose: str = "home",
    *,
    split: str = "random",
    folds: int = 5,
    seed: int = 0,
    method: Method | str | None = None,
    extend: Callable[[BlockData], object] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Choice:
    """Choose ε by cross-validation, and compare the policies with four baselines.

    The choice is the smallest ε, and so the tightest standard, that is not clearly worse than
    another on held-out data. `report` chooses by the same rule.

    Under the mismatch objective, an ε is clearly worse if its occupation mismatch with the held-out
    experts is more than one standard error above the least. Among the others, it is clearly worse
    if its log-loss on held-out decisions is above their least by more than both 1% and the standard
    error of that difference. Under any other objective, it is clearly worse if its held-out
    objective is above the least by more than the standard error of that difference. A guard holds
    in every fold.

    Each fold is estimated afresh from its own data, and scored against the plain frequencies of the
    held-out data. A group of episodes is never on both sides, and the order of the logs does not
    matter.

    Two baselines are behaviour cloning, which smooths the logged frequencies of the actions:
    "pooled cloning" over all environments, and "own cloning" for each known environment. The others
    are "logistic regression" and "gradient boosting", which are left out where the experts are
    given and there are no logs to fit them to. All four imitate the experts, and are compared by
    how well they do that, whatever the objective is.

    Args:
        problem: The problem to learn from. For the purpose `"home"` it needs demonstrations.
        epsilons: The values of ε to try.
        purpose: `"home"` holds out episodes, and scores each policy in its own environment. `"new"`
            holds out environments, and scores the cross policy in them.
        split: `"random"` deals episodes or environments into folds. `"time"` holds out the later
            half of the decisions, one period at a time, and learns only from earlier steps.
        folds: The number of folds. There are fewer if there is too little to hold out.
        seed: The seed with which episodes or environments are dealt into folds.
        method: The method for each fold. A name or an object, as for `solve`. The default is
            projected policy gradient alone; `first-order` for `"new"` with an ε above 0, as it also
            chooses the cross policy; and `auto` with `extend`.
        extend: A function that is called with each fold's model, to add your own constraints. The
            baselines ignore those constraints.
        time_limit: The most seconds for each solve. By default there is no limit.
        progress: Whether to show progress on a terminal.

    Returns:
        The chosen ε, the scores of every ε, and the comparison with the baselines.

    Raises:
        InputError: If an argument is invalid, the problem has a horizon, there are too few episodes
            or environments to hold any out, or a fold's solve finds no policies.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.replacement(levels=4, episodes=6, steps=20)
        >>> choice = pycal.choose_epsilon(problem, [0, 1], folds=3)
        >>> choice.epsilon
        1.0
        >>> list(choice.baselines.index)
        ['pooled cloning', 'own cloning', 'logistic regression', 'gradient boosting']
    """
    check_problem("choose_epsilon", problem)
    one_of("purpose", purpose, ("home", "new"))
    one_of("split", split, ("random", "time"))
    epsilons = checked_epsilons(epsilons)
    # Either the cross policy is not scored, or there is no choice of it.
    enough = suits_policy_gradient(problem) and (purpose == "home" or epsilons == [0])
    if method is None and extend is None and enough:
        method = PoliciesOnly()
    learner = Learner(method, extend, time_limit)
    settings = split, count("folds", folds, 2), seed
    with stage("choosing epsilon", show=progress):
        return choice_of(problem, run_trials(problem, epsilons, purpose, learner, *settings))


def run_trials(
    problem: Problem,
    epsilons: list[float],
    purpose: str,
    learner: Learner,
    split: str = "random",
    folds: int = 5,
    seed: int = 0,
) -> Iterator[Trial]:
    """Make the folds one at a time, and solve each one's training part at every ε."""
    parts = make_folds(problem, purpose, split, folds, np.random.default_rng(seed))
    for fold in counting("fold", parts):
        yield Trial(fold, learner.solve(fold.training, epsilons))


def choice_of(problem: Problem, trials: Iterable[Trial]) -> Choice:
    """Score the trials and the baselines on the held-out parts, and choose ε."""
    scores, unit = pd.concat(starmap(_scored, enumerate(trials))), problem.first.unit
    is_baseline = scores["epsilon"].map(lambda key: isinstance(key, str))
    ours = scores[~is_baseline].astype({"epsilon": float}).reset_index(drop=True)
    by_epsilon = {key: rows.reset_index(drop=True) for key, rows in ours.groupby("epsilon")}
    table = score_table(by_epsilon, unit)
    epsilon = float(table["epsilon"][~table["clearly_worse"]].min())
    baselines = {
        name: _paired(by_epsilon[epsilon], rows.reset_index(drop=True), unit)
        for name, rows in scores[is_baseline].groupby("epsilon", sort=False)
        if len(rows) == len(by_epsilon[epsilon])  # A baseline must have been fitted in every fold.
    }
    return Choice(epsilon, table, ours, pd.DataFrame(baselines).T.rename_axis("baseline"))


def score_table(scores: Mapping[float, pd.DataFrame], unit: float) -> pd.DataFrame:
    """Make `Choice.table`, by the rule that `choose_epsilon` describes.

    Args:
        scores: For each ε, its part of `Choice.scores`. The rows of all parts correspond.
        unit: The problem's scale of mismatch, against which a tie is judged.
    """

    def means(measure: str) -> pd.Series:
        return pd.Series({key: _mean_and_error(rows, measure)[0] for key, rows in scores.items()})

    def above(best: float, measure: str, negligible: float) -> pd.Series:
        excess = (
            x.assign(**{measure: x[measure] - scores[best][measure]}) for x in scores.values()
        )
        figures = (_mean_and_error(each, measure) for each in excess)
        return pd.Series([mean > max(error, negligible) for mean, error in figures], list(scores))

    errors = pd.Series({key: _mean_and_error(rows, "mismatch")[1] for key, rows in scores.items()})
    mismatch, log_loss = means("mismatch"), means("log_loss")
    table = pd.DataFrame({"mismatch": mismatch, "standard_error": errors, "log_loss": log_loss})
    if "objective" in next(iter(scores.values())):
        table["objective"] = objective = means("objective")
        worse = above(objective.idxmin(), "objective", _TIE * objective.abs().max())
    else:
        worse = mismatch > mismatch.min() + errors[mismatch.idxmin()] + _TIE * unit
        best = log_loss[~worse].idxmin()
        worse |= above(best, "log_loss", verdicts.threshold(log_loss[best], 1))
    return table.assign(clearly_worse=worse).reset_index(names="epsilon")


def _scored(number: int, trial: Trial) -> pd.DataFrame:
    """Score each ε and each baseline in each held-out environment of one fold.

    In a baseline's rows, the column `epsilon` holds the baseline's name. Any `objective` is that of
    the whole fold.
    """
    (fold, results), rows = trial, []
    baselines = fit_baselines(fold.training, fold.held_out.mdps)
    for name, counts in counts_of(fold.held_out).items():
        where = number, name, fold.held_out.weights[name], counts.sum()
        for key, policy in _candidates(fold, results, baselines, name):
            rows.append((key, *where, *_scores(fold, name, counts, policy)))
    columns = ["epsilon", "fold", "environment", "weight", "decisions", *_MEASURES]
    scores = pd.DataFrame(rows, columns=columns)
    if not fold.training.matches_experts:
        objectives = {key: _objective(fold, result) for key, result in results.items()}
        scores["objective"] = scores["epsilon"].map(objectives)
    return scores


def _objective(fold: Fold, result: Result) -> float:
    """Return the problem's objective in the dynamics and the costs of the held-out part."""
    held_out, measures = fold.held_out, []
    for name, mdp in held_out.mdps.items():
        table = result.policies.get(name, result.cross_policy)
        measures.append(mdp.occupation(fit_policy(mdp, table, (result.layout, held_out.layout))[0]))
    return float(held_out.criterion.score(held_out, np.array(measures)))


def _candidates(
    fold: Fold, results: dict[float, Result], baselines: dict[str, Fit], name: Hashable
) -> Iterator[tuple[float | str, pd.DataFrame]]:
    """Yield the policy that each ε and each baseline gives for one held-out environment."""
    for epsilon, result in results.items():
        yield epsilon, result.policies.get(name, result.cross_policy)
    for baseline, fit in baselines.items():
        if (policy := fit.policies.get(name, fit.pooled_policy)) is not None:
            yield baseline, fold.training.first.table(np.asarray(policy))


def _scores(fold: Fold, name: Hashable, counts: np.ndarray, table: pd.DataFrame) -> list[float]:
    """Return a policy's occupation mismatch and log-loss in one held-out environment."""
    mdp = fold.held_out.mdps[name]
    policy, _ = fit_policy(mdp, table, (fold.training.layout, fold.held_out.layout))
    log_loss = -np.log(np.maximum(policy, LEAST_PROBABILITY))
    return [mdp.mismatch(policy), float((counts * log_loss).sum() / counts.sum())]


def _mean_and_error(scores: pd.DataFrame, measure: str) -> tuple[float, float]:
    """Return the weighted mean of a measure, and its jackknife standard error over the folds."""
    weights = scores["weight"] * (scores["decisions"] if measure == "log_loss" else 1)
    totals = (weights * scores[measure]).groupby(scores["fold"]).sum()
    weights = weights.groupby(scores["fold"]).sum()
    without_each = (totals.sum() - totals) / (weights.sum() - weights)
    return totals.sum() / weights.sum(), np.sqrt((len(totals) - 1) * without_each.var(ddof=0))


def _paired(ours: pd.DataFrame, theirs: pd.DataFrame, unit: float) -> dict[str, float]:
    """Return a row of `Choice.baselines`, from two tables of scores whose rows correspond.

    The folds share most of their training data, so their scores vary less than independent ones
    would. Student's interval is therefore widened by Nadeau and Bengio's correction.
    """
    folds = ours["fold"].nunique()
    errors = stdtrit(folds - 1, 0.975) * np.sqrt(1 + folds / (folds - 1))
    differences = ours.assign(**{each: ours[each] - theirs[each] for each in _MEASURES})
    figures = {}
    for measure, prefix in verdicts.PREFIXES.items():
        figures[measure], _ = _mean_and_error(theirs, measure)
        difference, error = _mean_and_error(differences, measure)
        figures[f"{prefix}difference"] = difference
        figures[f"{prefix}low"] = difference - errors * error
        figures[f"{prefix}high"] = difference + errors * error
    for measure, prefix in verdicts.PREFIXES.items():
        scale = unit if measure == "mismatch" else 1
        figures[f"{prefix}threshold"] = verdicts.threshold(figures[measure], scale)
    return figures
