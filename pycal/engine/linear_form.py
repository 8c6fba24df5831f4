"""Reading what a model adds as linear constraints, in the form that policy gradient takes."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from pyomo.repn import generate_standard_repn

from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.blocks.mismatch import Mismatch
from pycal.blocks.model import assembly_of
from pycal.engine.extensions import Additions, has_default_centrality
from pycal.engine.instance import Instance
from pycal.engine.scale import objective_unit
from pycal.solvers import Program
from pycal.standard_form.compiler import limits


def plain_form(instance: Instance) -> LinearConstraints:
    """The objective of a problem to which no model adds anything. It needs no Pyomo model."""
    if instance.problem.matches_experts:
        return LinearConstraints.weighted_sum(instance.stack)
    unit = objective_unit(instance.problem)
    return LinearConstraints.largest_cost(instance.stack, *instance.cost_sums, unit)


def linear_form(instance: Instance, program: Program) -> LinearConstraints | str:
    """The objective and the user's constraints of an extended model, from its exact program.

    They may involve the measures, the mismatches, the cross policy and the user's own continuous
    variables, and mismatch blocks may be deactivated. If the model has anything else, the words
    that name it are returned, such as `the integer variable open`.
    """
    additions, measures = instance.additions, instance.stack.expert.size
    if obstacle := _obstacle(additions, program.model):
        return obstacle
    added = program.rows_among(assembly_of(program.model).added_rows)
    added[0] = True
    variables, expansion = _built_in_variables(instance, program.model)
    columns = program.columns(variables)
    known = np.isin(np.arange(len(program.variables)), columns)
    built_in = np.diff(program.matrix[~added].tocsc().indptr) > 0
    matrix, weights, constants = _without_mismatches(program, program.matrix[added], known)

    rhs = program.rhs[:, added]
    from_below, from_above = np.isfinite(rhs)[..., None]
    from_above[0] = True
    gains = ((weights > 0) & from_below) | ((weights < 0) & from_above)
    position = {id(variable): number for number, variable in enumerate(variables)}
    limited = [position.get(id(variable), -1) for variable in additions.bounds]
    if gains.any():
        row = np.flatnonzero(added)[gains.any(axis=1)][0]
        return f"{program.rows[row].name}, which gains from a larger mismatch"
    if len(inner := np.intersect1d(matrix.indices, np.flatnonzero(~known & built_in))):
        return f"the use of {program.variables[inner[0]].name}"
    if -1 in limited:
        return f"the bounds of {additions.bounds[limited.index(-1)].name}"

    units, extra = program.spans[1][added], len(limited)
    auxiliary = np.flatnonzero(~known & ~built_in)
    matrix = sp.diags_array(1 / units) @ matrix
    rows = matrix[:, columns[columns >= 0]] @ expansion[columns >= 0]
    rows = sp.vstack([rows, expansion[limited]], "csr")
    on_auxiliary = matrix[:, auxiliary] @ sp.diags_array(program.units[auxiliary])
    return LinearConstraints(
        np.pad(weights / units[:, None], ((0, extra), (0, 0))),
        rows[:, :measures],
        rows[:, measures:],
        sp.vstack([on_auxiliary, sp.csr_array((extra, len(auxiliary)))], "csr"),
        np.hstack([(rhs - constants) / units, limits(additions.bounds)]),
        program.box[:, auxiliary] / program.units[auxiliary],
        (program.offset + constants[0]) / units[0],
        float(units[0]),
    )


def _obstacle(additions: Additions, model: Any) -> str | None:
    """Name an addition that is not linear and continuous, or a block that was replaced."""
    if additions.integers:
        return f"the integer variable {additions.integers[0].name}"
    for block in additions.changed:
        if not has_default_centrality(model, block):
            return f"the changes to {block.name}.centrality"
        if (mismatch := block.component("mismatch")) is not None and mismatch.active:
            return f"the changes to {mismatch.name}"
    if additions.nonlinear_rows:
        return f"the nonlinear constraint {additions.nonlinear_rows[0].name}"
    return "the nonlinear objective" if additions.objective == "nonlinear" else None


def _without_mismatches(
    program: Program, matrix: sp.csr_array, known: np.ndarray
) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """Split each row into a remainder + weights `[row, environment]` · mismatches + a constant.

    A mismatch is recognised by the first of its variables that is not `known`. It is taken as it
    was built, because the user may have changed the expression `mismatch.cost` since.
    """
    blocks, sizes = list(program.model.environment.values()), abs(matrix)
    weights, constants = np.zeros((matrix.shape[0], len(blocks))), np.zeros(matrix.shape[0])
    for position, block in enumerate(blocks):
        if not (built := Mismatch.of(block)):
            continue
        cost = generate_standard_repn(built[0].cost, quadratic=False)
        columns, values = program.columns(cost.linear_vars), np.array(cost.linear_coefs, float)
        if len(inner := np.flatnonzero(~known[columns])) and (columns >= 0).all():
            weights[:, position] = matrix[:, columns[inner[:1]]].toarray()[:, 0] / values[inner[0]]
            body = sp.csr_array((values, columns, [0, len(columns)]), (1, len(known)))
            matrix = matrix - sp.csr_array(weights[:, [position]]) @ body
            constants -= weights[:, position] * cost.constant
    rest = sp.csr_array(matrix.multiply(abs(matrix) > 1e-13 * sizes))  # Smaller entries cancelled.
    rest.eliminate_zeros()
    return rest, weights, constants


def _built_in_variables(instance: Instance, model: Any) -> tuple[list[Any], sp.csr_array]:
    """The built-in variables, and a matrix that gives them from the measures and cross policy."""
    available = instance.problem.available
    pairs = sp.eye_array(available.size, format="csr")[available.ravel()]
    states = sp.kron(sp.eye_array(len(available)), np.ones((1, available.shape[1])), "csr")
    block = sp.vstack([pairs, states[available.any(axis=1)]])
    families = [f for b in model.environment.values() for f in (b.occupation, b.visits)]
    variables = [each for family in (*families, model.cross_policy) for each in family.values()]
    return variables, sp.block_diag([*[block] * len(model.environment), pairs], "csr")
