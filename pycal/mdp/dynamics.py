"""The dynamics of one environment."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, product
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.frozen import Shared, frozen_array, frozen_matrix
from pycal._utils.labels import Labels, aligned, as_index, positions
from pycal.errors import InputError
from pycal.mdp.linear_system import FlowSystem
from pycal.mdp.periods import PeriodSystem

Pair = tuple[Hashable, Hashable]

UNVISITED = 1e-12
"""A state counts as unvisited if its discounted visits are at most this."""

_TIE = 1e-11  # Two action values count as equal if their relative difference is below this.

END = "end"
"""The label of an ending that the user has not named."""

HORIZON = "horizon"
"""The label of the ending that follows the last period."""


class Endings(NamedTuple):
    """The transitions that end an episode, by the way in which it ends, such as a goal or a hole.

    The model treats all endings alike. Their labels serve only to name goals in evaluation.

    Attributes:
        labels: The name of each ending. There is one for each column of `probability`.
        probability: A sparse matrix of the probability of each ending. With A actions, row `s * A +
            a` belongs to action `a` in state `s`.
    """

    labels: Labels
    probability: sp.csr_array


@dataclass(frozen=True, eq=False)
class Dynamics(Shared):
    """The states, actions and transition probabilities of one environment.

    A pair is a state with an action. With A actions, the pair of state `s` and action `a` has row
    `s * A + a` in each sparse matrix. Its rows in `transitions` and `endings` together sum to 1, or
    to 0 if the action is not available in that state.

    With a finite horizon, the states are `(period, state)`, period by period, and every action of
    the last period ends the episode.

    Attributes:
        states: The labels of the states, in the order of every array.
        actions: The labels of the actions, in the order of every array.
        discount: The discount factor γ.
        kernel: The transitions of one period. Without a finite horizon they are `transitions`.
        endings: The probability that each pair ends the episode, for each kind of ending.
        initial: The distribution of the first state.
        periods: The number of periods, or `None` if the horizon is not finite.
    """

    states: Labels = field(repr=False)
    actions: Labels = field(repr=False)
    discount: float
    kernel: sp.csr_array = field(repr=False)
    endings: Endings = field(repr=False)
    initial: np.ndarray = field(repr=False)
    periods: int | None = field(default=None, kw_only=True, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of states and the number of actions."""
        return len(self.states), len(self.actions)

    @property
    def transitions(self) -> sp.csr_array:
        """A sparse matrix of the probability that each pair leads to each next state.

        With a finite horizon it repeats `kernel` for each period, and is made only on first use.
        """
        return self.kernel if self.periods is None else self._repeated_kernel

    @cached_property
    def _repeated_kernel(self) -> sp.csr_array:
        return frozen_matrix(sp.kron(sp.eye_array(self.periods, k=1), self.kernel, "csr"))

    @cached_property
    def states_of_a_period(self) -> Labels:
        """The states without their periods, if they have any."""
        states: Any = self.states[: self.kernel.shape[1]]
        return states if self.periods is None else tuple(state for _, state in states)

    @property
    def nonzeros(self) -> int:
        """The number of entries in `transitions`."""
        return self.kernel.nnz * (1 if self.periods is None else self.periods - 1)

    def over_periods(self, periods: int, discount: float) -> "Dynamics":
        """Return these dynamics with a finite horizon, and with the period in the state."""
        ends, later = self.endings.probability, len(self.states) * (periods - 1)
        last = np.pad(self.kernel.sum(axis=1), (later * len(self.actions), 0))
        ends = sp.hstack([sp.vstack([ends] * periods), sp.csr_array(last[:, None])])
        endings = Endings((*self.endings.labels, HORIZON), frozen_matrix(ends))
        states = tuple(product(range(periods), self.states))
        initial = np.pad(self.initial, (0, later))
        parts = self.kernel, endings, frozen_array(initial)
        return Dynamics(states, self.actions, discount, *parts, periods=periods)

    def in_every_period(self, values: np.ndarray) -> np.ndarray:
        """Repeat an array `[state, action]` of one period for each period, if there are any."""
        return values if self.periods is None else np.tile(values, (self.periods, 1))

    @cached_property
    def terminated(self) -> np.ndarray:
        """The probability that each pair `[state, action]` ends the episode."""
        return frozen_array(self.endings.probability.sum(axis=1).reshape(self.shape))

    @cached_property
    def available(self) -> np.ndarray:
        """Whether each pair `[state, action]` can be chosen."""
        moves = np.diff(self.kernel.indptr).reshape(-1, len(self.actions)) > 0
        mask = self.in_every_period(moves) | (self.terminated > 0)
        mask.flags.writeable = False
        return mask

    @cached_property
    def pairs(self) -> list[Pair]:
        """The labels of the available pairs, in order of state and then of action."""
        return [(self.states[s], self.actions[a]) for s, a in np.argwhere(self.available).tolist()]

    @cached_property
    def choices(self) -> dict[Hashable, list[Hashable]]:
        """The labels of the available actions, for each state that has any."""
        return {s: [a for _, a in pairs] for s, pairs in groupby(self.pairs, key=itemgetter(0))}

    @cached_property
    def inflow(self) -> dict[Hashable, dict[Pair, float]]:
        """For each state s in `choices`, the factor γ P(k,s) of each pair k that leads to s."""
        inflow: dict[Hashable, dict[Pair, float]] = {s: {} for s in self.choices}
        for (k, s), share in self.transitions[self.available.ravel()].todok().items():
            inflow[self.states[s]][self.pairs[k]] = self.discount * float(share)
        return inflow

    def by_state(self, values: np.ndarray) -> dict[Hashable, float]:
        """Label the entries of an array over the states.

        Args:
            values: One number for each state, in the order of `states`.

        Returns:
            A dictionary from each state's label to its number.
        """
        return dict(zip(self.states, values.tolist(), strict=True))

    @cached_property
    def uniform(self) -> np.ndarray:
        """The policy `[state, action]` that takes each available action equally often."""
        return frozen_array(shares(self.available, 0.0))

    @cached_property
    def flow(self) -> FlowSystem | PeriodSystem:
        """The linear system that gives a policy's discounted visits and its values."""
        return flow_system([self])

    @cached_property
    def horizon(self) -> float:
        """An upper bound on the expected discounted steps of any policy, from any state."""
        if self.periods is not None:
            return float((self.discount ** np.arange(self.periods)).sum())
        if self.discount < 1:
            return 1 / (1 - self.discount)
        _, action_values = self.plan(-1.0 * self.available)
        steps = -float(action_values.min())
        return steps * (1 + 10 * _TIE * (1 + steps))  # The margin covers near ties in `plan`.

    def plan(self, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find a deterministic policy of least expected discounted cost.

        It uses policy iteration, or backward induction if the horizon is finite.

        Args:
            cost: The cost of each pair, as an array `[state, action]`.

        Returns:
            The policy and its action values Q, both as arrays `[state, action]`. The value of an
            unavailable action is infinite.
        """
        if isinstance(self.flow, PeriodSystem):
            return self._plan_backward(self.flow, cost)
        states = np.arange(len(cost))
        policy, choice, tried = self.uniform, None, set()
        while True:
            values = self.flow.under(policy).values((policy * cost).sum(axis=1))
            onward = self.flow.expected(values).reshape(cost.shape)
            action_values = np.where(self.available, cost + onward, np.inf)
            best = action_values.argmin(axis=1)
            if choice is not None:
                rounding = tie_tolerance(self.flow, cost, values)[states, choice]
                improves = action_values[states, best] < action_values[states, choice] - rounding
                if not improves.any() or choice.tobytes() in tried:
                    return policy, action_values
                tried.add(choice.tobytes())
                best = np.where(improves, best, choice)
            choice = best
            policy = np.eye(cost.shape[1])[choice] * self.available

    def _plan_backward(
        self, system: PeriodSystem, cost: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        policy, action_values = np.zeros((2, *system.shape))
        available, choose = self.available[: system.shape[2]], np.eye(len(self.actions))
        for period, values in system.backward_induction(cost.reshape(system.shape), policy):
            action_values[:, period] = np.where(available, values, np.inf)
            policy[:, period] = choose[action_values[:, period].argmin(axis=2)] * available
        return policy.reshape(self.shape), action_values.reshape(self.shape)

    def occupation(self, policy: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """Compute the occupation measure of a policy.

        Args:
            policy: The probabilities `[state, action]`, as an array. They are not checked.
            start: The starting mass in each state. By default it is `initial`.

        Returns:
            The expected discounted number of visits `[state, action]`. It is not normalised, so it
            sums to 1/(1 − γ) where no episode ends.
        """
        visits = self.flow.under(policy).visits(self.initial if start is None else start)
        return visits[:, None] * policy

    def end_occupation(self, occupation: np.ndarray) -> float:
        """Compute the expected discounted time that passes after the episode has ended.

        Args:
            occupation: An occupation measure `[state, action]`.

        Returns:
            The occupation of an absorbing end state. At a discount of 1 it is taken to be 0.
        """
        return self.time_after_end * float((occupation * self.terminated).sum())

    @property
    def time_after_end(self) -> float:
        """The discounted time that follows an ending. At a discount of 1 it is not counted."""
        return self.discount / (1 - self.discount) if self.discount < 1 else 0.0

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """Put the labels of the states and actions on an array.

        Args:
            values: An array `[state, action]`.

        Returns:
            A read-only pandas table with a row for each state and a column for each action.
        """
        return labelled(values, self.states, self.actions)

    def read_table(self, values: ArrayLike | pd.DataFrame, what: str) -> np.ndarray:
        """Turn a user's table of states and actions into an array.

        Args:
            values: An array `[state, action]`, which is taken by position, or a pandas table, which
                is aligned by label. Entries that a pandas table leaves out are 0. With a finite
                horizon, it may also be one table for every period, or `[period, state, action]`.
            what: The name of the values in an error message, such as `"cost"`.

        Returns:
            A read-only array `[state, action]`, in the order of `states` and `actions`.

        Raises:
            InputError: If the shape is wrong, a label is unknown, or an entry is not a finite
                number.
        """
        array = aligned(self._by_period(values, what), what, state=self.states, action=self.actions)
        self.refuse_pairs(~np.isfinite(array), array, what + " is {}", what)
        return array

    def _by_period(self, values: ArrayLike | pd.DataFrame, what: str) -> ArrayLike | pd.DataFrame:
        """Give a table a row for each `(period, state)`, unless it has them or needs none."""
        if self.periods is None:
            return values
        states, shape = self.states_of_a_period, frozen_array(values, what).shape
        by_period = self.periods, len(states), len(self.actions)
        if isinstance(values, pd.DataFrame):
            if (positions(self.states, values.index) >= 0).any():
                return values
        elif shape in (self.shape, by_period):
            return np.reshape(values, self.shape)
        elif len(shape) == 3:
            wanted = f"[period, state, action], of shape {by_period}"
            raise InputError(f"for this horizon, {what} must be {wanted}; got {shape}", what)
        return self.in_every_period(aligned(values, what, state=states, action=self.actions))

    def refuse_pairs(self, bad: np.ndarray, values: np.ndarray, cause: str, part: str) -> None:
        """Raise an error that names the first pair marked as bad, if there is one.

        Args:
            bad: Whether each pair `[state, action]` is at fault.
            values: A number for each pair, to be quoted in the message.
            cause: The message. The bad pair's number replaces `{}` in it.
            part: The name of the argument at fault.

        Raises:
            InputError: If any pair is bad.
        """
        if bad.any():
            state, action = divmod(int(bad.argmax()), len(self.actions))
            value = f"{values.flat[bad.argmax()]:.6g}"
            where = f"state {self.states[state]!r}, action {self.actions[action]!r}"
            raise InputError(f"{where}: {cause.format(value)}", part)

    def refuse_states(self, bad: np.ndarray, values: np.ndarray, cause: str, part: str) -> None:
        """Raise an error that names the first state marked as bad, if there is one.

        Args:
            bad: Whether each state is at fault.
            values: A number for each state, to be quoted in the message.
            cause: The message. The bad state's number replaces `{}` in it.
            part: The name of the argument at fault.

        Raises:
            InputError: If any state is bad.
        """
        if bad.any():
            value = f"{values[bad.argmax()]:.6g}"
            raise InputError(f"state {self.states[bad.argmax()]!r}: {cause.format(value)}", part)


def flow_system(environments: Sequence[Dynamics]) -> FlowSystem | PeriodSystem:
    """Return the linear system that gives the visits and the values in all these environments."""
    first, kernels = environments[0], [each.kernel for each in environments]
    if first.periods is None:
        several = len(kernels) > 1
        priced = any(getattr(each, "costs", None) is not None for each in environments)
        return FlowSystem(kernels, first.discount, several, may_sweep=several and not priced)
    return PeriodSystem(kernels, first.discount, first.periods)


def tie_tolerance(
    system: FlowSystem | PeriodSystem, cost: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return, for each pair, the gain over its action value that may be only rounding.

    It follows the pair's own terms, so that a large penalty elsewhere hides no real gain. An
    iterative method is accurate only in relation to the largest value.
    """
    sizes = np.abs(cost) + system.expected(np.abs(values)).reshape(cost.shape)
    noise = np.abs(values).max() if system.iterative else 1e-4 * np.median(np.abs(values))
    return _TIE * (sizes + noise)


def labelled(values: np.ndarray, states: Labels, actions: Labels) -> pd.DataFrame:
    """Return an array `[state, action]` as a read-only pandas table with these labels."""
    axes = as_index(states, "state"), as_index(actions, "action")
    return pd.DataFrame(frozen_array(values), *axes, copy=False)


def shares(weights: np.ndarray, otherwise: np.ndarray | float, least: float = 0.0) -> np.ndarray:
    """Divide each row by its sum. A row whose sum is at most `least` becomes `otherwise`."""
    total = weights.sum(axis=-1, keepdims=True)
    return np.where(total > least, weights / np.where(total > least, total, 1), otherwise)
