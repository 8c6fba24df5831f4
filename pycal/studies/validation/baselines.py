"""The baselines of the cross-validation: smoothed behaviour cloning, and two classifiers."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np

from pycal.data import Problem
from pycal.estimation import Fit, GradientBoosting, LogisticRegression, Observations
from pycal.estimation.transitions import estimate_dynamics, possible_actions
from pycal.mdp.dynamics import shares

_GIVEN_DECISIONS = 1000  # A given expert has no logs, and counts as this many decisions.
_STRENGTHS = np.geomspace(0.5, 512, 11)  # A prior may weigh as much as so many decisions.


def fit_baselines(problem: Problem, scored: Collection[Hashable]) -> dict[str, Fit]:
    """Fit each baseline to the problem's logs. Without any logs, the classifiers are left out.

    In an environment that is not among a fit's `policies`, its `pooled_policy` applies. Own cloning
    has no pooled policy, and so is no baseline for a new environment. Only what the environments
    `scored` need is fitted.
    """
    observations = _with_dynamics(problem)
    available = next(iter(observations.dynamics.values())).available
    pooled, own = smoothed_cloning(counts_of(problem), available)
    fits = {"pooled cloning": Fit({}, pooled_policy=pooled), "own cloning": Fit(own)}
    if observations.steps:
        known = [name in observations.steps for name in scored]
        wanted = {"own": any(known), "pooled": not all(known)}
        fits["logistic regression"] = LogisticRegression().fit(observations, **wanted)
        boosted = problem.estimates.boosted if all(known) else {}
        fits["gradient boosting"] = (
            Fit(boosted) if boosted else GradientBoosting().fit(observations, **wanted)
        )
    return fits


def counts_of(problem: Problem) -> dict[Hashable, np.ndarray]:
    """Count each environment's decisions `[state, action]`, with a given expert's as expected."""
    given = {name: mdp.expert for name, mdp in problem.mdps.items() if mdp.evidence is None}
    expected = {name: _GIVEN_DECISIONS * each / each.sum() for name, each in given.items()}
    return expected | problem.observations.counts()


def smoothed_cloning(
    counts: dict[Hashable, np.ndarray], available: np.ndarray
) -> tuple[np.ndarray, dict[Hashable, np.ndarray]]:
    """Return the pooled action frequencies and each environment's own, under Dirichlet priors.

    The pooled frequencies in a state are shrunk toward those over all states, and an environment's
    own toward the pooled ones. Each prior has the strength with the least leave-one-out log-loss.
    """
    own = np.array([*counts.values()])
    total = own.sum(axis=0)
    overall = shares((total.sum(axis=0) + 0.5) * available, 0.0)
    strength = _best_strength(total, overall)
    pooled = shares(total + strength * overall, 0.0)
    own_strength = _best_strength(own, _left_out(total, overall, strength))
    return pooled, dict(zip(counts, shares(own + own_strength * pooled, 0.0), strict=True))


def _left_out(counts: np.ndarray, prior: np.ndarray, strength: float) -> np.ndarray:
    """Return each action's smoothed frequency when one decision for that action is left out."""
    others = (counts.sum(axis=-1, keepdims=True) - 1).clip(0)
    return ((counts - 1).clip(0) + strength * prior) / (others + strength)


def _best_strength(counts: np.ndarray, prior: np.ndarray) -> float:
    seen = counts > 0
    chances = (_left_out(counts, prior, strength)[seen] for strength in _STRENGTHS)
    losses = np.array([-np.log(each) @ counts[seen] for each in chances])
    return _STRENGTHS[losses.round(6).argmin()]  # The rounding makes the first of equals win.


def _with_dynamics(problem: Problem) -> Observations:
    """Return the observations with dynamics in which every possible action is available."""
    observations = problem.observations
    if observations.dynamics:
        return observations
    possible = possible_actions(observations)
    if (possible == problem.available).all():
        return replace(observations, dynamics=problem.mdps, estimated_dynamics=True)
    # An estimator that only counts rules out the actions that it has not seen. A baseline must not.
    return estimate_dynamics(observations, possible, plain_counts=False).observations
