"""The feasible point that is nearest to a target."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pycal.solvers.program import Program


def nearest(program: Program, target: np.ndarray) -> Program:
    """A linear program with the objective Σ |x − target|, over the columns whose target is no NaN.

    Each such column gains two variables, and the row x − above + below = target.
    """
    width, chosen = len(target), np.flatnonzero(~np.isnan(target))
    count, identity = len(chosen), sp.eye_array(len(chosen))
    blocks = [
        [sp.csr_array((1, width)), sp.csr_array(np.ones((1, 2 * count)))],
        [program.matrix[1:], None],
        [sp.eye_array(width, format="csr")[chosen], sp.hstack([-identity, identity])],
    ]
    new = {"lower": 0.0, "upper": np.inf, "integer": False, "start": np.nan, "units": 1.0}
    columns: dict = {k: np.append(getattr(program, k), [v] * 2 * count) for k, v in new.items()}
    spans = np.hstack([np.ones((3, 1)), program.spans[:, 1:], np.ones((3, count))])
    return replace(
        program,
        variables=[*program.variables, *(object() for _ in range(2 * count))],
        rows=[*program.rows, *[program.rows[0]] * count],
        row_lower=np.append(program.row_lower, target[chosen]),
        row_upper=np.append(program.row_upper, target[chosen]),
        matrix=sp.block_array(blocks, format="csr"),
        offset=0.0,
        spans=spans,
        **columns,
    )
