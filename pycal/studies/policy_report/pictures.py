"""The report's pictures, each of one action's probability along one column of the states."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycal import plots
from pycal.data import Problem
from pycal.logs.state_columns import StateColumn, state_columns
from pycal.mdp.dynamics import shares
from pycal.studies.validation.intervals import Interval

_MOST_NAMES = 25  # Of a column's values that are not numbers, only the most visited are drawn.


class Shown(NamedTuple):
    """A policy to show, with its intervals and its logged counts where it has them."""

    policy: pd.DataFrame
    interval: Interval | None
    logged: np.ndarray | None


def telling_columns(
    problem: Problem, policy: pd.DataFrame, action: int, visits: np.ndarray
) -> list[StateColumn]:
    """Return the state columns, from the one along which an action's probability varies most."""
    chances = policy.to_numpy()[:, action]

    def variation(column: StateColumn) -> float:
        means = _means(column, chances, visits)[column.codes]
        return float(visits @ (means - np.average(chances, weights=visits)) ** 2)

    return sorted(state_columns(problem.states, problem.layout), key=variation, reverse=True)


def picture(
    shown: Shown, column: StateColumn, action: int, label: str, visits: np.ndarray
) -> Callable:
    """Return a function that draws an action's probability along a column.

    States that share a value are averaged by the environment's own visits. Where it has none, they
    are averaged by `visits`, which are those of all environments.
    """
    logged = np.zeros(shown.policy.shape) if shown.logged is None else shown.logged
    weights, axis = logged.sum(axis=1) + 1e-9 * visits, _axis(column, visits)
    tables = (each.to_numpy()[:, action] for each in (shown.policy, *(shown.interval or ())))
    means = (_means(column, each, weights)[axis] for each in tables)
    own, *ends = (pd.Series(each, axis.index, name=label) for each in means)
    dots = None
    if shown.logged is not None:
        counts = np.column_stack([np.bincount(column.codes, each) for each in logged.T])[axis]
        share = shares(counts, np.nan)[:, action]
        dots = pd.DataFrame({"share": share, "visits": counts.sum(axis=1)})
    return partial(plots.chances, own, ends or None, dots)


def most_visited(visits: np.ndarray, most: int) -> np.ndarray:
    """Return the positions with the most visits, in rising order of position."""
    return np.sort(np.argsort(-visits, kind="stable")[:most])


def _means(column: StateColumn, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the states' values for each value of the column."""
    totals = np.bincount(column.codes, weights).clip(1e-300)
    return np.bincount(column.codes, weights * values) / totals


def _axis(column: StateColumn, visits: np.ndarray) -> pd.Series:
    """Return the positions of the column's values to draw, indexed by where they go on the axis."""
    totals = np.bincount(column.codes, visits)
    if column.numeric and (column.ends is not None or len(column.values) > 2):
        drawn = np.flatnonzero(totals)
        return pd.Series(drawn, pd.Index(column.values[drawn], name=column.name))
    drawn = pd.unique(column.codes[visits > 0])  # Names keep the order of the states.
    drawn = drawn[most_visited(totals[drawn], _MOST_NAMES)]
    names = [f"{each:.14g}" if column.numeric else str(each) for each in column.values[drawn]]
    return pd.Series(drawn, pd.Index(names, name=column.name))
