"""Weighing models against each other and against the plain counts, on held-out decisions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from pycal.estimation.shared_cost.fitting import log_loss
from pycal.mdp.dynamics import shares

_STRENGTHS = (*np.geomspace(1e4, 1e-2, 19), 1e-9)
_CHOICES: dict[str, Any] = {
    "own_after": _STRENGTHS,
    "pooled_after": _STRENGTHS,
    "trust": np.linspace(1, 0, 11),
}
_LEAST = 1e-6  # A held-out decision counts as at least this probable.
_LEAST_GAIN = 3.0  # A setting must gain this much log-loss, as a smaller gain is mostly noise.
_STACKING_STEPS = 30  # Stopping this early keeps the weights near equal where the logs say little.
_TEMPERATURE = 10  # A model starts with 1/e of the weight for each so much log-loss that it trails.
_EXCEPTION_ODDS = 1e-3  # These are the prior odds that an environment is an exception in a state.
_EXCEPTION_STRENGTH = 2.0  # In such a state, the model weighs as much as this many visits.
_USUAL_STRENGTH = 100.0  # At a column's other values, it weighs as much as this many.
_NEGLIGIBLE = 1e-5  # A smaller probability becomes 0, unless the action was logged there.


def stacking_weights(predictions: Sequence[np.ndarray], held_out: np.ndarray) -> np.ndarray:
    """Return the mixture of models that best predicts held-out counts, by the EM algorithm."""
    seen = held_out > 0
    chances = np.array([each[seen] for each in predictions]).clip(_LEAST)
    losses = -np.log(chances) @ held_out[seen]
    weights = np.exp((losses.min() - losses) / _TEMPERATURE) + 1e-3
    for _ in range(_STACKING_STEPS):
        weights = shares(weights * (chances / (weights @ chances) @ held_out[seen]), weights)
    return weights


class Cells(NamedTuple):
    """What is known in some cells, each of which is one state in one environment.

    Attributes:
        counts: The environment's own counts `[cell, action]`.
        fitted: The model's policy for that environment.
        pooled_counts: The counts of all environments in the same state.
        mean_fitted: The model's mean policy in that state, weighted by those counts.
    """

    counts: np.ndarray
    fitted: np.ndarray
    pooled_counts: np.ndarray
    mean_fitted: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, fitted: np.ndarray) -> "Cells":
        """Make all cells from arrays `[environment, state, action]`, which keep that shape."""
        mean = shares(((counts.sum(axis=2, keepdims=True) + 1e-9) * fitted).sum(axis=0), 0.0)
        return cls(*np.broadcast_arrays(counts, fitted, counts.sum(axis=0), mean))


class Blend(NamedTuple):
    """The Dirichlet shrinkage that leads from a model and the counts to the estimate.

    Attributes:
        trust: The weight of an environment's fitted policy, against one policy for all.
        pooled_after: After so many visits of a state, the pooled counts weigh as much as the fit.
        own_after: After so many, an environment's own counts weigh as much as all else.
    """

    trust: float = 1.0
    pooled_after: float = _STRENGTHS[0]
    own_after: float = _STRENGTHS[0]

    def expected(self, cells: Cells) -> np.ndarray:
        """Return the policy that is expected before an environment's own counts are added."""
        pooled = shares(cells.pooled_counts + self.pooled_after * cells.mean_fitted, 0.0)
        return self.trust * cells.fitted + (1 - self.trust) * pooled

    def usual(self, cells: Cells) -> np.ndarray:
        """Return the policy in cells that are no exception."""
        return shares(cells.counts + self.own_after * self.expected(cells), 0.0)

    def policies(self, cells: Cells) -> np.ndarray:
        """Return the estimate in each cell.

        A spike-and-slab prior lets a cell follow its own counts where they contradict the model
        beyond doubt. Otherwise one environment's clear habit would be averaged away.
        """
        expected, slab = self.expected(cells), min(self.own_after, _EXCEPTION_STRENGTH)
        exception = _exception(cells.counts, expected, self.own_after)
        own = shares(cells.counts + slab * expected, 0.0)
        return _restrained((1 - exception) * self.usual(cells) + exception * own, cells.counts)


