"""Choosing ε by cross-validation."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycal.data import Environment, Problem, Result
from pycal.data.dynamics import shares
from pycal.errors import InputError, count, unknown
from pycal.methods import Method
from pycal.progress import progress_bar
from pycal.solving.solve import solve_for_each
from pycal.studies.report import table_html, table_text
from pycal.studies.tradeoff import checked_epsilons


class Fold(NamedTuple):
    """What is learned from, and the environments in which that is then scored."""

    training: Problem
    held_out: Problem
    scored: list[Hashable]


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The ε with the least held-out mismatch; of equals, the smallest.

    Attributes:
        epsilon: That value.
        table: For each ε, the mean mismatch over the folds and its standard error.
        scores: The mismatch for each ε, fold and environment.
    """

    epsilon: float
    table: pd.DataFrame
    scores: pd.DataFrame

    def __repr__(self) -> str:
        return f"epsilon = {self.epsilon:g}\n\n{table_text(self.table)}"

    def _repr_html_(self) -> str:
        return f"<p>ε = {self.epsilon:g}</p>{table_html(self.table)}"


def choose_epsilon(
    problem: Problem,
    epsilons: Iterable[float] = (0, 0.05, 0.1, 0.2, 0.4, 0.6, 1),
    purpose: str = "home",
    *,
    folds: int = 5,
    seed: int = 0,
    method: Method | str = "first-order",
    progress: bool = False,
) -> Choice:
    """Choose ε for how well policies match experts' data that they were not learned from.

    Each fold's problem is estimated afresh from its own data, so nothing that is held out reaches
    it through pooled frequencies or estimated dynamics.

    Args:
        problem: For `"home"` it needs demonstrations.
        epsilons: The candidates.
        purpose: `"home"` holds out episodes, and scores each policy in its own environment.
            `"new"` holds out environments, and scores the cross policy there.
        folds: The most folds.
        seed: For dealing episodes or environments into folds.
        method: As for `solve`. No bound is needed here, so the default is the quickest.
        progress: Whether to show a bar on a terminal.
    """
    splitters = {"home": _by_episode, "new": _by_environment}
    if not isinstance(problem, Problem):
        raise InputError("choose_epsilon needs a pycal.Problem, as it estimates each fold afresh")
    if purpose not in splitters:
        raise unknown("purpose", purpose, splitters)
    epsilons, rng, rows = checked_epsilons(epsilons), np.random.default_rng(seed), []
    splits = splitters[purpose](problem, count("folds", folds, least=2), rng)
    for place, fold in enumerate(progress_bar(progress, "folds", iterable=splits)):
        _, results = solve_for_each(fold.training, epsilons, method, None, None, 1e-4, progress)
        for epsilon, result in results.items():
            rows += [(epsilon, place, name, _score(result, fold, name)) for name in fold.scored]
    scores = pd.DataFrame(rows, columns=["epsilon", "fold", "environment", "mismatch"])
    by_fold = scores.groupby(["epsilon", "fold"])["mismatch"].mean().groupby("epsilon")
    table = by_fold.agg(mismatch="mean", standard_error="sem").reset_index()
    best = table["mismatch"] <= table["mismatch"].min() + 1e-6
    return Choice(float(table["epsilon"][best.idxmax()]), table, scores)


def _score(result: Result, fold: Fold, name: Hashable) -> float:
    if result.stopped == "interrupted":
        raise KeyboardInterrupt
    if result.cross_policy is None:
        raise InputError(f"{result.method} found no policies at epsilon {result.epsilon:g}")
    mdp = fold.held_out.mdps[name]
    policy = result.policies.get(name, result.cross_policy).to_numpy()
    return mdp.mismatch(shares(policy, mdp.uniform))  # logs alone may have shown fewer states


def _by_environment(problem: Problem, folds: int, rng: np.random.Generator) -> Iterator[Fold]:
    names = list(problem.environments)
    if len(names) < 2:
        raise InputError("holding out an environment needs at least two of them")
    for held in np.array_split(rng.permutation(len(names)), min(folds, len(names))):
        scored = [names[place] for place in held]
        rest = {name: each for name, each in problem.environments.items() if name not in scored}
        yield Fold(problem.replace(environments=rest), problem, scored)


def _by_episode(problem: Problem, folds: int, rng: np.random.Generator) -> Iterator[Fold]:
    logs: dict[Hashable, Any] = {
        name: mdp.demonstrations
        for name, mdp in problem.mdps.items()
        if mdp.demonstrations is not None and mdp.demonstrations.first.sum() > 1
    }
    if not logs:
        raise InputError("holding out episodes needs demonstrations, with two or more episodes")
    episodes = {name: each.first.cumsum() - 1 for name, each in logs.items()}
    dealt = {name: rng.permutation(each[-1] + 1)[each] % folds for name, each in episodes.items()}
    for fold in range(folds):
        training, held_out = dict(problem.environments), {}
        for name, steps in logs.items():
            if (held := dealt[name] == fold).any():
                mdp = problem.mdps[name]
                training[name] = replace(training[name], demonstrations=steps.take(~held))
                given = {"terminated": mdp.endings, "demonstrations": steps.take(held)}
                held_out[name] = Environment(mdp.transitions, mdp.initial, **given)
        if held_out:
            parts = (problem.replace(environments=each) for each in (training, held_out))
            yield Fold(next(parts), next(parts), list(held_out))
