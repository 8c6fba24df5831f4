"""Each step's expected cost, estimated from the costs that were logged."""

from collections.abc import Hashable

import numpy as np

from pycal._utils.labels import text_order
from pycal._utils.words import some
from pycal.estimation.neighbours import nearest_logged_states
from pycal.estimation.observations import Observations
from pycal.estimation.transitions import PRIOR_STEPS
from pycal.logs.state_columns import state_columns


def estimate_costs(observations: Observations) -> tuple[dict[Hashable, np.ndarray], list[str]]:
    """Estimate each environment's costs by shrinking its own means toward the pooled ones.

    An environment's own costs of a pair are joined by two steps at the mean of all environments.
    A pair that no log gives a cost for is priced cautiously: see `_completed`.

    Returns:
        The costs `[state, action]` of each environment whose expert is estimated, and notes on what
        was assumed. Both are empty if no cost was logged.
    """
    if not any(steps.logs.has_costs for steps in observations.steps.values()):
        return {}, []
    shape, totals, counts = observations.shape, {}, {}
    for name, steps in observations.steps.items():
        totals[name] = steps.counts(shape, np.nan_to_num(steps.logs.cost))
        counts[name] = steps.counts(shape, ~np.isnan(steps.logs.cost))
    logged = np.sum(list(counts.values()), axis=0)
    pooled = np.sum(list(totals.values()), axis=0) / logged.clip(1)
    lenders = _lenders(observations, logged)
    costs = {}
    for name in (*observations.steps, *observations.predicted):
        own = (totals.get(name, 0) + PRIOR_STEPS * pooled) / (counts.get(name, 0) + PRIOR_STEPS)
        costs[name] = _completed(own, logged > 0, lenders)
    return costs, _notes(observations, logged)


def _lenders(observations: Observations, logged: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each action with a logged cost, the states that its other pairs borrow from."""
    order = text_order(observations.states)  # Ties are broken by position, so it must not matter.
    columns = state_columns(tuple(observations.states[s] for s in order), observations.layout)
    return {
        action: order[nearest_logged_states(columns, counts[order], order.argsort()[counts == 0])]
        for action, counts in enumerate(logged.T)
        if counts.any() and not counts.all()
    }


def _completed(means: np.ndarray, known: np.ndarray, lenders: dict[int, np.ndarray]) -> np.ndarray:
    """Price the pairs that have no logged cost, so that none of them looks like a bargain.

    Such a pair costs what its action does in the nearest states, but no less than the cheapest
    logged action of its own state. An action with no logged cost at all gets the highest cost.
    """
    guess = np.full(means.shape, means[known].max())
    for action, states in lenders.items():
        guess[~known[:, action], action] = means[states, action].mean(axis=1)
    cheapest = np.where(known.any(axis=1), means.min(axis=1, initial=np.inf, where=known), -np.inf)
    return np.where(known, means, np.maximum(guess, cheapest[:, None]))


def _notes(observations: Observations, logged: np.ndarray) -> list[str]:
    taken = observations.pooled_counts()
    notes = [
        "The cost of an action in a state is its mean in that environment's logs, shrunk toward "
        "its mean in all of them. Where no log gives one, it comes from the nearest states, and is "
        "no less than that of the state's cheapest logged action."
    ]
    if empty := int(taken.sum() - logged.sum()):
        notes.append(
            f"{empty:,} of {taken.sum():,} steps have no cost, and are left out of the means. If "
            "an empty cell means that nothing was spent, write 0 in it."
        )
    if unpriced := [observations.actions[a] for a in np.flatnonzero(~logged.any(axis=0))]:
        notes.append(
            "No log gives a cost for these actions, so they are taken to cost as much as the "
            f"dearest logged one: {some(unpriced)}."
        )
    return notes
