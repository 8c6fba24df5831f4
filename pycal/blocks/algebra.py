"""Between sparse arrays and Pyomo components."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from pycal.data import Dynamics

P = ParamSpec("P")
R = TypeVar("R")


def without_gc(function: Callable[P, R]) -> Callable[P, R]:
    """Pause Python's cycle collector, which otherwise takes half the time of making a model."""

    @wraps(function)
    def paused(*arguments: P.args, **settings: P.kwargs) -> R:
        with PauseGC():
            return function(*arguments, **settings)

    return paused


def linear(coefficients: Iterable[Any], variables: Iterable[Any], constant: float = 0.0) -> Any:
    """Σ coefficient · variable + constant, built without operator overloading."""
    terms: list[Any] = [constant] if constant else []
    terms += map(MonomialTermExpression, zip(coefficients, variables, strict=True))
    return LinearExpression(terms)


def linear_rows(
    matrix: sp.sparray, variables: Sequence[Any], constants: np.ndarray | None = None
) -> Iterator[Any]:
    """The entries of matrix · variables + constants."""
    matrix = sp.csr_array(matrix)
    values, ends = matrix.data.tolist(), matrix.indptr.tolist()
    columns = [variables[j] for j in matrix.indices.tolist()]
    offsets = [0.0] * matrix.shape[0] if constants is None else constants.tolist()
    for start, stop, offset in zip(ends[:-1], ends[1:], offsets, strict=True):
        yield linear(values[start:stop], columns[start:stop], offset)


def over(kind: Any, index: Any, entries: Iterable[Any]) -> Any:
    """A `Constraint` or `Expression` with one of `entries` for each member of an ordered set."""
    return kind(index, rule=dict(zip(index, entries, strict=True)))


def label_set(labels: Iterable[Hashable]) -> Any:
    """An ordered set whose members may be tuples of any length."""
    return pyo.Set(initialize=list(labels), dimen=None)


def state_labels(dynamics: Dynamics) -> list[Hashable]:
    """The states in which there is a decision."""
    return [dynamics.states[s] for s in np.flatnonzero(dynamics.available.any(axis=1))]


def pair_labels(dynamics: Dynamics) -> list[tuple[Hashable, Hashable]]:
    """The available pairs, by state and then by action."""
    states, actions = (part.tolist() for part in np.nonzero(dynamics.available))
    return [(dynamics.states[s], dynamics.actions[a]) for s, a in zip(states, actions, strict=True)]


def pair_states(dynamics: Dynamics) -> np.ndarray:
    """For each of `pair_labels`, the position of its state in `state_labels`."""
    widths = dynamics.available.sum(axis=1)
    return np.repeat(np.arange(np.count_nonzero(widths)), widths[widths > 0])


def sum_by_state(dynamics: Dynamics) -> sp.csr_array:
    """The matrix that adds up each state's available pairs."""
    state = pair_states(dynamics)
    return sp.csr_array((np.ones(len(state)), (state, np.arange(len(state)))))


def inflow(dynamics: Dynamics) -> sp.csr_array:
    """γ Pᵀ, from the available pairs to the states in which there is a decision."""
    moves = dynamics.transitions[dynamics.available.ravel()][:, dynamics.available.any(axis=1)]
    return sp.csr_array(dynamics.discount * moves.T)


def read_pairs(variables: Iterable[Any], dynamics: Dynamics) -> np.ndarray:
    """The values of variables over the available pairs, as an array `[state, action]`."""
    values = np.zeros(dynamics.shape)
    values[dynamics.available] = [each.value or 0.0 for each in variables]
    return values


def set_values(variables: Iterable[Any], values: Iterable[Any]) -> None:
    """Give values to the variables that are not fixed, with no check of their domains."""
    for variable, value in zip(variables, values, strict=True):
        if not variable.fixed:
            variable.set_value(value if value is None else float(value), skip_validation=True)
