"""The protocol that every estimator of experts follows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pycal._utils.frozen import FrozenDict
from pycal._utils.registry import Registry
from pycal.estimation.observations import Observations


class LoggedVisits(NamedTuple):
    """The part of an occupation measure that is read off the logs, without using a policy.

    Attributes:
        visits: The mean discounted visits `[state, action]` of the logged steps.
        remaining: The discounted mass in each state where the episodes were cut off. The expert's
            policy completes the measure from there.
    """

    visits: np.ndarray
    remaining: np.ndarray


class Fit(NamedTuple):
    """What an estimator returns.

    Attributes:
        policies: Each expert's policy `[state, action]`, by environment. It must give 0 to the
            actions that are unavailable. pycal runs it through the dynamics to get the expert's
            occupation measure.
        notes: Sentences for `problem.notes` that say what the fit found.
        shared_cost: The cost `[state, action]` that the experts share, if the estimator fits one.
        pooled_policy: One policy `[state, action]` that was fitted without regard to the
            environments, if there is one. `new_environment_policy` draws on it.
        logged_visits: By environment, the part of the measure that does not come from the policy.
        boosted: The policies of `gradient-boosting`, if they were fitted on the way.
            Cross-validation then need not fit that baseline again.
    """

    policies: Mapping[Hashable, ArrayLike]
    notes: Sequence[str] = ()
    shared_cost: np.ndarray | None = None
    pooled_policy: np.ndarray | None = None
    logged_visits: Mapping[Hashable, LoggedVisits] = FrozenDict()
    boosted: Mapping[Hashable, np.ndarray] = FrozenDict()


class Estimator(Protocol):
    """An object that estimates the experts' policies from their logs.

    Pass one as `estimator=`, or register its class in `ESTIMATORS` to use it by name. If it is a
    dataclass, its fields are its settings, and they can follow the name as `:key=value`.
    """

    @property
    def name(self) -> str:
        """The name that `estimator=` takes, and that a problem folder stores."""

    def fit(self, observations: Observations) -> Fit:
        """Estimate the experts.

        Args:
            observations: The logs, and each environment's given or estimated dynamics.

        Returns:
            A policy for each environment that has logs. An estimator that can predict experts
            also returns one for each environment in `observations.predicted`.
        """


ESTIMATORS: Registry[Estimator] = Registry("estimator")
"""The estimators by name. Add your own with the class decorator `ESTIMATORS.register`."""
