"""The most probable weights, and the sizes of the parts under which the logs are most likely.

Each round is one Gauss–Newton step on the weights. Beside the real logs it fits made-up ones, drawn
from the model with the present sizes. A part that the real logs use more than those do grows, and
one that they use less shrinks. That is MacKay's rule for the marginal likelihood, with its traces
estimated by the draws, so it needs no dense matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycal.data.shared_cost.choices import Decisions, Plan, Planner
from pycal.data.shared_cost.linear import Linear
from pycal.data.shared_cost.parts import Design

# These were tuned on the trials of benchmarks/held_out.py, with other seeds than it reports.
ROUNDS, REFIT_ROUNDS = 20, 3
_FIRST_SIZE, _SIZES, _GROWTH = 0.3, (1e-4, 100), 3  # of a part: at first, at all, and in a round
_DRAWS, _DRAWS_IF_LARGE = 24, 3
# A fit with few slips explains them away as soft preferences, so the first rounds assume many.
_FIRST_SLIPS, _ROUNDS_WITH_FIRST_SLIPS = 0.2, 10
_SLIPS = np.append(1e-7, np.geomspace(1e-4, 0.5, 60))


class Fit(NamedTuple):
    """The weights, and what follows from them.

    Attributes:
        sizes: Of each part.
        slips: λ, the share of decisions that are made at random.
        aimed: The policies `[environment, state, action]` without slips.
    """

    weights: np.ndarray
    sizes: np.ndarray
    slips: float
    plan: Plan
    aimed: np.ndarray


class Fitter:
    """Fits counts `[environment, state, action]`. `tick` is called after each round."""

    def __init__(self, design: Design, planner: Planner, tick: Callable[[], object]) -> None:
        self.design, self.planner, self._tick = design, planner, tick

    def chances(self, fit: Fit) -> np.ndarray:
        """The policies with their slips."""
        return (1 - fit.slips) * fit.aimed + fit.slips * self.planner.uniform

    def log_loss(self, fit: Fit, counts: np.ndarray) -> float:
        """That of the counts under a fit."""
        return log_loss(counts, self.chances(fit))

    def at(self, fit: Fit, weights: np.ndarray) -> Fit:
        """A fit with other weights."""
        costs, habit = self.design.apply(weights[:, None])
        plan = self.planner.plan(costs, fit.plan)
        aimed, _ = self.planner.softmax(plan.action_values - habit.reshape(plan.policy.shape[1:]))
        return fit._replace(weights=weights, plan=plan, aimed=aimed)

    def fit(self, counts: np.ndarray) -> Fit:
        """The weights, the sizes and the share of slips."""
        part, sizes = self.design.part, np.full(len(self.design.parts), _FIRST_SIZE)
        plan = self.planner.plan(np.zeros(counts.shape))
        fit, twins = Fit(np.zeros(len(part)), sizes, _FIRST_SLIPS, plan, plan.policy), None
        for number in range(ROUNDS):
            linear, units = self._linear(fit, counts), fit.sizes[part, None]
            rng, draws = np.random.default_rng(0), _DRAWS if linear.dense else _DRAWS_IF_LARGE
            truth = rng.standard_normal((len(part), draws))
            twins = np.zeros_like(truth) if twins is None else twins / units
            noise = rng.standard_normal((len(linear.decisions.errors), draws))
            errors = np.hstack([linear.decisions.errors, linear.times(truth - twins) + noise])
            start = np.hstack([fit.weights[:, None] / units, twins])
            found = start + linear.improve(start, errors)
            fit, twins = self._step(fit, counts, (units * found)[:, 0]), units * found[:, 1:]
            real, usual = (
                np.bincount(part, np.square(w).mean(axis=1)) for w in np.hsplit(found, [1])
            )
            growth = (((real + 1e-12) / (usual + 1e-12)) ** 0.5).clip(1 / _GROWTH, _GROWTH)
            if number:
                fit = fit._replace(sizes=(fit.sizes * growth).clip(*_SIZES))
            if number >= _ROUNDS_WITH_FIRST_SLIPS:
                fit = fit._replace(slips=self._likeliest_slips(fit, counts))
            self._tick()
        return self.refit(fit, counts)

    def refit(self, fit: Fit, counts: np.ndarray) -> Fit:
        """The weights for other counts, with the same sizes and share of slips."""
        units = fit.sizes[self.design.part, None]
        for _ in range(REFIT_ROUNDS):
            linear = self._linear(fit, counts)
            change = linear.improve(fit.weights[:, None] / units, linear.decisions.errors)
            fit = self._step(fit, counts, fit.weights + (units * change)[:, 0])
            self._tick()
        return fit

    def _linear(self, fit: Fit, counts: np.ndarray) -> Linear:
        decisions = Decisions(counts, fit.aimed, fit.slips, self.planner.uniform)
        return Linear(self.design, self.planner, fit.plan, decisions, fit.sizes[self.design.part])

    def _step(self, fit: Fit, counts: np.ndarray, weights: np.ndarray) -> Fit:
        """Toward these weights, as far as that makes the fit more probable."""
        before = self._loss(fit, counts)
        for share in 0.4 ** np.arange(6):
            trial = self.at(fit, fit.weights + share * (weights - fit.weights))
            if self._loss(trial, counts) <= before:
                return trial
        return fit

    def _loss(self, fit: Fit, counts: np.ndarray) -> float:
        prior = np.square(fit.weights / fit.sizes[self.design.part]).sum() / 2
        return self.log_loss(fit, counts) + float(prior)

    def _likeliest_slips(self, fit: Fit, counts: np.ndarray) -> float:
        seen = counts > 0
        aimed, uniform = fit.aimed[seen], np.broadcast_to(self.planner.uniform, seen.shape)[seen]
        losses = [log_loss(counts[seen], (1 - each) * aimed + each * uniform) for each in _SLIPS]
        return float(_SLIPS[np.argmin(losses)])


def log_loss(counts: np.ndarray, chances: np.ndarray, least: float = 1e-300) -> float:
    """−Σ counts · log chances, with the chances taken as at least so large."""
    seen = counts > 0
    return float(-counts[seen] @ np.log(np.maximum(chances[seen], least)))
