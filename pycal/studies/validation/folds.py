"""Dividing a problem into folds, each with a part to learn from and a part to score against."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycal.data import Problem
from pycal.errors import InputError
from pycal.estimation.observe import Specification, observe
from pycal.estimation.outcomes import infer_outcomes
from pycal.estimation.transitions import estimate_dynamics, possible_actions
from pycal.logs.table import UNKNOWN, Coded
from pycal.studies.validation.sampling import (
    Logs,
    SamplingUnits,
    environments_with,
    learned_from,
    logs_of,
    sorted_labels,
    usable,
)

_LATEST = 0.5  # A split by time holds out this share of the decisions, in all its folds together.
_HELD_OUT_GROUPS = 1 / 3  # Of the groups in both old and new environments, so many are held out.


class Fold(NamedTuple):
    """The problem to learn from, and the problem to score against. No decision is in both."""

    training: Problem
    held_out: Problem


class _Split(NamedTuple):
    """The logs on each side of a fold, and the environments that are held out as a whole."""

    training: Logs
    held_out: Logs
    new: tuple[Hashable, ...] = ()


def make_folds(
    problem: Problem, purpose: str, split: str, folds: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """Yield the folds one at a time, as `choose_epsilon` describes them."""
    units = SamplingUnits(logs) if (logs := logs_of(problem)) else None
    if units is None and split == "time":
        raise InputError("a split by time needs demonstrations")
    if purpose == "new":
        splits = _by_environment(problem, units, split == "time", folds, rng)
    else:
        splits = (
            _by_time(units, folds) if units and split == "time" else _by_unit(units, folds, rng)
        )
    ending = _ending_actions(problem)

    def fold(each: _Split) -> Fold:
        training = learned_from(problem, each.training, without=each.new)
        return Fold(training, _held_out(problem, each, ending))

    return usable(fold, splits)


def _by_unit(units: SamplingUnits | None, folds: int, rng: np.random.Generator) -> Iterator[_Split]:
    """Deal each environment's episodes or groups into the folds. A lone one is never held out."""
    strata = [rng.permutation(each) for each in units.strata if len(each) > 1] if units else []
    if units is None or not strata:
        raise InputError(
            "holding out episodes needs demonstrations, with two or more episodes in one "
            "environment, and in different groups if there are groups"
        )
    dealt, fold_of = np.concatenate(strata), np.full(units.unit.max() + 1, -1)
    fold_of[dealt] = np.arange(len(dealt)) % folds
    for fold in range(fold_of.max() + 1):
        held = fold_of[units.unit] == fold
        yield _at_home(units, ~held, held)


def _by_time(units: SamplingUnits, folds: int) -> Iterator[_Split]:
    """Cut the latest steps into periods, and learn for each period from the steps before it."""
    starts = _period_starts(units, folds)
    if len(starts) < 2:
        raise InputError("a split by time needs decisions at three or more different steps")
    grouped = np.array([each.grouped for each in units.logs.values()])[units.environment]
    splits = 0
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        held = (start <= units.step) & (units.step < stop)
        training = (units.step < start) & ~(grouped & np.isin(units.unit, units.unit[held]))
        if training.any():
            splits += 1
            yield _at_home(units, training, held)
    if splits < 2:
        raise InputError(
            "the groups overlap in time, so a split by time cannot keep them together. Try more "
            "folds, give the steps as dates if they are not, or leave out the group"
        )


def _by_environment(
    problem: Problem,
    units: SamplingUnits | None,
    by_time: bool,
    folds: int,
    rng: np.random.Generator,
) -> Iterator[_Split]:
    """Deal whole environments into the folds. One whose expert is predicted is never held out."""
    names = sorted((n for n, each in problem.environments.items() if not each.predicted), key=str)
    if len(names) < 2:
        raise InputError("holding out an environment needs at least two that have an expert")
    for places in np.array_split(rng.permutation(len(names)), min(folds, len(names))):
        new = tuple(names[place] for place in places)
        if units is None:
            yield _Split({}, {}, new)
            continue
        held = np.array([name in new for name in units.logs])[units.environment]
        training = ~held
        if by_time:
            late = units.step >= _period_starts(units, 1).min(initial=units.step.max())
            training, held = training & ~late, held & late
        # A group with steps on both sides is kept on one side, and dropped from the other.
        shared = rng.permutation(np.intersect1d(units.unit[training], units.unit[held]))
        scored, learned = np.split(shared, [int(np.ceil(_HELD_OUT_GROUPS * len(shared)))])
        training = training & ~np.isin(units.unit, scored)
        held = held & ~np.isin(units.unit, learned)
        yield _Split(units.take(training), units.take(held), new)


def _period_starts(units: SamplingUnits, periods: int) -> np.ndarray:
    """Return the first step of each held-out period. They have about equally many decisions."""
    shares = np.linspace(1 - _LATEST, 1, periods, endpoint=False)
    starts = np.unique(np.quantile(units.step, shares, method="higher"))
    return starts[starts > units.step.min()]


def _at_home(units: SamplingUnits, training: np.ndarray, held: np.ndarray) -> _Split:
    """Split the marked steps. Only an environment that is also learned from is scored."""
    known = np.isin(units.environment, units.environment[training])
    return _Split(units.take(training), units.take(held & known))


def _ending_actions(problem: Problem) -> tuple[Hashable, ...]:
    """Return the actions that the whole logs show to end an episode, though none is marked so."""
    before = problem.observations
    if before.dynamics:
        return ()
    pairs = zip(before.steps.values(), infer_outcomes(before)[0].steps.values(), strict=True)
    inferred = [old.action[new.logs.terminated & ~old.logs.terminated] for old, new in pairs]
    return tuple(problem.actions[action] for action in np.unique(np.concatenate(inferred)))


def _held_out(problem: Problem, split: _Split, ending: tuple[Hashable, ...]) -> Problem:
    """Return the held-out environments, with plain counts as experts and as estimated dynamics.

    Every action that the user has not ruled out is available, so that the scoring never tells a
    policy which actions were logged. The held-out logs may be too few to show which actions end an
    episode, so those are given as `ending`.
    """
    names = {*split.held_out} | {*split.new} - {*logs_of(problem)}
    if not names:
        raise InputError("nothing is left to hold out")
    environments, labels = environments_with(problem, split.held_out, names), sorted_labels(problem)
    if not problem.observations.dynamics:
        states, actions = labels["states"], labels["actions"]
        stated = environments, problem.discount, states, actions
        given = Specification(*stated, None, None, problem.layout, as_written=True)
        seen, steps = observe(given), {}
        for name, own in seen.steps.items():
            ends = own.logs.last & (own.next_state < 0) & (own.logs.action.within(ending) >= 0)
            ended = replace(own.logs, terminated=own.logs.terminated | ends)
            steps[name] = own._replace(logs=ended)
        seen = estimate_dynamics(replace(seen, steps=steps), possible_actions(seen), True)[0]
        for name, (logs, _, _, next_state) in seen.steps.items():
            # A step into a state that has no decisions counts as cut off.
            unknown = (next_state == UNKNOWN) & ~logs.terminated
            logs = replace(logs, next_state=logs.next_state.where(unknown, Coded.empty(len(logs))))
            dynamics = seen.dynamics[name]
            environments[name] = replace(
                environments[name],
                transitions=dynamics.transitions,
                terminated=dynamics.endings,
                demonstrations=logs,
            )
    estimator = problem.estimator if problem.estimator == "discounted-visits" else "frequencies"
    plain = {"estimator": estimator, "as_written": True, "estimates": None, "guard": None}
    return problem.replace(environments=environments, **plain, **labels)
