"""Unbiased estimates of the gradients of the reduced Lagrangian.

L(θ, λ, w) = ⟨Φθ, Cw − T*Ψλ⟩ + ⟨ν, Ψλ⟩ − ⟨w, ρ⟩,   (T*u)(x,a) = (u(x) − γ E u(y)) / (1 − γ)
"""

from typing import NamedTuple

import numpy as np

from pycal.simulation.features import OccupationFeatures
from pycal.simulation.task import Matrix, Task, ValueFeatures, checked_batch, checked_feature_batch


class Point(NamedTuple):
    """The variables θ, λ and w of the saddle-point problem, or a gradient in each of them."""

    theta: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class Oracle:
    """The stochastic gradients of lines 8 to 15 of the paper's Algorithm 1, for a batch.

    A batch is spread evenly over the features, or over θ, from one random offset. Each draw keeps
    the paper's distribution, and a batch of one is the paper's estimator.
    """

    def __init__(
        self,
        task: Task,
        occupation: OccupationFeatures,
        value: ValueFeatures | None,
        rng: np.random.Generator,
    ) -> None:
        self.task, self.occupation, self._value, self.rng = task, occupation, value, rng
        self._width = 0  # until it is known, any number of value features is accepted
        self._width = 0 if value is None else self._features(task.initial(2, rng)).shape[1]
        sizes = occupation.size, len(task.expert)
        theta, weights = (np.full(size, 1 / size) for size in sizes)
        self.start = Point(theta, np.zeros(self._width), weights)

    def theta_gradient(self, point: Point, batch: int, offset: float = 0.0) -> np.ndarray:
        """Estimate ∇_θ L, and add `offset` to each entry."""
        size = self.occupation.size
        which, states, actions = self._draw(self.start.theta, batch)
        advantage = self.task.costs(states, actions) @ point.weights + offset
        if self._width:
            here, there = self._move(states, actions)
            discount = self.task.discount
            advantage -= (here @ point.values - discount * (there @ point.values)) / (1 - discount)
        return np.bincount(which, advantage, size) * size / batch

    def dual_gradients(self, point: Point, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """Estimate ∇_λ L and ∇_w L from the same draws."""
        _, states, actions = self._draw(point.theta, batch)
        mean, discount = np.full(batch, 1 / batch), self.task.discount
        excess = mean @ self.task.costs(states, actions) - self.task.expert
        if not self._width:
            return point.values, excess
        here, there = self._move(states, actions)
        starts = self._features(self.task.initial(batch, self.rng))
        return mean @ starts - (mean @ here - discount * (mean @ there)) / (1 - discount), excess

    def _draw(self, shares: np.ndarray, batch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        marks = (np.arange(batch) + self.rng.random()) / batch
        which = shares.cumsum().searchsorted(marks, "right").clip(max=len(shares) - 1)
        drawn = self.occupation.sample(which, self.rng)
        states, actions = (checked_batch("the features' sample", part, batch) for part in drawn)
        return which, states, actions

    def _move(self, states: np.ndarray, actions: np.ndarray) -> tuple[Matrix, Matrix]:
        return self._features(states), self._features(self.task.step(states, actions, self.rng))

    def _features(self, states: np.ndarray) -> Matrix:
        assert self._value is not None
        features = self._value(states)
        return checked_feature_batch("the value features", features, len(states), self._width)
