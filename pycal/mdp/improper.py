"""Whether every policy ends, which a discount of 1 needs."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components


def improper_state(transitions: sp.csr_array, goes_on: np.ndarray) -> int | None:
    """A state to which some policy returns for ever, if there is one.

    Args:
        transitions: Row `s * A + a` belongs to the pair.
        goes_on: Which pairs `[state, action]` are available, and never end the episode at once.
    """
    width, staying, arriving = goes_on.shape[1], goes_on.flatten(), sp.csr_array(transitions.T)
    left = goes_on.sum(axis=1)
    leaving = np.flatnonzero(left == 0)  # from these states, every policy may end
    while len(leaving):
        lost = np.unique(arriving[leaving].indices)
        lost = lost[staying[lost]]
        staying[lost] = False
        states, counts = np.unique(lost // width, return_counts=True)
        left[states] -= counts
        leaving = states[left[states] == 0]
    pairs = np.flatnonzero(staying)
    if not len(pairs):
        return None
    moves = transitions[pairs].tocoo()
    origin = pairs[moves.row] // width
    graph = sp.csr_array((moves.data, (origin, moves.col)), (len(left), len(left)))
    _, component = connected_components(graph, connection="strong")
    exits = component[origin[component[origin] != component[moves.col]]]
    return int(origin[~np.isin(component[origin], exits)][0])
