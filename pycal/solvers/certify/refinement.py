"""Iterative refinement, which gives an LP's point more digits than a solver's tolerance does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pycal.standard_form.outcome import Outcome, StopReason
from pycal.standard_form.program import Program

_ROUNDING, _MAGNIFY = 1e-15, 1e6


def refined(program: Program, outcome: Outcome, solve: Callable[[Program], Outcome]) -> Outcome:
    """Solve for a magnified correction, if the point violates a constraint beyond rounding."""
    assert outcome.point is not None
    point = outcome.point
    activity, sizes = program.activity(point), abs(program.matrix) @ np.abs(point)
    lower, upper = program.row_lower - activity, program.row_upper - activity
    if (np.maximum(lower, -upper) <= _ROUNDING * sizes).all():
        return outcome
    sides = {"row_lower": lower, "row_upper": upper}
    sides |= {"lower": program.lower - point, "upper": program.upper - point}
    magnified: dict = {name: _MAGNIFY * each for name, each in sides.items()}
    correction = solve(replace(program, start=0 * point, **magnified))
    if correction.stopped is not StopReason.OPTIMAL or correction.point is None:
        return outcome
    return replace(outcome, point=point + correction.point / _MAGNIFY)
