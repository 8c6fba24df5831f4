"""Bootstrap and jackknife intervals: how much the policies would differ with other episodes."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from pycal._utils.frozen import FrozenDict
from pycal._utils.progress import counting, stage
from pycal.blocks.model import BlockData
from pycal.data import Problem, Result
from pycal.engine.job import required_epsilon
from pycal.errors import InputError, count
from pycal.estimation.transitions import possible_actions
from pycal.evaluation.transfer import fit_policy
from pycal.methods import Method
from pycal.studies.validation.learner import Learner
from pycal.studies.validation.sampling import (
    SamplingUnits,
    check_problem,
    learned_from,
    logs_of,
    usable,
)

_SAME_SHARE = 1e-6  # A probability this close to a logged share counts as that share.


class Interval(NamedTuple):
    """The lower and upper ends of a policy's intervals, as two tables of states × actions."""

    low: pd.DataFrame
    high: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """Intervals for every probability of the policies.

    Attributes:
        low: The lower ends for the cross policy, as a table of states × actions.
        high: The upper ends for the cross policy.
        policies: By environment, the `low` and `high` tables for that environment's own policy.
        level: The intervals' confidence level. A bootstrap's is 95% with 39 samples or more, and
            less with fewer. A report's jackknife intervals have 90%.
    """

    low: pd.DataFrame
    high: pd.DataFrame
    policies: Mapping[Hashable, Interval]
    level: float

    def __repr__(self) -> str:
        return repr(pd.concat({"low": self.low, "high": self.high}, axis=1).round(3))


