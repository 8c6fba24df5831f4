"""Proving, before any search, that the linear constraints of a model contradict each other.

The proof is a Farkas ray: multipliers of the constraints whose weighted sum cannot hold within the
variables' bounds. Whatever proposes a ray, it counts only once `Certificates` has checked it.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from pycal.blocks.model import ObjectiveTerms, assembly_of
from pycal.blocks.occupation import Occupation
from pycal.engine.decomposition import rays_by_decomposition
from pycal.engine.job import Job
from pycal.errors import InputError
from pycal.solvers import Budget, Program, StopReason
from pycal.solvers.certify.safe_bounds import Certificates
from pycal.solvers.highs_lp import HighsLp
from pycal.standard_form.program import FEASIBLE, Rows
from pycal.standard_form.scaling import Units

# Numbers of states, over all linked environments. Above the first, decomposition is quicker than
# one LP. Above the second, that LP would cost a feasible model too much.
_FEW_STATES, _MOST_STATES = 100, 600
_SECONDS = 5  # the check may take this long, or as long as compiling the model took
_NOISE = 1e-9  # a weight below this share of the largest one is no part of a certificate


def prove_contradiction(job: Job) -> bool:
    """Prove infeasibility if the model's linear part is infeasible, and return whether it is."""
    additions = job.additions
    if additions and job.program.contradiction:
        job.prove(math.inf, "the model's own bounds and constants")
        return True
    if not (additions.linear_rows or additions.bounds):
        return False
    job.watch.activity = "checking the linear constraints"
    seconds = max(_SECONDS, time.monotonic() - job.watch.started)
    budget = job.budget.at_most(min(seconds, job.budget.seconds / 4))
    if found := linear_certificate(job.program, additions.bounds, budget) is not None:
        job.prove(math.inf, "the model's linear constraints")
    return found


def objective_parts(model: Any) -> set[int]:
    """Return the `id` of each variable and constraint that the problem's objective added."""
    blocks = (each.block for each in ObjectiveTerms.all_in(model))
    return {id(part) for block in blocks for part in block.component_data_objects()}


def linear_certificate(
    program: Program, bounded: Sequence[Any], budget: Budget
) -> list[Any] | None:
    """Do what `farkas_certificate` does for the exact model, with as few constraints as will serve.

    The user's own constraints come first, with the sums that make the cross policy a distribution.
    The flow constraints are then added, by decomposition. Unless the model is large, one LP then
    takes all the linear constraints, with those of the mismatches and the guard.

    Args:
        program: The exact model.
        bounded: The variables whose bounds the user has set.
        budget: When to give up.
    """
    model, ids = program.model, np.array(list(map(id, program.rows)))
    usable = ~program.nonlinear & ~np.isin(ids, [ids[0], *objective_parts(model)])
    added = set(map(id, assembly_of(model).added_rows))
    # Constraints with the same body share one row, which may be listed under a built-in one.
    added |= {key for key, sides in program.sides.items() if added.intersection(map(id, sides))}
    own = usable & np.isin(ids, list(added))
    if not own.any() and not bounded:
        return None
    alone = own | program.rows_among(model.cross_policy_sum.values())
    if (found := farkas_certificate(program, alone, budget)) is not None:
        return found
    linked = usable & _linked(program, usable, own, bounded)
    flows = linked & program.rows_among(Occupation.rows_in(model))
    states = flows.sum() / 2  # Each has a row `flow` and a row `total`.
    if states > _FEW_STATES:
        found = farkas_certificate(program, alone | flows, budget, rays_by_decomposition)
    if found is None and states <= _MOST_STATES:
        found = farkas_certificate(program, linked, budget)
    return found


def _linked(
    program: Program, usable: np.ndarray, rows: np.ndarray, bounded: Sequence[Any]
) -> np.ndarray:
    """Return a mask of the rows that the `usable` ones link to some rows or to bounded variables.

    No linear constraint that is built in links two environments, so this leaves out those that the
    user does not mention. A fixed variable has no column to start from, and links all rows.
    """
    if any(each.fixed for each in bounded):
        return usable
    pattern = sp.diags_array(1.0 * usable) @ abs(program.matrix)
    _, labels = connected_components(sp.block_array([[None, pattern], [pattern.T, None]]) > 0)
    by_row, by_column = np.split(labels, [len(usable)])
    columns = program.columns(bounded)
    return np.isin(by_row, np.append(by_row[rows], by_column[columns[columns >= 0]]))


def _ray_from_highs(program: Program, budget: Budget) -> Iterator[np.ndarray]:
    """Yield HiGHS's Farkas ray, if a linear program is infeasible."""
    units = Units.of(program)
    try:
        lp = HighsLp(units.program(program), budget, {})
    except InputError:  # It is too badly scaled for HiGHS, which the method may not need.
        return
    if lp.run().stopped is StopReason.INFEASIBLE:
        yield np.array(lp.highs.getDualRay()[2]) / units.rows


def farkas_certificate(
    program: Program,
    rows: np.ndarray,
    budget: Budget,
    propose: Callable[[Program, Budget], Iterator[np.ndarray]] = _ray_from_highs,
) -> list[Any] | None:
    """Prove that some linear rows of a program and its variables' bounds cannot all hold.

    Verification lets policies violate a constraint within its tolerance. So the proof must hold
    with that tolerance added to every row.

    Args:
        program: Any program.
        rows: A mask of linear rows.
        budget: When to give up.
        propose: A function that yields rays to check, for the program of just those rows.

    Returns:
        The constraints and the variables that the proof uses, or `None` if there is no proof.
    """
    if not rows.any() or budget.spent:
        return None
    nothing = 0 * program.cost
    part = program.with_rows(rows).linear_terms().with_cost(nothing)
    slack, box = FEASIBLE * part.spans[2], part.box
    widened = Rows(part.matrix, part.row_lower - slack, part.row_upper + slack)
    certificates = Certificates(nothing, widened, box)
    for ray in propose(part, budget):
        if certificates.infeasible(widened, box, ray):
            weights = np.abs(ray) * part.spans[1]
            on_bounds = np.abs(part.matrix.T @ ray) > _NOISE * (abs(part.matrix).T @ np.abs(ray))
            on_rows = weights > _NOISE * weights.max()
            return [*compress(part.rows, on_rows), *compress(part.variables, on_bounds)]
    return None
