"""What the stochastic method is given: a simulator, cost features and an expert."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.frozen import frozen_array
from pycal.data import Environment, Mdp, Problem
from pycal.errors import InputError, number
from pycal.evaluation.episodes import RowSampler

Score = TypeVar("Score", float, np.ndarray)

Policy = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""A function that draws an action for each of a batch of states."""

Matrix: TypeAlias = np.ndarray | sp.sparray
"""A dense or sparse matrix, such as a batch of features `[batch, feature]`."""

ValueFeatures = Callable[[np.ndarray], Matrix]
"""A function from a batch of states to their features for the value function, within [−1, 1]."""


class Simulator(Protocol):
    """What a simulator must provide. It works on batches.

    A batch of states is an array whose first axis runs over the batch.
    """

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw states from the initial distribution.

        Args:
            count: The number of states to draw.
            rng: The source of random numbers.

        Returns:
            A batch of states.
        """

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a next state for each state and action.

        Args:
            states: A batch of states.
            actions: An action for each state.
            rng: The source of random numbers.

        Returns:
            The next states, in the same shape as `states`.
        """


class TableSimulator:
    """A simulator of a known MDP, whose states and actions are their positions.

    If episodes can terminate, there is one more state, which stands for the end.

    Attributes:
        available: The pairs `[state, action]` that can be chosen; at the end, only action 0.
        transitions: Row `s * A + a` is the distribution of the next state after action a in s.
        start: The initial distribution.
        costs: The problem's features, divided by `scale` to be within [−1, 1].
    """

    def __init__(self, mdp: Mdp) -> None:
        self.mdp, self.width = mdp, len(mdp.actions)
        self.available, self.transitions, self.start = mdp.available, mdp.transitions, mdp.initial
        self.scale = float(abs(mdp.features).max()) or 1.0
        self.costs = mdp.features / self.scale
        if mdp.terminated.any():
            stay = np.eye(self.width, 1)
            ends = sp.csr_array(mdp.terminated.reshape(-1, 1))
            blocks = [[mdp.transitions, ends], [None, sp.csr_array(stay)]]
            self.transitions = sp.block_array(blocks, format="csr")
            self.available = np.vstack([mdp.available, stay.T > 0])
            self.start = np.append(mdp.initial, 0)
            free = sp.csr_array((self.width, self.costs.shape[1]))
            self.costs = sp.vstack([self.costs, free], format="csr")
        self._moves, self._starts = RowSampler(self.transitions), RowSampler(self.start[None])
        dense = self.costs.shape[1] <= 32  # a dense table is faster to index
        self._cost_rows = self.costs.toarray() if dense else self.costs

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._starts.draw(np.zeros(count, dtype=int), rng)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._moves.draw(states * self.width + actions, rng)

    def cost_rows(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the scaled cost features of these state-action pairs."""
        return self._cost_rows[states * self.width + actions]


class Task:
    """One environment and its expert, known through samples. The cost class is `simplex`.

    Args:
        simulator: A `Simulator`, or an `Environment`, which brings its own expert.
        discount: The discount factor γ, below 1.
        costs: The cost features, as a function from a batch of states and actions to an array
            `[batch, feature]` within [−1, 1]. With an `Environment` they may instead be a matrix of
            any scale, like the `features` of a `Problem`.
        demonstrations: The expert's episodes, each as `(states, actions)`. An episode that ended,
            after which nothing costs anything, is `(states, actions, True)`.
        max_tail: The largest share of discounted time that may be lost because episodes are cut
            off.

    Attributes:
        expert: The expert's discounted total of each feature, times (1 − γ) / `scale`.
        scale: The number that the features were divided by.
        table: The simulator if its dynamics are known, and otherwise `None`.

    Raises:
        InputError: If the simulator lacks a method, the features are out of range, or the
            demonstrations are missing, malformed or cut off too early.
    """

    def __init__(
        self,
        simulator: Simulator | Environment,
        discount: float,
        costs: Callable[[np.ndarray, np.ndarray], Matrix] | ArrayLike | Matrix | None = None,
        demonstrations: Iterable[tuple] | None = None,
        max_tail: float = 0.01,
    ) -> None:
        self.discount = number("discount", discount, below=1)
        if isinstance(simulator, Environment):
            simulator, costs = _as_table(simulator, discount, costs), None
        self.table = simulator if isinstance(simulator, TableSimulator) else None
        self.scale = 1.0 if self.table is None else self.table.scale
        self._simulator = simulator
        self._costs: Any = costs if self.table is None else self.table.cost_rows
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
        """Make the task of one of a problem's environments.

        Args:
            problem: The problem, which gives the dynamics, the features and the expert.
            environment: The environment's name. It may be left out if there is only one.

        Returns:
            A task with known dynamics.

        Raises:
            InputError: If the environment is unknown, or the discount is 1. Also if the problem has
                a horizon, a guard, or another objective than the mismatch.
        """
        if not problem.matches_experts:
            raise InputError(
                f"a Task matches an expert, so it cannot take the objective {problem.objective}"
            )
        for name, value in {"horizon": problem.periods, "guard": problem.guard}.items():
            if value is not None:
                raise InputError(f"a Task cannot take the {name} {value}; use pycal.solve")
        if environment is not None or len(problem.mdps) > 1:
            problem = problem.only(environment)
        return cls(TableSimulator(problem.first), problem.discount)

    def unnormalised(self, score: Score) -> Score:
        """Convert from the paper's normalised units to the user's.

        Args:
            score: A score or an array of scores, in normalised units.

        Returns:
            The score times `scale` / (1 − γ).
        """
        return score * self.scale / (1 - self.discount)

    def initial(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw initial states from the simulator, and check them.

        Args:
            count: The number of states to draw.
            rng: The source of random numbers.

        Returns:
            A batch of states.

        Raises:
            InputError: If the simulator returns the wrong shape.
        """
        return checked_batch("the simulator's initial", self._simulator.initial(count, rng), count)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw next states from the simulator, and check them.

        The simulator gets a copy of the states, which it may change.

        Args:
            states: A batch of states.
            actions: An action for each state.
            rng: The source of random numbers.

        Returns:
            The next states, in the same shape as `states`.

        Raises:
            InputError: If the simulator returns the wrong shape.
        """
        after = np.asarray(self._simulator.step(states.copy(), actions, rng))
        if after.shape != states.shape:
            shapes = f"{after.shape} for states of shape {states.shape}"
            raise InputError(f"the simulator's step returned the shape {shapes}; they must match")
        return after

    def costs(self, states: np.ndarray, actions: np.ndarray) -> Matrix:
        """Compute the cost features, and check them.

        Args:
            states: A batch of states.
            actions: An action for each state.

        Returns:
            The features `[batch, feature]`.

        Raises:
            InputError: If the features have the wrong shape, or are outside [−1, 1].
        """
        width = len(self.expert) if hasattr(self, "expert") else None
        return checked_feature_batch("costs", self._costs(states, actions), len(states), width)

    def _mean_totals(self, episodes: Iterable[Any], max_tail: float) -> np.ndarray:
        totals, tails = [], []
        for index, episode in enumerate(episodes):
            try:
                states, actions, *ended = episode
                states, actions = np.asarray(states), np.asarray(actions)
                fits = len(actions) > 0 and len(states) - len(actions) in (0, 1)
            except (TypeError, ValueError):
                fits = False
            if not fits:
                form = "(states, actions), with as many states or one more"
                raise InputError(f"episode {index} must be {form}")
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
    """Return `batch` as an array, after checking that it has `count` rows."""
    batch = np.asarray(batch)
    if batch.shape[:1] != (count,):
        raise InputError(f"{source} returned the shape {batch.shape} for a batch of {count}")
    return batch


def checked_feature_batch(source: str, features: Any, count: int, width: int | None) -> Any:
    """Check that features have the shape `[count, width]` and lie within the paper's ±1."""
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
    make = partial(Problem, {"only": environment}, discount, objective="mismatch")
    if callable(costs):
        costs = costs(*np.indices(make().first.shape).reshape(2, -1))
    problem = make(features=costs, cost_class="simplex")
    return TableSimulator(problem.first)
