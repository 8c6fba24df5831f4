"""Estimating transitions and experts from logged episodes.

`observe` checks the logs and locates them among the states and actions. `transitions` estimates
the dynamics where none are given. An `Estimator` then fits the experts' policies, and `estimates`
holds the outcome. To add an estimator, write one class and register it in `ESTIMATORS`.
"""

from pycal.estimation.base import ESTIMATORS, Estimator, Fit, LoggedVisits
from pycal.estimation.classifier import Classifier
from pycal.estimation.empirical import DiscountedVisits, Frequencies
from pycal.estimation.estimates import Estimates
from pycal.estimation.observations import Observations, Steps
from pycal.estimation.shared_cost.estimate import SharedCost
from pycal.estimation.supervised import GradientBoosting, LogisticRegression

__all__ = [
    "ESTIMATORS",
    "Classifier",
    "DiscountedVisits",
    "Estimates",
    "Estimator",
    "Fit",
    "Frequencies",
    "GradientBoosting",
    "LoggedVisits",
    "LogisticRegression",
    "Observations",
    "SharedCost",
    "Steps",
]
