"""The linear model that holds near a fit, and its least-squares solutions."""

import numpy as np
import scipy.linalg

from pycal.estimation.shared_cost.design import Design
from pycal.estimation.shared_cost.soft_bellman import Measurements, Plan, Planner

# A dense factorisation is quicker up to so many measurements, and so many measurements × pairs.
_DENSE_MEASUREMENTS, _DENSE_ENTRIES = 1500, 10**6
# Conjugate gradients stop after so many steps, and later rounds carry on from there. Stopping early
# also keeps a change short, and so nearer to where the linear model holds.
_STEPS = 10


class Linear:
    """The matrix G, which maps changes of the weights, in prior scales, to measurements."""

    def __init__(
        self,
        design: Design,
        planner: Planner,
        plan: Plan,
        measured: Measurements,
        scales: np.ndarray,
    ) -> None:
        self._design, self._planner, self._plan = design, planner, plan
        self.measured, self._scales = measured, scales[:, None]
        count = len(measured.environment)
        self.dense = count <= _DENSE_MEASUREMENTS and count * design.own.shape[0] <= _DENSE_ENTRIES

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Return G · weights."""
        costs, bias = self._design.apply(self._scales * weights)
        falls = self._planner.change(self._plan, costs)
        return -self.measured.measure(falls + bias.reshape(falls.shape[1:]))

    def transposed(self, measurements: np.ndarray) -> np.ndarray:
        """Return Gᵀ · measurements."""
        costs, biases = self._pulled_back(measurements)
        return self._scales * self._design.transposed(costs, biases.sum(axis=0))

    def improve(self, weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return changes d that minimise ‖weights + d‖² + ‖errors − G d‖², or at least lower it."""
        if not len(errors):
            return -weights
        if self.dense:
            factor = scipy.linalg.cho_factor(self._covariance(), True, True, False)
            aim = errors + self.times(weights)
            solved = scipy.linalg.cho_solve(factor, aim, check_finite=False)
            return self.transposed(solved) - weights
        return self._by_conjugate_gradients(self.transposed(errors) - weights)

    def _pulled_back(self, measurements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = self.measured.measure_transposed(-measurements)
        costs = self._planner.change_transposed(self._plan, logits)
        shape = len(logits), -1, measurements.shape[1]
        return costs.reshape(shape), logits.reshape(shape)

    def _covariance(self) -> np.ndarray:
        """Return I + G Gᵀ. Environments are independent, so one solve serves a row of each."""
        design, environment = self._design, self.measured.environment
        starts = environment.searchsorted(np.arange(design.environments + 1))
        place = np.arange(len(environment)) - starts[environment]
        costs, biases = (
            each[environment, :, place].T
            for each in self._pulled_back(np.eye(place.max() + 1)[place])
        )
        cost_scales, bias_scales, own_scales = design.split(self._scales)
        shared = np.vstack(
            [cost_scales * (design.cost_t @ costs), bias_scales * (design.bias_t @ biases)]
        )
        covariance, own = shared.T @ shared, own_scales[:, 0] * (design.own_t @ costs)
        for block in map(slice, starts, starts[1:]):
            covariance[block, block] += own[:, block].T @ own[:, block]
        covariance.flat[:: len(covariance) + 1] += 1 + 1e-12 * covariance.diagonal()
        return covariance

    def _by_conjugate_gradients(self, slopes: np.ndarray) -> np.ndarray:
        """Approximate (I + GᵀG)⁻¹ slopes for all columns at once, which SciPy cannot do."""
        noise = np.random.default_rng(0).choice([-1.0, 1.0], (len(self.measured.errors), 8))
        # The diagonal itself would scatter the many eigenvalues near 1, so its root does better.
        diagonal = np.sqrt(1 + np.square(self.transposed(noise)).mean(axis=1, keepdims=True))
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
