"""Which environments stand apart: their logged decisions against the others' in the same states.

The statistic is a difference of shares that is stratified by state, as Mantel and Haenszel's is. It
uses the logs alone and no fitted expert, so an environment does not stand apart merely because its
dynamics lead it to other states.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtri, stdtrit

from pycal.data import Problem
from pycal.estimation.observations import Steps
from pycal.logs.state_columns import StateColumn, state_columns
from pycal.mdp.dynamics import shares
from pycal.studies.policy_report.wording import condition, is_ordered
from pycal.studies.validation.sampling import SamplingUnits, logs_of

LEVEL = 0.95
"""The chance that the intervals of all environments and actions hold together."""

LEAST_SHARE = 0.1
"""A difference matters if it is at least this part of the others' share, or of its complement."""

_MOST_LABELS = 3  # So many of a column's labels are named as where a difference lies.
_LEAST_CONCENTRATION = 0.1  # Such states' share of the difference exceeds that of the decisions.
_COLUMNS = ["environment", "action", "decisions", "logged", "others", "low", "high", "apart"]


class _Comparison(NamedTuple):
    """One environment beside others.

    Attributes:
        weights: How many decisions are compared in each state.
        own: The environment's logged shares `[state, action]`.
        others: The others' logged shares.
        half: For each action, half the width of the interval for the difference. It is NaN if
            either side has fewer than two episodes or groups.
    """

    weights: np.ndarray
    own: np.ndarray
    others: np.ndarray
    half: np.ndarray

    def means(self, states: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return each action's share on both sides, over the marked states."""
        weights = shares(self.weights * states, np.nan)
        return weights @ self.own, weights @ self.others

    @property
    def strength(self) -> np.ndarray:
        """Each action's difference in half-widths, or 0 if it does not matter. 1 is clear."""
        own, others = self.means()
        matters = abs(own - others) >= LEAST_SHARE * np.minimum(others, 1 - others)
        return np.nan_to_num(abs(own - others) / self.half) * matters


class _Cells:
    """The decisions, counted by environment, state, and episode or group."""

    def __init__(self, problem: Problem) -> None:
        units = SamplingUnits(logs_of(problem))
        steps = [
            Steps.locate(logs, problem.states, problem.actions) for logs in units.logs.values()
        ]
        state, action = np.hstack([(each.state, each.action) for each in steps])
        keys, cell = np.unique([units.environment, state, units.unit], axis=1, return_inverse=True)
        self.environment, self.state, self.unit = keys
        self.counts = np.zeros((len(self.unit), len(problem.actions)))
        np.add.at(self.counts, (cell.ravel(), action), 1)
        self.totals = np.array([each.counts(problem.available.shape) for each in steps])
        self.names = list(units.logs)

    def compare(self, place: int, reference: np.ndarray, tail: float) -> _Comparison:
        """Compare one environment with the others that are marked in `reference`."""
        side = np.where(reference, 1, -1)  # Its own side is 0, and -1 takes no part.
        side[place] = 0
        counts = np.array([self.totals[side == each].sum(axis=0) for each in (0, 1)])
        visits = counts.sum(axis=2)
        weights, (own, others) = visits.min(axis=0), shares(counts, 0.0)
        used = (side[self.environment] >= 0) & (weights[self.state] > 0)
        sides, state, unit = side[self.environment[used]], self.state[used], self.unit[used]
        units = min(len(np.unique(unit[sides == each])) for each in (0, 1))
        if units < 2:
            return _Comparison(weights, own, others, np.full(counts.shape[2], np.nan))

        # The difference is the sum of all decisions, each with the factor of its side and state.
        total, pooled = visits.sum(axis=0).clip(2), shares(counts.sum(axis=0), 0.0)
        factors = np.array([[1], [-1]]) * weights / weights.sum() / visits.clip(1)
        factors *= np.sqrt(total / (total - 1))  # Residuals from a fitted share are too small.
        shifts = np.array([visits[1], -visits[0]]) / total
        expected = pooled + shifts[..., None] * (weights @ (own - others) / weights.sum())
        logged = self.counts[used]
        residuals = logged - logged.sum(axis=1, keepdims=True) * expected[sides, state]
        by_unit = sp.csr_array((factors[sides, state], (unit, np.arange(len(unit))))) @ residuals
        clustered = (by_unit**2).sum(axis=0) * units / (units - 1)
        # A few episodes can agree by chance, so no interval is narrower than the binomial one.
        binomial = (factors**2 * visits).sum(axis=0) @ (pooled * (1 - pooled))
        floor = ndtri(tail) * np.sqrt(binomial) + 0.5 / weights.sum()
        half = np.maximum(stdtrit(units - 1, tail) * np.sqrt(clustered), floor)
        return _Comparison(weights, own, others, half)


def compare_environments(problem: Problem) -> pd.DataFrame:
    """Compare what each environment logged with what the others did in the same states.

    In each state, as many decisions are compared as the side with fewer has. The intervals are
    cluster-robust by episode or group, with Bonferroni's correction for the number of environments
    and actions.

    Returns:
        The table that `Report.differences` describes. It is empty if fewer than two environments
        have logs.
    """
    rows, columns = [], [*_COLUMNS, "reference", "where", "logged_there", "others_there"]
    if len(logs_of(problem)) < 2:
        return pd.DataFrame(columns=columns).astype({"apart": bool, "reference": bool})
    cells, actions = _Cells(problem), telling_actions(problem)
    tail = 1 - (1 - LEVEL) / (2 * len(cells.names) * len(actions))
    found, reference = _with_usual_others(cells, tail)
    state = state_columns(problem.states, problem.layout)
    for name in logs_of(problem):
        place = cells.names.index(name)
        each, (own, others) = found[place], found[place].means()
        for action in actions:
            difference, half = own[action] - others[action], each.half[action]
            figures = own[action], others[action], difference - half, difference + half
            apart = bool(each.strength[action] > 1)
            where = _where(each, action, state) if apart else ("", np.nan, np.nan)
            labels = name, problem.actions[action], int(each.weights.sum())
            rows.append((*labels, *figures, apart, reference[place], *where))
    return pd.DataFrame(rows, columns=columns)


def _with_usual_others(cells: _Cells, tail: float) -> tuple[list[_Comparison], np.ndarray]:
    """Compare each environment with the others, and mark those that served as the others.

    One unusual environment would make all the rest look unusual too. So the one that stands
    furthest apart is taken out of the others, again and again, until those that remain agree. If no
    majority agrees, all environments serve.
    """
    count, rounds = len(cells.names), []
    reference = np.ones(count, bool)
    while reference.sum() > count / 2:
        rounds.append([cells.compare(place, reference, tail) for place in range(count)])
        strength = np.array([each.strength.max() for each in rounds[-1]]) * reference
        if strength.max() <= 1:
            return rounds[-1], reference
        reference[strength.argmax()] = False
    return rounds[0], np.ones(count, bool)


def by_size(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each environment's row with the largest difference, and sort by it. Clear ones lead."""
    ranked = table.assign(size=(table["logged"] - table["others"]).abs())
    return ranked.sort_values(["apart", "size"], ascending=False).drop_duplicates("environment")


def telling_actions(problem: Problem) -> list[int]:
    """Return the actions from the most often logged. Of two, the rarer alone tells everything."""
    order = np.argsort(-problem.observations.pooled_counts().sum(axis=0), kind="stable").tolist()
    return order[1:] if len(order) == 2 else order


def _where(found: _Comparison, action: int, columns: list[StateColumn]) -> tuple[str, float, float]:
    """Say at which values of one column a difference is concentrated, with both shares there."""
    excess = found.weights * (found.own - found.others)[:, action]
    gains = excess / excess.sum() - found.weights / found.weights.sum()
    options = []
    for column in columns:
        by_value = np.bincount(column.codes, gains)
        if is_ordered(column):
            sums = np.append(0, by_value.cumsum())
            stop = (sums - np.minimum.accumulate(sums)).argmax()
            values = np.arange(sums[: stop + 1].argmin(), stop)
        else:
            values = np.argsort(-by_value)[: min(_MOST_LABELS, (by_value > 0).sum())]
        options.append((by_value[values].sum(), column, values))
    gain, column, values = max(options, key=lambda option: option[0])
    if gain < _LEAST_CONCENTRATION:
        return "", np.nan, np.nan
    own, others = found.means(np.isin(column.codes, values))
    return condition(column, values), own[action], others[action]
