"""The translation of general nonlinear Pyomo expressions into a solver's own expressions."""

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
    """Rebuild `node` with each variable mapped by `variable`, and functions from `library`."""
    if pyo.is_fixed(node):
        return float(pyo.value(node))
    if node.is_variable_type():
        return variable(node)
    if node.is_named_expression_type():
        return translate(node.arg(0), variable, library)
    name = node.getname()
    operation = next((each for kind, each in _OPERATORS if isinstance(node, kind)), None)
    if isinstance(node, expr.UnaryFunctionExpression):
        operation = getattr(library, "fabs", abs) if name == "abs" else getattr(library, name, None)
    refusal = f"{library.__name__} cannot take {name} in "
    if operation is None:
        raise InputError(f"{refusal}{node}; state it with constraints and binary variables")
    arguments = [translate(each, variable, library) for each in node.args]
    try:
        return operation(*arguments)
    except (ArithmeticError, NotImplementedError, TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{refusal}{node}") from error
