"""Checked dynamics of one environment."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import Shared, frozen_array, frozen_matrix
from pycal._utils.labels import Labels, aligned, as_index
from pycal.errors import InputError
from pycal.mdp.improper import improper_state
from pycal.mdp.linear_system import FlowSystem

Pair = tuple[Hashable, Hashable]

ROUNDING = 1.001e-3
"""How far from 1 probabilities may sum, before they are renormalised."""

UNVISITED = 1e-12
"""Discounted visits at or below this are none."""

_NOISE = 1e-12  # a probability so little below 0, such as 1 − 0.9 − 0.1, is 0
_TIE = 1e-11  # two action values this close, relatively, are equal
_LONGEST = 1e9  # the most expected steps of an episode at a discount of 1

END = "end"
"""The label of an ending that has none of its own."""


class Endings(NamedTuple):
    """Terminated transitions, by the state in which the episode ends, such as a goal or a hole.

    The model treats all endings alike. Their labels only serve as goals in evaluation.

    Attributes:
        labels: One for each column of `probability`.
        probability: A sparse matrix whose row `s * A + a` belongs to the pair.
    """

    labels: Labels
    probability: sp.csr_array


@dataclass(frozen=True, eq=False)
class Dynamics(Shared):
    """Row `s * A + a` of `transitions` and `endings` sums to 1, or to 0 if it is unavailable."""

    states: Labels = field(repr=False)
    actions: Labels = field(repr=False)
    discount: float
    transitions: sp.csr_array = field(repr=False)
    endings: Endings = field(repr=False)
    initial: np.ndarray = field(repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and actions."""
        return len(self.states), len(self.actions)

    @cached_property
    def terminated(self) -> np.ndarray:
        """The probability `[state, action]` that the episode ends there."""
        return frozen_array(self.endings.probability.sum(axis=1).reshape(self.shape))

    @cached_property
    def available(self) -> np.ndarray:
        """Whether the pair `[state, action]` can be chosen."""
        mask = (np.diff(self.transitions.indptr).reshape(self.shape) > 0) | (self.terminated > 0)
        mask.flags.writeable = False
        return mask

    @cached_property
    def pairs(self) -> list[Pair]:
        """The labels of the available pairs, by state and then by action."""
        return [(self.states[s], self.actions[a]) for s, a in np.argwhere(self.available).tolist()]

    @cached_property
    def choices(self) -> dict[Hashable, list[Hashable]]:
        """For each state in which there is a decision, the available actions."""
        return {s: [a for _, a in pairs] for s, pairs in groupby(self.pairs, key=itemgetter(0))}

    @cached_property
    def inflow(self) -> dict[Hashable, dict[Pair, float]]:
        """For each of those states s, γ P(k,s) for each pair k that leads there."""
        inflow: dict[Hashable, dict[Pair, float]] = {s: {} for s in self.choices}
        for (k, s), share in self.transitions[self.available.ravel()].todok().items():
            inflow[self.states[s]][self.pairs[k]] = self.discount * float(share)
        return inflow

    def by_state(self, values: np.ndarray) -> dict[Hashable, float]:
        """An array over the states, by label."""
        return dict(zip(self.states, values.tolist(), strict=True))

    @cached_property
    def uniform(self) -> np.ndarray:
        """The policy that takes each available action equally often."""
        return frozen_array(shares(self.available, 0.0))

    @cached_property
    def flow(self) -> FlowSystem:
        """The linear system behind visits and values."""
        return FlowSystem([self.transitions], self.discount)

    @cached_property
    def horizon(self) -> float:
        """No policy has more discounted steps than this, from any state."""
        if self.discount < 1:
            return 1 / (1 - self.discount)
        _, action_values = self.plan(-1.0 * self.available)
        steps = -float(action_values.min())
        return steps * (1 + 10 * _TIE * (1 + steps))  # for the ties that planning left

    def plan(self, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A deterministic policy of least cost, and its action values, by policy iteration."""
        states, policy, choice = np.arange(len(cost)), self.uniform, None
        while True:
            values = self.flow.under(policy).values((policy * cost).sum(axis=1))
            onward = self.discount * (self.transitions @ values).reshape(cost.shape)
            action_values = np.where(self.available, cost + onward, np.inf)
            best = action_values.argmin(axis=1)
            if choice is not None:
                rounding = _TIE * (1 + np.abs(values).max())
                improves = action_values[states, best] < action_values[states, choice] - rounding
                if not improves.any():
                    return policy, action_values
                best = np.where(improves, best, choice)
            choice = best
            policy = np.eye(cost.shape[1])[choice] * self.available

    def occupation(self, policy: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The discounted visits `[state, action]` of a policy, unnormalised."""
        visits = self.flow.under(policy).visits(self.initial if start is None else start)
        return visits[:, None] * policy

    def end_occupation(self, occupation: np.ndarray) -> float:
        """The discounted time after the episode has ended."""
        return self.time_after_end * float((occupation * self.terminated).sum())

    @property
    def time_after_end(self) -> float:
        """The discounted time that follows an ending. At a discount of 1 it is not counted."""
        return self.discount / (1 - self.discount) if self.discount < 1 else 0.0

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """An array `[state, action]` with its labels."""
        return labelled(values, self.states, self.actions)

    def read_table(self, values: Any, what: str) -> np.ndarray:
        """An array or a pandas table `[state, action]` of finite numbers, in this order."""
        array = aligned(values, what, state=self.states, action=self.actions)
        self.refuse_pairs(~np.isfinite(array), array, what + " is {}", what)
        return array

    def refuse_pairs(self, bad: np.ndarray, values: np.ndarray, cause: str, part: str) -> None:
        """Raise for the first pair marked `bad`. Its value replaces the braces in `cause`."""
        if bad.any():
            state, action = divmod(int(bad.argmax()), len(self.actions))
            value = f"{values.flat[bad.argmax()]:.6g}"
            where = f"state {self.states[state]!r}, action {self.actions[action]!r}"
            raise InputError(f"{where}: {cause.format(value)}", part)

    def refuse_states(self, bad: np.ndarray, values: np.ndarray, cause: str, part: str) -> None:
        """Raise for the first state marked `bad`. Its value replaces the braces in `cause`."""
        if bad.any():
            value = f"{values[bad.argmax()]:.6g}"
            raise InputError(f"state {self.states[bad.argmax()]!r}: {cause.format(value)}", part)


def labelled(values: np.ndarray, states: Labels, actions: Labels) -> pd.DataFrame:
    """A read-only pandas table of states × actions."""
    axes = as_index(states, "state"), as_index(actions, "action")
    return pd.DataFrame(frozen_array(values), *axes, copy=False)


def shares(weights: np.ndarray, otherwise: np.ndarray | float, least: float = 0.0) -> np.ndarray:
    """Each row divided by its sum; `otherwise` where the sum does not exceed `least`."""
    total = weights.sum(axis=-1, keepdims=True)
    return np.where(total > least, weights / np.where(total > least, total, 1), otherwise)


def checked(given: Dynamics) -> Dynamics:
    """Refuse dynamics that are not probabilities, and renormalise those that were rounded."""
    endings = given.endings._replace(probability=_without_noise(given.endings.probability))
    start = np.where(given.initial < -_NOISE, given.initial, given.initial.clip(0))
    given = replace(given, transitions=_without_noise(given.transitions), endings=endings)
    matrices = {"transitions": given.transitions, "terminated": given.endings.probability}
    for part, matrix in matrices.items():
        cells = matrix.tocoo()
        wrong = ~np.isfinite(cells.data) | (cells.data < 0)
        values = np.zeros(matrix.shape[0])
        values[cells.row[wrong]] = cells.data[wrong]
        given.refuse_pairs(values != 0, values, "{} is not a probability", part)
    total = given.transitions.sum(axis=1) + given.terminated.ravel()
    off = (total > 0) & (np.abs(total - 1) > ROUNDING)
    given.refuse_pairs(off, total, "the probabilities sum to {}, not 1", "transitions")

    stuck = ~given.available.any(axis=1)
    inflow = given.transitions.sum(axis=0)
    cause = "transitions lead to it, but it has no action; give it one, or mark them terminated"
    given.refuse_states(stuck & (inflow > 0), inflow, cause, "transitions")

    wrong = ~np.isfinite(start) | (start < 0)
    given.refuse_states(wrong, start, "the initial probability is {}", "initial")
    cause = "the initial probability is {}, but it has no action"
    given.refuse_states(stuck & (start > 0), start, cause, "initial")
    if abs(start.sum() - 1) > ROUNDING:
        raise InputError(f"the initial probabilities sum to {start.sum():.6g}, not 1", "initial")

    scale = sp.diags_array(1 / np.where(total > 0, total, 1))
    dynamics = Dynamics(
        given.states,
        given.actions,
        given.discount,
        frozen_matrix(scale @ given.transitions),
        Endings(given.endings.labels, frozen_matrix(scale @ given.endings.probability)),
        frozen_array(start / start.sum()),
    )
    if dynamics.discount == 1:
        _refuse_loops(dynamics)
    return dynamics


def _refuse_loops(dynamics: Dynamics) -> None:
    goes_on = dynamics.available & (dynamics.terminated <= _NOISE)
    remedy = "Give a discount below 1, or put the period in the state"
    if (state := improper_state(dynamics.transitions, goes_on)) is not None:
        raise InputError(
            "at a discount of 1 every policy must end, but one can return to the state "
            f"{dynamics.states[state]!r} for ever. {remedy}",
            "transitions",
        )
    if not 0 < dynamics.horizon < _LONGEST:
        cause = f"at a discount of 1, an episode may last over {_LONGEST:,.0f} steps. {remedy}"
        raise InputError(cause, "transitions")


def _without_noise(matrix: sp.csr_array) -> sp.csr_array:
    if not (matrix.data < 0).any():
        return matrix
    data = np.where(matrix.data < -_NOISE, matrix.data, matrix.data.clip(0))
    return frozen_matrix(sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape))


def checked_policy(dynamics: Dynamics, given: Any) -> np.ndarray:
    """A policy as an array. Rows may be empty in states that it never reaches."""
    policy = dynamics.read_table(given, "policy")
    dynamics.refuse_pairs(policy < -_NOISE, policy, "the policy's probability is {}", "policy")
    policy = policy.clip(0)
    cause = "the policy gives {} to an unavailable action"
    dynamics.refuse_pairs((policy > 0) & ~dynamics.available, policy, cause, "policy")
    total = policy.sum(axis=1)
    policy = shares(policy, dynamics.uniform)
    off = np.abs(total - 1) > ROUNDING
    if (total == 0).any():
        off &= (total > 0) | (dynamics.occupation(policy).sum(axis=1) > UNVISITED)
    dynamics.refuse_states(off, total, "the policy's probabilities sum to {}, not 1", "policy")
    return policy
