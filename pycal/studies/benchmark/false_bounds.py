"""The check of every bound in a study against the policies of every run.

Objectives are recomputed from the policies, whereas a method's bounds are trusted. A bound that
lies above the objective of feasible policies is therefore the one at fault, and is struck out.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from pycal.data.result import RESOLUTION, Result

STRUCK_OUT = "false bound struck out: "
"""The start of the message of a run that claimed a false bound."""

_TOLERANCE = 1e-5  # as within one solve; the solvers' tolerances explain a smaller relative excess
_STATUS_WITHOUT_PROOF = {"optimal": "feasible", "infeasible": "unknown"}

Row = dict[str, Any]


def refuted(rows: list[Row], monotone: Collection[str]) -> Iterator[tuple[Row, str]]:
    """Yield each run whose bound or proof of infeasibility is false, with the reason.

    Args:
        rows: The runs, as `study.json` stores them.
        monotone: The problems whose policies stay feasible at any larger ε. A bound for any other
            problem is checked only against the runs at its own ε.
    """
    feasible = defaultdict(list)
    for row in rows:
        if row.get("objective") is not None:
            feasible[row["problem"]].append(row)
    for row in rows:
        bound = math.inf if row["status"] == "infeasible" else row.get("lower_bound")
        least = -math.inf if row["problem"] in monotone else row["epsilon"]
        rivals = [r for r in feasible[row["problem"]] if least <= r["epsilon"] <= row["epsilon"]]
        if bound is None or not rivals:
            continue
        best = min(rivals, key=lambda rival: rival["objective"])
        size = max(abs(best["objective"]), best["resolution"] / RESOLUTION)
        if bound > best["objective"] + _TOLERANCE * size:
            claim = "that no policies are feasible" if bound == math.inf else f"{bound:.9g}"
            reason = (
                f"this run claimed {claim} at epsilon {row['epsilon']:g}, but {best['arm']} found "
                f"policies that score {best['objective']:.9g} at epsilon {best['epsilon']:g}"
            )
            yield row, reason


def row_without_bound(row: Row, reason: str) -> Row:
    """Return the changes that strike out the bound of a run's row."""
    status = _STATUS_WITHOUT_PROOF.get(row["status"], row["status"])
    own = row.get("solver_status", "")
    changes = {"status": status, "solver_status": _STATUS_WITHOUT_PROOF.get(own, own)}
    changes |= dict.fromkeys(("lower_bound", "gap", "root_bound", "solver_bound"))
    return changes | {"proved_by": "", "message": STRUCK_OUT + reason}


def result_without_bound(result: Result, reason: str) -> Result:
    """Return a run's result with none of its bounds, as its earlier ones are suspect too."""
    source = f" from {result.bound_source}" if result.bound_source else ""
    return replace(
        result,
        lower_bound=None,
        bounds=(),
        statistics=replace(result.statistics, root_bound=None),
        status=_STATUS_WITHOUT_PROOF.get(result.status, result.status),  # type: ignore[arg-type]
        milestones=tuple(each._replace(lower_bound=None) for each in result.milestones),
        notes=(*result.notes, f"A study struck out the false bound{source}: {reason}."),
    )
