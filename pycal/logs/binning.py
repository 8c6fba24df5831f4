"""Choosing bins for the numeric state columns whose values would be logged too thinly."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from pycal.logs.state_encoding import Bins
from pycal.logs.table import Coded

# These were measured on the logs of benchmarks/real_data.py. Fine bins cost little, because the
# estimator is smooth across them, and coarse ones lose to a regression on the raw values.
_MOST_BINS, _MOST_STATES, _ROWS_PER_STATE = 40, 2500, 3
_BINS_PER_LABEL = 10
_CLEAR_GAIN = 10  # An extra edge must gain this much log-likelihood, and 1 more for each action.
_LEAST_SHARE = 0.15  # The least telling column gets this share of the bins of the most telling.


def well_logged(labels: int, rows: int) -> bool:
    """Return whether labels repeat enough. A few need few repeats, and many need ten each."""
    return labels <= 12 or rows >= labels * min(math.sqrt(labels) / 3, 10)


def automatic_bins(
    columns: Mapping[str, Coded], action: np.ndarray, settled: Collection[str]
) -> dict[str, Bins]:
    """Choose bins at round numbers near the quantiles, as fine as the number of rows allows.

    Args:
        columns: The cells of each state column, in the rows that hold a decision.
        action: The code of each row's action.
        settled: The columns about which the user has decided.

    Returns:
        The bins of those columns that need any.
    """
    codes, rows = {name: cells.codes for name, cells in columns.items()}, len(action)
    numbers = {
        name: np.nan_to_num(cells.each(cells.labels, np.nan).astype(float))
        for name, cells in columns.items()
        if name not in settled and len(cells.labels) > 2
        if all(map(_is_reading, cells.labels))
    }
    budget = min(_MOST_STATES, max(rows // _ROWS_PER_STATE, _MOST_BINS))
    if not (numbers := {name: numbers[name] for name in _too_thin(codes, numbers, budget)}):
        return {}
    # Labels cannot be merged, so they must not squeeze the numbers into a few bins.
    labels = _combinations([codes[name] for name in codes if name not in numbers])
    budget = max(budget, min(_BINS_PER_LABEL * labels, 2 * _MOST_STATES))

    tallies = {name: np.unique(values, return_counts=True) for name, values in numbers.items()}
    telling = {
        name: math.sqrt(_information(np.digitize(values, _edges(*tallies[name], 6)), action))
        for name, values in numbers.items()
    }
    shares = {n: max(each / max(telling.values()), _LEAST_SHARE) for n, each in telling.items()}
    for most in np.geomspace(_MOST_BINS / _LEAST_SHARE, 2, 40):
        counts = {name: int(np.clip(most * share, 2, _MOST_BINS)) for name, share in shares.items()}
        edges = {name: _edges(*tallies[name], count) for name, count in counts.items()}
        binned = codes | {name: np.digitize(numbers[name], edges[name]) for name in edges}
        if _combinations([*binned.values()]) <= budget:
            break
    for name, values in numbers.items():
        edges[name] = np.union1d(edges[name], [*_hidden_thresholds(values, edges[name], action)])
    return {
        name: Bins(None, tuple(each.tolist()))
        for name, each in edges.items()
        if 1 < len(each) + 1 < len(tallies[name][0])
    }


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top + 1, top - 13, -1):
        for step in (10.0**power, 10.0**power / 2):
            if low < (edge := float(f"{math.floor(high / step + 1e-9) * step:.14g}")) <= high:
                return edge
    return high


def _is_reading(label: object) -> bool:
    """Return whether a label is a number. An integer too long for a float is an id."""
    return isinstance(label, Decimal) or (isinstance(label, Real) and float(label) == label)


def _too_thin(codes: Mapping[str, np.ndarray], numbers: Mapping, budget: int) -> list[str]:
    """Name those of the numeric columns that cannot stay as labels."""
    whole = {name for name, values in numbers.items() if (values == np.floor(values)).all()}
    rows, states = len(next(iter(codes.values()))), _combinations([*codes.values()])
    fit_as_labels = well_logged(states, rows) and (whole == set(numbers) or states <= budget)
    if fit_as_labels or (len(codes) == 1 and states <= _MOST_BINS):
        return []
    fractional = [name for name in numbers if name not in whole]
    labels = _combinations([codes[name] for name in codes if name not in fractional])
    whole_may_stay = well_logged(labels, rows) and labels * 8 ** len(fractional) <= budget
    return fractional if whole_may_stay else [*numbers]


def _edges(distinct: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Cut a column's distinct values, which have so many rows each, into about `count` bins.

    The bins have about equally many rows. A value that fills a bin by itself gets its own, and
    counts as one bin only.
    """
    if len(distinct) <= count:
        return distinct[1:]
    for _ in range(4):
        rows = np.minimum(rows, rows.sum() / count)
    places = np.add.outer([-0.3, 0.3], np.arange(1, count)) / count * rows.sum()
    first, last = rows.cumsum().searchsorted(places)
    tied = first[first == last]
    spans = {*zip(first, last, strict=True), *((i + j, i + j + 1) for i in tied for j in (-1, 0))}
    found = (roundest(distinct[i], distinct[j]) for i, j in spans if 0 <= i < j < len(distinct))
    edges = np.unique([float(f"{edge:.14g}") for edge in found])  # Labels have 14 digits.
    return edges[np.unique(distinct.searchsorted(edges), return_index=True)[1]]


def _hidden_thresholds(
    values: np.ndarray, edges: np.ndarray, action: np.ndarray
) -> Iterator[float]:
    """Yield an edge inside each bin in which the action changes beyond doubt.

    Quantiles put few edges in a tail, which is often where a rare action starts.
    """
    order = values.argsort()
    for rows in np.split(order, values[order].searchsorted(edges)):
        if not len(cuts := np.flatnonzero(np.diff(values[rows]))):
            continue
        counts = np.column_stack([(action[rows] == a).cumsum() for a in np.unique(action[rows])])
        sides = np.array([counts[cuts], counts[-1] - counts[cuts]])
        expected = sides.sum(axis=2, keepdims=True) * counts[-1] / len(rows)
        gains = rel_entr(sides, expected).sum(axis=(0, 2))
        if gains.max() > _CLEAR_GAIN + counts.shape[1]:
            best = cuts[gains.argmax()]
            yield float(f"{roundest(*values[rows[best : best + 2]]):.14g}")


def _information(bins: np.ndarray, action: np.ndarray) -> float:
    """Return the mutual information between a binned column and the action."""
    joint = pd.crosstab(bins, action).to_numpy() + 0.5
    joint = joint / joint.sum()
    return max(float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()), 1e-9)


def _combinations(columns: Sequence[np.ndarray]) -> int:
    """Count the distinct rows of some columns of codes."""
    key, count = np.zeros(1, np.int64), 1
    for codes in columns:
        key, distinct = pd.factorize(key * (int(codes.max()) + 1) + codes)
        count = len(distinct)
    return count
