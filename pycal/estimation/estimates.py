"""The step from observations to estimates, and the value that holds its outcome."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pycal.errors import InputError
from pycal.estimation import notes
from pycal.estimation.base import Fit
from pycal.estimation.checks import impossible_steps
from pycal.estimation.choice import ChosenEstimator
from pycal.estimation.costs import estimate_costs
from pycal.estimation.empirical import Frequencies
from pycal.estimation.observations import Observations
from pycal.estimation.observe import blaming
from pycal.estimation.transitions import estimate_dynamics, possible_actions
from pycal.mdp.checks import checked_policy
from pycal.mdp.dynamics import Dynamics
from pycal.mdp.mdp import Evidence, Expert


class Estimate(NamedTuple):
    """One environment's estimated expert, and its dynamics and costs if those were estimated."""

    expert: Expert
    dynamics: Dynamics | None
    costs: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Estimates:
    """What was estimated from a problem's logs. `Problem` reuses it for as long as it fits.

    Attributes:
        environments: The estimate for each environment whose expert is not given, by its name as
            text.
        shared_cost: The cost `[state, action]` that the estimator fitted, if it fits one.
        pooled_policy: The estimator's one policy for all environments, if it fits one.
        notes: What was assumed and what was found, in plain words.
        fingerprint: The digest of the observations that it belongs to.
        estimator: The text that stands for the estimator that made it.
        settings: The digest of that estimator's settings.
        boosted: The estimator's `Fit.boosted`. Folders do not store it.
    """

    environments: Mapping[str, Estimate] = field(default_factory=dict, repr=False)
    shared_cost: np.ndarray | None = field(default=None, repr=False)
    pooled_policy: np.ndarray | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    fingerprint: str = ""
    estimator: str = ""
    settings: str = ""
    boosted: Mapping[Hashable, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def marks(self) -> tuple[str, str]:
        """The two digests, which together say what the estimates were made from."""
        return self.fingerprint, self.settings


def estimate(observations: Observations, chosen: ChosenEstimator) -> Estimates:
    """Estimate the dynamics unless they are given, and then the experts and any costs."""
    estimator = chosen.fresh()
    counts, given = observations.counts(), bool(observations.dynamics)
    pooled = observations.pooled_counts()
    said = list(notes.on_skipped_rows([steps.logs for steps in observations.steps.values()]))
    borrowed: Mapping[Hashable, int] = {}
    if not given:
        possible, plain_counts = possible_actions(observations), isinstance(estimator, Frequencies)
        available = pooled > 0 if plain_counts else possible
        observations, borrowed, assumed = estimate_dynamics(observations, available, plain_counts)
        said += [*assumed, *notes.on_unseen_actions(observations, possible)]
    fit = estimator.fit(observations) if counts else Fit({})
    if not isinstance(fit, Fit):
        raise InputError(f"the estimator {estimator.name} must return a pycal.estimation.Fit")

    costs, on_costs = estimate_costs(observations)
    said += on_costs
    found = {}
    for name in (*counts, *observations.predicted):
        if name not in fit.policies:
            raise _no_policy(estimator.name, name, counts)
        own, steps = observations.dynamics[name], observations.steps.get(name)
        with blaming(name):
            policy = _checked(own, fit, name)
        visits, remaining = fit.logged_visits.get(name, (0.0, None))
        completion = own.occupation(policy, remaining)
        measure = visits + completion
        mass = own.horizon if own.discount < 1 else measure.sum()
        end, tail = own.end_occupation(measure), 0.0
        if remaining is not None:
            end = max(mass - measure.sum(), 0.0)
            tail = float((completion.sum() + own.end_occupation(completion)) / mass)
        unseen = counts.get(name, 0 * pooled).sum(axis=1) == 0
        evidence = Evidence(
            episodes=int(steps.logs.first.sum()) if steps else 0,
            steps=len(steps.logs) if steps else 0,
            tail_share=tail,
            borrowed_share=float(measure[unseen].sum() / mass),
            estimated_dynamics=not given,
            borrowed_pairs=borrowed.get(name, 0),
            gaps=steps.logs.gaps if steps else 0,
            impossible_steps=int(impossible_steps(own, steps).sum()) if steps and given else 0,
            unlogged_share=float(measure[pooled == 0].sum() / mass),
            predicted=steps is None,
        )
        expert = Expert(measure, end, policy, evidence)
        found[str(name)] = Estimate(expert, None if given else own, costs.get(name))
    tables = fit.shared_cost, fit.pooled_policy
    said = [*fit.notes, *said]
    return Estimates(found, *tables, tuple(said), "", chosen.text, chosen.digest, fit.boosted)


def _no_policy(estimator: str, name: Hashable, logged: Collection[Hashable]) -> InputError:
    """Return the error for an environment for which a fit has no policy."""
    if name in logged:
        return InputError(f"the estimator {estimator} gave no policy for the environment {name!r}")
    cause = "no environment of this problem has logs to predict its expert from"
    if logged:
        cause = f"the estimator {estimator} predicts none. The estimator shared-cost does"
    return InputError(f"environment {name!r} has no expert, policy or demonstrations, and {cause}")


def _checked(dynamics: Dynamics, fit: Fit, name: Hashable) -> np.ndarray:
    """Check a fitted policy. One that needs no normalising keeps its last digits, as the
    fingerprints of stored studies depend on them."""
    given = dynamics.read_table(fit.policies[name], "the estimator's policy")
    normalised = checked_policy(dynamics, given)
    return given if np.abs(given - normalised).max() < 1e-14 else normalised
