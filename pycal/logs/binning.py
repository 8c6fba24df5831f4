"""Choosing bins for the numeric state columns whose values would be logged too thinly."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from pycal.logs.state_encoding import Bins
from pycal.logs.table import Coded

# These were measured on the logs of benchmarks/real_logs.py. Fine bins cost little, because the
# estimator is smooth across them, and coarse ones lose to a regression on the raw values.
_MOST_BINS, _MOST_STATES, _ROWS_PER_STATE = 40, 2500, 3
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
    codes = {name: cells.codes for name, cells in columns.items()}
    numbers = {
        name: cells.each(cells.labels, np.nan).astype(float)
        for name, cells in columns.items()
        if name not in settled and len(cells.labels) > 2
        if all(isinstance(label, Real) and float(label) == label for label in cells.labels)
    }
    whole = {name for name, values in numbers.items() if (values % 1 == 0).all()}
    rows, states = len(action), _combinations([*codes.values()])
    budget = min(_MOST_STATES, max(rows // _ROWS_PER_STATE, _MOST_BINS))
    fit_as_labels = well_logged(states, rows) and (whole == set(numbers) or states <= budget)
    if fit_as_labels or (len(columns) == 1 and states <= _MOST_BINS):
        return {}
    labelled = _combinations(
        [codes[name] for name in codes if name in whole or name not in numbers]
    )
    if well_logged(labelled, rows) and labelled * 8 ** len(set(numbers) - whole) <= budget:
        numbers = {name: values for name, values in numbers.items() if name not in whole}
    if not numbers:
        return {}

    ordered = {name: np.sort(values) for name, values in numbers.items()}
    telling = {
        name: math.sqrt(_information(np.digitize(values, _edges(ordered[name], 6)), action))
        for name, values in numbers.items()
    }
    shares = {n: max(each / max(telling.values()), _LEAST_SHARE) for n, each in telling.items()}
    for most in np.geomspace(_MOST_BINS / _LEAST_SHARE, 2, 40):
        counts = {name: int(np.clip(most * share, 2, _MOST_BINS)) for name, share in shares.items()}
        edges = {name: _edges(ordered[name], count) for name, count in counts.items()}
        binned = codes | {name: np.digitize(numbers[name], edges[name]) for name in edges}
        if _combinations([*binned.values()]) <= budget:
            break
    return {
        name: Bins(None, tuple(each.tolist()))
        for name, each in edges.items()
        if len(each) + 1 < len(np.unique(ordered[name]))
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


def _edges(ordered: np.ndarray, count: int) -> np.ndarray:
    """Cut sorted values into about `count` bins with equally many rows.

    A value that fills a bin by itself gets its own, and so does each value if there are few.
    """
    distinct = np.unique(ordered)
    if len(distinct) <= count:
        return distinct[1:]
    places = np.add.outer([-0.3, 0.3], np.arange(1, count)) / count * (len(ordered) - 1)
    first, last = distinct.searchsorted(ordered[places.round().astype(int)])
    tied = first[first == last]
    spans = {
        *zip(first, last, strict=True),
        *((i - 1, i) for i in tied),
        *((i, i + 1) for i in tied),
    }
    spans = {(i, j) for i, j in spans if 0 <= i < j < len(distinct)}
    edges = np.unique([roundest(distinct[i], distinct[j]) for i, j in spans])
    return edges[np.unique(distinct.searchsorted(edges), return_index=True)[1]]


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
