"""What a model adds, as linear rows over the measures, the mismatches and the cross policy."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from pyomo.repn import generate_standard_repn

from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.blocks.metadata import find_metadata
from pycal.blocks.mismatch import Mismatch
from pycal.engine.instance import Instance
from pycal.solvers import Program
from pycal.standard_form.compiler import limits


def linear_form(instance: Instance, program: Program) -> LinearConstraints | None:
    """The rows of an extended model for descent, from its exact program.

    There are none if the model has anything else: integers, nonlinear rows, changed blocks, the
    deployed measure, a mismatch's inner variables, or a gain from a larger mismatch.
    """
    additions, measures = instance.additions, instance.stack.expert.size
    if additions.integers or not additions.need_no_products:
        return None
    added = np.isin(list(map(id, program.rows)), list(map(id, instance.added_rows)))
    added[0] = True
    variables, meaning = _meaning(instance, program.model)
    columns = program.columns(variables)
    known = np.isin(np.arange(len(program.variables)), columns)
    built_in = np.diff(program.matrix[~added].tocsc().indptr) > 0
    matrix, weights, constants = _without_mismatches(program, program.matrix[added], known)

    sides = np.array([program.row_lower, program.row_upper])[:, added]
    from_below, from_above = np.isfinite(sides)[..., None]
    from_above[0] = True
    gains = ((weights > 0) & from_below) | ((weights < 0) & from_above)
    position = {id(variable): number for number, variable in enumerate(variables)}
    limited = [position.get(id(variable), -1) for variable in additions.bounds]
    if gains.any() or matrix[:, ~known & built_in].nnz or -1 in limited:
        return None

    units, users, extra = program.spans[1][added], np.flatnonzero(~known & ~built_in), len(limited)
    matrix = sp.diags_array(1 / units) @ matrix
    rows = matrix[:, columns[columns >= 0]] @ meaning[columns >= 0]
    rows = sp.vstack([rows, meaning[limited]], "csr")
    on_users = matrix[:, users] @ sp.diags_array(program.units[users])
    return LinearConstraints(
        np.pad(weights / units[:, None], ((0, extra), (0, 0))),
        rows[:, :measures],
        rows[:, measures:],
        sp.vstack([on_users, sp.csr_array((extra, len(users)))], "csr"),
        np.hstack([(sides - constants) / units, limits(additions.bounds)]),
        np.array([program.lower, program.upper])[:, users] / program.units[users],
        (program.offset + constants[0]) / units[0],
        float(units[0]),
    )


def _without_mismatches(
    program: Program, matrix: sp.csr_array, known: np.ndarray
) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """Rows as the rest + weights `[row, environment]` · mismatches + constants.

    A mismatch is told by the first of its variables that is not `known`. It is taken as it was
    built, as a model may have changed what `mismatch.cost` says.
    """
    blocks, sizes = list(program.model.environment.values()), abs(matrix)
    weights, constants = np.zeros((matrix.shape[0], len(blocks))), np.zeros(matrix.shape[0])
    for place, block in enumerate(blocks):
        built = next(part for part in find_metadata(block, Mismatch) if part.environment is block)
        cost = generate_standard_repn(built.cost, quadratic=False)
        columns, values = program.columns(cost.linear_vars), np.array(cost.linear_coefs, float)
        if len(inner := np.flatnonzero(~known[columns])) and (columns >= 0).all():
            weights[:, place] = matrix[:, columns[inner[:1]]].toarray()[:, 0] / values[inner[0]]
            body = sp.csr_array((values, columns, [0, len(columns)]), (1, len(known)))
            matrix = matrix - sp.csr_array(weights[:, [place]]) @ body
            constants -= weights[:, place] * cost.constant
    rest = sp.csr_array(matrix.multiply(abs(matrix) > 1e-13 * sizes))  # the others have cancelled
    rest.eliminate_zeros()
    return rest, weights, constants


def _meaning(instance: Instance, model: Any) -> tuple[list[Any], sp.csr_array]:
    """The built-in variables, each as a row over all measures and then the cross policy."""
    available = instance.problem.available
    pairs = sp.eye_array(available.size, format="csr")[available.ravel()]
    states = sp.kron(sp.eye_array(len(available)), np.ones((1, available.shape[1])), "csr")
    block = sp.vstack([pairs, states[available.any(axis=1)]])
    families = [f for b in model.environment.values() for f in (b.occupation, b.visits)]
    variables = [each for family in (*families, model.cross_policy) for each in family.values()]
    return variables, sp.block_diag([*[block] * len(model.environment), pairs], "csr")
