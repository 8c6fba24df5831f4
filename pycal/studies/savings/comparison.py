"""`compare_costs`: each environment's logged cost per step, beside that of learned policies."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycal._utils.labels import as_index
from pycal._utils.words import some
from pycal.data import Problem, Result
from pycal.errors import InputError, count
from pycal.estimation.outcomes import infer_outcomes, known_outcomes
from pycal.evaluation.transfer import fit_policy
from pycal.studies.savings.intervals import CostEstimate
from pycal.studies.savings.off_policy import Cost, Evaluator
from pycal.studies.validation.folds import Fold, make_folds
from pycal.studies.validation.sampling import SamplingUnits, logs_of

LOGGED = "logged"
"""The name under which the experts' own cost stands among the policies."""

_MOST_UNLOGGED = 0.25  # A policy gets no figure if more of its decisions are hardly logged.
_COLUMNS = "cost", "cost_low", "cost_high", "saving", "saving_low", "saving_high", "unlogged_share"

Learned = Sequence[tuple[Fold, Mapping[str, Result]]]


@dataclass(frozen=True, eq=False)
class Savings:
    """Costs and savings per step, with 90% intervals.

    A cost per step is the expected discounted cost of an episode, over the discounted number of
    steps that the experts' episodes take. A saving is the logged cost less the policy's.

    Attributes:
        table: A row for each environment and policy, the first policy being `"logged"`. The columns
            are `cost` and `saving`, each also with `_low` and `_high`, and `unlogged_share`, which
            is the share of the policy's decisions that the environment's logs hardly show. A figure
            that the logs cannot support is NaN.
        overall: The same for all environments that were scored, which count by their logged steps.
        plain_means: Each environment's plain mean of the cost column.
        notes: What the figures mean and assume, in plain words.
    """

    table: pd.DataFrame
    overall: pd.DataFrame
    plain_means: pd.Series
    notes: tuple[str, ...]


def has_logged_costs(problem: Problem) -> bool:
    """Tell whether the problem's logs have a cost column.

    Args:
        problem: Any problem.

    Returns:
        Whether any logged step has a cost.
    """
    return any(logs.has_costs for logs in logs_of(problem).values())


def estimate_savings(
    problem: Problem,
    learn: Callable[[Problem], Mapping[str, Result]],
    *,
    folds: int = 5,
    seed: int = 0,
) -> Savings:
    """Estimate what a way of learning policies would save, by cross-validation.

    Args:
        problem: A problem whose logs have costs.
        learn: A function that gets the problem of a part of the logs, and returns results by name.
            Each environment is scored on its own policy in each result.
        folds: Into how many parts the episodes, or their groups, are divided.
        seed: The seed of that division.

    Returns:
        Each environment's logged cost per step, and each result's cost and saving.

    Raises:
        InputError: If the logs have no costs or too few episodes, or an argument is not valid.
    """
    _require_costs(problem)
    rng = np.random.default_rng(count("seed", seed, 0))
    parts = make_folds(problem, "home", "random", count("folds", folds, 2), rng)
    return compare_costs(problem, ((fold, learn(fold.training)) for fold in parts))


