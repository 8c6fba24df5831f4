"""Pessimism, which does for a deterministic rule what the guard `"well-logged"` does for a policy.

A pair that the logs hardly show is priced as if it cost as much as any step, and led to the worst
state. A rule then gains nothing from errors in what was estimated for that pair.
"""

from dataclasses import replace

import numpy as np

from pycal._utils.frozen import FrozenDict
from pycal.data import Mdp, Problem
from pycal.data.guards import WellLogged
from pycal.estimation.outcomes import known_outcomes

_MARGIN = 1e-3  # This share of the largest cost breaks ties toward what the expert does.


def thinly_logged(problem: Problem) -> np.ndarray:
    """Mark the pairs `[state, action]` that a rule must not rely on.

    There are some only if costs are minimised under `"well-logged"`. One rule serves all
    environments, so their steps are counted together.
    """
    guard, seen = problem._guard, problem.observations
    if not (isinstance(guard, WellLogged) and "cost" in problem.criterion.needs and seen.steps):
        return np.zeros(problem.available.shape, bool)
    counts = np.sum(list(known_outcomes(seen).values()), axis=0)
    return problem.available & problem.first.in_every_period(counts < guard.steps)


def with_surcharges(problem: Problem, thin: np.ndarray) -> Problem:
    """Return the problem with the pessimistic costs of the pairs that are marked as `thin`."""
    if not thin.any():
        return problem
    mdps = {
        name: mdp if mdp.evidence is None else replace(mdp, costs=_surcharged(mdp, thin))
        for name, mdp in problem.mdps.items()
    }
    return problem._with(mdps=FrozenDict(mdps))


def _surcharged(mdp: Mdp, thin: np.ndarray) -> np.ndarray:
    """Raise the costs of thin pairs until their action values under the expert are the worst."""
    assert mdp.costs is not None
    policy, periods = mdp.expert_policy, mdp.periods or 1
    values = mdp.flow.under(policy).values((policy * mdp.costs).sum(axis=1))
    onward = mdp.flow.expected(values).reshape(periods, -1)
    worst = np.full(periods, values.max())
    if mdp.periods is not None:  # Only the states of the next period can follow.
        worst = np.append(values.reshape(periods, -1).max(axis=1)[1:], 0)
    if mdp.terminated[: mdp.kernel.shape[1]].any():  # An ending is worst where steps earn.
        worst = worst.clip(0)
    loss = (mdp.discount * worst[:, None] - onward).reshape(mdp.shape)
    margin = _MARGIN * np.abs(mdp.costs).max() * (2 - policy)
    return np.where(thin, mdp.costs[mdp.available].max() + loss + margin, mdp.costs)
