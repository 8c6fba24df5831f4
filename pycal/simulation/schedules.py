"""How the stochastic method steps: as in the paper, or with step sizes that adapt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pycal.errors import InputError, count, number
from pycal.simulation.gradients import Oracle, Point

_FLOOR = 10  # no logarithm of a share falls further behind, so that it can recover
_THETA_AHEAD, _WEIGHTS_AHEAD = 10, 20  # playing this many steps ahead damps the cycling of a game


class Step(NamedTuple):
    """An iterate, its weight in the average, and the gradients in λ and w that were seen there."""

    point: Point
    weight: float
    flow_error: np.ndarray
    excess: np.ndarray


@dataclass(frozen=True)
class Paper:
    """Algorithm 1 exactly: one sample for each gradient, and λ in the ball of radius β/√n.

    Attributes:
        iterations: N.
        beta: β.
        step: η; by default that of Theorem 1, with which the iterates hardly move.
    """

    iterations: int
    beta: float = 2.0
    step: float | None = None

    def length(self, oracle: Oracle) -> int:
        """The number of iterations."""
        return count("iterations", self.iterations)

    def steps(self, oracle: Oracle) -> Iterator[Step]:
        point, discount = oracle.start, oracle.task.discount
        beta, width = number("beta", self.beta, least=2), max(len(point.values), 1)
        step = _theorem_step(self.length(oracle), len(point.theta), discount, beta)
        step = step if self.step is None else number("step", self.step)
        theta, weights = np.log(point.theta), np.log(point.weights)
        for _ in range(self.iterations):
            theta = theta - step * oracle.theta_gradient(point, 1, 2 * beta / (1 - discount))
            flow_error, _ = oracle.dual_gradients(point, 1)
            _, excess = oracle.dual_gradients(point, 1)  # from a draw of its own
            yield Step(point, 1.0, flow_error, excess)
            values = point.values + step * beta**2 / width * flow_error
            values /= max(1.0, float(np.linalg.norm(values)) * math.sqrt(width) / beta)
            weights = weights + step * (excess - 2)
            point = Point(softmax(theta), values, softmax(weights))


@dataclass(frozen=True)
class Adaptive:
    """Batches, λ in the box ‖λ‖∞ ≤ 1, steps scaled by the gradients seen, and a late average.

    Attributes:
        iterations: By default 300, and 4 more for each feature of the measure, up to 20,000.
        batch: Samples for each gradient. The default is a multiple of the number of features.
    """

    iterations: int | None = None
    batch: int | None = None

    def length(self, oracle: Oracle) -> int:
        """The number of iterations."""
        default = min(300 + 4 * oracle.occupation.size, 20_000)
        return default if self.iterations is None else count("iterations", self.iterations)

    def steps(self, oracle: Oracle) -> Iterator[Step]:
        point, size, total = oracle.start, oracle.occupation.size, self.length(oracle)
        batch = size * math.ceil(2000 / size) if self.batch is None else count("batch", self.batch)
        theta, weights = np.log(point.theta), np.log(point.weights)
        rates = _Rate(0.1), _Rate(0.1 * (1 - oracle.task.discount)), _Rate(0.05)
        for iteration in range(total):
            decay = 1 / (1 + 10 * iteration / total)
            slope = oracle.theta_gradient(point, batch)
            slope -= point.theta @ slope
            move = rates[0].scaled(slope, np.mean(slope**2))
            theta = theta - decay * move
            theta = (theta - theta.max()).clip(-_FLOOR - math.log(size))
            point = point._replace(theta=softmax(theta - _THETA_AHEAD * decay * move))
            flow_error, excess = oracle.dual_gradients(point, batch)
            yield Step(point, (iteration + 1.0) ** 2, flow_error, excess)
            values = point.values + decay * rates[1].scaled(flow_error, flow_error**2)
            spread = excess - point.weights @ excess
            move = rates[2].scaled(spread, np.mean(spread**2))
            weights = weights + decay * move
            weights = (weights - weights.max()).clip(-_FLOOR)
            point = Point(point.theta, values.clip(-1, 1), softmax(weights + _WEIGHTS_AHEAD * move))


class _Rate:
    """A step size divided by the root of a running mean of squared gradients."""

    def __init__(self, size: float) -> None:
        self.size, self.seen = size, 0
        self.mean: np.ndarray | float = 0.0

    def scaled(self, gradient: np.ndarray, square: np.ndarray | float) -> np.ndarray:
        self.seen += 1
        self.mean = self.mean + max(1 / self.seen, 0.01) * (square - self.mean)
        return self.size * gradient / (np.sqrt(self.mean) + 1e-12)


class Sizes(NamedTuple):
    """What Theorem 1 asks for."""

    iterations: int
    episodes: int
    horizon: int
    step: float


def theorem_sizes(
    accuracy: float, risk: float, discount: float, features: int, costs: int, beta: float = 2.0
) -> Sizes:
    """The sizes in Theorem 1, with the constants that its O(·) hides taken as 1.

    Args:
        accuracy: The theorem's ε, in the paper's normalised units.
        risk: δ, the probability of missing it.
        discount: γ.
        features: The number of features of the measure.
        costs: The number of cost features.
        beta: β.
    """
    if not (0 < accuracy < 1 and 0 < risk < 1):
        raise InputError("accuracy and risk must be above 0 and below 1")
    remainder, doubt = 1 - number("discount", discount, below=1), math.log(1 / risk)
    scale = number("beta", beta, least=2) / (remainder * accuracy)
    size = count("features", features)
    iterations = math.ceil(max(scale**2 * size * doubt, scale * math.sqrt(size**3 * doubt)))
    return Sizes(
        iterations,
        math.ceil(8 * math.log(4 * count("costs", costs) / risk) / accuracy**2),
        math.ceil(math.log(2 / accuracy) / remainder),
        _theorem_step(iterations, size, discount, beta),
    )


def _theorem_step(iterations: int, features: int, discount: float, beta: float) -> float:
    return (1 - discount) / (beta * math.sqrt(iterations * features))
