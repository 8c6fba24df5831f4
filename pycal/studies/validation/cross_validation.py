"""Choosing ε by cross-validation, beside behaviour cloning on the same folds."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycal._utils.progress import progress_bar
from pycal.blocks import build_model
from pycal.data import Problem, Result
from pycal.engine.solve import solve_for_each
from pycal.errors import InputError, count, unknown
from pycal.evaluation.transfer import fit_policy
from pycal.mdp.dynamics import shares
from pycal.methods import Method
from pycal.studies.html import table_html, table_text
from pycal.studies.sweeps import checked_epsilons
from pycal.studies.validation.folds import (
    Fold,
    by_environment,
    by_episode,
    counts_of,
    pooled_cloning,
)

LEAST_CHANCE = 1e-4
"""In a log-loss, a decision counts as at least so probable."""

_MEASURES = ["mismatch", "log_loss"]
_SPLITTERS = {"home": by_episode, "new": by_environment}
_CLONING = POOLED, _OWN = "pooled cloning", "own cloning"


class Learner(NamedTuple):
    """How each fold's or sample's problem is solved. See `choose_epsilon`."""

    method: Method | str | None
    extend: Callable[[Any], Any] | None
    time_limit: float | None

    def solve(self, problem: Problem, epsilons: Sequence[float]) -> dict[float, Result]:
        """A result with policies for each ε."""
        source: Any = problem
        if self.extend is not None:
            source = build_model(problem.replace(epsilon=epsilons[0]))
            try:
                self.extend(source)
            except KeyError as error:
                raise InputError(
                    f"extend needs what this part of the logs lacks: {error}. Go by the model's "
                    "own environments and pairs"
                ) from error
        method = self.method or ("first-order" if self.extend is None else "auto")
        _, results = solve_for_each(source, epsilons, method, None, self.time_limit, 1e-4, False)
        for result in results.values():
            if result.stopped == "interrupted":
                raise KeyboardInterrupt
            if result.cross_policy is None:
                where = f"at epsilon {result.epsilon:g} ({result.status}, {result.stopped})"
                raise InputError(f"{result.method} found no policies {where}")
        return results


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The ε with the least held-out mismatch; of equals, the smallest.

    Attributes:
        epsilon: That value.
        table: For each ε, the mean mismatch over the folds, its standard error, and the log-loss
            of a held-out decision. Environments count by their weights.
        scores: The same for each ε, fold and environment.
        baselines: For each kind of cloning its `mismatch`, the chosen ε's `difference` from that,
            which is good if negative, and its paired 95% interval from `low` to `high`. The
            columns that begin with `log_loss` are the same for that measure.
    """

    epsilon: float
    table: pd.DataFrame
    scores: pd.DataFrame
    baselines: pd.DataFrame

    @property
    def verdict(self) -> str:
        """Whether pycal beats each baseline, in a sentence."""

        def words(low: float, high: float) -> str:
            if high < -1e-9:
                return "beats {}"
            return "does not beat {}, and is worse" if low > 1e-9 else "does not beat {} clearly"

        rows = self.baselines.itertuples()
        parts = (words(row.low, row.high).format(row.Index) for row in rows)
        return f"In mismatch on held-out data, pycal {'; it '.join(parts)}."

    def __repr__(self) -> str:
        tables = map(table_text, (self.table, self.baselines.iloc[:, :5].reset_index()))
        return "\n\n".join([f"epsilon = {self.epsilon:g}", *tables, self.verdict])

    def _repr_html_(self) -> str:
        tables = map(table_html, (self.table, self.baselines.reset_index()))
        return f"<p>ε = {self.epsilon:g}</p>{''.join(tables)}<p>{self.verdict}</p>"


