"""How far to believe the fit, the pooled logs and an environment's own, by held-out decisions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pycal.estimation.shared_cost.fitting import log_loss
from pycal.mdp.dynamics import shares

_STRENGTHS = (*np.geomspace(1e4, 1e-2, 19), 1e-9)
_CHOICES: dict[str, Any] = {
    "own_after": _STRENGTHS,
    "pooled_after": _STRENGTHS,
    "trust": np.linspace(1, 0, 11),
}
_LEAST = 1e-6  # a held-out decision counts as at least so probable


class Fold(NamedTuple):
    """Counts to learn from, the policies that were fitted to them, and counts to predict."""

    training: np.ndarray
    fitted: np.ndarray
    held_out: np.ndarray


class Blend(NamedTuple):
    """The way from fitted policies and counts `[environment, state, action]` to the estimate.

    Attributes:
        trust: The weight of an environment's fitted policy, against one policy for all.
        pooled_after: After so many visits of a state, the pooled counts weigh as much as the fit.
        own_after: After so many, an environment's own counts weigh as much as all else.
    """

    trust: float = 1.0
    pooled_after: float = _STRENGTHS[0]
    own_after: float = _STRENGTHS[0]

    def policies(self, counts: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """For each environment. One without counts is a new one."""
        mean = shares(((counts.sum(axis=2, keepdims=True) + 1e-9) * fitted).sum(axis=0), 0.0)
        pooled = shares(counts.sum(axis=0) + self.pooled_after * mean, 0.0)
        expected = self.trust * fitted + (1 - self.trust) * pooled
        return shares(counts + self.own_after * expected, 0.0)

    def loss(self, folds: Sequence[Fold]) -> float:
        """The log-loss of the held-out decisions."""
        return sum(log_loss(f.held_out, self.policies(f.training, f.fitted), _LEAST) for f in folds)


def best_blend(folds: Sequence[Fold]) -> Blend:
    """One setting at a time, from trusting the fit and from pooling. Of equals, the first wins."""
    found = []
    for blend in (Blend(), Blend(trust=0)):
        for _ in range(2):
            for name, values in _CHOICES.items():
                others = [blend._replace(**{name: float(value)}) for value in values]
                blend = min(others, key=lambda each: round(each.loss(folds), 6))
        found.append(blend)
    return min(found, key=lambda each: each.loss(folds))
