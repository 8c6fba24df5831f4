"""Problems made from parts of a problem's logs, to learn from and to be scored against."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycal.data import Demonstrations, Problem
from pycal.errors import InputError
from pycal.estimation import Steps
from pycal.estimation.transitions import estimate_dynamics
from pycal.logs.table import Coded
from pycal.mdp.dynamics import shares

T = TypeVar("T")


class Fold(NamedTuple):
    """What is learned from, and what that is scored against. No count enters both."""

    training: Problem
    held_out: Problem


def logs_of(problem: Problem) -> dict[Hashable, Demonstrations]:
    """Those of the environments that have any, as they were used."""
    return {n: mdp.demonstrations for n, mdp in problem.mdps.items() if mdp.demonstrations}


def with_logs(problem: Problem, logs: Mapping[Hashable, Demonstrations | None]) -> Problem:
    """The problem estimated afresh, with other logs in some environments; `None` removes one."""
    environments = dict(problem.environments)
    for name, each in {**logs_of(problem), **logs}.items():
        if each is None:
            del environments[name]
        else:
            environments[name] = replace(environments[name], demonstrations=each)
    if not any(each.demonstrations for each in environments.values()):
        environments = {name: each for name, each in environments.items() if not each.predicted}
    return problem.replace(environments=environments, as_written=True)  # the logs are tidy


def usable(make: Callable[[Any], T], parts: Iterable[Any]) -> Iterator[T]:
    """What each part of the logs makes, but for those that are too scant. Two must remain."""
    made, refusal = 0, None
    for part in parts:
        try:
            found = make(part)
        except InputError as error:
            refusal = error
            continue
        made += 1
        yield found
    if made < 2:
        raise InputError(f"the logs are too scant to learn from a part of them. In one, {refusal}")


def by_environment(problem: Problem, folds: int, rng: np.random.Generator) -> Iterator[Fold]:
    """Each fold holds out whole environments. A predicted one is never held out."""
    logs = logs_of(problem)
    names = [name for name, each in problem.environments.items() if not each.predicted]
    if len(names) < 2:
        raise InputError("holding out an environment needs at least two that have an expert")

    def fold(places: np.ndarray) -> Fold:
        held = {names[place]: logs.get(names[place]) for place in places}
        return Fold(with_logs(problem, dict.fromkeys(held)), _held_out(problem, held))

    return usable(fold, np.array_split(rng.permutation(len(names)), min(folds, len(names))))


def by_episode(problem: Problem, folds: int, rng: np.random.Generator) -> Iterator[Fold]:
    """Each fold holds out some episodes of every environment that has two or more."""
    logs = {name: each for name, each in logs_of(problem).items() if each.first.sum() > 1}
    if not logs:
        raise InputError("holding out episodes needs demonstrations, with two or more episodes")
    episodes = {name: each.first.cumsum() - 1 for name, each in logs.items()}
    dealt = {name: rng.permutation(each[-1] + 1)[each] % folds for name, each in episodes.items()}

    def fold(number: int) -> Fold:
        held = {name: each == number for name, each in dealt.items() if (each == number).any()}
        training = {name: logs[name].take(~rows) for name, rows in held.items()}
        tested = {name: logs[name].take(rows) for name, rows in held.items()}
        return Fold(with_logs(problem, training), _held_out(problem, tested))

    return usable(fold, range(max(each.max() for each in dealt.values()) + 1))


def resampled(logs: Demonstrations, rng: np.random.Generator) -> Demonstrations:
    """As many episodes, drawn with replacement. A copy keeps its original's name."""
    starts = np.flatnonzero(logs.first)
    drawn = rng.integers(len(starts), size=len(starts))
    lengths = np.diff(starts, append=len(logs))[drawn]
    rows = np.arange(lengths.sum()) + np.repeat(starts[drawn] - lengths.cumsum() + lengths, lengths)
    names = logs.episode.take(starts[drawn]).cells()
    return replace(logs.take(rows), episode=Coded(np.arange(len(drawn)).repeat(lengths), names))


def counts_of(problem: Problem) -> dict[Hashable, np.ndarray]:
    """What cloning counts: the logged decisions, or else a given expert's measure."""
    given = {name: mdp.expert for name, mdp in problem.mdps.items() if mdp.evidence is None}
    return given | problem.observations.counts()


def pooled_cloning(problem: Problem) -> np.ndarray:
    """The frequencies in all environments together; uniform in a state that none shows."""
    return shares(np.sum(list(counts_of(problem).values()), axis=0), problem.first.uniform)


def _held_out(problem: Problem, logs: Mapping[Hashable, Demonstrations | None]) -> Problem:
    """Return these environments with plain counts as their experts and any estimated dynamics."""
    environments = {name: problem.environments[name] for name in logs}
    labels = {"states": problem.states, "actions": problem.actions}
    steps = {name: Steps.locate(each, **labels) for name, each in logs.items() if each is not None}
    environments |= {n: replace(environments[n], demonstrations=s.logs) for n, s in steps.items()}
    if not problem.observations.dynamics:
        held_out = replace(problem.observations, steps=steps)
        counted = estimate_dynamics(held_out, problem.available, plain_counts=True).observations
        for name, own in counted.dynamics.items():
            stated = {"transitions": own.transitions, "terminated": own.endings}
            stated["demonstrations"] = counted.steps[name].logs
            environments[name] = replace(environments[name], **stated)
    estimator = problem.estimator if problem.estimator == "discounted-visits" else "frequencies"
    return problem.replace(
        environments=environments, estimator=estimator, as_written=True, **labels
    )
