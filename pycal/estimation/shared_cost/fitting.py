"""The most probable weights, and the sizes of the parts under which the logs are most likely.

Each round is one Gauss–Newton step on the weights. Beside the real logs it fits made-up ones, drawn
from the model with the present sizes. A part that the real logs use more than those do grows, and
one that they use less shrinks. That is MacKay's rule for the marginal likelihood, with its traces
estimated by the draws, so it needs no dense matrix.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr

from pycal.estimation.shared_cost.design import Design
from pycal.estimation.shared_cost.gauss_newton import Linear
from pycal.estimation.shared_cost.soft_bellman import Decisions, Plan, Planner

# These were tuned on the trials of benchmarks/held_out.py, with other seeds than it reports.
FIRST_ROUNDS, LATER_ROUNDS, REFIT_ROUNDS = 10, 8, 3
_FIRST_SIZE, _SIZES, _GROWTH = 0.3, (1e-4, 100), 3  # of a part: at first, at all, and in a round
_INERTIA = 0.02  # degrees of freedom; a part about which the logs say less keeps its size
_DRAWS, _DRAWS_IF_LARGE = 24, 3
_MANY_SLIPS = 0.01, 0.2  # the least and the most of the second start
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
        """The weights, the sizes and the share of slips.

        A fit with few slips explains them away as soft preferences, and one with many can explain
        a rare action away as slips. So the first rounds try both, and the better start goes on.
        """
        part, sizes = self.design.part, np.full(len(self.design.parts), _FIRST_SIZE)
        plan, starts = self.planner.plan(np.zeros(counts.shape)), []
        for slips in dict.fromkeys([float(_SLIPS[0]), self._most_slips(counts)]):
            fit, twins = Fit(np.zeros(len(part)), sizes, slips, plan, plan.policy), None
            for _ in range(FIRST_ROUNDS):
                fit, twins, freedom = self._round(fit, twins, counts)
            fit = fit._replace(slips=self._likeliest_slips(fit, counts))
            starts.append((self.log_loss(fit, counts) + freedom, fit, twins))  # Akaike's criterion
        _, fit, twins = min(starts, key=lambda start: start[0])
        for _ in range(LATER_ROUNDS):
            fit, twins, _ = self._round(fit, twins, counts)
            fit = fit._replace(slips=self._likeliest_slips(fit, counts))
        return self.refit(fit, counts)

    def _round(
        self, fit: Fit, twins: np.ndarray | None, counts: np.ndarray
    ) -> tuple[Fit, np.ndarray, float]:
        """The next fit, the weights for the made-up logs, and the fit's degrees of freedom."""
        linear, units = self._linear(fit, counts), fit.sizes[self.design.part, None]
        rng, draws = np.random.default_rng(0), _DRAWS if linear.dense else _DRAWS_IF_LARGE
        truth = rng.standard_normal((len(units), draws))
        noise = rng.standard_normal((len(linear.decisions.errors), draws))
        first, twins = twins is None, np.zeros_like(truth) if twins is None else twins
        errors = np.hstack([linear.decisions.errors, linear.times(truth - twins / units) + noise])
        changes = units * linear.improve(np.column_stack([fit.weights, twins]) / units, errors)
        fit, share = self._step(fit, counts, changes[:, 0])
        twins = twins + share * changes[:, 1:]
        real, usual = (
            np.bincount(self.design.part, np.square(each / units).mean(axis=1))
            for each in (fit.weights[:, None], twins)
        )
        growth = np.sqrt((real + _INERTIA) / (usual + _INERTIA)).clip(1 / _GROWTH, _GROWTH)
        self._tick()
        sizes = fit.sizes if first else (fit.sizes * growth).clip(*_SIZES)
        return fit._replace(sizes=sizes), twins, float(usual.sum())

    def refit(self, fit: Fit, counts: np.ndarray) -> Fit:
        """The weights for other counts, with the same sizes and share of slips."""
        units = fit.sizes[self.design.part, None]
        for _ in range(REFIT_ROUNDS):
            linear = self._linear(fit, counts)
            change = linear.improve(fit.weights[:, None] / units, linear.decisions.errors)
            fit, _ = self._step(fit, counts, (units * change)[:, 0])
            self._tick()
        return fit

    def _linear(self, fit: Fit, counts: np.ndarray) -> Linear:
        decisions = Decisions(counts, fit.aimed, fit.slips, self.planner.uniform)
        return Linear(self.design, self.planner, fit.plan, decisions, fit.sizes[self.design.part])

    def _step(self, fit: Fit, counts: np.ndarray, change: np.ndarray) -> tuple[Fit, float]:
        """As much of a change of the weights as makes the fit more probable, and that share."""
        before = self._loss(fit, counts)
        for share in 0.4 ** np.arange(8):
            trial = self.at(fit, fit.weights + share * change)
            if self._loss(trial, counts) <= before:
                return trial, share
        return fit, 0.0

    def _loss(self, fit: Fit, counts: np.ndarray) -> float:
        prior = np.square(fit.weights / fit.sizes[self.design.part]).sum() / 2
        return self.log_loss(fit, counts) + float(prior)

    def _most_slips(self, counts: np.ndarray) -> float:
        """The largest of `_MANY_SLIPS` under which no pair is logged far too seldom, or none."""
        pooled = counts.sum(axis=0)
        by_chance = pooled.sum(axis=1, keepdims=True) * self.planner.uniform
        for share in np.geomspace(*_MANY_SLIPS, 20)[::-1]:
            if pdtr(pooled, share * by_chance).min() > 0.01 / pooled.size:
                return float(share)
        return float(_SLIPS[0])

    def _likeliest_slips(self, fit: Fit, counts: np.ndarray) -> float:
        seen = counts > 0
        aimed, uniform = fit.aimed[seen], np.broadcast_to(self.planner.uniform, seen.shape)[seen]
        losses = [log_loss(counts[seen], (1 - each) * aimed + each * uniform) for each in _SLIPS]
        return float(_SLIPS[np.argmin(losses)])


def log_loss(counts: np.ndarray, chances: np.ndarray, least: float = 1e-300) -> float:
    """−Σ counts · log chances, with the chances taken as at least so large."""
    seen = counts > 0
    return float(-counts[seen] @ np.log(np.maximum(chances[seen], least)))
