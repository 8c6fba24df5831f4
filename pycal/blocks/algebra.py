"""Making Pyomo components: from rules over the user's labels, and from sparse arrays."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from pycal._utils.deadline import check_deadline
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


def family(block: Any, keys: Iterable[Any], kind: Any = pyo.Constraint, name: str = "") -> Callable:
    """A decorator that adds a row for each key to a block, by default under the rule's name.

    A key is the rule's argument, or a tuple if it takes several. Unlike with `@block.Constraint`
    the model does not keep the rule, so it pickles, and a label that is a tuple arrives whole.
    """

    def add(rule: Callable[..., Any]) -> Any:
        component, single = kind(pyo.Any), rule.__code__.co_argcount == 1
        block.add_component(name or rule.__name__, component)
        for key in keys:
            check_deadline()
            component[key] = rule(key) if single else rule(*key)
        return component

    return add


def label_set(labels: Iterable[Hashable]) -> Any:
    """An ordered set whose members may be tuples of any length."""
    return pyo.Set(initialize=list(labels), dimen=None)


def linear(coefficients: Iterable[Any], variables: Iterable[Any]) -> Any:
    """Σ coefficient · variable, built without operator overloading."""
    terms = zip(coefficients, variables, strict=True)
    return LinearExpression(list(map(MonomialTermExpression, terms)))


def linear_rows(matrix: sp.sparray, variables: Sequence[Any]) -> Iterator[Any]:
    """The entries of matrix · variables."""
    matrix = sp.csr_array(matrix)
    values, columns = matrix.data.tolist(), [variables[j] for j in matrix.indices.tolist()]
    for start, stop in pairwise(matrix.indptr.tolist()):
        yield linear(values[start:stop], columns[start:stop])


def pair_states(dynamics: Dynamics) -> np.ndarray:
    """For each of `dynamics.pairs`, the position of its state among `dynamics.choices`."""
    widths = dynamics.available.sum(axis=1)
    return np.repeat(np.arange(np.count_nonzero(widths)), widths[widths > 0])


def inflow_matrix(dynamics: Dynamics) -> sp.csr_array:
    """`dynamics.inflow` as a matrix `[state, pair]`."""
    moves = dynamics.transitions[dynamics.available.ravel()][:, dynamics.available.any(axis=1)]
    return sp.csr_array(dynamics.discount * moves.T)


def state_lp(model: Any, cost: Iterable[float], matrix: sp.sparray, variables: list[Any]) -> None:
    """Give a model the `objective` cost · variables, and the `rows` matrix · variables ≥ 0."""
    rows = {number: row >= 0 for number, row in enumerate(linear_rows(matrix, variables))}
    model.rows = pyo.Constraint(range(len(rows)), rule=rows)
    model.objective = pyo.Objective(expr=linear(cost, variables))


def set_values(variables: Iterable[Any], values: Iterable[float]) -> None:
    """Give values to the variables that are not fixed, unchecked. NaN is no value."""
    for variable, value in zip(variables, values, strict=True):
        if not variable.fixed:
            variable.set_value(None if np.isnan(value) else float(value), skip_validation=True)


def present_values(variables: Iterable[Any]) -> np.ndarray:
    """The values that variables hold; NaN for none."""
    return np.array([each.value for each in variables], dtype=float)
