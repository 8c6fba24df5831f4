"""Checked logs as arrays, which is the form in which estimators get them."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal._utils.labels import Labels
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.state_encoding import Layout
from pycal.logs.table import MISSING, UNKNOWN
from pycal.mdp.dynamics import Dynamics, shares
from pycal.mdp.features import Features


class Steps(NamedTuple):
    """One environment's logged steps, as positions among the problem's states and actions.

    Attributes:
        logs: The steps with their labels, in order of episode and time.
        state: The position of each step's state.
        action: The position of each step's action.
        next_state: The position of the logged next state. It is -1 where none was logged, and -2
            where the label is not one of the states.
    """

    logs: Demonstrations
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray

    @classmethod
    def locate(cls, logs: Demonstrations, states: Labels, actions: Labels) -> "Steps":
        """Find the logged labels among the given states and actions.

        Raises:
            InputError: If a step has a state or an action that is not among them.
        """
        state, action = logs.state.within(states), logs.action.within(actions)
        logs.refuse(state < 0, "unknown state {}; if it is padding, remove it", logs.state)
        logs.refuse(action < 0, "unknown action {}; if it is padding, remove it", logs.action)
        return cls(logs, state, action, logs.next_state.within(states))

    def counts(self, shape: tuple[int, int], weights: np.ndarray | None = None) -> np.ndarray:
        """Count the steps by state and action.

        Args:
            shape: The numbers of states and actions, which is `Observations.shape`.
            weights: What each step counts for. The default is 1.

        Returns:
            The totals, as an array `[state, action]`.
        """
        pair = self.state * shape[1] + self.action
        return np.bincount(pair, weights, shape[0] * shape[1]).reshape(shape)

    def outcomes(self) -> np.ndarray:
        """Find where each step led.

        Returns:
            `next_state`, filled in from the following step where no gap comes between.
        """
        inferred = (self.next_state == MISSING) & self.logs.followed
        return np.where(inferred, np.roll(self.state, -1), self.next_state)


@dataclass(frozen=True, eq=False)
class Observations:
    """Everything that an estimate may depend on.

    Attributes:
        states: The labels of the states.
        actions: The labels of the actions.
        discount: The discount factor γ.
        steps: The logged steps of each environment that has any.
        predicted: The environments that have neither logs nor a given expert.
        initial: Each environment's initial distribution: the given one, or else that of the first
            states of its episodes.
        dynamics: Each environment's dynamics. Where none were given, this is empty at first, and
            holds the estimated ones by the time that an estimator is called.
        features: The user's features, for each environment that has any.
        layout: The columns and bins of the log, if the problem came from `from_logs`.
        estimated_dynamics: Whether `dynamics` were estimated from the logs.
        estimated_costs: The environments whose costs come from the logs, as none were given.
        for_horizon: Whether `discount` stands in for a finite horizon with a discount of 1.
    """

    states: Labels
    actions: Labels
    discount: float
    steps: Mapping[Hashable, Steps]
    predicted: Labels
    initial: Mapping[Hashable, np.ndarray]
    dynamics: Mapping[Hashable, Dynamics]
    features: Mapping[Hashable, Features]
    layout: Layout | None
    estimated_dynamics: bool = False
    estimated_costs: Labels = ()
    for_horizon: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and actions."""
        return len(self.states), len(self.actions)

    def counts(self) -> dict[Hashable, np.ndarray]:
        """Count the logged decisions.

        Returns:
            For each environment that has logs, how often each pair `[state, action]` was taken.
        """
        return {name: steps.counts(self.shape) for name, steps in self.steps.items()}

    def pooled_counts(self) -> np.ndarray:
        """Count the logged decisions of all environments together.

        Returns:
            How often each pair `[state, action]` was taken.
        """
        return sum(self.counts().values(), np.zeros(self.shape, int))

    def only(self, *names: Hashable) -> "Observations":
        """Return the observations of some environments, with the states and actions of all."""
        parts: dict[str, Any] = {
            part: {key: each for key, each in getattr(self, part).items() if key in names}
            for part in ("steps", "initial", "dynamics", "features")
        }
        predicted = tuple(each for each in self.predicted if each in names)
        return replace(self, predicted=predicted, **parts)

    def fingerprint(self) -> str:
        """Return a digest that changes whenever an estimator's input does.

        Problem folders store it, so what enters it must never change. Labels enter as text and
        numbers in single precision, so that writing and reading a folder leaves it the same.
        """
        digest = hashlib.sha256()
        for part in self._contents():
            if sp.issparse(part):
                arrays = [part.data.astype("<f4"), part.indices, part.indptr]
            elif isinstance(part, np.ndarray) and part.dtype != object:
                arrays = [part]
            else:
                arrays = [np.frombuffer("\0".join(map(str, part)).encode(), np.uint8)]
            for array in arrays:
                digest.update(f"{array.size}:".encode())
                digest.update(array.astype("<f4" if array.dtype.kind == "f" else "<i4").tobytes())
        return digest.hexdigest()

    def _contents(self) -> Iterator[Any]:
        yield from (["horizon" if self.for_horizon else self.discount], self.states, self.actions)
        if self.layout is not None:
            yield [cell for state in self.states for cell in self.layout.states.get(str(state), ())]
            for label, actions in sorted(self.layout.available.items()):
                yield [label, *actions]
        for name in sorted([*self.steps, *self.predicted], key=str):
            yield from ([name], shares(self.initial[name], 0.0))
            if name in self.dynamics:
                yield from (self.dynamics[name].transitions, self.dynamics[name].terminated)
            if name in self.features:
                yield self.features[name].matrix
            if name in self.steps:
                logs, state, action, next_state = self.steps[name]
                yield from (state, action, next_state, logs.first, logs.followed, logs.terminated)
                yield logs.episode.take(logs.first).cells()
                yield logs.episode_group.take(logs.first & logs.grouped).cells()
                yield logs.next_state.take(next_state == UNKNOWN).cells()
                if logs.has_costs:  # Exponents go apart, as single precision has a short range.
                    yield from (np.isnan(logs.cost), *np.frexp(np.nan_to_num(logs.cost) + 0.0))
