"""More digits for an LP's point than a solver's tolerance gives."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pycal.standard_form.outcome import Outcome, StopReason
from pycal.standard_form.program import Program

_ROUNDING, _MAGNIFY = 1e-15, 1e6


def refined(program: Program, outcome: Outcome, solve: Callable[[Program], Outcome]) -> Outcome:
    """If the point breaks a row by more than rounding, solve again for a magnified correction."""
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
