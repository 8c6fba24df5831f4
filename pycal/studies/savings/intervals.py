"""An estimate of a cost with its errors, and the interval that follows from them."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_LEVEL = 0.9


class CostEstimate(NamedTuple):
    """An estimate of a cost per step, with what its interval is made from.

    Attributes:
        value: The estimate.
        by_unit: What each episode or group adds to the sampling error.
        by_pair: Further independent errors, which the spread between episodes does not show.
        doubts: For each pair that the logs hardly show, by how much it may bias the estimate.
    """

    value: float
    by_unit: np.ndarray
    by_pair: np.ndarray
    doubts: np.ndarray

    def less(self, other: "CostEstimate") -> "CostEstimate":
        """Return the difference from another estimate in the same environments."""
        return CostEstimate._make(map(operator.sub, self, other))

    @classmethod
    def mean(cls, weights: np.ndarray, estimates: Sequence["CostEstimate"]) -> "CostEstimate":
        """Average over environments. They may share groups, but their pairs stay apart."""
        values, by_unit, by_pair, doubts = map(np.array, zip(*estimates, strict=True))
        apart = (weights[:, None] * each for each in (by_pair, doubts))
        return cls(float(weights @ values), weights @ by_unit, *apart)

    def interval(self) -> tuple[float, float]:
        """Return Student's 90% interval, widened by all the doubts.

        Satterthwaite's approximation gives fewer degrees of freedom where a few episodes make up
        most of the error.
        """
        freedom, sampling = 1.0, np.linalg.norm(self.by_unit)
        if sampling:
            # The fourth powers of n normal errors of one size sum to about 3/n, on this scale.
            effective = 3 / ((self.by_unit / sampling) ** 4).sum()
            freedom = max(min(effective, int(np.count_nonzero(self.by_unit))) - 1, 1)
        error = np.hypot(sampling, np.linalg.norm(self.by_pair))
        margin = stdtrit(freedom, (1 + _LEVEL) / 2) * error + np.abs(self.doubts).sum()
        return self.value - margin, self.value + margin
