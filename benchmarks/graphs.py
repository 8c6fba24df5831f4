"""Transition graphs that make an LU factor fill in: python graphs.py [SECONDS].

The baseline is the time limit. Each problem has two environments and two actions.
"""

import sys

import common
import numpy as np
import scipy.sparse as sp

import pycal


def moves(successors, chances):
    """Build a transition matrix from two arrays that are indexed `[state, action, outcome]`."""
    size, width, count = successors.shape
    cells = np.arange(size * width).repeat(count), successors.ravel()
    entries = np.broadcast_to(chances, successors.shape).ravel()
    return sp.csr_array((entries, cells), (size * width, size))


def core_and_chain(rng, size=50_000):
    """A fifth of the states lead anywhere among themselves. The rest are a chain into those."""
    back = np.arange(size)[:, None, None] - np.array([[1, 1, 0], [2, 1, 0]])
    back[: size // 5] = rng.integers(size // 5, size=(size // 5, 2, 3))
    return moves(back, [0.6, 0.3, 0.1]), 0.99


def cycle_with_jumps(rng, size=10_000):
    ahead = (np.arange(size)[:, None] + [1, 2]) % size
    jumps = rng.integers(size, size=(size, 2))
    return moves(np.stack([ahead, jumps], axis=2), [0.999, 0.001]), 0.999


def cube(rng, side=40):
    """A walk in three dimensions, which each action tilts its own way."""
    cells, steps = np.indices([side] * 3).reshape(3, -1, 1), np.hstack([np.eye(3), -np.eye(3)])
    near = np.ravel_multi_index(tuple(cells + steps[:, None].astype(int)), [side] * 3, "clip")
    return moves(np.stack([near, near], axis=1), rng.dirichlet(np.full(6, 5), 2)), 0.99


def build(graph, **size):
    rng, environments = np.random.default_rng(0), {}
    for name in ("one", "other"):
        transitions, discount = graph(rng, **size)
        count = transitions.shape[1]
        policy = np.eye(2)[rng.integers(2, size=count)]
        environments[name] = pycal.Environment(
            transitions, np.full(count, 1 / count), policy=policy
        )
    return pycal.Problem(environments, discount, 0.2)


def main(seconds=5):
    common.heading("Graph", "States", "Building", "Solving", "First objective", "Objective")
    for graph in (core_and_chain, cycle_with_jumps, cube):
        problem, building = common.timed(build, graph)
        result, solving = common.timed(pycal.solve, problem, time_limit=float(seconds))
        objectives = result.history["objective"].dropna().iloc[0], result.objective
        times = f"{building:.1f} s", f"{solving:.1f} s"
        common.row(
            graph.__name__.replace("_", " "), f"{len(problem.states):,}", *times, *objectives
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
