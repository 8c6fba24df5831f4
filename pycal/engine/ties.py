"""Whether a model ties its policies to its cross policy at all."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import (
    DivisionExpression,
    NegationExpression,
    ProductExpression,
    SumExpression,
    identify_variables,
)
from scipy.cluster.hierarchy import DisjointSet

from pycal.standard_form.compiler import the_objective


def ties_policies(model: Any, idle_rows: Iterable[Any]) -> bool:
    """Return whether a chain of constraints leads from the cross policy to an occupation measure.

    A nonlinear term of the objective counts as a link too, because centrality may be a penalty.
    Only the structure matters, so the answer does not depend on ε or on what is fixed. For
    that reason the `idle_rows`, which pycal deactivated as they can never bind, count too.
    """
    constraints = [*model.component_data_objects(pyo.Constraint, active=True), *idle_rows]
    links = [*(row.expr for row in constraints), *_terms(the_objective(model).expr)]
    cross = [id(each) for each in model.cross_policy.values()]
    groups = DisjointSet()
    for members in (cross, *([id(each) for each in identify_variables(link)] for link in links)):
        for member in members:
            groups.add(member)
            groups.merge(members[0], member)
    tied, blocks = groups.subset(cross[0]), model.environment.values()
    return any(id(each) in tied for block in blocks for each in block.occupation.values())


def _terms(expression: Any) -> Iterator[Any]:
    """Yield the summands of an expression, looking inside sums that a constant multiplies."""
    if pyo.is_constant(expression) or not expression.is_expression_type():
        return
    varying = [each for each in expression.args if pyo.is_potentially_variable(each)]
    if isinstance(expression, SumExpression) or _is_multiple(expression, varying):
        for each in varying:
            yield from _terms(each)
    else:
        yield expression


def _is_multiple(expression: Any, varying: list[Any]) -> bool:
    """Return whether an expression is one varying argument, times or divided by a constant."""
    if isinstance(expression, DivisionExpression):
        return not pyo.is_potentially_variable(expression.arg(1))
    scaling = isinstance(expression, ProductExpression | NegationExpression)
    return len(varying) == 1 and (scaling or expression.is_named_expression_type())
