"""Helpers that make Pyomo components from rules over the user's labels, or from sparse arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from pycal._utils.deadline import check_deadline
from pycal.data import Dynamics


@contextmanager
def _collector_paused() -> Iterator[None]:
    with PauseGC():
        yield


without_gc = _collector_paused()
"""A decorator that pauses Python's cycle collector, which takes half the time of making a model."""


def family(
    block: Any,
    keys: Iterable[Any],
    kind: Any = pyo.Constraint,
    name: str = "",
    index: Any = pyo.Any,
) -> Callable:
    """Return a decorator that adds an indexed component to a block, with one entry for each key.

    The component is named after the decorated rule, unless `name` is given. A key is the rule's
    argument, or a tuple if the rule takes several. Unlike with `@block.Constraint`, the model does
    not keep the rule, so the model can be pickled, and the rule gets a tuple label as one argument.

    By default the keys index the component as they are. If `index` is the Pyomo set of these keys,
    the component is indexed and sliced exactly as the variables over that set are.
    """

    def add(rule: Callable[..., Any]) -> Any:
        component, single = kind(index), rule.__code__.co_argcount == 1
        block.add_component(name or rule.__name__, component)
        for key in keys:
            check_deadline()
            component[key] = rule(key) if single else rule(*key)
        return component

    return add


def linear_rows(matrix: sp.sparray, variables: Sequence[Any]) -> Iterator[Any]:
    """Yield the entries of matrix · variables, built without slow operator overloading."""
    matrix = sp.csr_array(matrix)
    columns = [variables[j] for j in matrix.indices.tolist()]
    terms = list(map(MonomialTermExpression, zip(matrix.data.tolist(), columns, strict=True)))
    for start, stop in pairwise(matrix.indptr.tolist()):
        yield LinearExpression(terms[start:stop])


def pair_states(dynamics: Dynamics) -> np.ndarray:
    """Return the position in `dynamics.choices` of the state of each of `dynamics.pairs`."""
    widths = dynamics.available.sum(axis=1)
    return np.repeat(np.arange(np.count_nonzero(widths)), widths[widths > 0])


def pair_table(dynamics: Dynamics, values: np.ndarray) -> np.ndarray:
    """Spread one value for each of `dynamics.pairs` over an array `[state, action]` of zeros."""
    table = np.zeros(dynamics.shape)
    table[dynamics.available] = values
    return table


def inflow_matrix(dynamics: Dynamics) -> sp.csr_array:
    """Return `dynamics.inflow` as a matrix `[state, pair]`."""
    moves = dynamics.transitions[dynamics.available.ravel()][:, dynamics.available.any(axis=1)]
    return sp.csr_array(dynamics.discount * moves.T)


def state_lp(model: Any, cost: Sequence[float], matrix: sp.sparray, variables: list[Any]) -> None:
    """Give a model the objective cost · variables, and the constraints matrix · variables ≥ 0."""
    rows = {number: row >= 0 for number, row in enumerate(linear_rows(matrix, variables))}
    model.rows = pyo.Constraint(range(len(rows)), rule=rows)
    model.objective = pyo.Objective(expr=LinearExpression(linear_coefs=cost, linear_vars=variables))


def set_values(variables: Iterable[Any], values: Iterable[float]) -> None:
    """Give values to the variables that are not fixed, without checks. NaN clears a value."""
    for variable, value in zip(variables, values, strict=True):
        if not variable.fixed:
            variable.set_value(None if np.isnan(value) else float(value), skip_validation=True)


def present_values(variables: Iterable[Any]) -> np.ndarray:
    """Return the values that the variables hold, with NaN for a variable that has none."""
    return np.array([each.value for each in variables], dtype=float)
