"""How much the policies would differ with other episodes of the same experts."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.progress import progress_bar
from pycal.data import Problem
from pycal.engine.job import required_epsilon
from pycal.errors import InputError, count
from pycal.evaluation.transfer import fit_policy
from pycal.methods import Method
from pycal.studies.validation.cross_validation import Learner
from pycal.studies.validation.folds import logs_of, resampled, usable, with_logs


class Interval(NamedTuple):
    """Two tables of states × actions."""

    low: pd.DataFrame
    high: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """An interval for each probability, from the samples.

    Attributes:
        low: Its lower end for the cross policy, as a table of states × actions.
        high: Its upper end.
        policies: Both, for each environment's own policy.
        level: The chance that one more sample lies inside. It is 95% from 39 samples on.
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
    extend: Callable[[Any], Any] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Spread:
    """Intervals for the policies, from drawing each environment's episodes with replacement.

    Each sample is estimated and solved afresh. An environment with one episode never varies, so
    its intervals are too narrow. The other arguments are those of `choose_epsilon`.
    """
    if not isinstance(problem, Problem):
        raise InputError("bootstrap needs a pycal.Problem; give your own rows as extend=")
    epsilon = required_epsilon(problem.epsilon if epsilon is None else epsilon)
    solves = [(Learner(method, extend, time_limit), epsilon)]
    return spreads(problem, solves, samples, seed, progress)[0]


def spreads(
    problem: Problem, solves: list[tuple[Learner, float]], samples: int, seed: int, progress: bool
) -> list[Spread]:
    """One for each way to solve and its ε, from the same samples."""
    logs, rng, first = logs_of(problem), np.random.default_rng(seed), problem.first
    if not any(each.first.sum() > 1 for each in logs.values()):
        raise InputError("a bootstrap needs demonstrations, with two or more episodes")
    drawn: list[list] = [[] for _ in solves]

    def draw(_: int) -> Problem:
        return with_logs(problem, {name: resampled(each, rng) for name, each in logs.items()})

    draws = islice(usable(draw, range(3 * count("samples", samples, 2))), samples)
    for sample in progress_bar(progress, "samples", iterable=draws, total=samples):
        for policies, (learner, epsilon) in zip(drawn, solves, strict=True):
            result = learner.solve(sample, [epsilon])[epsilon]
            assert result.cross_policy is not None
            tables = result.cross_policy, *result.policies.values()
            layouts = sample.layout, problem.layout
            policies.append([fit_policy(first, table, layouts)[0] for table in tables])

    def spread(policies: list) -> Spread:
        low, high = np.quantile(policies, [0.025, 0.975], axis=0, method="weibull")
        cross, *own = (Interval(*map(first.table, ends)) for ends in zip(low, high, strict=True))
        level = min(0.95, (len(policies) - 1) / (len(policies) + 1))
        return Spread(*cross, FrozenDict(zip(problem.mdps, own, strict=True)), level)

    return list(map(spread, drawn))
