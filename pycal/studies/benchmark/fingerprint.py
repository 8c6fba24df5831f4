"""The digest that tells whether a study's problem or model has changed."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pycal._utils.frozen import rounded
from pycal.blocks.model import problem_of
from pycal.engine.instance import Instance


def fingerprint(source: Any) -> str:
    """Return a digest of a problem's numbers and labels, and of all that a model adds to it."""
    digest = hashlib.sha256()
    for part in _parts(source):
        if isinstance(part, np.ndarray):  # the last digits differ between machines
            digest.update((rounded(part.astype(float)) + 0.0).tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _parts(source: Any) -> Iterator[Any]:
    problem = problem_of(source)
    yield problem.discount, problem.cost_class, problem.states, problem.actions, *problem.mdps
    yield from ((name, weight) for name, weight in problem.weights.items() if weight != 1)
    for mdp in problem.mdps.values():
        yield from (mdp.initial, mdp.target, mdp.terminated)
        for matrix in (mdp.transitions, mdp.features):
            yield from (matrix.data, matrix.indices, matrix.indptr)
    yield from Instance(source).description()
