"""Digests that tell whether a study's problem or model has changed."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pycal._utils.frozen import rounded
from pycal.blocks.model import problem_of
from pycal.engine.instance import Instance


def fingerprint(source: Any) -> str:
    """Of every number and label in a problem, and of all that a model adds to it."""
    digest = hashlib.sha256()
    for part in _parts(source):
        if isinstance(part, np.ndarray):  # the last digits differ between machines
            digest.update((rounded(part.astype(float)) + 0.0).tobytes())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def fingerprint_of_version_1(source: Any, file: Path | None) -> str:
    """What a study of format version 1 holds: some of the numbers, and a Python file's text."""
    problem = problem_of(source)
    digest = hashlib.sha256(f"{problem.discount} {problem.cost_class}".encode())
    digest.update(b"" if set(problem.weights.values()) == {1} else b"it had no weights")
    digest.update(b"" if file is None else file.read_bytes())
    for mdp in problem.mdps.values():
        for part in (mdp.transitions.data, mdp.transitions.indices, mdp.initial, mdp.target):
            digest.update(np.asarray(part, dtype=float).round(8).tobytes())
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
