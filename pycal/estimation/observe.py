"""From environments as the user states them to checked `Observations`."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pycal._utils.labels import Labels, aligned, checked_labels, in_numeric_order, positions
from pycal.errors import InputError, RowError
from pycal.estimation import checks
from pycal.estimation.observations import Observations, Steps
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.state_encoding import Layout
from pycal.logs.table import Coded
from pycal.mdp.dynamics import Dynamics
from pycal.mdp.environment import Environment
from pycal.mdp.features import checked_features

MAX_PAIRS = 20_000_000
"""The most states × actions × environments in a problem."""

Environments = Mapping[Hashable, Environment]


class Specification(NamedTuple):
    """The arguments of `Problem` that say how its environments are to be read."""

    environments: Environments
    discount: float
    states: Labels | None
    actions: Labels | None
    features: Any
    feature_names: Any
    layout: Layout | None
    as_written: bool
    predict: bool = True
    for_horizon: bool = False

    @property
    def has_dynamics(self) -> bool:
        """Whether the transitions are given. They are given for all environments or for none."""
        return next(iter(self.environments.values())).transitions is not None


@contextmanager
def blaming(name: Hashable) -> Iterator[None]:
    """Name the environment in any `InputError` that is raised inside the block."""
    try:
        yield
    except RowError as error:
        raise RowError(f"environment {name!r}: {error.where}", error.cause, error.row) from None
    except InputError as error:
        raise InputError(f"environment {name!r}: {error}", error.part) from None


def check_size(states: int, actions: int, environments: int) -> None:
    """Refuse a problem that is past `MAX_PAIRS`, before anything of that size is made."""
    if states * actions * environments > MAX_PAIRS:
        raise InputError(
            f"{states:,} states x {actions:,} actions x {environments:,} environments is past the "
            f"limit of {MAX_PAIRS:,}. Group states or actions more coarsely, or learn from a "
            "simulator with pycal.simulation"
        )


def observe(given: Specification) -> Observations:
    """Check the logs, the given dynamics and the features, and express them as arrays."""
    environments = given.environments
    if given.has_dynamics:
        pairs, size = next(iter(environments.values())).transitions.shape
        check_size(size, pairs // size, len(environments))
        states = given.states or tuple(range(size))
        actions = given.actions or tuple(range(pairs // size))
        logs = _with_merged_spellings(given._replace(states=states, actions=actions))
    else:
        logs = _with_merged_spellings(given)
        states, actions = _labels_in_logs(given, list(logs.values()))

    steps, initial, features = {}, {}, {}
    dynamics: dict[Hashable, Dynamics] = {}
    for name, environment in environments.items():
        with blaming(name):
            start = environment.initial
            if name in logs:
                if not given.has_dynamics and given.states is None:
                    checks.refuse_padding(logs[name], given.as_written)
                steps[name] = Steps.locate(logs[name], states, actions)
                firsts = steps[name].state[logs[name].first]
                if start is None:
                    start = np.bincount(firsts, minlength=len(states)) / len(firsts)
            if given.has_dynamics:
                dynamics[name] = environment.dynamics(states, actions, given.discount, start)
                start = dynamics[name].initial
                checks.refuse_other_actions(dynamics[name], *next(iter(dynamics.items())))
                if name in logs:
                    steps[name] = checks.checked_against(
                        dynamics[name], steps[name], given.as_written
                    )
            else:
                checks.refuse_broken_chains(steps[name])
            initial[name] = aligned(start, "initial", state=states)
            matrix, labels = (
                each.get(name) if isinstance(each, Mapping) else each
                for each in (given.features, given.feature_names)
            )
            if matrix is not None:
                features[name] = checked_features(
                    matrix, labels, states, actions, not given.has_dynamics
                )
    predicted = tuple(
        name for name, each in environments.items() if each.predicted and given.predict
    )
    priced = any(each.has_costs for each in logs.values())
    costs = tuple(name for name, each in environments.items() if priced and each.cost is None)
    parts = steps, predicted, initial, dynamics, features, given.layout
    return Observations(states, actions, given.discount, *parts, False, costs, given.for_horizon)


def among(given: Specification, states: Labels, actions: Labels) -> Specification:
    """Read the logs' labels as usual, but place them among these states and actions."""
    environments = dict(given.environments)
    for name, logs in _with_merged_spellings(given).items():
        environments[name] = replace(environments[name], demonstrations=logs)
    states, actions = given.states or states, given.actions or actions
    return given._replace(environments=environments, states=states, actions=actions)


def logged_labels(kind: str, columns: Sequence[Coded], as_written: bool = False) -> Labels:
    """Return the labels in order of first appearance, or in order of size if they are numbers."""
    labels = list({str(label): label for each in columns for label in each.used()}.values())
    as_written &= not all(isinstance(label, Integral) for label in labels)
    return checked_labels(kind, labels if as_written else in_numeric_order(labels))


def _labels_in_logs(given: Specification, logs: list[Demonstrations]) -> tuple[Labels, Labels]:
    """Return the states and actions of a problem that has logs alone, and check those logs."""
    states = given.states or logged_labels("state", [x.state for x in logs], given.as_written)
    actions = given.actions or logged_labels("action", [x.action for x in logs], given.as_written)
    check_size(len(states), len(actions), len(logs))
    if given.states is None:
        if given.layout is not None:
            order = positions(tuple(given.layout.states), states).argsort()
            states = tuple(states[place] for place in order)
        kinds = {"environment": given.environments, "state": states, "action": actions}
        for kind, labels in kinds.items():
            checks.refuse_case_variants(kind, labels, logs)
    checks.refuse_irregular_steps(logs)
    return states, actions


def _with_merged_spellings(given: Specification) -> dict[Hashable, Demonstrations]:
    """Return the logs with one spelling of each label, and with a gap for each missing value."""
    found = {name: e.demonstrations for name, e in given.environments.items() if e.demonstrations}
    if given.as_written or not found:
        return found
    rule = next(iter(found.values())).spelling_rule

    def changes(stated: Labels | None, columns: list[Coded]) -> dict:
        return rule([label for each in columns for label in each.used()], stated or ())

    onward = [logs.next_state.take(~logs.terminated) for logs in found.values()]
    states = changes(given.states, [logs.state for logs in found.values()] + onward)
    actions = changes(given.actions, [logs.action for logs in found.values()])
    for name, logs in found.items():
        with blaming(name):
            checks.refuse_unclear_episodes(logs)
            found[name] = logs.respelt(states, actions)
    return found
