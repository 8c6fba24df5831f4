"""The search for an improper policy, which is one whose episodes may never end.

A discount of 1 needs every policy to be proper, because otherwise its visits are infinite.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components


def improper_state(transitions: sp.csr_array, continuing: np.ndarray) -> int | None:
    """Return a state to which some policy returns for ever, or `None` if all policies are proper.

    Args:
        transitions: A sparse matrix in which row `s * A + a` belongs to action `a` in state `s`.
        continuing: Whether each pair `[state, action]` is available and cannot end the episode in
            that step.
    """
    actions, arriving = continuing.shape[1], sp.csr_array(transitions.T)
    # Work backward from the states in which every policy may end, and drop each pair that can lead
    # to one. A policy that takes only the pairs that remain is improper.
    staying = continuing.flatten()
    remaining = continuing.sum(axis=1)
    may_end = np.flatnonzero(remaining == 0)
    while len(may_end):
        dropped = np.unique(arriving[may_end].indices)
        dropped = dropped[staying[dropped]]
        staying[dropped] = False
        states, counts = np.unique(dropped // actions, return_counts=True)
        remaining[states] -= counts
        may_end = states[remaining[states] == 0]
    pairs = np.flatnonzero(staying)
    if not len(pairs):
        return None
    # Such a policy returns for ever to each state of a strongly connected component with no exit.
    moves = transitions[pairs].tocoo()
    origin = pairs[moves.row] // actions
    graph = sp.csr_array((moves.data, (origin, moves.col)), (len(remaining),) * 2)
    _, component = connected_components(graph, connection="strong")
    exits = component[origin[component[origin] != component[moves.col]]]
    return int(origin[~np.isin(component[origin], exits)][0])
