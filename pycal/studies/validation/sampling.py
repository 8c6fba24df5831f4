"""A problem's logs as independent units, and the problems that are made from some of them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pycal._utils.labels import Labels
from pycal.data import Demonstrations, Environment, Problem
from pycal.errors import InputError
from pycal.logs.table import Coded

Logs = Mapping[Hashable, Demonstrations]
"""Logged steps, by environment."""

T = TypeVar("T")
_SEVERAL = -1  # This is the stratum of the groups that span several environments.


class SamplingUnits:
    """The logs, divided into the units that folds and bootstrap samples never split.

    A unit is a group of episodes if the logs have groups, and one episode otherwise. Environments
    are sorted by name. Units and episodes are sorted and renamed by a hash of their steps, so
    nothing that is made from them depends on how the logs were ordered.

    Args:
        logs: The logs of at least one environment.

    Attributes:
        logs: The logs in that order.
        environment: For each step of all those logs in turn, the position of its environment.
        unit: For each step, the number of its unit.
        step: For each step, its time.
        strata: The numbers of the units, in an array for each environment. The groups that span
            several environments have an array of their own.
    """

    def __init__(self, logs: Logs) -> None:
        names = sorted(logs, key=str)
        episodes = pd.concat([_episodes(logs[name], place) for place, name in enumerate(names)])
        episodes["unit_hash"] = episodes.groupby("key")["hash"].transform("sum")
        episodes = episodes.sort_values(["unit_hash", "key", "hash"])
        episodes["unit"] = pd.factorize(episodes["key"])[0]

        self.logs: dict[Hashable, Demonstrations] = {}
        units = []
        for name, (_, own) in zip(names, episodes.groupby("environment"), strict=True):
            ordered = _with_episodes(logs[name], own.index.to_numpy(), np.arange(len(own)))
            units.append(own["unit"].to_numpy()[ordered.episode.codes])
            if ordered.grouped:
                ordered = replace(ordered, episode_group=Coded.of(pd.Series(units[-1])))
            self.logs[name] = ordered
        self.environment = np.arange(len(names)).repeat([*map(len, units)])
        self.unit = np.concatenate(units)
        self.step = np.concatenate([each.step for each in self.logs.values()])

        homes = episodes.groupby("unit")["environment"]
        stratum = np.where(homes.nunique() > 1, _SEVERAL, homes.min())
        self.strata = [np.flatnonzero(stratum == each) for each in np.unique(stratum)]

    def take(self, steps: np.ndarray) -> Logs:
        """Return the marked steps. An environment that has none of them is left out."""
        marks = (steps[self.environment == place] for place in range(len(self.logs)))
        pairs = zip(self.logs.items(), marks, strict=True)
        return {name: logs.take(own) for (name, logs), own in pairs if own.any()}

    def resampled(self, rng: np.random.Generator) -> Logs:
        """Draw as many units as each stratum has, with replacement."""
        drawn = np.concatenate([rng.choice(each, len(each)) for each in self.strata])
        copies, sample = np.bincount(drawn, minlength=len(drawn)), {}
        for place, (name, logs) in enumerate(self.logs.items()):
            own = copies[self.unit[self.environment == place][logs.first]]
            # A copy keeps its original's name, so an estimator's own folds keep the two together.
            if len(episodes := np.arange(len(own)).repeat(own)):
                sample[name] = _with_episodes(logs, episodes, episodes)
        return sample


def check_problem(study: str, problem: Problem) -> None:
    """Refuse what cannot be learned afresh from parts of its logs, and name the study."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"{study} needs a pycal.Problem and not a model, as it estimates the experts afresh"
            + ("" if study == "report" else "; give your constraints as extend=")
        )
    if problem.periods is not None:
        raise InputError(
            f"{study} cannot take a problem with a horizon, as the logs are read without their "
            "periods. Leave the horizon out",
            "horizon",
        )


def logs_of(problem: Problem) -> Logs:
    """Return the logs of the environments that have any, without the endings that were inferred."""
    return {name: steps.logs for name, steps in problem.observations.steps.items()}


