"""Ready-made features for the occupation measure and for the value function.

Features of the value function are any function from a batch of states to an array or a sparse
matrix `[batch, feature]` within [−1, 1].
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import frozen_matrix
from pycal.errors import InputError, count
from pycal.evaluation.episodes import RowSampler
from pycal.mdp.dynamics import shares
from pycal.simulation.task import Matrix, Policy, TableSimulator, Task, checked_batch


class OccupationFeatures(Protocol):
    """Distributions φ_i over state-action pairs, which the learned measure mixes with weights θ."""

    size: int

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw a state and an action from φ_i, for each i of `which`."""

    def policy(self, theta: np.ndarray) -> "pd.DataFrame | MixturePolicy":
        """Return the policy of the mixture with the weights θ."""


class PairFeatures:
    """Features of the occupation measure as a matrix, for a task with known dynamics.

    Args:
        task: A task with known dynamics.
        matrix: A matrix with row `s * A + a` for action a in state s, and a column for each
            feature. The columns are scaled to sum to 1. The default is one feature for each
            available pair. If episodes can end, the end state gets a feature of its own.

    Raises:
        InputError: If the dynamics are unknown, the matrix has the wrong shape, or a feature is
            negative, not finite, all 0, or positive on an unavailable pair.
    """

    def __init__(self, task: Task, matrix: Matrix | None = None) -> None:
        self._table = table = known_dynamics(task)
        pairs, available = table.mdp.available.size, table.available.ravel()
        if matrix is None:
            matrix = sp.eye_array(pairs, format="csc")[:, np.flatnonzero(available[:pairs])]
        if np.ndim(matrix) != 2 or np.shape(matrix)[0] != pairs:
            raise InputError(f"the matrix must have {pairs} rows; got the shape {np.shape(matrix)}")
        matrix = frozen_matrix(matrix)
        if len(available) > pairs:
            matrix = sp.block_diag([matrix, np.eye(table.width, 1)], format="csr")
        mass = matrix.sum(axis=0)
        if not (np.all(np.asarray(matrix.data) >= 0) and ((mass > 0) & (mass < np.inf)).all()):
            raise InputError("a feature of the measure must be finite, at least 0, and not all 0")
        if matrix[~available].sum():
            raise InputError("a feature of the measure has mass on an unavailable pair")
        self.matrix = sp.csr_array(matrix @ sp.diags_array(1 / mass))
        self.size, self._sampler = len(mass), RowSampler(self.matrix.T)

    @classmethod
    def aggregated(cls, task: Task, groups: Sequence[Hashable]) -> "PairFeatures":
        """Make one feature for each action in each group of states.

        Args:
            task: A task with known dynamics.
            groups: The label of each state's group.

        Returns:
            The features.

        Raises:
            InputError: If the dynamics are unknown, or there is not one label for each state.
        """
        mdp = known_dynamics(task).mdp
        if len(groups) != len(mdp.states):
            raise InputError(f"groups must have a label for each of the {len(mdp.states)} states")
        state, action = np.nonzero(mdp.available)
        group, _ = pd.factorize(pd.Series(list(groups)), use_na_sentinel=False)
        column, _ = pd.factorize(group[state] * len(mdp.actions) + action)
        cells = np.flatnonzero(mdp.available), column
        shape = mdp.available.size, column.max() + 1
        return cls(task, sp.csr_array((np.ones(len(state)), cells), shape))

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw state-action pairs from the features.

        Args:
            which: The index of a feature for each draw.
            rng: The source of random numbers.

        Returns:
            The states and the actions, one of each for each draw.
        """
        return np.divmod(self._sampler.draw(which, rng), self._table.width)

    def policy(self, theta: np.ndarray) -> pd.DataFrame:
        """Compute the policy of a mixture of the features.

        Args:
            theta: The weight of each feature. The weights sum to 1.

        Returns:
            The policy, as a table of states × actions.
        """
        mdp = self._table.mdp
        measure = (self.matrix @ theta)[: mdp.available.size].reshape(mdp.shape)
        return mdp.table(shares(measure, mdp.uniform))


@dataclass(frozen=True, eq=False)
class MixturePolicy:
    """A policy that draws one base policy, and follows it for a whole episode.

    Attributes:
        policies: The base policies.
        weights: The probability of each base policy.
    """

    policies: tuple[Policy, ...]
    weights: np.ndarray

    def draw(self, rng: np.random.Generator) -> Policy:
        """Draw the base policy for a new episode.

        Args:
            rng: The source of random numbers.

        Returns:
            One of `policies`.
        """
        return self.policies[rng.choice(len(self.policies), p=self.weights)]

    def act(self, which: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw an action for each of a batch of states.

        Args:
            which: For each state, the index of the base policy to follow.
            states: A batch of states.
            rng: The source of random numbers.

        Returns:
            The actions.

        Raises:
            InputError: If a base policy does not return one action for each state.
        """
        rows = [np.flatnonzero(which == i) for i in range(len(self.policies))]
        parts = [
            checked_batch("a policy", policy(states[own], rng), len(own))
            for policy, own in zip(self.policies, rows, strict=True)
            if len(own)
        ]
        return np.concatenate(parts)[np.concatenate(rows).argsort()]


