"""From environments as stated to environments as the model needs them."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from pycal.data import experts, logs_alone
from pycal.data.cost_class import CostClass
from pycal.data.dynamics import Dynamics, checked, checked_policy
from pycal.data.environment import Environment
from pycal.data.experts import Expert, Steps
from pycal.data.frozen import frozen_array
from pycal.data.labels import Labels, aligned
from pycal.data.mdp import Mdp, checked_features, default_features
from pycal.errors import InputError

MAX_PAIRS = 20_000_000
"""The most states × actions × environments in a problem."""

Environments = Mapping[Hashable, Environment]


class Observed(NamedTuple):
    """Checked dynamics, with the logged steps and what estimating from them borrowed or dropped."""

    dynamics: Dynamics
    steps: Steps | None
    notes: dict


@contextmanager
def blaming(name: Hashable) -> Iterator[None]:
    """Name the environment in any error raised inside."""
    try:
        yield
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


def given_dynamics(
    environments: Environments, states: Labels | None, actions: Labels | None, discount: float
) -> dict[Hashable, Observed]:
    """Check the stated transitions, and the demonstrations against them."""
    pairs, size = next(iter(environments.values())).transitions.shape
    check_size(size, pairs // size, len(environments))
    states = tuple(range(size)) if states is None else states
    actions = tuple(range(pairs // size)) if actions is None else actions
    found: dict[Hashable, Observed] = {}
    for name, environment in environments.items():
        with blaming(name):
            logs = environment.demonstrations
            steps = None if logs is None else experts.locate(logs, states, actions)
            start = _initial(environment, steps, states, actions)
            dynamics = environment.dynamics(states, actions, discount, start)
            found[name] = Observed(dynamics, steps and experts.fit_to(steps, dynamics), {})
            first, model = next(iter(found.items()))
            other = repr(first).replace("{", "{{").replace("}", "}}")
            cause = f"it must be available in all environments or none, but {other} differs"
            differs = dynamics.available != model.dynamics.available
            dynamics.refuse_pairs(differs, differs, cause, "transitions")
    return found


def estimated_dynamics(
    environments: Environments, states: Labels | None, actions: Labels | None, discount: float
) -> dict[Hashable, Observed]:
    """Estimate the transitions. Unless `states` is given, dead ends are no states at all."""
    all_logs = [environment.demonstrations for environment in environments.values()]
    labels = states or logs_alone.logged_labels("state", [logs.state for logs in all_logs])
    actions = actions or logs_alone.logged_labels("action", [logs.action for logs in all_logs])
    check_size(len(labels), len(actions), len(environments))
    if states is None:
        for kind, each in {"environment": environments, "state": labels, "action": actions}.items():
            logs_alone.refuse_twins(kind, each)
    located = []
    for name, logs in zip(environments, all_logs, strict=True):
        with blaming(name):
            if states is None:
                logs_alone.refuse_padding(logs)
            located.append(experts.locate(logs, labels, actions))
            logs_alone.refuse_broken_chains(located[-1], len(actions))
    live = logs_alone.live_states(located, len(labels), len(actions))
    estimates = logs_alone.count_dynamics(located, live, len(actions))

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
                steps = experts.locate(steps.logs, states, actions)
            start = aligned(_initial(environment, steps, states, actions), "initial", state=states)
            moves = estimate.transitions[rows][:, keep]
            endings = estimate.endings._replace(probability=estimate.endings.probability[rows])
            dynamics = checked(Dynamics(states, actions, discount, moves, endings, start))
            found[name] = Observed(dynamics, steps, estimate.notes)
    return found


def _initial(environment: Environment, steps: Steps | None, states: Labels, actions: Labels) -> Any:
    if environment.initial is not None or steps is None:
        return environment.initial
    starts = steps.pair[steps.logs.first] // len(actions)
    return np.bincount(starts, minlength=len(states)) / len(starts)


def derive_experts(
    environments: Environments, observed: Mapping[Hashable, Observed], estimator: str
) -> dict[Hashable, Expert]:
    """Each expert's measure, from whichever form its environment holds."""
    pooled: Any = sum(o.steps.counts(o.dynamics) for o in observed.values() if o.steps is not None)
    found = {}
    for name, (dynamics, steps, notes) in observed.items():
        with blaming(name):
            if steps is not None:
                expert = experts.estimated_expert(dynamics, steps, pooled, estimator)
                assert expert.evidence is not None
                found[name] = expert._replace(evidence=replace(expert.evidence, **notes))
            elif environments[name].policy is not None:
                measure = dynamics.occupation(checked_policy(dynamics, environments[name].policy))
                found[name] = Expert(measure, dynamics.end_occupation(measure))
            else:
                found[name] = experts.given_expert(dynamics, environments[name].expert)
    return found


def assemble(
    name: Hashable,
    observed: Observed,
    expert: Expert,
    features: Any,
    feature_names: Labels | None,
    cost: CostClass,
) -> Mdp:
    """Join the parts of one environment."""
    dynamics, steps, _ = observed
    if features is None:
        matrix, target = default_features(dynamics, expert.occupation, expert.end)
        names = None
    else:
        with blaming(name):
            matrix, names = checked_features(dynamics, features, feature_names)
        target = frozen_array(matrix.T @ expert.occupation.ravel())
    return Mdp(
        **{field.name: getattr(dynamics, field.name) for field in fields(Dynamics)},
        name=name,
        expert=frozen_array(expert.occupation),
        features=matrix,
        feature_names=names,
        target=target,
        cost=cost,
        evidence=expert.evidence,
        demonstrations=None if steps is None else steps.logs,
    )
