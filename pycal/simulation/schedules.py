"""Step-size schedules for the stochastic method: the paper's own, and an adaptive one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pycal.errors import InputError, count, number
from pycal.simulation.gradients import Oracle, Point

_FLOOR = 10  # a log-weight stays within about this of the largest, so that it can recover
_THETA_AHEAD, _WEIGHTS_AHEAD = 10, 20  # extrapolating by this many steps damps cycling


class Step(NamedTuple):
    """An iterate, its weight in the average, and the gradients in λ and w that were seen there."""

    point: Point
    weight: float
    flow_error: np.ndarray
    excess: np.ndarray


@dataclass(frozen=True)
class Paper:
    """The paper's Algorithm 1: one sample for each gradient, and λ in the ball of radius β/√n.

    Attributes:
        iterations: The number of iterations N.
        beta: The constant β, at least 2, which sets the radius.
        step: The step size η. The default is that of Theorem 1, with which the iterates hardly
            move.
    """

    iterations: int
    beta: float = 2.0
    step: float | None = None

    def length(self, oracle: Oracle) -> int:
        """Count the iterations. `learn` calls this.

        Args:
            oracle: The source of stochastic gradients.

        Returns:
            The number of iterations.
        """
        return count("iterations", self.iterations)

    def steps(self, oracle: Oracle) -> Iterator[Step]:
        """Run the iterations. `learn` calls this.

        Args:
            oracle: The source of stochastic gradients.

        Yields:
            Each iterate, with its weight in the average.
        """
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
    """A schedule with batches and step sizes that adapt to the gradients, as in RMSProp.

    It keeps λ in the box ‖λ‖∞ ≤ 1, and gives later iterates more weight in the average.

    Attributes:
        iterations: The number of iterations. The default is 300, plus 4 for each feature of the
            occupation measure, up to 20,000.
        batch: The number of samples for each gradient. The default is the least multiple of the
            number of features that is at least 2,000.
    """

    iterations: int | None = None
    batch: int | None = None

    def length(self, oracle: Oracle) -> int:
        """Count the iterations. `learn` calls this.

        Args:
            oracle: The source of stochastic gradients.

        Returns:
            The number of iterations.
        """
        default = min(300 + 4 * oracle.occupation.size, 20_000)
        return default if self.iterations is None else count("iterations", self.iterations)

    def steps(self, oracle: Oracle) -> Iterator[Step]:
        """Run the iterations. `learn` calls this.

        Args:
            oracle: The source of stochastic gradients.

        Yields:
            Each iterate, with its weight in the average.
        """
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
    """The numbers of iterations and episodes, the episodes' length and the step of Theorem 1."""

    iterations: int
    episodes: int
    horizon: int
    step: float


def theorem_sizes(
    accuracy: float, risk: float, discount: float, features: int, costs: int, beta: float = 2.0
) -> Sizes:
    """Compute the sizes in the paper's Theorem 1, taking the constants in its O(·) as 1.

    Args:
        accuracy: The theorem's ε, in the paper's normalised units.
        risk: The probability δ of missing that accuracy.
        discount: The discount factor γ.
        features: The number of features of the occupation measure.
        costs: The number of cost features.
        beta: The constant β, at least 2, which sets the radius of λ.

    Returns:
        The number of `iterations`, the number of the expert's `episodes`, their length as
            `horizon`, and the `step` size.

    Raises:
        InputError: If an argument is out of range.
    """
    if not (0 < accuracy < 1 and 0 < risk < 1):
        raise InputError("accuracy and risk must be above 0 and below 1")
    remainder, log_risk = 1 - number("discount", discount, below=1), math.log(1 / risk)
    scale = number("beta", beta, least=2) / (remainder * accuracy)
    size = count("features", features)
    iterations = math.ceil(max(scale**2 * size * log_risk, scale * math.sqrt(size**3 * log_risk)))
    return Sizes(
        iterations,
        math.ceil(8 * math.log(4 * count("costs", costs) / risk) / accuracy**2),
        math.ceil(math.log(2 / accuracy) / remainder),
        _theorem_step(iterations, size, discount, beta),
    )


def _theorem_step(iterations: int, features: int, discount: float, beta: float) -> float:
    return (1 - discount) / (beta * math.sqrt(iterations * features))