def choose_epsilon(
    problem: Problem,
    epsilons: Iterable[float] = (0, 0.05, 0.1, 0.2, 0.4, 0.6, 1),
    purpose: str = "home",
    *,
    folds: int = 5,
    seed: int = 0,
    method: Method | str | None = None,
    extend: Callable[[Any], Any] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Choice:
    """Choose ε for how well policies match experts' data that they were not learned from.

    Each fold is estimated afresh from its own data, and scored against the plain frequencies of
    the held-out data. The two share only which states and actions there are.

    Args:
        problem: For `"home"` it needs demonstrations.
        epsilons: The candidates.
        purpose: `"home"` holds out episodes, and scores each policy in its own environment.
            `"new"` holds out environments, and scores the cross policy there.
        folds: The most folds.
        seed: For dealing episodes or environments into folds.
        method: As for `solve`. By default the quickest: `first-order`, or with `extend`, `auto`.
        extend: It is called with each fold's model, to add your own rows. Cloning ignores them.
        time_limit: Seconds for each solve.
        progress: Whether to show a bar on a terminal.
    """
    if not isinstance(problem, Problem):
        raise InputError("choose_epsilon needs a pycal.Problem; give your own rows as extend=")
    if purpose not in _SPLITTERS:
        raise unknown("purpose", purpose, _SPLITTERS)
    splits = _SPLITTERS[purpose](problem, count("folds", folds, 2), np.random.default_rng(seed))
    splits = progress_bar(progress, f"{purpose} folds", iterable=splits)
    every = cross_validate(splits, checked_epsilons(epsilons), Learner(method, extend, time_limit))
    table = by_epsilon(every)
    best = table["mismatch"] <= table["mismatch"].min() + 1e-6 * problem.first.unit
    return choice_of(every, table["epsilon"][best.idxmax()])


def cross_validate(folds: Iterable[Fold], epsilons: list[float], learner: Learner) -> pd.DataFrame:
    """The scores of each ε and each kind of cloning, in each fold and held-out environment."""
    rows = []
    for place, fold in enumerate(folds):
        results = learner.solve(fold.training, epsilons)
        for name, counts in counts_of(fold.held_out).items():
            for key, table in _candidates(fold, results, name):
                weight = fold.held_out.weights[name]
                rows.append((key, place, name, weight, *_scores(fold, name, counts, table)))
    return pd.DataFrame(rows, columns=["epsilon", "fold", "environment", "weight", *_MEASURES])


def _by_fold(scores: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Each fold's mean, with the environments' weights scaled to average 1 over all folds."""
    groups = [scores[key] for key in (*keys, "fold")]
    totals = scores[_MEASURES].mul(scores["weight"], axis=0).groupby(groups).mean()
    return totals / scores["weight"].groupby(groups).mean().mean()


def by_epsilon(every: pd.DataFrame) -> pd.DataFrame:
    """`Choice.table`, from what `cross_validate` gave."""
    ours = every[~every["epsilon"].isin(_CLONING)].astype({"epsilon": float})
    folds = _by_fold(ours, "epsilon").groupby("epsilon")
    columns = {"mismatch": ("mismatch", "mean"), "standard_error": ("mismatch", "sem")}
    return folds.agg(**columns, log_loss=("log_loss", "mean")).reset_index()


def choice_of(every: pd.DataFrame, epsilon: float) -> Choice:
    """One ε beside the baselines, from what `cross_validate` gave."""

    def by_fold(key: float | str) -> pd.DataFrame:
        return _by_fold(every[every["epsilon"] == key])

    cloned = every["epsilon"].isin(_CLONING)
    names = every["epsilon"][cloned].unique()
    baselines = pd.DataFrame({name: _paired(by_fold(epsilon), by_fold(name)) for name in names})
    scores = every[~cloned].astype({"epsilon": float}).reset_index(drop=True)
    return Choice(float(epsilon), by_epsilon(every), scores, baselines.T.rename_axis("baseline"))


def _candidates(
    fold: Fold, results: dict[float, Result], name: Hashable
) -> Iterator[tuple[float | str, pd.DataFrame]]:
    """The policy for one held-out environment, from each ε and from each kind of cloning."""
    for epsilon, result in results.items():
        yield epsilon, result.policies.get(name, result.cross_policy)
    first, counts = fold.training.first, counts_of(fold.training)
    pooled = pooled_cloning(fold.training)
    yield POOLED, first.table(pooled)
    if name in counts:
        yield _OWN, first.table(shares(counts[name], pooled))


def _scores(fold: Fold, name: Hashable, counts: np.ndarray, table: pd.DataFrame) -> list[float]:
    mdp = fold.held_out.mdps[name]
    policy, _ = fit_policy(mdp, table, (fold.training.layout, fold.held_out.layout))
    surprise = -np.log(np.maximum(policy, LEAST_CHANCE))
    return [mdp.mismatch(policy), float((counts * surprise).sum() / counts.sum())]


def _paired(ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, float]:
    """Student's interval for the mean difference over the folds."""
    figures = {}
    for measure, prefix in zip(_MEASURES, ("", "log_loss_"), strict=True):
        difference = ours[measure] - theirs[measure]
        mean, half = difference.mean(), stdtrit(len(ours) - 1, 0.975) * difference.sem()
        figures[measure] = theirs[measure].mean()
        figures |= {f"{prefix}difference": mean, f"{prefix}low": mean - half}
        figures[f"{prefix}high"] = mean + half
    return figures
