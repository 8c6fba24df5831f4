"""Doubly robust off-policy evaluation in one environment, cross-fitted by episode.

A policy's expected cost in the estimated model is too low if the policy was found on the same logs.
So each logged step corrects that figure, for the policy that was found without the step. The
correction is the step's residual: its cost and the value of its outcome, less what the model
expects. It counts by the policy's visits to the pair, over the number of times that the pair was
logged. To first order, that estimates the costs and the dynamics again from the held-out steps.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from pycal.data import Problem
from pycal.estimation.observations import Steps
from pycal.studies.savings.intervals import CostEstimate


class Cost(NamedTuple):
    """A policy's cost per step, and the share of its decisions that the logs hardly show."""

    estimate: CostEstimate
    unlogged: float


class _Residuals(NamedTuple):
    """What one policy's values say about the logged steps, with a row for each period."""

    values: np.ndarray
    of_cost: np.ndarray
    of_outcome: np.ndarray
    of_action: np.ndarray


class Evaluator:
    """Estimates the costs per step of policies in one environment.

    Args:
        problem: The problem, estimated from all the logs.
        name: The environment.
        steps: Its logged steps, with any outcomes that were inferred.
        unit: The number of each step's episode or group.
        units: How many episodes or groups all environments have.
        known: How many steps show the cost and the outcome of each pair `[state, action]`.
    """

    def __init__(
        self,
        problem: Problem,
        name: Hashable,
        steps: Steps,
        unit: np.ndarray,
        units: int,
        known: np.ndarray,
    ) -> None:
        self._mdp = mdp = problem.mdps[name]
        self._steps, self._unit, self._units = steps, unit, units
        self._shape, logs = (mdp.periods or 1, *known.shape), steps.logs
        self._pair = pair = steps.state * known.shape[1] + steps.action
        self._outcome = np.where(logs.terminated, -1, steps.outcomes())
        priced = ~np.isnan(logs.cost) & (name in problem.observations.estimated_costs)
        followed = (logs.terminated | (self._outcome >= 0)) & (not problem.observations.dynamics)
        starts = logs.first & (problem.environments[name].initial is None)
        self._costs, self._outcomes = _Means(pair, priced, unit), _Means(pair, followed, unit)
        self._actions = _Means(steps.state, np.ones(len(unit), bool), unit)
        self._starts = _Means(0 * unit, starts, unit)
        self._per_step = 1 / mdp.occupation(mdp.expert_policy).sum()

        self._thin = (known == 0).ravel()
        self._thin[pair[self._costs.alone | self._outcomes.alone]] = True
        self._unseen, self._pair_error = self._errors_of_pairs()

    def logged(self) -> Cost:
        """Estimate the cost of what the experts really did, which their actions correct too."""
        every_step = np.ones(len(self._unit), bool)
        return self.cost([self._mdp.expert_policy], [every_step], logged=True)

    def cost(
        self, policies: Sequence[np.ndarray], scored: Sequence[np.ndarray], logged: bool = False
    ) -> Cost:
        """Estimate the mean cost of the folds' policies.

        Args:
            policies: Each fold's policy `[state, action]`.
            scored: For each fold, the steps that its policy was found without. The fold counts by
                their share of all steps.
            logged: Whether the logged actions were drawn from the policy that these estimate.
        """
        parts = [self._part(*fold, logged) for fold in zip(policies, scored, strict=True)]
        values, by_unit, visits = map(np.array, zip(*parts, strict=True))
        shares = np.mean(scored, axis=1)
        mean = shares @ visits
        # The folds' errors are correlated, as each fold's steps shape the other folds' policies.
        # So the visits on which those policies disagree count twice in the variance.
        unsteady = np.sqrt(shares @ (visits - mean) ** 2) * self._pair_error
        errors = by_unit.sum(axis=0), np.append(mean * self._unseen, unsteady)
        totals = values.sum(), *errors, mean * self._thin * self._pair_error
        estimate = CostEstimate._make(self._per_step * each for each in totals)
        return Cost(estimate, float(mean[self._thin].sum() / mean.sum()))

    def _part(
        self, policy: np.ndarray, scored: np.ndarray, logged: bool
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return a fold's part in the cost and in each unit's error, and its visits by pair."""
        found, state = self._residuals(policy), self._steps.state
        visits = self._mdp.occupation(policy).reshape(self._shape)
        of_step = visits[:, state, self._steps.action]
        start = found.values[0] @ self._mdp.initial[: self._shape[1]]
        terms = [
            (self._costs, of_step * found.of_cost),
            (self._outcomes, of_step * found.of_outcome),
            (self._starts, found.values[:1, state] - start),
        ]
        if logged:
            terms.append((self._actions, visits.sum(axis=2)[:, state] * found.of_action))
        value, errors = scored.mean() * start, np.zeros(self._units)
        for means, residuals in terms:
            corrections, spread = means.parts(residuals.sum(axis=0))
            value += corrections[scored].sum()
            errors += np.bincount(self._unit[scored], spread[scored], self._units)
        return value, errors, visits.sum(axis=0).ravel()

    def _residuals(self, policy: np.ndarray) -> _Residuals:
        mdp, periods = self._mdp, self._shape[0]
        assert mdp.costs is not None
        values = mdp.flow.under(policy).values((policy * mdp.costs).sum(axis=1))
        onward = mdp.flow.expected(values).reshape(periods, -1)[:, self._pair]
        costs, values = mdp.costs.reshape(periods, -1)[:, self._pair], values.reshape(periods, -1)
        later = values if mdp.periods is None else np.vstack([values[1:], 0 * values[0]])
        arrived = mdp.discount * np.where(self._outcome >= 0, later[:, self._outcome.clip(0)], 0)
        advantages = costs + onward - values[:, self._steps.state]
        return _Residuals(values, self._steps.logs.cost - costs, arrived - onward, advantages)

    def _errors_of_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what one large residual would add to each pair's value, and that value's error.

        A few steps seldom show a rare large bill, so their own spread is too small. Each pair is
        therefore allowed one more residual, as large as those that make up most of the variance.
        """
        found = self._residuals(self._mdp.expert_policy)
        residuals = np.where(self._costs.counted, found.of_cost[0], 0)
        squares = (residuals + np.where(self._outcomes.counted, found.of_outcome[0], 0)) ** 2
        large = squares @ (squares / (squares.sum() or 1))
        counts = np.bincount(self._pair, minlength=len(self._thin)).clip(1)
        totals = np.bincount(self._pair, squares, len(counts)) + large
        error = np.where(self._thin, np.sqrt(squares.mean()), np.sqrt(totals) / counts)
        return np.sqrt(large) / counts * ~self._thin, error


class _Means:
    """The mean of a residual in each cell, such as each pair, as a sum over the steps.

    Args:
        cell: The cell of each step.
        counted: Which steps have the residual.
        unit: The number of each step's episode or group.

    Attributes:
        alone: Which of the counted steps are in a cell that only one episode or group shows.
    """

    def __init__(self, cell: np.ndarray, counted: np.ndarray, unit: np.ndarray) -> None:
        self.counted, self._cell = counted, cell
        self._total = np.bincount(cell, counted).clip(1)[cell]
        place = np.unique(cell.astype(np.int64) * (unit.max() + 1) + unit, return_inverse=True)[1]
        self._leverage = np.bincount(place, counted)[place] / self._total
        self.alone = counted & (self._leverage == 1)

    def parts(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's part in the sum of the means, and its part in that sum's error.

        The error is corrected for an episode's leverage, which is its pull on its own mean.
        """
        used = self.counted & ~self.alone
        parts = np.where(used, residuals, 0) / self._total
        centred = parts - used * np.bincount(self._cell, parts)[self._cell] / self._total
        return parts, centred / np.sqrt(np.where(used, 1 - self._leverage, 1))
