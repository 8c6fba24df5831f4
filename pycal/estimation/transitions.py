"""Transitions estimated from the logs, for a problem in which none are given."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal._utils.labels import Labels, positions, text_order
from pycal.errors import InputError
from pycal.estimation import notes
from pycal.estimation.neighbours import STEPS, borrowed_outcomes
from pycal.estimation.observations import Observations, Steps
from pycal.estimation.observe import blaming, logged_labels
from pycal.estimation.outcomes import infer_outcomes
from pycal.logs.state_columns import state_columns
from pycal.logs.table import MISSING
from pycal.mdp.checks import checked
from pycal.mdp.dynamics import END, Dynamics, Endings

PRIOR_STEPS = 2  # What is borrowed weighs as much as this many steps of one's own.
MAX_ENTRIES = 200_000_000  # So many estimated transitions take about 15 GB while they are made.


class EstimatedDynamics(NamedTuple):
    """The outcome of `estimate_dynamics`.

    Attributes:
        observations: The observations with their dynamics, and with any inferred outcomes.
        borrowed_pairs: By environment, the number of pairs whose outcome its logs never show.
        notes: What was assumed, in plain words.
    """

    observations: Observations
    borrowed_pairs: dict[Hashable, int]
    notes: list[str]


def possible_actions(observations: Observations) -> np.ndarray:
    """Mark every pair `[state, action]` that the user has not ruled out."""
    available = np.ones(observations.shape, dtype=bool)
    stated = {} if observations.layout is None else observations.layout.available
    for place, state in enumerate(map(str, observations.states) if stated else ()):
        if state in stated:
            available[place] = positions(stated[state], observations.actions) >= 0
    return available


def estimate_dynamics(
    observations: Observations, available: np.ndarray, plain_counts: bool
) -> EstimatedDynamics:
    """Estimate each environment's transitions by counting, with a hierarchical Dirichlet prior.

    An environment's own counts of a pair are joined by two steps' worth of all environments'
    counts, and those by two steps' worth from the nearest states.

    Args:
        observations: The logs.
        available: The pairs `[state, action]` that need transitions.
        plain_counts: Whether to borrow only for pairs that have no counts at all.
    """
    observations, said = infer_outcomes(observations)
    size, prior = len(observations.states), 0 if plain_counts else PRIOR_STEPS
    endings = _endings(observations)
    tallies = {
        name: _tally(steps, available, endings) for name, steps in observations.steps.items()
    }
    first, *others = tallies.values()
    pooled = sum(others, first)
    said += notes.on_dead_ends(observations)
    said += notes.on_unknown_outcomes(observations, pooled.sum(axis=1).reshape(available.shape))
    thin = available.ravel() & (pooled.sum(axis=1) < (1 if plain_counts else STEPS))
    entries = len(tallies) * (pooled.nnz + STEPS * int(thin.sum()))
    if prior and entries > MAX_ENTRIES:
        raise InputError(
            f"the estimated transitions would have up to {entries:,} entries, which is past the "
            f"limit of {MAX_ENTRIES:,}, as each environment borrows the outcomes of all. Group "
            "states, actions or environments more coarsely"
        )
    if observations.discount == 1 and thin.any():
        said.append(
            "At a discount of 1 every policy must end, so the outcomes that thinly logged pairs "
            "borrow are taken to end the episode as often as a logged step does."
        )
    of_neighbours = _from_neighbours(observations, pooled, thin, available, endings)
    pooled = _shrunk(pooled, of_neighbours, prior)

    dynamics, borrowed = {}, {}
    labels = observations.states, observations.actions, observations.discount
    for name, own in tallies.items():
        moves = _shrunk(own, pooled, prior)
        outcomes = moves[:, :size], Endings(endings, moves[:, size:])
        with blaming(name):
            dynamics[name] = checked(Dynamics(*labels, *outcomes, observations.initial[name]))
        borrowed[name] = int((available.ravel() & (own.sum(axis=1) == 0)).sum())
    observations = replace(observations, dynamics=dynamics, estimated_dynamics=True)
    return EstimatedDynamics(observations, borrowed, said)


def _endings(observations: Observations) -> Labels:
    """Return the labels of the ways in which the logged episodes end."""
    finals = [logs.next_state.take(logs.terminated) for logs, *_ in observations.steps.values()]
    endings = logged_labels("next_state", finals, as_written=True)
    unnamed = any((final.codes == MISSING).any() for final in finals)
    return (*endings, END) if unnamed and END not in endings else endings


def _tally(steps: Steps, available: np.ndarray, endings: Labels) -> sp.csr_array:
    """Count the steps by `[pair, outcome]`. The outcomes are the states and then the endings."""
    (size, width), after, ended = available.shape, steps.outcomes(), steps.logs.terminated
    has_action = np.append(available.any(axis=1), [False, False])  # [UNKNOWN], [MISSING]
    counted, place = ended | has_action[after], steps.logs.next_state.within(endings)
    after[ended] = size + np.where(place < 0, (*endings, END).index(END), place)[ended]
    cells = (steps.state.astype(np.int64) * width + steps.action)[counted], after[counted]
    return sp.csr_array((np.ones(len(cells[0])), cells), (size * width, size + len(endings)))


def _shrunk(counts: sp.csr_array, prior: sp.csr_array, strength: float) -> sp.csr_array:
    """Add `strength` steps of the prior to each row, and normalise. An empty row is the prior."""
    total = counts + sp.diags_array(np.where(counts.sum(axis=1) > 0, strength, 1.0)) @ prior
    return sp.csr_array(sp.diags_array(1 / np.maximum(total.sum(axis=1), 1e-300)) @ total)


def _from_neighbours(
    observations: Observations,
    pooled: sp.csr_array,
    thin: np.ndarray,
    available: np.ndarray,
    endings: Labels,
) -> sp.csr_array:
    """Return the distribution that each thinly logged pair borrows from the nearest states.

    An action with no logged outcome borrows those of all actions. If no step has one, every pair
    stays where it is.
    """
    size, width = available.shape
    # Ties are broken by position, so the outcomes are first sorted by their text.
    states = text_order(observations.states)
    order = np.append(states, size + text_order(endings))
    columns = state_columns(tuple(observations.states[s] for s in states), observations.layout)
    by_action = [pooled[a::width][states][:, order].sorted_indices() for a in range(width)]
    pairs, acting = np.flatnonzero(thin), np.flatnonzero(available[states].any(axis=1))
    outcomes = np.repeat(pairs[:, None] // width, STEPS, axis=1)
    for action in np.unique(pairs % width) if pooled.nnz else ():
        counts = by_action[action] if by_action[action].nnz else sum(by_action[1:], by_action[0])
        rows = pairs % width == action
        wanted = states.argsort()[pairs[rows] // width]
        outcomes[rows] = order[borrowed_outcomes(columns, counts, wanted, acting)]
    cells = pairs.repeat(STEPS), outcomes.ravel()
    borrowed = sp.csr_array((np.full(outcomes.size, 1 / STEPS), cells), pooled.shape)
    if observations.discount < 1 or not pooled.nnz:
        return borrowed
    # Without a discount every policy must end, so a borrowed step ends as often as a logged one.
    ending = np.where(np.arange(pooled.shape[1]) >= size, pooled.sum(axis=0) / pooled.sum(), 0)
    return (1 - ending.sum()) * borrowed + sp.csr_array(thin[:, None]) @ sp.csr_array(ending[None])
