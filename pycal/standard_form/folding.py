"""Constant folding in the nonlinear expressions of a program."""

from collections.abc import Mapping
from typing import Any

import pyomo.environ as pyo
from pyomo.core import expr


def folded(expression: Any, numbers: Mapping[int, float] | None = None) -> Any:
    """Put in values for some variables, and replace each constant part by its value.

    A part such as 0 · x is constant although it mentions a variable, which may have no value. A
    solver could not evaluate such a part, so it is replaced too.

    Args:
        expression: A Pyomo expression, which is not changed.
        numbers: The values, by the `id` of their variable.

    Returns:
        An expression in the other variables, or a float if it depends on none.

    Raises:
        ValueError: If a constant part is undefined, as the logarithm of 0 is.
    """
    try:
        return _Folder(numbers).walk_expression(expression)
    except (ArithmeticError, TypeError) as error:  # A complex power gives the TypeError.
        raise ValueError(error) from error


class _Folder(expr.ExpressionReplacementVisitor):
    def exitNode(self, node: Any, data: Any) -> Any:
        node = super().exitNode(node, data)
        if isinstance(node, expr.DivisionExpression) and _is_zero(node.arg(1)):
            raise ZeroDivisionError("division by zero")
        if isinstance(node, expr.ProductExpression) and any(map(_is_zero, node.args)):
            return 0.0
        if isinstance(node, expr.PowExpression) and _is_zero(node.arg(1)):
            return 1.0
        if isinstance(node, expr.RelationalExpression) or not pyo.is_fixed(node):
            return node
        return float(pyo.value(node))


def _is_zero(node: Any) -> bool:
    return pyo.is_fixed(node) and pyo.value(node) == 0