def learned_from(problem: Problem, logs: Logs, without: Iterable[Hashable] = ()) -> Problem:
    """Estimate the problem afresh from other logs.

    The environments `without` are left out, and so are those that had logs and now have none.
    """
    kept = {*problem.environments} - {*logs_of(problem), *without} | {*logs}
    if not logs:  # An expert cannot be predicted without any logs.
        kept = {name for name in kept if not problem.environments[name].predicted}
    if not kept:
        raise InputError("nothing is left to learn from")
    environments, labels = environments_with(problem, logs, kept), sorted_labels(problem)
    given = any(x.initial is not None or x.cost is not None for x in environments.values())
    if labels and problem.layout and not given:
        # As in `predict`, a state that these logs lack will get the nearest state's policy.
        logged = {str(state) for each in logs.values() for state in each.state.used()}
        labels["states"] = tuple(state for state in labels["states"] if str(state) in logged)
    return problem.replace(environments=environments, as_written=True, estimates=None, **labels)


def environments_with(
    problem: Problem, logs: Logs, names: Iterable[Hashable]
) -> dict[Hashable, Environment]:
    """Return the named environments in sorted order, with these logs in place of their own."""
    environments = {}
    for name in sorted(names, key=str):
        environment = replace(problem.environments[name], demonstrations=logs.get(name))
        mdp = problem.mdps[name]  # What is given goes by label, as the labels may be reordered.
        if environment.initial is not None:
            initial = dict(zip(problem.states, mdp.initial, strict=True))
            environment = replace(environment, initial=initial)
        if environment.cost is not None and mdp.costs is not None:
            environment = replace(environment, cost=mdp.table(mdp.costs))
        environments[name] = environment
    return environments


def sorted_labels(problem: Problem) -> dict[str, Labels]:
    """Return the `states` and `actions` in sorted order, unless given dynamics fix their order."""
    if problem.observations.dynamics:
        return {}
    labels = {"states": problem.states, "actions": problem.actions}
    return {kind: tuple(sorted(each, key=str)) for kind, each in labels.items()}


def usable(make: Callable[[Any], T], parts: Iterable[Any]) -> Iterator[T]:
    """Yield what `make` returns for each part of the logs, and skip a part that it refuses.

    For example, a part may show no ending where the discount is 1, or have too few decisions for
    the user's classifier. It is an error if fewer than two parts remain.
    """
    made, refusal = 0, None
    for part in parts:
        try:
            found = make(part)
        except InputError as error:
            if error.part == "estimator":
                raise InputError(
                    f"the experts must be estimated afresh from parts of the logs, but {error}. A "
                    "folder stores only an estimator's name, so give the estimator again with "
                    "problem.replace(estimator=...)"
                ) from None
            refusal = error
            continue
        made += 1
        yield found
    if made < 2:
        raise InputError(f"the logs are too scant to learn from a part of them. In one, {refusal}")


def _episodes(logs: Demonstrations, environment: int) -> pd.DataFrame:
    """Return a row for each episode, with a hash of its steps and a key that names its unit."""
    steps = {"environment": environment, "step": logs.step, "terminated": logs.terminated}
    for name in ("state", "action", "next_state"):
        column = getattr(logs, name)
        texts = np.array([*map(str, column.labels)], dtype=object)
        steps[name] = column.each(pd.util.hash_array(texts), np.uint64(0))
    hashes = pd.util.hash_pandas_object(pd.DataFrame(steps), index=False).to_numpy()
    starts = np.flatnonzero(logs.first)
    if logs.grouped:
        keys = [f"group {group}" for group in logs.episode_group.take(starts).cells()]
    else:
        keys = [f"episode {environment} {start}" for start in starts]
    hashes = pd.util.hash_array(np.add.reduceat(hashes, starts))
    return pd.DataFrame({"environment": environment, "key": keys, "hash": hashes})


def _with_episodes(logs: Demonstrations, episodes: np.ndarray, names: np.ndarray) -> Demonstrations:
    """Return the episodes at these positions, which may repeat, under new names."""
    starts = np.flatnonzero(logs.first)
    lengths = np.diff(starts, append=len(logs))[episodes]
    shifts = starts[episodes] - (lengths.cumsum() - lengths)
    rows = np.arange(lengths.sum()) + shifts.repeat(lengths)
    episode = Coded(np.arange(len(episodes)).repeat(lengths), names.astype(object))
    return replace(logs.take(rows), episode=episode)
