"""General nonlinear Pyomo expressions in a solver's own algebra."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import pyomo.environ as pyo
from pyomo.core import expr

from pycal.errors import InputError

_OPERATORS: list[tuple[type, Callable[..., Any]]] = [
    (expr.SumExpression, lambda *terms: reduce(operator.add, terms)),
    (expr.ProductExpression, operator.mul),
    (expr.DivisionExpression, operator.truediv),
    (expr.PowExpression, operator.pow),
    (expr.NegationExpression, operator.neg),
]


def translate(node: Any, variable: Callable[[Any], Any], library: Any) -> Any:
    """`node` with each variable mapped by `variable`, and functions taken from `library`."""
    if pyo.is_fixed(node):
        return float(pyo.value(node))
    if node.is_variable_type():
        return variable(node)
    arguments = [translate(each, variable, library) for each in node.args]
    if node.is_named_expression_type():
        return arguments[0]
    for kind, operation in _OPERATORS:
        if isinstance(node, kind):
            return operation(*arguments)
    name = node.getname()
    if name == "abs":
        return getattr(library, "fabs", abs)(*arguments)
    if isinstance(node, expr.UnaryFunctionExpression) and hasattr(library, name):
        return getattr(library, name)(*arguments)
    raise InputError(f"{library.__name__} cannot take {name} in {node}")
