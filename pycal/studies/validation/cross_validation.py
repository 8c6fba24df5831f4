"""Choosing ε by cross-validation, beside behaviour cloning on the same folds."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycal._utils.progress import progress_bar
from pycal.blocks.model import BlockData
from pycal.data import Problem, Result
from pycal.errors import InputError, count, one_of
from pycal.evaluation.transfer import fit_policy
from pycal.mdp.dynamics import shares
from pycal.methods import Method
from pycal.studies.html import table_html, table_text
from pycal.studies.sweeps import checked_epsilons
from pycal.studies.validation import verdicts
from pycal.studies.validation.folds import (
    Fold,
    by_environment,
    by_episode,
    counts_of,
    pooled_cloning,
)
from pycal.studies.validation.learner import Learner, PoliciesOnly

EPSILONS = (0, 0.02, 0.1, 0.3, 1)
"""The values of ε that are tried unless the user gives others."""

LEAST_PROBABILITY = 1e-4
"""The log-loss counts a decision as at least this probable, so that it is always finite."""

POOLED = "pooled cloning"

_TIE = 1e-6  # scores this close count as equal, so that a solver's rounding never decides
_MEASURES = list(verdicts.PREFIXES)
_SPLITTERS = {"home": by_episode, "new": by_environment}


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The ε that `choose_epsilon` chose, with the held-out scores that it was chosen by.

    Attributes:
        epsilon: The chosen value.
        table: A row for each ε, with the mean occupation `mismatch` over the folds, its
            `standard_error`, and the mean `log_loss` of a held-out decision. Environments count by
            their weights.
        scores: The mismatch and the log-loss for each ε, fold and held-out environment.
        baselines: A row for each kind of behaviour cloning. `mismatch` is the baseline's score,
            `difference` is the chosen ε's score less that, so negative is good, and `low` and
            `high` are the ends of a paired 95% interval for the difference. The columns that begin
            with `log_loss` hold the same four figures for the log-loss.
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
    folds: int = 5,
    seed: int = 0,
    method: Method | str | None = None,
    extend: Callable[[BlockData], object] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Choice:
    """Choose ε by cross-validation, and compare the policies with behaviour cloning.

    Policies are scored on held-out data in two ways: by their occupation mismatch with the held-out
    expert, and by the log-loss of a held-out decision. Among the values of ε whose mismatch is
    within one standard error of the least, the one with the least log-loss is chosen, because
    log-loss is much less noisy. A tie goes to the smaller ε. `report` chooses its ε by calling this
    function.

    Each fold is estimated afresh from its own data, and scored against the plain frequencies of the
    held-out data. The two share only which states and actions there are.

    The baselines are behaviour cloning, which copies the logged frequencies of the actions: "pooled
    cloning" from all environments together, and "own cloning" from each environment's own logs.

    Args:
        problem: The problem to learn from. For the purpose `"home"` it needs demonstrations.
        epsilons: The values of ε to try.
        purpose: `"home"` holds out episodes, and scores each policy in its own environment. `"new"`
            holds out environments, and scores the cross policy in them.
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
        ['pooled cloning', 'own cloning']
    """
    if not isinstance(problem, Problem):
        raise InputError("choose_epsilon needs a pycal.Problem; give your constraints as extend=")
    one_of("purpose", purpose, tuple(_SPLITTERS))
    epsilons = checked_epsilons(epsilons)
    if method is None and extend is None and (purpose == "home" or epsilons == [0]):
        # Either the cross policy is not scored, or there is no choice of it.
        method = PoliciesOnly()
    splits = _SPLITTERS[purpose](problem, count("folds", folds, 2), np.random.default_rng(seed))
    splits = progress_bar(progress, f"{purpose} folds", iterable=splits)
    scores = _cross_validate(splits, epsilons, Learner(method, extend, time_limit))

    is_baseline = scores["epsilon"].map(lambda key: isinstance(key, str))
    ours = scores[~is_baseline].astype({"epsilon": float}).reset_index(drop=True)
    our_folds = _by_fold(ours, "epsilon")
    columns = {"mismatch": ("mismatch", "mean"), "standard_error": ("mismatch", "sem")}
    table = our_folds.groupby("epsilon").agg(**columns, log_loss=("log_loss", "mean"))
    epsilon = best_epsilon(table, problem.first.unit)
    groups = scores[is_baseline].groupby("epsilon", sort=False)
    baselines = {name: _paired(our_folds.loc[epsilon], _by_fold(rows)) for name, rows in groups}
    return Choice(
        epsilon, table.reset_index(), ours, pd.DataFrame(baselines).T.rename_axis("baseline")
    )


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
        results = learner.solve(fold.training, epsilons)
        for name, counts in counts_of(fold.held_out).items():
            weight = fold.held_out.weights[name]
            for key, policy in _candidates(fold, results, name):
                rows.append((key, number, name, weight, *_scores(fold, name, counts, policy)))
    return pd.DataFrame(rows, columns=["epsilon", "fold", "environment", "weight", *_MEASURES])


def _by_fold(scores: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Average the scores in each fold, with the environments' weights scaled to a mean of 1."""
    groups = [scores[key] for key in (*keys, "fold")]
    totals = scores[_MEASURES].mul(scores["weight"], axis=0).groupby(groups).mean()
    return totals / scores["weight"].groupby(groups).mean().mean()


def _candidates(
    fold: Fold, results: dict[float, Result], name: Hashable
) -> Iterator[tuple[float | str, pd.DataFrame]]:
    """Yield the policy that each ε and each baseline gives for one held-out environment."""
    for epsilon, result in results.items():
        yield epsilon, result.policies.get(name, result.cross_policy)
    first, counts = fold.training.first, counts_of(fold.training)
    pooled = pooled_cloning(fold.training)
    yield POOLED, first.table(pooled)
    if name in counts:
        yield "own cloning", first.table(shares(counts[name], pooled))


def _scores(fold: Fold, name: Hashable, counts: np.ndarray, table: pd.DataFrame) -> list[float]:
    """Return a policy's occupation mismatch and log-loss in one held-out environment."""
    mdp = fold.held_out.mdps[name]
    policy, _ = fit_policy(mdp, table, (fold.training.layout, fold.held_out.layout))
    log_loss = -np.log(np.maximum(policy, LEAST_PROBABILITY))
    return [mdp.mismatch(policy), float((counts * log_loss).sum() / counts.sum())]


def _paired(ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, float]:
    """Return a row of `Choice.baselines`, with Student's interval for the mean difference."""
    figures = {}
    for measure, prefix in verdicts.PREFIXES.items():
        difference = ours[measure] - theirs[measure]
        mean, half = difference.mean(), stdtrit(len(ours) - 1, 0.975) * difference.sem()
        figures[measure] = theirs[measure].mean()
        figures |= {f"{prefix}difference": mean, f"{prefix}low": mean - half}
        figures[f"{prefix}high"] = mean + half
    return figures