class Mixture:
    """Features that are the occupation measures of base policies.

    The measures are sampled by running the policies, and are never stored.

    Args:
        task: The task whose simulator runs the policies.
        policies: Functions of `(states, rng)` that draw an action for each of a batch of states.

    Attributes:
        uniform: The `MixturePolicy` that gives all base policies the same weight.

    Raises:
        InputError: If there are no policies, or one is not a function.
    """

    def __init__(self, task: Task, policies: Sequence[Policy]) -> None:
        if not policies or not all(map(callable, policies)):
            raise InputError("a mixture needs base policies: functions of (states, rng)")
        self._task, self.size = task, len(policies)
        self.uniform = MixturePolicy(tuple(policies), np.full(self.size, 1 / self.size))

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw state-action pairs from the base policies' occupation measures.

        Each policy runs for a geometric number of steps, which samples its discounted visits.

        Args:
            which: The index of a feature for each draw.
            rng: The source of random numbers.

        Returns:
            The states and the actions, one of each for each draw.
        """
        steps = rng.geometric(1 - self._task.discount, len(which)) - 1
        order = np.argsort(-steps)
        steps, which = steps[order], which[order]
        states, stopped = self._task.initial(len(which), rng), []
        for time in range(steps[0]):
            going = int(np.count_nonzero(steps > time))
            stopped.append(states[going:])
            actions = self.uniform.act(which[:going], states[:going], rng)
            states = self._task.step(states[:going], actions, rng)
        states, back = np.concatenate([states, *reversed(stopped)]), order.argsort()
        return states[back], self.uniform.act(which, states, rng)[back]

    def policy(self, theta: np.ndarray) -> MixturePolicy:
        """Make the policy of a mixture of the features.

        Args:
            theta: The weight of each feature. The weights sum to 1.

        Returns:
            The policy that follows each base policy with that probability.
        """
        return MixturePolicy(self.uniform.policies, theta)


class Aggregation:
    """Features of the value function by state aggregation: each is 1 on one group of states.

    Args:
        group_of: A function from a batch of states to their groups, numbered 0 to `size` − 1.
        size: The number of groups.

    Raises:
        InputError: If `size` is not a positive whole number, or a group is out of range when the
            features are computed.
    """

    def __init__(self, group_of: Callable[[np.ndarray], np.ndarray], size: int) -> None:
        self._group_of, self.size = group_of, count("size", size)

    def __call__(self, states: np.ndarray) -> sp.csr_array:
        groups = checked_batch("group_of", self._group_of(states), len(states))
        whole = groups.ndim == 1 and groups.dtype.kind in "iub"
        if not whole or groups.min() < 0 or groups.max() >= self.size:
            raise InputError(f"group_of must give each state a whole number, 0 to {self.size - 1}")
        layout = np.ones(len(groups)), groups.astype(int), np.arange(len(groups) + 1)
        return sp.csr_array(layout, shape=(len(groups), self.size))


def per_state(task: Task) -> Aggregation:
    """Make one feature of the value function for each state.

    Args:
        task: A task with known dynamics.

    Returns:
        The features, which can express every value function.

    Raises:
        InputError: If the dynamics are unknown.
    """
    return Aggregation(np.asarray, len(known_dynamics(task).start))


def known_dynamics(task: Task) -> TableSimulator:
    """Return a task's table of dynamics, or raise InputError if it has only a simulator."""
    if task.table is None:
        raise InputError("this needs known dynamics; with a simulator alone, use Mixture features")
    return task.table
