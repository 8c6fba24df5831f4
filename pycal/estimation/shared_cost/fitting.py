"""The most probable weights, and the prior scales under which the logs are most likely.

Each round is one Gauss–Newton step on the weights. Beside the real logs it fits Monte Carlo probes,
which are logs drawn from the model with the present scales. The scale of a basis group grows if the
real logs use the group more than the probes do, and shrinks if they use it less. That is MacKay's
rule for the marginal likelihood, with its traces estimated by the probes, so it needs no dense
matrix.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from pycal._utils.progress import counting
from pycal.estimation.shared_cost.design import Design
from pycal.estimation.shared_cost.gauss_newton import Linear
from pycal.estimation.shared_cost.soft_bellman import Measurements, Plan, Planner
from pycal.estimation.time_limit import out_of_time

# These were tuned on the trials of benchmarks/held_out.py, with other seeds than it reports.
_FIRST_ROUNDS, _LATER_ROUNDS, _REFIT_ROUNDS = 10, 8, 3
_FIRST_SCALE, _SCALE_RANGE = 0.3, (1e-4, 100)
_GROWTH = 3  # In one round, a prior scale changes by at most this factor.
_INERTIA = 0.02  # A group with fewer degrees of freedom than this keeps its scale.
_DRAWS, _DRAWS_IF_LARGE = 24, 3
_HIGH_LAPSE_RATES = 0.01, 0.2  # The second start has a lapse rate in this range.
_LAPSE_RATES = np.append(1e-7, np.geomspace(1e-4, 0.5, 60))


class Parameters(NamedTuple):
    """The weights, and what follows from them.

    Attributes:
        scales: The prior scale of each basis group.
        lapse_rate: λ, which is the share of decisions that are made at random.
        intended: The policies `[environment, state, action]` without lapses.
    """

    weights: np.ndarray
    scales: np.ndarray
    lapse_rate: float
    plan: Plan
    intended: np.ndarray


class Fitter:
    """Fits counts `[environment, state, action]`."""

    def __init__(self, design: Design, planner: Planner) -> None:
        self.design, self.planner = design, planner

    def chances(self, fit: Parameters) -> np.ndarray:
        """Return the policies, lapses included."""
        return (1 - fit.lapse_rate) * fit.intended + fit.lapse_rate * self.planner.uniform

    def log_loss(self, fit: Parameters, counts: np.ndarray) -> float:
        """Return the log-loss of the counts under a fit."""
        return log_loss(counts, self.chances(fit))

    def at(self, fit: Parameters, weights: np.ndarray) -> Parameters:
        """Return the fit with other weights."""
        costs, bias = self.design.apply(weights[:, None])
        plan = self.planner.plan(costs, fit.plan)
        intended, _ = self.planner.softmax(plan.action_values - bias.reshape(plan.policy.shape[1:]))
        return fit._replace(weights=weights, plan=plan, intended=intended)

    def fit(self, counts: np.ndarray) -> Parameters:
        """Fit the weights, the prior scales and the lapse rate.

        A low lapse rate explains lapses away as soft preferences, and a high one can explain a rare
        action away as lapses. So the first rounds try both, and the better start goes on.
        """
        group, scales = self.design.group, np.full(len(self.design.groups), _FIRST_SCALE)
        plan, starts = self.planner.plan(np.zeros(counts.shape)), []
        for lapse_rate in dict.fromkeys([float(_LAPSE_RATES[0]), self._highest_lapse_rate(counts)]):
            fit, probes = (
                Parameters(np.zeros(len(group)), scales, lapse_rate, plan, plan.policy),
                None,
            )
            for _ in _rounds(_FIRST_ROUNDS, "first round"):
                fit, probes, freedom = self._round(fit, probes, counts)
            fit = fit._replace(lapse_rate=self._likeliest_lapse_rate(fit, counts))
            starts.append((self.log_loss(fit, counts) + freedom, fit, probes))  # Akaike's criterion
        _, fit, probes = min(starts, key=lambda start: start[0])
        for _ in _rounds(_LATER_ROUNDS, "later round"):
            fit, probes, _ = self._round(fit, probes, counts)
            fit = fit._replace(lapse_rate=self._likeliest_lapse_rate(fit, counts))
        return self.refit(fit, counts)

    def _round(
        self, fit: Parameters, probes: np.ndarray | None, counts: np.ndarray
    ) -> tuple[Parameters, np.ndarray, float]:
        """Return the next fit, the weights for the probes, and the fit's degrees of freedom."""
        linear, units = self._linear(fit, counts), fit.scales[self.design.group, None]
        rng, draws = np.random.default_rng(0), _DRAWS if linear.dense else _DRAWS_IF_LARGE
        truth = rng.standard_normal((len(units), draws))
        noise = rng.standard_normal((len(linear.measured.errors), draws))
        first, probes = probes is None, np.zeros_like(truth) if probes is None else probes
        errors = np.hstack([linear.measured.errors, linear.times(truth - probes / units) + noise])
        changes = units * linear.improve(np.column_stack([fit.weights, probes]) / units, errors)
        fit, share = self._step(fit, counts, changes[:, 0])
        probes = probes + share * changes[:, 1:]
        real, usual = (
            np.bincount(self.design.group, np.square(each / units).mean(axis=1))
            for each in (fit.weights[:, None], probes)
        )
        growth = np.sqrt((real + _INERTIA) / (usual + _INERTIA)).clip(1 / _GROWTH, _GROWTH)
        scales = fit.scales if first else (fit.scales * growth).clip(*_SCALE_RANGE)
        return fit._replace(scales=scales), probes, float(usual.sum())

    def refit(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        """Fit the weights to other counts, with the same prior scales and lapse rate."""
        units = fit.scales[self.design.group, None]
        for _ in _rounds(_REFIT_ROUNDS, "step"):
            linear = self._linear(fit, counts)
            change = linear.improve(fit.weights[:, None] / units, linear.measured.errors)
            fit, _ = self._step(fit, counts, (units * change)[:, 0])
        return fit

    def _linear(self, fit: Parameters, counts: np.ndarray) -> Linear:
        measured = Measurements(counts, fit.intended, fit.lapse_rate, self.planner.uniform)
        return Linear(self.design, self.planner, fit.plan, measured, fit.scales[self.design.group])

    def _step(
        self, fit: Parameters, counts: np.ndarray, change: np.ndarray
    ) -> tuple[Parameters, float]:
        """Take as much of a change as makes the fit more probable, and return that share too."""
        before = self._loss(fit, counts)
        for share in 0.4 ** np.arange(8):
            trial = self.at(fit, fit.weights + share * change)
            if self._loss(trial, counts) <= before:
                return trial, share
        return fit, 0.0

    def _loss(self, fit: Parameters, counts: np.ndarray) -> float:
        prior = np.square(fit.weights / fit.scales[self.design.group]).sum() / 2
        return self.log_loss(fit, counts) + float(prior)

    def _highest_lapse_rate(self, counts: np.ndarray) -> float:
        """Return the highest lapse rate under which no pair is logged far too seldom."""
        pooled = counts.sum(axis=0)
        by_chance = pooled.sum(axis=1, keepdims=True) * self.planner.uniform
        for share in np.geomspace(*_HIGH_LAPSE_RATES, 20)[::-1]:
            if pdtr(pooled, share * by_chance).min() > 0.01 / pooled.size:
                return float(share)
        return float(_LAPSE_RATES[0])

    def _likeliest_lapse_rate(self, fit: Parameters, counts: np.ndarray) -> float:
        seen = counts > 0
        intended, uniform = (
            fit.intended[seen],
            np.broadcast_to(self.planner.uniform, seen.shape)[seen],
        )
        losses = [
            log_loss(counts[seen], (1 - each) * intended + each * uniform) for each in _LAPSE_RATES
        ]
        return float(_LAPSE_RATES[np.argmin(losses)])


def _rounds(count: int, noun: str) -> Iterator[int]:
    """Count off rounds as a stage. Once the time is up, only the first is taken."""
    rounds = counting(noun, range(count))
    return takewhile(lambda number: not (number and out_of_time()), rounds)


def log_loss(counts: np.ndarray, chances: np.ndarray, least: float = 1e-300) -> float:
    """Return −Σ counts · log chances, where a chance counts as at least `least`."""
    seen = counts > 0
    return float(-counts[seen] @ np.log(np.maximum(chances[seen], least)))
