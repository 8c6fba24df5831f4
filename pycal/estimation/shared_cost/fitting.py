"""The most probable weights, and the prior scales under which the logs are most likely.

Each round is one Gauss–Newton step on the weights. Beside the real logs it fits Monte Carlo probes,
which are logs drawn from the model with the present scales. The scale of a basis group grows if the
real logs use the group more than the probes do, and shrinks if they use it less. That is MacKay's
rule for the marginal likelihood, with its traces estimated by the probes, so it needs no dense
matrix.
"""

from collections.abc import Callable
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
_SETTLED = 1e-3  # Rounds end once one moves the policies by so many nats per degree of freedom.
_FIRST_SCALE, _SCALE_RANGE = 0.3, (1e-4, 100)
_GROWTH = 3  # In one round, a prior scale changes by at most this factor.
_MISFIT_GROWTH = 10  # In one step, Pearson's χ² grows by at most this factor.
_INERTIA = 0.02  # A group with fewer degrees of freedom than this keeps its scale.
_DRAWS, _DRAWS_IF_LARGE = 24, 2
_HIGH_LAPSE_RATES = 0.01, 0.2  # The second start has a lapse rate in this range.
_LAPSE_RATES = np.append(1e-7, np.geomspace(1e-4, 0.5, 60))


class Parameters(NamedTuple):
    """The weights, and what follows from them.

    Attributes:
        scales: The prior scale of each basis group.
        lapse_rate: λ, which is the share of decisions that are made at random.
        intended: The policies `[environment, state, action]` without lapses.
        probes: The weights `[weight, probe]` that fit the probes, in prior scales.
        freedom: The effective number of weights, which is 0 until the scales have changed.
    """

    weights: np.ndarray
    scales: np.ndarray
    lapse_rate: float
    plan: Plan
    intended: np.ndarray
    probes: np.ndarray | None = None
    freedom: float = 0.0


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
            fit = Parameters(np.zeros(len(group)), scales, lapse_rate, plan, plan.policy)
            fit = self._repeat(self._round, fit, counts, "first round", _FIRST_ROUNDS)
            starts.append(self._with_likeliest_lapse_rate(fit, counts))
        fit = min(starts, key=lambda each: self.log_loss(each, counts) + each.freedom)  # Akaike
        fit = self._repeat(self._later_round, fit, counts, "later round", _LATER_ROUNDS)
        return self.refit(fit, counts)

    def refit(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        """Fit the weights to other counts, with the same prior scales and lapse rate."""
        return self._repeat(self._weights_only, fit, counts, "step", _REFIT_ROUNDS)

    def _repeat(
        self, advance: Callable, fit: Parameters, counts: np.ndarray, noun: str, most: int
    ) -> Parameters:
        """Take one round, and more until the policies settle or the time is up."""
        visits = counts.sum(axis=2, keepdims=True)
        for _ in counting(noun, range(most)):
            before, fit = fit, advance(fit, counts)
            roots = np.sqrt(self.chances(fit)) - np.sqrt(self.chances(before))
            moved = 2 * np.vdot(visits * roots, roots)  # This is about the KL divergence.
            if moved < _SETTLED * before.freedom or out_of_time():
                break
        return fit

    def _round(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        """Improve the weights and the probes, and then the prior scales unless it is too early."""
        linear, units = self._linear(fit, counts), fit.scales[self.design.group, None]
        rng, draws = np.random.default_rng(0), _DRAWS if linear.dense else _DRAWS_IF_LARGE
        truth = rng.choice([-1.0, 1.0], (len(units), draws))
        noise = rng.standard_normal((len(linear.measured.errors), draws))
        probes = np.zeros_like(truth) if fit.probes is None else fit.probes
        errors = np.hstack([linear.measured.errors, linear.times(truth - probes) + noise])
        changes = linear.improve(np.hstack([fit.weights[:, None] / units, probes]), errors)
        fit = self._step(fit, counts, units[:, 0] * changes[:, 0])
        # The probes' model is linear, so they take their whole change even if the weights cannot.
        # If they lagged, a scale that had shrunk would seem too large again, and shrink to nothing.
        probes = probes + changes[:, 1:]
        if fit.probes is None:
            return fit._replace(probes=probes)
        real, usual = (
            np.bincount(self.design.group, np.square(each).mean(axis=1))
            for each in (fit.weights[:, None] / units, probes)
        )
        growth = np.sqrt((real + _INERTIA) / (usual + _INERTIA)).clip(1 / _GROWTH, _GROWTH)
        scales = (fit.scales * growth).clip(*_SCALE_RANGE)
        return fit._replace(scales=scales, probes=probes, freedom=float(usual.sum()))

    def _later_round(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        return self._with_likeliest_lapse_rate(self._round(fit, counts), counts)

    def _weights_only(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        linear, units = self._linear(fit, counts), fit.scales[self.design.group, None]
        change = linear.improve(fit.weights[:, None] / units, linear.measured.errors)
        return self._step(fit, counts, (units * change)[:, 0])

    def _linear(self, fit: Parameters, counts: np.ndarray) -> Linear:
        measured = Measurements(counts, fit.intended, fit.lapse_rate, self.planner.uniform)
        return Linear(self.design, self.planner, fit.plan, measured, fit.scales[self.design.group])

    def _step(self, fit: Parameters, counts: np.ndarray, change: np.ndarray) -> Parameters:
        """Take as much of a change as makes the fit more probable, without raising χ² by much.

        A step can lower the log-loss and yet make a few logged decisions all but impossible. They
        then count as lapses, which have no gradient, so later steps would not win them back.
        """
        before, allowed = self._loss(fit, counts), _MISFIT_GROWTH * self._misfit(fit, counts)
        for share in 0.4 ** np.arange(8):
            trial = self.at(fit, fit.weights + share * change)
            if self._loss(trial, counts) <= before and self._misfit(trial, counts) <= allowed:
                return trial
        return fit

    def _misfit(self, fit: Parameters, counts: np.ndarray) -> float:
        """Return Pearson's χ², plus 1 for each logged pair so that it is never near 0."""
        seen, expected = counts > 0, counts.sum(axis=2, keepdims=True) * self.chances(fit)
        return float(counts[seen] @ (counts[seen] / expected[seen] - 1) + seen.sum())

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

    def _with_likeliest_lapse_rate(self, fit: Parameters, counts: np.ndarray) -> Parameters:
        seen = counts > 0
        logged, intended = counts[seen], fit.intended[seen]
        lapsed = np.broadcast_to(self.planner.uniform, seen.shape)[seen] - intended
        likelihoods = [logged @ np.log(intended + each * lapsed) for each in _LAPSE_RATES]
        return fit._replace(lapse_rate=float(_LAPSE_RATES[np.argmax(likelihoods)]))


def log_loss(counts: np.ndarray, chances: np.ndarray, least: float = 1e-300) -> float:
    """Return −Σ counts · log chances, where a chance counts as at least `least`."""
    seen = counts > 0
    return float(-counts[seen] @ np.log(np.maximum(chances[seen], least)))