def bootstrap(
    problem: Problem,
    epsilon: float | None = None,
    samples: int = 50,
    seed: int = 0,
    *,
    method: Method | str | None = None,
    extend: Callable[[BlockData], object] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Spread:
    """Estimate intervals for the policies by resampling each environment's episodes.

    Episodes, or whole groups of them, are drawn with replacement, and each sample is estimated and
    solved afresh. An interval is Student's, around the problem's own policy and on the arcsine
    scale. Resampling shows neither the bias of smoothing nor an action that no log has, so the
    interval is widened where an environment has few decisions. An environment with one episode
    never varies, so its intervals may be too narrow. The problem's objective and guard hold in
    every sample.

    Args:
        problem: The problem to learn from. It needs demonstrations.
        epsilon: The value of ε. By default it is the problem's own.
        samples: The number of bootstrap samples, at least 2.
        seed: The seed with which episodes are drawn.
        method: The method for each sample. A name or an object, as for `solve`. The default is
            `first-order`, or `auto` with `extend`.
        extend: A function that is called with each sample's model, to add your own constraints.
        time_limit: The most seconds for each solve. By default there is no limit.
        progress: Whether to show progress on a terminal.

    Returns:
        The intervals for the cross policy and for each environment's own policy.

    Raises:
        InputError: If an argument is invalid, ε is not set, the problem has a horizon, no
            environment has two episodes, or a sample's solve finds no policies.
    """
    check_problem("bootstrap", problem)
    epsilon = required_epsilon(problem.epsilon if epsilon is None else epsilon)
    learner = Learner(method, extend, time_limit)
    with stage("resampling the logs", show=progress):
        drawn = draw_samples(problem, samples, seed)
        results = [learner.solve(sample, [epsilon])[epsilon] for sample in drawn]
        estimate = learner.solve(problem, [epsilon])[epsilon]
    return bootstrap_spread(problem, estimate, results, constrained=extend is not None)


def draw_samples(problem: Problem, samples: int, seed: int) -> Iterable[Problem]:
    """Estimate the problem afresh from each bootstrap sample in turn."""
    units = SamplingUnits(logs) if (logs := logs_of(problem)) else None
    rng = np.random.default_rng(seed)
    if units is None or max(map(len, units.strata)) < 2:
        raise InputError(
            "a bootstrap needs demonstrations, with two or more episodes in one environment, and "
            "in different groups if there are groups"
        )

    def draw(_: int) -> Problem:
        return learned_from(problem, units.resampled(rng))

    # A sample that is too small to make a problem is skipped, so spare ones may be drawn.
    draws = islice(usable(draw, range(3 * count("samples", samples, 2))), samples)
    return counting("sample", draws, samples)


def bootstrap_spread(
    problem: Problem, estimate: Result, samples: Sequence[Result], constrained: bool = False
) -> Spread:
    """Make intervals around a result, from the results of bootstrap samples.

    `constrained` says that the user's constraints may be what holds a probability where it is.
    """
    middle, *drawn = (_arcsine(_policies(problem, each)) for each in (estimate, *samples))
    variance = ((np.array(drawn) - middle) ** 2).mean(axis=0) * _inflation(problem)
    level = min(0.95, (len(samples) - 1) / (len(samples) + 1))
    return _spread(problem, estimate, variance, len(samples), level, constrained)


def jackknife_spread(problem: Problem, estimate: Result, folds: Sequence[Result]) -> Spread:
    """Make 90% intervals around a result, from those that each left out one fold of the episodes.

    This is the delete-a-group jackknife. After a cross-validation it needs no further estimates.
    """
    left_out = np.array([_arcsine(_policies(problem, each)) for each in folds])
    freedom = len(folds) - 1
    return _spread(problem, estimate, freedom * left_out.var(axis=0), freedom, 0.9, False)


def _policies(problem: Problem, result: Result) -> np.ndarray:
    """Return a result's cross policy and each environment's, in the problem's order.

    An environment whose groups were all left out of the result's logs gets the cross policy.
    """
    own = [result.policies.get(name, result.cross_policy) for name in problem.mdps]
    tables, layouts = [result.cross_policy, *own], (result.layout, problem.layout)
    return np.array([fit_policy(problem.first, table, layouts)[0] for table in tables])


def _arcsine(shares: np.ndarray) -> np.ndarray:
    """On the arcsine scale, a share of n decisions has the variance 1/(4n) whatever its size."""
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


def _spread(
    problem: Problem,
    result: Result,
    variance: np.ndarray,
    freedom: int,
    level: float,
    constrained: bool,
) -> Spread:
    """Make Student's intervals from the variance of each probability on the arcsine scale."""
    estimate, tail, epsilon = _policies(problem, result), (1 + level) / 2, result.epsilon
    logged = problem.observations.counts()
    own = [logged.get(name, np.zeros(problem.available.shape)) for name in problem.mdps]
    counts = np.array([np.sum(own, axis=0), *own])
    visits = counts.sum(axis=2, keepdims=True)

    middle = _arcsine(estimate)
    half = stdtrit(freedom, tail) * np.sqrt(variance.round(12))  # Less is a solver's rounding.
    # An estimate that gives its own counts the weight w varies w times as much as they do. Its
    # squared error, with the bias of borrowing, is w times theirs, which is the product of the two
    # widths. As w is itself estimated, half of the estimate's own variance is added.
    with_bias = np.sqrt(half * (ndtri(tail) / np.sqrt(4 * (visits + 1)) + half / 2))
    borrows = np.abs(estimate * visits - counts) >= _SAME_SHARE * visits
    half = np.where(borrows, np.maximum(half, with_bias), half)
    low, high = (np.sin((middle + each).clip(0, np.pi / 2)) ** 2 for each in (-half, half))

    # A probability that only repeats a logged share gets at least Clopper and Pearson's interval.
    if not constrained:
        seen = problem.observations
        possible = problem.available if seen.dynamics else possible_actions(seen)
        free = possible & (possible.sum(axis=1, keepdims=True) > 1)
        least = np.nan_to_num(betaincinv(counts, visits - counts + 1, 1 - tail), nan=0)
        most = np.nan_to_num(betaincinv(counts + 1, visits - counts, tail), nan=1)
        low = np.where(free & ~borrows, np.minimum(low, least), low)
        high = np.where(free & ~borrows, np.maximum(high, most), high)
    # Every policy is within ε of the cross policy, which rests on all the logs.
    low, high = np.maximum(low, low[0] - epsilon), np.minimum(high, high[0] + epsilon)

    tables = (map(problem.first.table, ends) for ends in zip(low, high, strict=True))
    cross, *others = (Interval(*each) for each in tables)
    return Spread(*cross, FrozenDict(zip(problem.mdps, others, strict=True)), level)


def _inflation(problem: Problem) -> np.ndarray:
    """Return n/(n − 1) for each policy's n units, by which resampling understates a variance."""
    units = SamplingUnits(logs_of(problem))
    own = {n: len(np.unique(units.unit[units.environment == i])) for i, n in enumerate(units.logs)}
    total = units.unit.max() + 1
    sizes = np.array([total, *(own.get(name, total) for name in problem.mdps)]).clip(2)
    return (sizes / (sizes - 1))[:, None, None]
