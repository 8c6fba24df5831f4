"""The linear model that holds near a fit, and its least-squares solutions."""

import numpy as np
import scipy.linalg

from pycal.estimation.shared_cost.design import Design
from pycal.estimation.shared_cost.soft_bellman import Decisions, Plan, Planner

# Up to so many measurements, and so many times the pairs, a dense factor is the quicker way.
_DENSE_MEASUREMENTS, _DENSE_ENTRIES = 1500, 10**6
_STEPS = 40  # of conjugate gradients otherwise; later rounds of the fit carry on from there


class Linear:
    """G, which maps changes of the weights, each in units of its size, to measurements."""

    def __init__(
        self, design: Design, planner: Planner, plan: Plan, decisions: Decisions, sizes: np.ndarray
    ) -> None:
        self._design, self._planner, self._plan = design, planner, plan
        self.decisions, self._sizes = decisions, sizes[:, None]
        count = len(decisions.environment)
        self.dense = count <= _DENSE_MEASUREMENTS and count * design.own.shape[0] <= _DENSE_ENTRIES

    def times(self, weights: np.ndarray) -> np.ndarray:
        """G · weights."""
        costs, habit = self._design.apply(self._sizes * weights)
        falls = self._planner.change(self._plan, costs)
        return -self.decisions.measure(falls + habit.reshape(falls.shape[1:]))

    def transposed(self, measurements: np.ndarray) -> np.ndarray:
        """Gᵀ · measurements."""
        costs, habits = self._pulled_back(measurements)
        return self._sizes * self._design.transposed(costs, habits.sum(axis=0))

    def improve(self, weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The changes d that minimise ‖weights + d‖² + ‖errors − G d‖², or else lower it."""
        if not len(errors):
            return -weights
        if self.dense:
            factor = scipy.linalg.cho_factor(self._covariance(), True, True, False)
            aim = errors + self.times(weights)
            return (
                self.transposed(scipy.linalg.cho_solve(factor, aim, check_finite=False)) - weights
            )
        return self._by_conjugate_gradients(self.transposed(errors) - weights)

    def _pulled_back(self, measurements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = self.decisions.measure_transposed(-measurements)
        costs = self._planner.change_transposed(self._plan, logits)
        shape = len(logits), -1, measurements.shape[1]
        return costs.reshape(shape), logits.reshape(shape)

    def _covariance(self) -> np.ndarray:
        """I + G Gᵀ. Environments do not touch, so one vector pulls back a measurement of each."""
        design, environment = self._design, self.decisions.environment
        starts = environment.searchsorted(np.arange(design.environments + 1))
        place = np.arange(len(environment)) - starts[environment]
        costs, habits = (
            each[environment, :, place].T
            for each in self._pulled_back(np.eye(place.max() + 1)[place])
        )
        cost_sizes, habit_sizes, own_sizes = design.split(self._sizes)
        shared = np.vstack(
            [cost_sizes * (design.cost.T @ costs), habit_sizes * (design.habit.T @ habits)]
        )
        covariance, own = shared.T @ shared, own_sizes[:, 0] * (design.own.T @ costs)
        for block in map(slice, starts, starts[1:]):
            covariance[block, block] += own[:, block].T @ own[:, block]
        covariance.flat[:: len(covariance) + 1] += 1 + 1e-12 * covariance.diagonal()
        return covariance

    def _by_conjugate_gradients(self, slopes: np.ndarray) -> np.ndarray:
        """Toward (I + GᵀG)⁻¹ slopes for all vectors at once, which SciPy's solver cannot do."""
        noise = np.random.default_rng(0).choice([-1.0, 1.0], (len(self.decisions.errors), 8))
        diagonal = 1 + np.square(self.transposed(noise)).mean(axis=1, keepdims=True)
        solution, direction, before = np.zeros_like(slopes), np.zeros_like(slopes), np.inf
        for _ in range(_STEPS):
            scaled = slopes / diagonal
            now = np.einsum("wb,wb->b", slopes, scaled) + 1e-300
            direction = scaled + now / before * direction
            bent = direction + self.transposed(self.times(direction))
            length, before = now / (np.einsum("wb,wb->b", direction, bent) + 1e-300), now
            solution += length * direction
            slopes = slopes - length * bent
        return solution
