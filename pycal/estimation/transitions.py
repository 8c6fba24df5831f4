"""Transitions estimated from the logs, for a problem in which none are given."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal.estimation.observations import Observations, Steps
from pycal.estimation.observe import blaming, logged_labels
from pycal.logs.table import MISSING
from pycal.mdp.dynamics import END, Dynamics, Endings, checked


def estimate_dynamics(
    observations: Observations, available: np.ndarray
) -> tuple[dict[Hashable, Dynamics], dict[Hashable, int]]:
    """Return each environment's dynamics, and how many of its pairs its own logs say nothing of.

    A pair that an environment's logs never show takes the outcomes in all logs together. Failing
    that, it takes the outcomes of its action in any state, and failing that it stays where it is.
    At a discount of 1 the last two could make a loop, so there it ends the episode.
    """
    (size, width), all_steps = observations.shape, observations.steps
    finals = [steps.logs.next_state.take(steps.logs.terminated) for steps in all_steps.values()]
    endings = logged_labels("next_state", finals, as_written=True)
    unnamed = any((final.codes == MISSING).any() for final in finals)
    if END not in endings and (unnamed or observations.discount == 1):
        endings += (END,)
    shape = (size * width, size + len(endings))
    has_action = np.append(available.any(axis=1), [False, False])  # [UNKNOWN], [MISSING]

    def tally(steps: Steps) -> sp.csr_array:
        after, ended = steps.outcomes(), steps.logs.terminated
        counted, place = ended | has_action[after], steps.logs.next_state.within(endings)
        after[ended] = size + np.where(place < 0, (*endings, END).index(END), place)[ended]
        pair = steps.state.astype(np.int64) * width + steps.action
        cell, cells = pd.factorize((pair * shape[1] + after)[counted])
        return sp.csr_array((np.bincount(cell) * 1.0, np.divmod(cells, shape[1])), shape=shape)

    def filled(counts: sp.csr_array, otherwise: sp.csr_array) -> sp.csr_array:
        empty = available.ravel() & (counts.sum(axis=1) == 0)
        return counts + sp.diags_array(1.0 * empty) @ otherwise

    tallies = {name: tally(steps) for name, steps in all_steps.items()}
    pooled, pairs = sum(tallies.values(), sp.csr_array(shape)), np.arange(shape[0])
    columns = sp.eye_array(shape[1], format="csr")
    if observations.discount == 1:
        pooled = filled(pooled, columns[0 * pairs + size + endings.index(END)])
    action = sp.eye_array(width, format="csr")[pairs % width]
    pooled = filled(filled(pooled, action @ (action.T @ pooled)), columns[pairs // width])

    dynamics, borrowed = {}, {}
    for name, own in tallies.items():
        counts = filled(own, pooled)
        moves = sp.csr_array(sp.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts)
        labels = observations.states, observations.actions, observations.discount
        outcomes = moves[:, :size], Endings(endings, moves[:, size:])
        with blaming(name):
            dynamics[name] = checked(Dynamics(*labels, *outcomes, observations.initial[name]))
        borrowed[name] = int((available.ravel() & (own.sum(axis=1) == 0)).sum())
    return dynamics, borrowed