def with_exceptions(policies: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Tilt the policies toward an environment's clear habit at one value of a state column.

    With several columns, such a habit is spread over many states that each show too little of it.
    `codes` gives each state's value in the column.
    """

    def by_value(cells: np.ndarray) -> np.ndarray:
        totals = np.zeros((codes.max() + 1, len(cells), cells.shape[2]))
        np.add.at(totals, codes, cells.swapaxes(0, 1))
        return totals.swapaxes(0, 1)

    logged = by_value(counts)
    expected = shares(by_value(counts.sum(axis=2, keepdims=True) * policies), 1.0).clip(1e-12)
    own = shares(logged + _EXCEPTION_STRENGTH * expected, 0.0)
    exception = _exception(logged, shares(expected, 0.0), _USUAL_STRENGTH)[:, codes]
    tilted = shares(policies * (own / expected)[:, codes], 0.0)
    return (1 - exception) * policies + exception * tilted


def _exception(counts: np.ndarray, expected: np.ndarray, strength: float) -> np.ndarray:
    """Return the probability that counts come from a wide prior, and not from the expected one."""
    wide = shares(expected + 0.5 * shares(expected > 0, 0.0), 0.0)
    evidence = _log_evidence(counts, min(strength, _EXCEPTION_STRENGTH) * wide)
    evidence -= _log_evidence(counts, strength * expected)
    return expit(evidence + np.log(_EXCEPTION_ODDS))[..., None]


def best_blend(counts: np.ndarray, held_out: np.ndarray, fitted: np.ndarray) -> Blend:
    """Find the blend that best predicts held-out decisions, by coordinate descent from two starts.

    Args:
        counts: All counts `[environment, state, action]`.
        held_out: The counts of each fold.
        fitted: For each fold, the model's policies when it is fitted to the other counts.
    """
    tested = held_out.any(axis=3)
    folds = [Cells.of(counts - held, own) for held, own in zip(held_out, fitted, strict=True)]
    cells = Cells(*(np.array(part)[tested] for part in zip(*folds, strict=True)))
    answers, losses = held_out[tested], dict[Blend, float]()

    def loss(blend: Blend) -> float:
        if blend not in losses:  # The loss is rounded so that, of equals, the first wins.
            changes = sum(a != b for a, b in zip(blend, Blend(), strict=True))
            held_out_loss = log_loss(answers, blend.usual(cells), _LEAST)
            losses[blend] = round(held_out_loss + _LEAST_GAIN * changes, 6)
        return losses[blend]

    found = []
    for blend in (Blend(), Blend(trust=0)):
        for _ in range(2):
            for name, values in _CHOICES.items():
                blend = min((blend._replace(**{name: float(each)}) for each in values), key=loss)
        found.append(blend)
    return min(found, key=loss)


def _log_evidence(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the log-probability of each cell's decisions under a Dirichlet prior."""
    prior = prior.clip(1e-300)
    total = gammaln(prior.sum(axis=-1)) - gammaln((counts + prior).sum(axis=-1))
    return total + (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)


def _restrained(policies: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where a state was logged n times, give the actions never taken there at most 3/n together."""
    taken, visits = counts > 0, counts.sum(axis=-1, keepdims=True)
    policies = shares(np.where(taken | (policies >= _NEGLIGIBLE), policies, 0), 0.0)
    invented = (policies * ~taken).sum(axis=-1, keepdims=True)
    allowed = np.minimum(invented, 3 / np.maximum(visits, 1))
    return shares(policies * ~taken, 0.0) * allowed + shares(policies * taken, 0.0) * (1 - allowed)
