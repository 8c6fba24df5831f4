"""The two estimators that only count: action frequencies, and discounted visits."""

from dataclasses import dataclass

import numpy as np

from pycal.estimation.base import ESTIMATORS, Fit, LoggedVisits
from pycal.estimation.observations import Observations, Steps
from pycal.estimation.observe import blaming
from pycal.mdp.dynamics import Dynamics, shares


@ESTIMATORS.register
@dataclass(frozen=True)
class Frequencies:
    """Behaviour cloning: each expert's policy is its own logged action frequencies.

    In a state that its own logs never show, an environment takes the frequencies of all logs
    together. In a state that no log shows, it takes each action equally often.
    """

    name = "frequencies"

    def fit(self, observations: Observations) -> Fit:
        uniform = next(iter(observations.dynamics.values())).uniform
        pooled = shares(observations.pooled_counts(), uniform)
        return Fit({name: shares(own, pooled) for name, own in observations.counts().items()})


@ESTIMATORS.register
@dataclass(frozen=True)
class DiscountedVisits(Frequencies):
    """The paper's estimator: the mean over the episodes of Σ γᵗ over each pair's visits.

    An episode that was cut off is completed with the action frequencies. Gaps are refused.
    """

    name = "discounted-visits"

    def fit(self, observations: Observations) -> Fit:
        visits = {}
        for name, steps in observations.steps.items():
            with blaming(name):
                visits[name] = _discounted_visits(observations.dynamics[name], steps)
        return super().fit(observations)._replace(logged_visits=visits)


def _discounted_visits(dynamics: Dynamics, steps: Steps) -> LoggedVisits:
    logs = steps.logs
    cause = "the step before it is missing, and discounted-visits needs every step"
    logs.refuse(~logs.first & (np.diff(logs.step, prepend=0) != 1), cause)
    starts = np.flatnonzero(logs.first)
    time = np.arange(len(logs)) - np.repeat(starts, np.diff(starts, append=len(logs)))
    weight = (dynamics.discount ** np.arange(time.max() + 1) / len(starts))[time]

    # A cut-off episode goes on in its logged next state, or else as the dynamics say.
    left = weight * dynamics.discount * (logs.last & ~logs.terminated)
    known = np.append(dynamics.available.any(axis=1), [False, False])[steps.next_state]
    remaining = np.bincount(steps.next_state[known], left[known], len(dynamics.states))
    unknown = steps.counts(dynamics.shape, left * ~known).ravel()
    remaining = remaining + dynamics.transitions.T @ unknown
    return LoggedVisits(steps.counts(dynamics.shape, weight), remaining)
