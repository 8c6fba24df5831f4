"""The cutting planes that a user's function returns, as rows over the columns of a program."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from pyomo.core.expr.relational_expr import RelationalExpression
from pyomo.repn import generate_standard_repn

from pycal.blocks.algebra import set_values
from pycal.errors import InputError
from pycal.standard_form.program import Program

Separator: TypeAlias = Callable[
    [pyo.ConcreteModel], Iterable[RelationalExpression] | RelationalExpression | None
]
"""A function that reads the values of a relaxed model, and returns valid linear inequalities."""

_LEAST_VIOLATION = 1e-6  # A cut that is violated by less is satisfied, to the LP's tolerance.


class CutPool:
    """The cuts that a separator has returned. They hold everywhere, so every node may use them.

    Points and rows are scaled by the units of the program's columns.

    Args:
        separate: The user's function.
        program: The relaxed model, with a column for each variable and the constant 1 in column 0.

    Attributes:
        name: The name of the function.
        rows: The cuts, as rows that are at least 0, and whose largest coefficient has the size 1.
        cuts: The Pyomo expression of each row.
    """

    def __init__(self, separate: Separator, program: Program) -> None:
        self._separate, self._program = separate, program
        self.name = getattr(separate, "__name__", type(separate).__name__)
        self.rows, self.cuts = sp.csr_array((0, len(program.variables))), list[Any]()
        self._seen: set[tuple[bytes, bytes]] = set()
        self._last_point: np.ndarray | None = None

    def violated(self, point: np.ndarray) -> sp.csr_array:
        """Ask for the cuts at a point, and return all those in the pool that it violates."""
        if point is not self._last_point:
            self._last_point, program = point, self._program
            set_values(program.variables, point * program.units)
            returned = self._separate(program.model)
            if isinstance(returned, str | pyo.Component) or not isinstance(returned, Iterable):
                returned = [] if returned is None else [returned]
            if new := [row for cut in returned for row in self._new_rows(cut)]:
                self.rows = sp.vstack([self.rows, *new], "csr")
        return self.rows[self.rows @ point < -_LEAST_VIOLATION]

    def _new_rows(self, cut: Any) -> Iterable[sp.csr_array]:
        """Yield a row for each side of a cut, unless the pool has it already."""
        lower, body, upper = self._read(cut)
        for sign, side in ((1, lower), (-1, upper)):
            if sign * side == -np.inf:
                continue
            row = sign * body * self._program.units
            row[0] -= sign * side
            row /= np.abs(row[1:]).max() or 1.0
            sparse = sp.csr_array(row[None])
            if (key := (sparse.indices.tobytes(), sparse.data.tobytes())) not in self._seen:
                self._seen.add(key)
                self.cuts.append(cut)
                yield sparse

    def _read(self, cut: Any) -> tuple[float, np.ndarray, float]:
        """Return a cut's lower side, its coefficient for each column, and its upper side."""

        def refusal(fault: str) -> InputError:
            return InputError(f"{self.name} returned {str(cut)[:200]}, which {fault}")

        program, body = self._program, np.zeros(len(self._program.variables))
        if not isinstance(cut, RelationalExpression):
            raise refusal(
                "is no inequality. Return a list of inequalities in the variables of the relaxed "
                "model, such as [x + y <= 1], and not in their values"
            )
        try:
            constraint = pyo.Constraint()
            constraint.construct()
            constraint.set_value(cut)
            lower, expression, upper = constraint.to_bounded_expression(evaluate_bounds=True)
            terms = generate_standard_repn(expression, quadratic=False)
        except (ArithmeticError, ValueError, TypeError) as error:
            raise refusal(f"cannot be a constraint: {error}") from error
        if not terms.is_linear():
            raise refusal("is not linear")
        if ((columns := program.columns(terms.linear_vars)) < 0).any():
            raise refusal("has a variable that is not in the relaxed model that it was given")
        body[0], body[columns] = terms.constant, terms.linear_coefs
        lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
        if not (np.isfinite(body).all() and lower < np.inf and upper > -np.inf):
            raise refusal("has a number that is not finite")
        return lower, body, upper
