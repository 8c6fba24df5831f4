"""Ready features for the occupation measure and for the value function.

Features of the value function are any function from a batch of states to an array or a sparse
matrix `[batch, feature]` within [−1, 1].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import frozen_matrix
from pycal.errors import InputError, count
from pycal.evaluation.episodes import RowSampler
from pycal.mdp.dynamics import shares
from pycal.simulation.table import TableSimulator
from pycal.simulation.task import Policy, Task, checked_batch


class OccupationFeatures(Protocol):
    """Distributions φ_i over pairs. The learned measure is a mixture of them, with weights θ."""

    size: int

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw a state and an action from φ_i, for each i of `which`."""

    def policy(self, theta: np.ndarray) -> Any:
        """The policy of the mixture."""


class PairFeatures:
    """Features of the measure as a matrix, for a task with known dynamics.

    Args:
        task: The task.
        matrix: With row `s * A + a` and one column a feature. Columns are scaled to sum to 1. The
            default is one feature for each available pair. The end state gets one of its own.
    """

    def __init__(self, task: Task, matrix: Any = None) -> None:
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
        if not ((matrix.data >= 0).all() and ((mass > 0) & (mass < np.inf)).all()):
            raise InputError("a feature of the measure must be finite, at least 0, and not all 0")
        if matrix[~available].sum():
            raise InputError("a feature of the measure has mass on an unavailable pair")
        self.matrix = sp.csr_array(matrix @ sp.diags_array(1 / mass))
        self.size, self._sampler = len(mass), RowSampler(self.matrix.T)

    @classmethod
    def aggregated(cls, task: Task, groups: Sequence[Any]) -> "PairFeatures":
        """One feature for each action in each group. `groups` has a label for each state."""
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
        return np.divmod(self._sampler.draw(which, rng), self._table.width)

    def policy(self, theta: np.ndarray) -> pd.DataFrame:
        """A table of states × actions."""
        mdp = self._table.mdp
        measure = (self.matrix @ theta)[: mdp.available.size].reshape(mdp.shape)
        return mdp.table(shares(measure, mdp.uniform))


@dataclass(frozen=True, eq=False)
class MixturePolicy:
    """Follows one base policy for a whole episode, drawn with the probabilities `weights`."""

    policies: tuple[Policy, ...]
    weights: np.ndarray

    def draw(self, rng: np.random.Generator) -> Policy:
        """The policy for a new episode."""
        return self.policies[rng.choice(len(self.policies), p=self.weights)]

    def act(self, which: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An action for each state, from the base policy that `which` names for it."""
        rows = [np.flatnonzero(which == i) for i in range(len(self.policies))]
        parts = [
            checked_batch("a policy", policy(states[own], rng), len(own))
            for policy, own in zip(self.policies, rows, strict=True)
            if len(own)
        ]
        return np.concatenate(parts)[np.concatenate(rows).argsort()]


class Mixture:
    """The occupation measures of base policies, sampled by running them. Nothing is stored.

    Args:
        task: The task.
        policies: Functions `(states, rng)` that draw an action for each of a batch of states.
    """

    def __init__(self, task: Task, policies: Sequence[Policy]) -> None:
        if not policies or not all(map(callable, policies)):
            raise InputError("a mixture needs base policies: functions of (states, rng)")
        self._task, self.size = task, len(policies)
        self.uniform = MixturePolicy(tuple(policies), np.full(self.size, 1 / self.size))

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The state after a geometric number of steps is a draw from the discounted visits."""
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
        return MixturePolicy(self.uniform.policies, theta)


class Aggregation:
    """Features of the value function that are 1 on one group of states each.

    Args:
        group_of: A function from a batch of states to their groups, 0 to `size` − 1.
        size: The number of groups.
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
    """One feature of the value function for each state of a task with known dynamics."""
    return Aggregation(np.asarray, len(known_dynamics(task).start))


def known_dynamics(task: Task) -> TableSimulator:
    """The table behind a task, which must have one."""
    if task.table is None:
        raise InputError("this needs known dynamics; with a simulator alone, use Mixture features")
    return task.table