def compare_costs(
    problem: Problem, learned: Iterable[tuple[Fold, Mapping[str, Result]]]
) -> Savings:
    """Estimate what policies would save, each on other episodes than it was found on.

    The method is doubly robust off-policy evaluation with cross-fitting. A figure is the mean over
    the policies of the folds.

    Args:
        problem: A problem whose logs have costs.
        learned: Each fold of a random split by episode or group, with the results that were learned
            from its training problem, by name. Every fold has the same names.

    Returns:
        The costs and savings. An environment that no fold holds out has no figures.

    Raises:
        InputError: If the logs have no costs, or the folds hold out no environment's whole logs.
    """
    _require_costs(problem)
    learned, seen, units = list(learned), problem.observations, SamplingUnits(logs_of(problem))
    for _, results in learned:
        named = isinstance(results, Mapping) and LOGGED not in results
        if not (named and all(isinstance(each, Result) for each in results.values())):
            raise InputError(f"give each fold's results by name, and name none {LOGGED!r}")
    steps = (seen if seen.dynamics else infer_outcomes(seen)[0]).steps
    known, found = known_outcomes(seen), {}
    for place, (name, ordered) in enumerate(units.logs.items()):
        # The units have reordered the steps, so each step's unit is found by its row in the log.
        rows = pd.Index(ordered.row).get_indexer(steps[name].logs.row)
        unit = units.unit[units.environment == place][rows]
        held = [_held_out(fold, name, steps[name].logs.row) for fold, _ in learned]
        if ordered.has_costs and (np.sum(held, axis=0) == 1).all():
            total = units.unit.max() + 1
            evaluator = Evaluator(problem, name, steps[name], unit, total, known[name])
            found[name] = _costs(problem, name, evaluator, learned, held)
    if not found:
        raise InputError("a saving needs an environment whose every episode is held out once")

    policies = as_index(next(iter(found.values())), "policy")
    tables = {
        name: _table(found[name]) if name in found else pd.DataFrame(np.nan, policies, _COLUMNS)
        for name in steps
    }
    table = pd.concat(tables.values(), ignore_index=True)
    index = pd.MultiIndex.from_product([as_index(steps, "environment"), policies])
    sizes = np.array([len(steps[name].logs) for name in found])
    means = [pd.Series(each.logs.cost).mean() for each in steps.values()]
    return Savings(
        table.set_axis(index),
        _table(_together(sizes / sizes.sum(), [*found.values()])),
        pd.Series(means, as_index(steps, "environment")),
        _notes(table, [name for name in steps if name not in found]),
    )


def _require_costs(problem: Problem) -> None:
    if not (isinstance(problem, Problem) and has_logged_costs(problem)):
        raise InputError(
            "a saving needs a problem whose logs have costs; give from_logs cost=", "cost"
        )


def _held_out(fold: Fold, name: Hashable, rows: np.ndarray) -> np.ndarray:
    """Mark those of an environment's steps that a fold holds out."""
    logs = logs_of(fold.held_out).get(name)
    return np.isin(rows, () if logs is None else logs.row)


def _costs(
    problem: Problem, name: Hashable, evaluator: Evaluator, learned: Learned, held: list[np.ndarray]
) -> dict[str, Cost]:
    """Return the logged cost of one environment, and that of each policy."""
    folds = [results for (_, results), own in zip(learned, held, strict=True) if own.any()]

    def policy(result: Result) -> np.ndarray:
        if name not in result.policies:
            raise InputError(f"a fold's result has no policy for the environment {name!r}")
        layouts = result.layout, problem.layout
        return fit_policy(problem.mdps[name], result.policies[name], layouts)[0]

    scored = [own for own in held if own.any()]
    return {LOGGED: evaluator.logged()} | {
        label: evaluator.cost([policy(results[label]) for results in folds], scored)
        for label in folds[0]
    }


def _together(weights: np.ndarray, environments: list[dict[str, Cost]]) -> dict[str, Cost]:
    """Average each policy's cost over the environments."""
    together = {}
    for label in environments[0]:
        estimates, unlogged = zip(*(each[label] for each in environments), strict=True)
        together[label] = Cost(CostEstimate.mean(weights, estimates), float(weights @ unlogged))
    return together


def _table(costs: Mapping[str, Cost]) -> pd.DataFrame:
    """Tabulate each policy's cost and saving, with their intervals."""
    rows = []
    for cost, unlogged in costs.values():
        saving = costs[LOGGED].estimate.less(cost)
        figures = [cost.value, *cost.interval(), saving.value, *saving.interval()]
        rows.append([*(figures if unlogged <= _MOST_UNLOGGED else [np.nan] * 6), unlogged])
    return pd.DataFrame(rows, as_index(costs, "policy"), _COLUMNS, dtype=float)


def _notes(table: pd.DataFrame, unscored: list[Hashable]) -> tuple[str, ...]:
    notes = [
        "Each saving was scored on other episodes than it was found on. It assumes that the state "
        "holds all that the experts went by.",
        "A cost per step counts from where the logged episodes start, and later steps count less, "
        "as the discount says. The logged cost is counted in the same way, so it can differ from "
        "the plain mean of the cost column.",
    ]
    if (table["unlogged_share"] > _MOST_UNLOGGED).any():
        notes.append(
            f"There is no figure where the logs hardly show over {_MOST_UNLOGGED:.0%} of a "
            "policy's decisions."
        )
    if unscored:
        notes.append(f"These have too few episodes with costs to be scored: {some(unscored)}.")
    return tuple(notes)
