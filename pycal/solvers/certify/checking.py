"""The checks between what a solver claims and what pycal reports. They work on scaled programs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pycal.solvers.certify.branching import branch_and_bound
from pycal.solvers.certify.safe_bounds import Certificates
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

# The limits of a well-scaled program. Within them, benchmarks/campaign.py finds no false claim.
_LARGEST_NUMBER, _LARGEST_BOUND = 1e4, 1001
_TOLERANCE = 1e-6  # the solvers' tolerance, which is subtracted from a bound that they only claim
_NODES_TO_CHECK, _NODES_TO_PROVE = 100, 5000


def is_well_scaled(program: Program) -> bool:
    """Return whether the program's numbers are moderate enough to trust a solver's tolerances."""
    coefficients = np.abs(np.append(program.matrix.data, program.products.weight))
    bounds, sides = np.abs(program.box).ravel(), np.abs(program.rhs).ravel()
    by_column = abs(program.matrix[1:]).max(axis=0).data if len(program.rows) > 1 else sides[:0]
    return bool(
        bounds[np.isfinite(bounds)].max(initial=0) <= _LARGEST_BOUND
        and np.append(coefficients, sides[np.isfinite(sides)]).max(initial=0) <= _LARGEST_NUMBER
        and by_column[by_column > 0].min(initial=1) >= 1 / _LARGEST_NUMBER
    )


def run_and_check(run: Callable[[Budget], Outcome], program: Program, budget: Budget) -> Outcome:
    """Run a solver that does not prove its bounds, and keep only the claims that pass a check.

    The multipliers of an LP prove their own bound. A convex program, with or without integers, is
    searched again by `branch_and_bound`. The solver's own bound is accepted only if that search
    cannot finish and the program is well scaled. Its claim of infeasibility is accepted only for a
    well-scaled nonconvex program.
    """
    trusted, convex = is_well_scaled(program), not program.nonconvex.any()
    searched = convex and budget.needs_proof and bool(program.integer.any())

    def on_bound(bound: float) -> None:
        if trusted and not convex:
            budget.on_bound(bound - _TOLERANCE)

    seconds = budget.seconds * ((0.9 if trusted else 0.5) if searched else 1)
    own = replace(budget, on_bound=on_bound, cutoff=budget.cutoff + 2 * _TOLERANCE)
    outcome = run(own.at_most(seconds))
    checked = _checked(outcome, program, budget, trusted)
    return replace(
        checked, nodes=outcome.nodes, iterations=outcome.iterations, root_bound=outcome.root_bound
    )


def _checked(outcome: Outcome, program: Program, budget: Budget, trusted: bool) -> Outcome:
    """Return what is left of an outcome after the checks. `trusted` says it is well scaled."""
    point, infeasible = outcome.point, outcome.stopped is StopReason.INFEASIBLE
    if not infeasible and (bound := _by_duality(program, outcome)) is not None:
        return replace(outcome, bound=bound)

    claim = -math.inf if outcome.proved_bound is None else outcome.proved_bound
    taken = replace(outcome, bound=claim - _TOLERANCE if math.isfinite(claim) else None)
    unproved = Outcome(StopReason.INFEASIBLE_UNPROVED if infeasible else outcome.stopped, point)
    if program.nonconvex.any():
        return taken if trusted else unproved
    found = point is not None and program.objective_at(point) is not None
    if found and not budget.needs_proof:
        return unproved
    cut_short = outcome.stopped.cut_short or outcome.stopped is StopReason.UNBOUNDED
    failed = infeasible or (point is None and not cut_short)
    if not program.integer.any() and not failed and outcome.bound is None:
        return taken

    brief = not budget.needs_proof or (trusted and not failed)
    ours = branch_and_bound(program, budget, point, _NODES_TO_CHECK if brief else _NODES_TO_PROVE)
    if not (ours.stopped.conclusive or failed):
        refuted = ours.objective is not None and ours.objective < claim - _TOLERANCE
        bounds = [ours.bound, taken.bound if trusted and not refuted else None]
        stopped = outcome.stopped if trusted or outcome.reason else ours.stopped
        best = max((bound for bound in bounds if bound is not None), default=None)
        ours = Outcome(stopped, point if ours.point is None else ours.point, None, best)
    if not budget.unaided or (infeasible and ours.stopped is StopReason.INFEASIBLE):
        return ours
    if ours.proved_bound is None or not math.isfinite(claim):
        return unproved
    return replace(unproved, bound=min(claim, ours.proved_bound))


def _by_duality(program: Program, outcome: Outcome) -> float | None:
    """Return the bound that the outcome's multipliers prove, if the program is an LP."""
    point, duals = outcome.point, outcome.duals
    if program.kinds != {"linear"} or point is None or duals is None:
        return None
    rows, box = program.linear_rows, program.box
    bound = Certificates(program.cost, rows, box).bound(rows, box, duals, program.cost @ point)
    return None if bound is None else bound + program.offset
