"""The substitution of values for some of the variables of a program."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp

from pycal.standard_form.compiler import limits
from pycal.standard_form.folding import folded
from pycal.standard_form.program import FEASIBLE, Products, Program

_BY_COLUMN = ("lower", "upper", "integer", "start", "units")


def substitute(program: Program, variables: Sequence[Any], values: np.ndarray) -> Program:
    """Return the program that remains in the other variables, once these have these values.

    Constraints that have no variable left are checked and dropped, and the others keep their
    tolerances. A value that its variable may not take, or at which a row is undefined, makes the
    program a contradiction.
    """
    columns = program.columns(variables)
    known = np.isin(np.arange(len(program.variables)), columns)
    point = program.values()
    point[columns[columns >= 0]] = values[columns >= 0]
    numbers = dict(zip(map(id, variables), values.tolist(), strict=True))

    # A product with one known factor becomes linear.
    row, left, right, weight = program.products
    left, right = np.where(known[left], [left, right], [right, left])
    linear = known[left]
    cells = (weight * point[left])[linear], (row[linear], right[linear])
    matrix = program.matrix + sp.csr_array(cells, program.matrix.shape)
    new_column = np.cumsum(~known) - 1
    products = Products(*(a[~linear] for a in (row, new_column[left], new_column[right], weight)))
    terms = {row: _folded_or_nan(each, numbers) for row, each in program.general.items()}
    general = {row: each for row, each in terms.items() if not pyo.is_fixed(each)}
    settled = {row: each for row, each in terms.items() if row not in general}
    constants = replace(program.linear_terms(), matrix=matrix, general=settled)
    shift = constants.activity(known * point)

    rest = replace(
        program,
        variables=[each for each, gone in zip(program.variables, known, strict=True) if not gone],
        **{name: getattr(program, name)[~known] for name in _BY_COLUMN},
        row_lower=program.row_lower - shift,
        row_upper=program.row_upper - shift,
        matrix=sp.csr_array(matrix[:, ~known]),
        products=products,
        general=general,
        offset=float(shift[0]),
        known={**program.known, **numbers},
    )
    keep = (np.diff(rest.matrix.indptr) > 0) | rest.nonlinear
    broken = program.broken_rows(point)[~keep].any() or np.isnan(shift).any()
    fails = program.contradiction or broken or not _allowed(variables, values)
    return replace(rest.with_rows(keep), contradiction=bool(fails))


def _folded_or_nan(expression: Any, numbers: dict[int, float]) -> Any:
    try:
        return folded(expression, numbers)
    except ValueError:
        return math.nan


def _allowed(variables: Sequence[Any], values: np.ndarray) -> bool:
    nearest = np.where([each.is_integer() for each in variables], values.round(), values)
    return bool((np.abs(values - nearest.clip(*limits(variables))) <= FEASIBLE).all())
