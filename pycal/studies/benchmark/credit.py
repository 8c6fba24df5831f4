"""The rule that an arm which names a solver is judged by that solver's own work.

A method such as `global` runs pycal's heuristics and bounds before it calls the solver, and those
may settle the problem alone. A run's row has the whole run's figures, and also the solver's.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pycal.data.result import RESOLUTION, Milestone, Result, relative_gap
from pycal.engine.job import Job
from pycal.files.spreadsheets import write_csv
from pycal.plots import NOT_RUN
from pycal.solvers import Scip

_RULE = (
    "An arm that names a solver is credited only with the policies and bounds of that solver, and "
    "with policies that it proved optimal. Its gap is from its own bound to the run's policies. "
    "Any other arm counts whole, with the work of the solvers that it calls."
)
_HISTORY = "solver_history.csv"


def save_solver_share(job: Job, folder: Path) -> dict[str, Any]:
    """Save the history of the named solver's own work, and return its columns of the run's row."""
    if job.solver is None:
        return {}
    share = job.incumbent.share_of(job.credit.sources)
    history = list(share.history(job.watch.started, job.watch.ended))
    write_csv(pd.DataFrame(history, columns=Milestone._fields), folder / _HISTORY)
    return {
        "solver_status": share.status if job.credit.sources else NOT_RUN,
        "solver_objective": share.objective,
        "solver_bound": share.lower_bound,
        "solver_nodes": job.credit.nodes,
    }


def credited(
    runs: pd.DataFrame, results: Sequence[Result | None], folder: Path
) -> tuple[pd.DataFrame, list[Result | None], list[list[Milestone] | None]]:
    """Replace the status, the bounds and the nodes of each run that names a solver by the solver's.

    Returns:
        The runs and their results with that change, and the history of each named solver's own
        work. The objectives are still the whole run's, as `measures` needs both.
    """
    runs, results = runs.copy(), list(results)
    histories: list[list[Milestone] | None] = [None] * len(runs)
    for row in np.flatnonzero(runs["solver_status"] != "").tolist():
        run, result = runs.loc[row], results[row]
        objective, bound = _plain(run["objective"]), _plain(run["solver_bound"])
        gap = relative_gap(objective, bound, result.resolution if result else RESOLUTION)
        for column, own in (("status", "solver_status"), ("lower_bound", "solver_bound")):
            runs.loc[row, column] = run[own]
        runs.loc[row, "nodes"], runs.loc[row, "gap"] = run["solver_nodes"], gap
        histories[row] = own_history = _solver_history(run, folder)
        if result is not None:
            results[row] = replace(result, milestones=_with_bounds(result.milestones, own_history))
    return runs, results, histories


def uncredited(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the runs in which pycal's own steps did better than the solver that was named."""
    named = runs[runs["solver_status"] != ""]
    whole, own = named[["objective", "lower_bound"]], named[["solver_objective", "solver_bound"]]
    same = np.isclose(own, whole, rtol=1e-4, atol=RESOLUTION, equal_nan=True).all(axis=1)
    return named[~same | (named["solver_status"] != named["status"])]


def credit_notes(runs: pd.DataFrame) -> list[str]:
    """Return the sentences that a reader needs to judge the named solvers in `Study.table`."""
    if (runs["solver_status"] == "").all():
        return []
    notes, idle = [_RULE], runs["solver_status"] == NOT_RUN
    if idle.any():
        notes.append(
            "The solver was not run, as pycal's own steps did all the work, in: "
            f"{counted(runs, idle)}. Those runs count neither for it nor against it, so its totals "
            "and means cover fewer runs than those of the other arms, and do not compare with them."
        )
    unbeaten = runs["objective"].notna() & runs["solver_objective"].isna()
    if (unbeaten := unbeaten & (runs["solver_status"] != "") & ~idle).any():
        notes.append(
            "The solver neither beat pycal's policies nor proved them optimal in: "
            f"{counted(runs, unbeaten)}. Those runs count as without policies, although there may "
            "have been no better ones to find."
        )
    branched = runs["solver_nodes"].fillna(0).astype(int) > 1
    if (unseen := branched & (runs["solver"].str.partition(":")[0] != Scip.name)).any():
        notes.append(
            "Of the solvers that pycal knows, only SCIP reports policies and bounds during its "
            "search. Those of the others count from its end, which overstates the integrals and "
            f"the time to a good objective in: {counted(runs, unseen)}."
        )
    return notes


def counted(runs: pd.DataFrame, chosen: pd.Series) -> str:
    """Name each arm that has chosen runs, with their number, as in `cold (2 of 6 runs)`."""
    arms = chosen.groupby(runs["arm"], sort=False)
    return "; ".join(f"{arm} ({own.sum()} of {len(own)} runs)" for arm, own in arms if own.any())


def _solver_history(run: pd.Series, folder: Path) -> list[Milestone]:
    """Read a solver's history. If the user has deleted it, only the final figures are known."""
    try:
        rows = pd.read_csv(folder / run["result"] / _HISTORY, dtype=float).to_numpy()
    except (OSError, ValueError):
        rows = np.array([run[["seconds", "solver_objective", "solver_bound"]]], dtype=float)
    if pd.isna(run["solver_bound"]):  # It may have been struck out.
        rows = rows * [1, 1, np.nan]
    return [Milestone(seconds, _plain(found), _plain(bound)) for seconds, found, bound in rows]


def _with_bounds(whole: Sequence[Milestone], own: Sequence[Milestone]) -> tuple[Milestone, ...]:
    """Merge the objectives of the whole run with the bounds of its solver."""
    changes: list[tuple[float, Any]] = [(at, {"objective": value}) for at, value, _ in whole]
    changes += [(at, {"lower_bound": bound}) for at, _, bound in own]
    merged = [Milestone(0, None, None)]
    for seconds, change in sorted(changes, key=lambda each: each[0]):
        merged.append(merged[-1]._replace(seconds=seconds, **change))
    return tuple(merged[1:])


def _plain(value: float) -> float | None:
    return None if pd.isna(value) else float(value)
