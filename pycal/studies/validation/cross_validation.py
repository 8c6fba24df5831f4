"""Choosing ε by cross-validation, beside cloning and two classifiers on the same folds."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycal._utils.progress import progress_bar
from pycal.blocks.model import BlockData
from pycal.data import Problem, Result
from pycal.errors import InputError, count, one_of
from pycal.estimation import Fit
from pycal.evaluation.transfer import fit_policy
from pycal.methods import Method
from pycal.studies.html import table_html, table_text
from pycal.studies.sweeps import checked_epsilons
from pycal.studies.validation import verdicts
from pycal.studies.validation.baselines import counts_of, fit_baselines
from pycal.studies.validation.folds import Fold, make_folds
from pycal.studies.validation.learner import Learner, PoliciesOnly

EPSILONS = (0, 0.02, 0.1, 0.3, 1)
"""The values of ε that are tried unless the user gives others."""

LEAST_PROBABILITY = 1e-4
"""The log-loss counts a decision as at least this probable, so that it is always finite."""

_TIE = 1e-6  # scores this close count as equal, so that a solver's rounding never decides
_MEASURES = list(verdicts.PREFIXES)


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The ε that `choose_epsilon` chose, with the held-out scores that it was chosen by.

    Attributes:
        epsilon: The chosen value.
        table: A row for each ε, with the mean occupation `mismatch` of a held-out environment, its
            `standard_error`, and the mean `log_loss` of a held-out decision. Environments and their
            decisions count by the environments' weights.
        scores: The mismatch, the log-loss and the number of `decisions` for each ε, fold and
            held-out environment.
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

    Policies are scored on held-out data in two ways: by their occupation mismatch with the held-out
    expert, and by the log-loss of a held-out decision. Among the values of ε whose mismatch is
    within one standard error of the least, the one with the least log-loss is chosen, because
    log-loss is much less noisy. A tie goes to the smaller ε. `report` chooses its ε by calling this
    function.

    Each fold is estimated afresh from its own data, and scored against the plain frequencies of the
    held-out data. A group of episodes is never on both sides, and the order of the logs does not
    matter.

    Two baselines are behaviour cloning, which smooths the logged frequencies of the actions:
    "pooled cloning" over all environments, and "own cloning" for each known environment. The others
    are "logistic regression" and "gradient boosting", which are left out where the experts are
    given and there are no logs to fit them to.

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
        progress: Whether to show a progress bar on a terminal.

    Returns:
        The chosen ε, the scores of every ε, and the comparison with the baselines.

    Raises:
        InputError: If an argument is invalid, there are too few episodes or environments to hold
            any out, or a fold's solve finds no policies.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.replacement(levels=4, episodes=6, steps=20)
        >>> choice = pycal.choose_epsilon(problem, [0, 1], folds=3)
        >>> choice.epsilon
        1.0
        >>> list(choice.baselines.index)
        ['pooled cloning', 'own cloning', 'logistic regression', 'gradient boosting']
    """
    if not isinstance(problem, Problem):
        raise InputError("choose_epsilon needs a pycal.Problem; give your constraints as extend=")
    one_of("purpose", purpose, ("home", "new"))
    one_of("split", split, ("random", "time"))
    epsilons = checked_epsilons(epsilons)
    if method is None and extend is None and (purpose == "home" or epsilons == [0]):
        # Either the cross policy is not scored, or there is no choice of it.
        method = PoliciesOnly()
    rng = np.random.default_rng(seed)
    parts = make_folds(problem, purpose, split, count("folds", folds, 2), rng)
    parts = progress_bar(progress, f"{purpose} folds", iterable=parts)
    scores = _cross_validate(parts, epsilons, Learner(method, extend, time_limit))

    is_baseline = scores["epsilon"].map(lambda key: isinstance(key, str))
    ours = scores[~is_baseline].astype({"epsilon": float}).reset_index(drop=True)
    table = pd.DataFrame(
        [
            (epsilon, *_mean_and_error(rows, "mismatch"), _mean_and_error(rows, "log_loss")[0])
            for epsilon, rows in ours.groupby("epsilon")
        ],
        columns=["epsilon", "mismatch", "standard_error", "log_loss"],
    )
    epsilon = best_epsilon(table.set_index("epsilon"), problem.first.unit)
    chosen = ours[ours["epsilon"] == epsilon].reset_index(drop=True)
    baselines = {
        name: _paired(chosen, rows.reset_index(drop=True), problem.first.unit)
        for name, rows in scores[is_baseline].groupby("epsilon", sort=False)
        if len(rows) == len(chosen)  # A baseline must have been fitted in every fold.
    }
    return Choice(epsilon, table, ours, pd.DataFrame(baselines).T.rename_axis("baseline"))


def best_epsilon(table: pd.DataFrame, unit: float) -> float:
    """Apply the rule that `choose_epsilon` describes to its table of scores, indexed by ε.

    `unit` is the problem's scale of mismatch, against which a tie is judged.
    """
    least = table.loc[table["mismatch"].idxmin()]
    close = table[table["mismatch"] <= least["mismatch"] + least["standard_error"] + _TIE * unit]
    return float(close.index[close["log_loss"] <= close["log_loss"].min() + _TIE].min())


def _cross_validate(folds: Iterable[Fold], epsilons: list[float], learner: Learner) -> pd.DataFrame:
    """Score each ε and each baseline in each fold and held-out environment.

    In a baseline's rows, the column `epsilon` holds the baseline's name.
    """
    rows = []
    for number, fold in enumerate(folds):
        results, baselines = learner.solve(fold.training, epsilons), fit_baselines(fold.training)
        for name, counts in counts_of(fold.held_out).items():
            where = number, name, fold.held_out.weights[name], counts.sum()
            for key, policy in _candidates(fold, results, baselines, name):
                rows.append((key, *where, *_scores(fold, name, counts, policy)))
    columns = ["epsilon", "fold", "environment", "weight", "decisions", *_MEASURES]
    return pd.DataFrame(rows, columns=columns)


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
