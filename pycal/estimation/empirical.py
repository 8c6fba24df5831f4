"""The expert's occupation measure: given, or estimated from demonstrations."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pycal.errors import InputError
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.table import MISSING, UNKNOWN
from pycal.mdp.dynamics import Dynamics, shares
from pycal.mdp.mdp import Evidence

ESTIMATORS = ("shared-cost", "frequencies", "discounted-visits")


class Expert(NamedTuple):
    """A measure `[state, action]`, the end state's occupation, and how they were estimated."""

    occupation: np.ndarray
    end: float
    evidence: Evidence | None = None
    policy: np.ndarray | None = None


class Steps(NamedTuple):
    """Demonstrations as positions in the problem's states and actions."""

    logs: Demonstrations
    pair: np.ndarray
    next_state: np.ndarray

    def counts(self, dynamics: Dynamics, weights: np.ndarray | None = None) -> np.ndarray:
        """How often each pair `[state, action]` was logged."""
        return np.bincount(self.pair, weights, dynamics.available.size).reshape(dynamics.shape)

    def outcomes(self, width: int) -> np.ndarray:
        """The logged next state or, where there is none, the state of the very next step."""
        inferred = (self.next_state == MISSING) & self.logs.followed
        return np.where(inferred, np.roll(self.pair // width, -1), self.next_state)


def given_expert(dynamics: Dynamics, given: Any) -> Expert:
    """A measure stated by the user, if it can be one."""
    measure = dynamics.read_table(given, "expert")
    noise = 1e-9 * np.abs(measure).max()  # a measure from a linear solve has entries like -1e-17
    dynamics.refuse_pairs(measure < -noise, measure, "the expert's occupation is {}", "expert")
    cause = "the expert's occupation is {}, but the action is unavailable"
    dynamics.refuse_pairs((measure > noise) & ~dynamics.available, measure, cause, "expert")
    measure = np.maximum(measure, 0) * dynamics.available

    end, ends, discount = dynamics.end_occupation(measure), dynamics.terminated, dynamics.discount
    found = (1 - discount) * measure.sum() + discount * (measure * ends).sum()  # 1 for any policy
    # Where episodes end by chance, one episode's relative mass has a standard deviation of at
    # most `spread`. Half of that is three standard errors of a mean over 36 episodes.
    spread = discount * np.sqrt((measure * ends * np.maximum(1 - ends, 0)).sum())
    if abs(found - 1) > 0.01 + spread / 2:
        cause = (
            f"has mass {measure.sum() + end:.6g}, where 1/(1 - discount) = {dynamics.horizon:.6g} "
            "is expected. If it is normalised to 1, divide it by 1 - discount"
            if discount < 1
            else f"ends {found:.6g} times, where at a discount of 1 it must end once"
        )
        raise InputError(
            f"the expert's measure {cause}. If it was counted from cut-off episodes, give the "
            "demonstrations instead, so that they are completed",
            "expert",
        )
    return Expert(measure, end)


def locate(logs: Demonstrations, states: tuple, actions: tuple) -> Steps:
    """Find the logged labels among the problem's."""
    state, action = logs.state.within(states), logs.action.within(actions)
    logs.refuse(state < 0, "unknown state {}; if it is padding, remove it", logs.state)
    logs.refuse(action < 0, "unknown action {}; if it is padding, remove it", logs.action)
    return Steps(logs, state * len(actions) + action, logs.next_state.within(states))


def fit_to(steps: Steps, dynamics: Dynamics) -> Steps:
    """Check steps against given dynamics.

    A last step that can terminate, and cannot go on to its logged next state, has terminated.
    """
    logs = steps.logs
    unavailable = ~dynamics.available.ravel()[steps.pair]
    logs.refuse(unavailable, "the action {} is unavailable there", logs.action)
    can_end = dynamics.terminated.ravel()[steps.pair] > 0
    cause = "it is marked terminated, but in the transitions this pair never terminates"
    logs.refuse(logs.terminated & ~can_end, cause)
    ended = logs.terminated.copy()
    rows = np.flatnonzero(logs.last & can_end & (steps.next_state != MISSING))
    if rows.size:
        after = steps.next_state[rows]
        onward = dynamics.transitions[steps.pair[rows], np.maximum(after, 0)]
        ended[rows] |= (after == UNKNOWN) | (onward == 0)
    stuck = np.append(~dynamics.available.any(axis=1), [True, False])  # [UNKNOWN], [MISSING]
    cause = "unknown next state {}; if it is padding, remove it"
    logs.refuse(stuck[steps.next_state] & ~ended, cause, logs.next_state)
    return steps._replace(logs=replace(logs, terminated=ended))


def impossible_steps(steps: Steps, dynamics: Dynamics, refuse: bool) -> int:
    """How many steps lead where the dynamics cannot. Over a fifth are refused, if `refuse`."""
    after = steps.outcomes(len(dynamics.actions))
    known = np.flatnonzero((after >= 0) & ~steps.logs.terminated)
    impossible = np.zeros(len(after), dtype=bool)
    if len(known):
        impossible[known] = dynamics.transitions[steps.pair[known], after[known]] == 0
    if refuse and impossible.sum() > len(known) / 5:
        target = dynamics.states[after[impossible.argmax()]]
        cause = (
            f"the transitions cannot lead from here to {target!r}, and {impossible.sum():,} of "
            f"{len(known):,} steps are like that. Are labels swapped, or actions a step late?"
        )
        steps.logs.refuse(impossible, cause)
    return int(impossible.sum())


def estimated_expert(
    dynamics: Dynamics,
    steps: Steps | None,
    pooled: np.ndarray,
    policy: np.ndarray | None,
    estimator: str,
) -> Expert:
    """The measure by one of `ESTIMATORS`.

    Args:
        dynamics: The environment's.
        steps: Its logs, unless its expert is predicted.
        pooled: The counts of all environments.
        policy: What `shared-cost` found. The other estimators start from the frequencies.
        estimator: Its name.
    """
    counts = 0 * pooled if steps is None else steps.counts(dynamics)
    if policy is None:
        policy = shares(counts, shares(pooled, dynamics.uniform))
    if estimator == "discounted-visits" and steps is not None:
        logged, onward = _discounted_visits(dynamics, steps)
        completion = dynamics.occupation(policy, start=onward)
        measure = logged + completion
        end = max(dynamics.horizon - measure.sum(), 0.0) if dynamics.discount < 1 else 0.0
    else:
        measure = dynamics.occupation(policy)
        completion, end = 0 * measure, dynamics.end_occupation(measure)
    mass = dynamics.horizon if dynamics.discount < 1 else measure.sum()
    tail = float((completion.sum() + dynamics.end_occupation(completion)) / mass)
    borrowed = float(measure[counts.sum(axis=1) == 0].sum() / mass)
    episodes = 0 if steps is None else int(steps.logs.first.sum())
    evidence = Evidence(episodes, int(counts.sum()), tail, borrowed, predicted=steps is None)
    unlogged = float(measure[pooled == 0].sum() / mass)
    return Expert(measure, end, replace(evidence, unlogged_share=unlogged), policy)


def _discounted_visits(dynamics: Dynamics, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """The mean logged visits, and the mass that goes on from cut-off episodes."""
    logs = steps.logs
    first = logs.first
    cause = "the step before it is missing, and discounted-visits needs every step"
    logs.refuse(~first & (np.diff(logs.step, prepend=0) != 1), cause)
    starts = np.flatnonzero(first)
    time = np.arange(len(logs)) - np.repeat(starts, np.diff(starts, append=len(logs)))
    weight = (dynamics.discount ** np.arange(time.max() + 1) / len(starts))[time]

    cut = logs.last & ~logs.terminated
    pair, after, left = steps.pair[cut], steps.next_state[cut], weight[cut] * dynamics.discount
    known = after >= 0
    unknown = np.bincount(pair[~known], left[~known], dynamics.available.size)
    onward = np.bincount(after[known], left[known], len(dynamics.states))
    onward = onward + dynamics.transitions.T @ unknown
    return steps.counts(dynamics, weight), onward
