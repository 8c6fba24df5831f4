"""Bootstrap intervals: how much the policies would differ with other episodes of the experts."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.progress import progress_bar
from pycal.blocks.model import BlockData
from pycal.data import Problem
from pycal.engine.job import required_epsilon
from pycal.errors import InputError, count
from pycal.evaluation.transfer import fit_policy
from pycal.methods import Method
from pycal.studies.validation.folds import logs_of, resampled, usable, with_logs
from pycal.studies.validation.learner import Learner


class Interval(NamedTuple):
    """The lower and upper ends of a policy's intervals, as two tables of states × actions."""

    low: pd.DataFrame
    high: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """Bootstrap percentile intervals for every probability of the policies.

    Attributes:
        low: The lower ends for the cross policy, as a table of states × actions.
        high: The upper ends for the cross policy.
        policies: By environment, the `low` and `high` tables for that environment's own policy.
        level: The probability that one more sample would lie inside an interval. It is 95% with 39
            samples or more, and less with fewer.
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

    Episodes are drawn with replacement, and each sample is estimated and solved afresh. An
    environment with one episode never varies, so its intervals are too narrow.

    Args:
        problem: The problem to learn from. It needs demonstrations.
        epsilon: The value of ε. By default it is the problem's own.
        samples: The number of bootstrap samples, at least 2.
        seed: The seed with which episodes are drawn.
        method: The method for each sample. A name or an object, as for `solve`. The default is
            `first-order`, or `auto` with `extend`.
        extend: A function that is called with each sample's model, to add your own constraints.
        time_limit: The most seconds for each solve. By default there is no limit.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        The intervals for the cross policy and for each environment's own policy.

    Raises:
        InputError: If an argument is invalid, ε is not set, no environment has two episodes, or a
            sample's solve finds no policies.
    """
    if not isinstance(problem, Problem):
        raise InputError("bootstrap needs a pycal.Problem; give your constraints as extend=")
    epsilon = required_epsilon(problem.epsilon if epsilon is None else epsilon)
    solves = [(Learner(method, extend, time_limit), epsilon)]
    return bootstrap_intervals(problem, solves, samples, seed, progress)[0]


def bootstrap_intervals(
    problem: Problem, solves: list[tuple[Learner, float]], samples: int, seed: int, progress: bool
) -> list[Spread]:
    """Return intervals for each pair of a learner and an ε. Each sample is estimated only once."""
    logs, rng = logs_of(problem), np.random.default_rng(seed)
    if not any(each.first.sum() > 1 for each in logs.values()):
        raise InputError("a bootstrap needs demonstrations, with two or more episodes")

    def draw(_: int) -> Problem:
        return with_logs(problem, {name: resampled(each, rng) for name, each in logs.items()})

    # A sample that is too small to make a problem is skipped, so spare ones may be drawn.
    draws = islice(usable(draw, range(3 * count("samples", samples, 2))), samples)
    drawn: list[list] = [[] for _ in solves]
    for sample in progress_bar(progress, "samples", iterable=draws, total=samples):
        for policies, (learner, epsilon) in zip(drawn, solves, strict=True):
            result = learner.solve(sample, [epsilon])[epsilon]
            tables = result.cross_policy, *result.policies.values()
            layouts = sample.layout, problem.layout
            policies.append([fit_policy(problem.first, table, layouts)[0] for table in tables])
    return [_percentiles(problem, policies) for policies in drawn]


def _percentiles(problem: Problem, policies: list) -> Spread:
    """Make intervals from each sample's cross policy, followed by its environments' policies."""
    low, high = np.quantile(policies, [0.025, 0.975], axis=0, method="weibull")
    cross, *own = (Interval(*map(problem.first.table, e)) for e in zip(low, high, strict=True))
    level = min(0.95, (len(policies) - 1) / (len(policies) + 1))
    return Spread(*cross, FrozenDict(zip(problem.mdps, own, strict=True)), level)
