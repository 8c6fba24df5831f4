"""From environments as stated to checked dynamics, with the logs located in them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pycal._utils.labels import Labels, aligned, merged_spellings, positions
from pycal.errors import InputError, RowError
from pycal.estimation import empirical, notes, transitions
from pycal.estimation.empirical import Steps
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.state_encoding import Layout
from pycal.mdp.dynamics import Dynamics, checked
from pycal.mdp.environment import Environment

MAX_PAIRS = 20_000_000
"""The most states × actions × environments in a problem."""

Environments = Mapping[Hashable, Environment]


class Reading(NamedTuple):
    """What a problem is told about its labels and its logs. See `Problem`."""

    states: Labels | None
    actions: Labels | None
    discount: float
    layout: Layout | None
    as_written: bool


class Observed(NamedTuple):
    """Checked dynamics, with the logged steps and what estimating from them borrowed or dropped."""

    dynamics: Dynamics
    steps: Steps | None
    evidence: dict


@contextmanager
def blaming(name: Hashable) -> Iterator[None]:
    """Name the environment in any error raised inside."""
    try:
        yield
    except RowError as error:
        raise RowError(f"environment {name!r}: {error.where}", error.cause, error.row) from None
    except InputError as error:
        raise InputError(f"environment {name!r}: {error}", error.part) from None


def check_size(states: int, actions: int, environments: int) -> None:
    """Refuse a problem past `MAX_PAIRS`, before anything of that size is made."""
    if states * actions * environments > MAX_PAIRS:
        raise InputError(
            f"{states:,} states x {actions:,} actions x {environments:,} environments is past the "
            f"limit of {MAX_PAIRS:,}. Group states or actions more coarsely, or learn from a "
            "simulator with pycal.simulation"
        )


def given_dynamics(environments: Environments, reading: Reading) -> tuple[dict, list[str]]:
    """Check the stated transitions, and the demonstrations against them, with notes."""
    pairs, size = next(iter(environments.values())).transitions.shape
    check_size(size, pairs // size, len(environments))
    states, actions = (
        reading.states or tuple(range(size)),
        reading.actions or tuple(range(pairs // size)),
    )
    all_logs = _tidy_logs(environments, reading._replace(states=states, actions=actions))
    found: dict[Hashable, Observed] = {}
    for name, environment in environments.items():
        with blaming(name):
            logs, evidence = all_logs.get(name), {}
            steps = None if logs is None else empirical.locate(logs, states, actions)
            start = _initial(environment, steps, states, actions)
            dynamics = environment.dynamics(states, actions, reading.discount, start)
            if steps is not None:
                steps = empirical.fit_to(steps, dynamics)
                impossible = empirical.impossible_steps(steps, dynamics, not reading.as_written)
                evidence = {"gaps": steps.logs.gaps, "impossible_steps": impossible}
            found[name] = Observed(dynamics, steps, evidence)
            first, model = next(iter(found.items()))
            other = repr(first).replace("{", "{{").replace("}", "}}")
            cause = f"it must be available in all environments or none, but {other} differs"
            differs = dynamics.available != model.dynamics.available
            dynamics.refuse_pairs(differs, differs, cause, "transitions")
    return found, [*notes.on_skipped_rows(list(all_logs.values()))]


def estimated_dynamics(environments: Environments, reading: Reading) -> tuple[dict, list[str]]:
    """Estimate the transitions, with notes. Unless states are given, dead ends are none at all."""
    states, actions, discount, layout, as_written = reading
    all_logs = list(_tidy_logs(environments, reading).values())
    labels = states or transitions.logged_labels(
        "state", [logs.state for logs in all_logs], as_written
    )
    if layout is not None and states is None:
        labels = tuple(labels[i] for i in positions(tuple(layout.states), labels).argsort())
    actions = actions or transitions.logged_labels(
        "action", [logs.action for logs in all_logs], as_written
    )
    check_size(len(labels), len(actions), len(environments))
    if states is None:
        for kind, each in {"environment": environments, "state": labels, "action": actions}.items():
            transitions.refuse_twins(kind, each, all_logs)
    transitions.refuse_irregular_steps(all_logs)
    located = []
    for name, logs in zip(environments, all_logs, strict=True):
        with blaming(name):
            if states is None:
                transitions.refuse_padding(logs, as_written)
            located.append(empirical.locate(logs, labels, actions))
            transitions.refuse_broken_chains(located[-1], len(actions))
    live = transitions.live_states(located, len(labels), len(actions))
    estimates = transitions.count_dynamics(located, live, len(actions))
    stops = sum((transitions.stops(steps, live, len(actions)) for steps in located), Counter())

    keep = live | (states is not None)
    rows = np.repeat(keep, len(actions))
    states = tuple(label for label, kept in zip(labels, keep, strict=True) if kept)
    found = {}
    for (name, environment), estimate in zip(environments.items(), estimates, strict=True):
        with blaming(name):
            if not len(estimate.steps.logs):
                raise InputError("all its steps lead to dead ends", "demonstrations")
            steps = estimate.steps
            if not keep.all():
                steps = empirical.locate(steps.logs, states, actions)
            start = aligned(_initial(environment, steps, states, actions), "initial", state=states)
            moves = estimate.transitions[rows][:, keep]
            endings = estimate.endings._replace(probability=estimate.endings.probability[rows])
            dynamics = checked(Dynamics(states, actions, discount, moves, endings, start))
            found[name] = Observed(dynamics, steps, estimate.evidence)
    episodes = sum(int(logs.first.sum()) for logs in all_logs)
    said = notes.on_skipped_rows(all_logs), notes.on_dead_ends(stops, episodes)
    return found, [*chain(*said, notes.on_unseen_actions(dynamics))]


def _tidy_logs(environments: Environments, reading: Reading) -> dict[Hashable, Demonstrations]:
    """Where all of a role's labels are numbers, each gets one spelling, and NA leaves a gap."""
    found = {
        name: e.demonstrations for name, e in environments.items() if e.demonstrations is not None
    }
    if reading.as_written:
        return found

    def changes(given: Labels | None, columns: list[Any]) -> dict:
        labels = dict.fromkeys([*(given or ()), *(x for each in columns for x in each.used())])
        merged = merged_spellings(labels)
        if given is None:
            return merged
        return {x: None for x, to in merged.items() if to is None and x not in given}

    onward = [logs.next_state.take(~logs.terminated) for logs in found.values()]
    states = changes(reading.states, [logs.state for logs in found.values()] + onward)
    actions = changes(reading.actions, [logs.action for logs in found.values()])
    for name, logs in found.items():
        with blaming(name):
            found[name] = logs.respelt(states, actions)
    return found


def _initial(environment: Environment, steps: Steps | None, states: Labels, actions: Labels) -> Any:
    if environment.initial is not None or steps is None:
        return environment.initial
    starts = steps.pair[steps.logs.first] // len(actions)
    return np.bincount(starts, minlength=len(states)) / len(starts)
