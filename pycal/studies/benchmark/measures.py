"""The performance measures of a solver study. `docs/studies.md` defines them."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from pycal.data.result import RESOLUTION, Milestone
from pycal.plots import NOT_RUN

CASE = ["problem", "epsilon"]
GOOD = 0.01
"""An objective is good if it is within this share of the best found for its problem and ε."""

SHIFT = 1.0
"""The seconds added to each time in the geometric mean, so that quick runs do not dominate it."""

_LATE = 2  # seconds past the limit, or a tenth of it if that is more, that still count as on time
_FIGURES = ["objective", "lower_bound", "gap"]
_AVERAGED = ["seconds", "gap", "primal_integral", "primal_dual_integral"]

History = tuple[Sequence[Milestone], float] | None
"""A result's milestones and resolution, or `None` for a run that has no result."""


def measures(
    runs: pd.DataFrame, histories: Sequence[History], own: Sequence[Sequence[Milestone] | None] = ()
) -> pd.DataFrame:
    """Add the columns that depend on the other runs or on a run's progress over time.

    Args:
        runs: The runs, as in `Study.table`.
        histories: The history of each run.
        own: For each run that names a solver, the history of that solver's own work. The run is
            then judged by the objectives in it, though the best objective is that of any run.
    """
    late = runs["seconds"] > runs["time_limit"] + np.maximum(_LATE, runs["time_limit"] / 10)
    runs = runs.assign(late=late)
    for row in np.flatnonzero(late).tolist():
        runs.loc[runs.index[row], _FIGURES] = _at_the_limit(runs.iloc[row], histories[row])
    bests, rows = runs.groupby(CASE)["objective"].transform("min"), []
    for run, best, history, solvers in zip_longest(runs.itertuples(), bests, histories, own):
        milestones, resolution = history or ((), RESOLUTION)
        times, objectives, bounds = _columns(milestones)
        found_at, found, _ = _columns(milestones if solvers is None else solvers)
        objective = run.objective
        if solvers is not None:
            objective = found[found_at <= (run.time_limit if run.late else np.inf)][-1]
        primal, both = _gap(found, best, resolution), _gap(objectives, bounds, resolution)
        lost = np.nan if history is None and run.result else 0  # its result was deleted
        proved = run.status in ("optimal", "infeasible") and not run.late
        if proved and run.status == "infeasible":
            primal, both = 1.0 * (found_at < found_at[-1]), 1.0 * (times < times[-1])
        rows.append(
            {
                "objective": objective,
                "good": _gap(objective, best, resolution) <= GOOD,
                "proved": proved,
                "good_seconds": min(found_at[primal <= GOOD], default=np.nan),
                "proof_seconds": run.seconds if proved else np.nan,
                "bound_gap": float(_gap(best, run.lower_bound, resolution)),
                "primal_integral": lost + _spans(found_at, run.time_limit) @ primal,
                "primal_dual_integral": lost + _spans(times, run.time_limit) @ both,
            }
        )
    return runs.assign(**pd.DataFrame(rows, runs.index))


def _columns(milestones: Sequence[Milestone]) -> np.ndarray:
    """Return the times, the objectives and the bounds, from time 0, with NaN for unknowns."""
    return np.array([(0, None, None), *milestones], dtype=float).T


def _spans(times: np.ndarray, limit: float) -> np.ndarray:
    """Return how long each milestone lasts, up to the time limit."""
    return np.diff(times.clip(max=limit), append=limit)


def _at_the_limit(run: pd.Series, history: History) -> list:
    """Return the objective, bound and gap that a late run had at its time limit."""
    milestones, resolution = history or ((), RESOLUTION)
    known = [each[1:] for each in milestones if each[0] <= run["time_limit"]]
    objective, bound = np.array(known[-1] if known else (None, None), dtype=float)
    return [objective, bound, float(_gap(objective, bound, resolution))]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Summarise the table from `measures` in one row for each arm.

    A run whose solver was not run is neither a success nor a failure. It has a count of its own,
    and is in none of the means.
    """
    answered = runs["objective"].notna() | runs["lower_bound"].notna() | runs["proved"]
    seconds = np.minimum(runs["seconds"], runs["time_limit"]).where(answered, runs["time_limit"])
    gap = runs["gap"].clip(upper=1).fillna(1.0 * ~runs["proved"])
    runs = runs.assign(seconds=np.log(seconds + SHIFT), gap=gap, not_run=runs["status"] == NOT_RUN)
    arms = runs.groupby("arm", sort=False)
    counts = {"runs": arms.size(), "feasible": arms["objective"].count()}
    counts |= {"solved": arms["good"].sum(), "proved": arms["proved"].sum()}
    means = runs[~runs["not_run"]].groupby("arm")[_AVERAGED]
    summary = pd.DataFrame(counts).join(means.agg(lambda column: column.mean(skipna=False)))
    return summary.assign(seconds=np.exp(summary["seconds"]) - SHIFT, not_run=arms["not_run"].sum())


def _gap(higher: np.ndarray | float, lower: np.ndarray | float, resolution: float) -> np.ndarray:
    """Return the relative gap between two values. It is at most 1, and 1 if either is missing."""
    distance, size = np.subtract(higher, lower), np.maximum(np.abs(higher), np.abs(lower))
    relative = np.where(distance <= resolution, 0, distance / np.maximum(size, 1e-300))
    return np.fmin(relative, 1)
