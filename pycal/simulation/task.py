"""What the stochastic method is given: a simulator, cost features and an expert."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from pycal._utils.frozen import frozen_array
from pycal.data import Environment, Problem
from pycal.errors import InputError, number
from pycal.simulation.table import TableSimulator

Policy = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""Draws an action for each of a batch of states."""


class Simulator(Protocol):
    """A batch of states is an array whose first axis runs over the batch."""

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw first states."""

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a next state for each state and action."""


class Task:
    """One environment, known only through samples. The cost class is `simplex`.

    Args:
        simulator: A `Simulator`, or an `Environment`, which brings its own expert.
        discount: γ.
        costs: A function from a batch of states and actions to an array `[batch, feature]` within
            [−1, 1]. With an `Environment`, a matrix as for `Problem` will do, of any scale.
        demonstrations: Episodes `(states, actions)`, or `(states, actions, True)` for one that
            ended, after which nothing costs anything.
        max_tail: The largest share of discounted time that cutting episodes off may lose.

    Attributes:
        expert: The expert's discounted total of each feature, times (1 − γ) / `scale`.
        scale: What features were divided by.
        table: The simulator if its dynamics are known; otherwise `None`.
    """

    def __init__(
        self,
        simulator: Any,
        discount: float,
        costs: Any = None,
        demonstrations: Iterable[Any] | None = None,
        max_tail: float = 0.01,
    ) -> None:
        self.discount = number("discount", discount, below=1)
        if isinstance(simulator, Environment):
            simulator, costs = _as_table(simulator, discount, costs), None
        self.table = simulator if isinstance(simulator, TableSimulator) else None
        self.scale = 1.0 if self.table is None else self.table.scale
        self._simulator = simulator
        self._costs = costs if self.table is None else self.table.cost_rows
        if not (hasattr(simulator, "initial") and hasattr(simulator, "step")):
            raise InputError("a simulator needs initial(count, rng) and step(states, actions, rng)")
        if not callable(self._costs):
            raise InputError("costs must be a function of a batch of states and actions")
        if demonstrations is not None:
            self.expert = self._mean_totals(demonstrations, number("max_tail", max_tail))
        elif self.table is not None:
            self.expert = (1 - self.discount) * self.table.mdp.target / self.scale
        else:
            raise InputError("a simulator needs demonstrations")

    @classmethod
    def of(cls, problem: Problem, environment: Hashable = None) -> "Task":
        """The task of one of a problem's environments, or of its only one."""
        if environment is not None or len(problem.mdps) > 1:
            problem = problem.only(environment)
        return cls(TableSimulator(problem.first), problem.discount)

    def unnormalised(self, score: Any) -> Any:
        """A score in the user's units."""
        return score * self.scale / (1 - self.discount)

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The simulator's first states, checked."""
        return checked_batch("the simulator's initial", self._simulator.initial(count, rng), count)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The simulator's next states, checked. It gets a copy, which it may change."""
        after = np.asarray(self._simulator.step(states.copy(), actions, rng))
        if after.shape != states.shape:
            raise InputError(
                f"the simulator's step returned the shape {after.shape} for states of shape "
                f"{states.shape}; it must return one next state for each"
            )
        return after

    def costs(self, states: np.ndarray, actions: np.ndarray) -> Any:
        """The cost features `[batch, feature]`, checked."""
        width = len(self.expert) if hasattr(self, "expert") else None
        return checked_feature_batch("costs", self._costs(states, actions), len(states), width)

    def _mean_totals(self, episodes: Iterable[Any], max_tail: float) -> np.ndarray:
        totals, tails = [], []
        for place, episode in enumerate(episodes):
            try:
                states, actions, *ended = episode
                states, actions = np.asarray(states), np.asarray(actions)
                fits = len(actions) > 0 and len(states) - len(actions) in (0, 1)
            except (TypeError, ValueError):
                fits = False
            if not fits:
                form = "(states, actions), with as many states or one more"
                raise InputError(f"episode {place} must be {form}")
            weights = (1 - self.discount) * self.discount ** np.arange(len(actions))
            totals.append(weights @ self.costs(states[: len(actions)], actions))
            tails.append(0.0 if any(ended) else self.discount ** len(actions))
        if not totals:
            raise InputError("the demonstrations have no episodes")
        if np.mean(tails) > max_tail:
            raise InputError(
                f"the episodes are cut off with {np.mean(tails):.1%} of the discounted time left, "
                "which would make the expert look cheaper than it is. Log longer episodes, mark "
                "those that ended, lower the discount, or raise max_tail"
            )
        return np.mean(totals, axis=0)


def checked_batch(source: str, batch: Any, count: int) -> np.ndarray:
    """`batch` as an array with `count` rows."""
    batch = np.asarray(batch)
    if batch.shape[:1] != (count,):
        raise InputError(f"{source} returned the shape {batch.shape} for a batch of {count}")
    return batch


def checked_feature_batch(source: str, features: Any, count: int, width: int | None) -> Any:
    """An array or sparse matrix `[count, width]` within the paper's bounds of ±1."""
    features = features if sp.issparse(features) else frozen_array(features, source)
    if features.ndim != 2 or features.shape != (count, width or features.shape[1]):
        raise InputError(
            f"{source} returned the shape {features.shape} for a batch of {count}; it must be "
            f"[batch, feature]" + (f", with {width} features" if width else "")
        )
    largest = np.abs(features.data if sp.issparse(features) else features).max(initial=0)
    if not largest <= 1 + 1e-9:
        raise InputError(
            f"{source} returned a feature of size {largest:.6g}, but features must be within "
            "[-1, 1]; divide them all by the largest size that they can have"
        )
    return features


def _as_table(environment: Environment, discount: float, costs: Any) -> TableSimulator:
    if callable(costs):
        shape = Problem({"only": environment}, discount).first.shape
        costs = costs(*np.indices(shape).reshape(2, -1))
    problem = Problem({"only": environment}, discount, features=costs, cost_class="simplex")
    return TableSimulator(problem.first)
