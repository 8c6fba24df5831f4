"""What a model adds, as linear rows over the measures, the mismatches and the cross policy."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from pyomo.repn import generate_standard_repn

from pycal.evaluation.rows import LinearRows
from pycal.solvers import Program
from pycal.solvers.compiler import limits
from pycal.solving.instance import Instance


def linear_form(instance: Instance, program: Program) -> LinearRows | None:
    """The rows of an extended model for descent, from its exact program.

    There are none if the model has anything else: integers, nonlinear rows, changed blocks, the
    deployed measure, a mismatch's inner variables, or a gain from a larger mismatch.
    """
    additions, model = instance.additions, program.model
    if additions.integers or not additions.need_no_products:
        return None
    added = np.isin(list(map(id, program.rows)), list(map(id, instance.added_rows)))
    added[0] = True
    matrix, sides = (
        program.matrix[added],
        np.array([program.row_lower, program.row_upper])[:, added],
    )
    units, built_in = program.spans[1][added], np.diff(program.matrix[~added].tocsc().indptr) > 0
    units[0] = 1
    variables, meaning = _meaning(instance, model)
    known = np.isin(np.arange(len(built_in)), columns := program.columns(variables))

    weights, constants = np.zeros((len(units), len(model.environment))), np.zeros(len(units))
    for place, block in enumerate(model.environment.values()):
        cost = generate_standard_repn(block.mismatch.cost, quadratic=False)
        own, values = program.columns(cost.linear_vars), np.array(cost.linear_coefs, dtype=float)
        if len(inner := np.flatnonzero(~known[own])) and (own >= 0).all():
            weights[:, place] = matrix[:, own[inner[:1]]].toarray()[:, 0] / values[inner[0]]
            body = sp.csr_array((values, own, [0, len(own)]), (1, len(known)))
            matrix = matrix - sp.csr_array(weights[:, [place]]) @ body
            constants -= weights[:, place] * cost.constant
    sizes = abs(program.matrix[added]).max(axis=1).toarray().ravel()
    matrix.data[np.abs(matrix.data) <= 1e-13 * sizes.repeat(np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    # A mismatch may be pushed down, and never up.
    bounded = np.isfinite(sides)
    bounded[1, 0] = True
    wrong_way = ((weights > 0) & bounded[0, :, None]) | ((weights < 0) & bounded[1, :, None])
    position = {id(variable): number for number, variable in enumerate(variables)}
    limited = [position.get(id(variable), -1) for variable in additions.bounds]
    own = np.flatnonzero(~known & ~built_in)
    if wrong_way.any() or matrix[:, ~known & built_in].nnz or -1 in limited:
        return None

    scale = sp.diags_array(1 / units)
    rows = scale @ matrix[:, columns[columns >= 0]] @ meaning[columns >= 0]
    rows, extra = sp.vstack([rows, meaning[limited]], "csr"), len(limited)
    on_own = scale @ matrix[:, own] @ sp.diags_array(program.units[own])
    return LinearRows(
        np.pad(weights / units[:, None], ((0, extra), (0, 0))),
        rows[:, : instance.stack.expert.size],
        rows[:, instance.stack.expert.size :],
        sp.vstack([on_own, sp.csr_array((extra, len(own)))], "csr"),
        np.hstack([(sides - constants) / units, limits(additions.bounds)]),
        np.array([program.lower, program.upper])[:, own] / program.units[own],
        program.offset + constants[0],
    )


def _meaning(instance: Instance, model: Any) -> tuple[list[Any], sp.csr_array]:
    """The built-in variables, each as a row over all measures and then the cross policy."""
    available = instance.problem.available
    pairs = sp.eye_array(available.size, format="csr")[available.ravel()]
    states = sp.kron(sp.eye_array(len(available)), np.ones((1, available.shape[1])), "csr")
    block = sp.vstack([pairs, states[available.any(axis=1)]])
    families = [f for b in model.environment.values() for f in (b.occupation, b.visits)]
    variables = [each for family in (*families, model.cross_policy) for each in family.values()]
    return variables, sp.block_diag([*[block] * len(model.environment), pairs], "csr")
