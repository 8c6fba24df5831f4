"""The figures of a study that a paper prints. `docs/studies.md` defines them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pycal.data.result import RESOLUTION, Milestone

CASE = ["problem", "epsilon"]
GOOD = 0.01
"""An objective this close to the best that any run found for its case, relatively, is good."""

SHIFT = 1.0
"""The seconds added to each time in the geometric mean, so that the quickest do not rule it."""

_LATE = 2  # seconds past the limit, or a tenth of it if that is more, that still count as on time
_FIGURES = ["objective", "lower_bound", "gap"]


def measures(
    runs: pd.DataFrame, histories: Sequence[tuple[Sequence[Milestone], float] | None]
) -> pd.DataFrame:
    """The runs, with the columns that depend on the other runs or on time.

    Args:
        runs: As in `Study.table`.
        histories: For each, its milestones and its resolution, unless its result is gone.
    """
    late = runs["seconds"] > runs["time_limit"] + np.maximum(_LATE, runs["time_limit"] / 10)
    runs = runs.assign(late=late)
    for place in np.flatnonzero(late).tolist():
        runs.loc[runs.index[place], _FIGURES] = _at_the_limit(runs.iloc[place], histories[place])
    bests, rows = runs.groupby(CASE)["objective"].transform("min"), []
    for run, best, history in zip(runs.itertuples(), bests, histories, strict=True):
        milestones, resolution = history or ((), RESOLUTION)
        times, objectives, bounds = np.array([(0, None, None), *milestones], dtype=float).T
        spans = np.diff(times.clip(max=run.time_limit), append=run.time_limit)
        primal, whole = _gap(objectives, best, resolution), _gap(objectives, bounds, resolution)
        lost = np.nan if history is None and run.result else 0
        proved = run.status in ("optimal", "infeasible") and not run.late
        if proved and run.status == "infeasible":
            primal = whole = 1.0 * (times < times[-1])
        rows.append(
            {
                "good": _gap(run.objective, best, resolution) <= GOOD,
                "proved": proved,
                "good_seconds": min(times[primal <= GOOD], default=np.nan),
                "proof_seconds": run.seconds if proved else np.nan,
                "bound_gap": float(_gap(best, run.lower_bound, resolution)),
                "primal_integral": lost + spans @ primal,
                "primal_dual_integral": lost + spans @ whole,
            }
        )
    return runs.join(pd.DataFrame(rows, runs.index))


def _at_the_limit(run: pd.Series, history: tuple[Sequence[Milestone], float] | None) -> list:
    """The objective, bound and gap that a late run had when its time was up."""
    milestones, resolution = history or ((), RESOLUTION)
    known = [each[1:] for each in milestones if each[0] <= run["time_limit"]]
    objective, bound = np.array(known[-1] if known else (None, None), dtype=float)
    return [objective, bound, float(_gap(objective, bound, resolution))]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm, from what `measures` gave."""
    answered = runs["objective"].notna() | runs["lower_bound"].notna() | runs["proved"]
    seconds = np.minimum(runs["seconds"], runs["time_limit"]).where(answered, runs["time_limit"])
    gap = runs["gap"].clip(upper=1).fillna(1.0 * ~runs["proved"])
    arms = runs.assign(seconds=np.log(seconds + SHIFT), gap=gap).groupby("arm", sort=False)
    counts = {"runs": arms.size(), "feasible": arms["objective"].count()}
    counts |= {"solved": arms["good"].sum(), "proved": arms["proved"].sum()}
    means = arms[["seconds", "gap", "primal_integral", "primal_dual_integral"]]
    summary = pd.DataFrame(counts).join(means.agg(lambda column: column.mean(skipna=False)))
    return summary.assign(seconds=np.exp(summary["seconds"]) - SHIFT)


def _gap(higher: np.ndarray | float, lower: np.ndarray | float, resolution: float) -> np.ndarray:
    """Their relative distance, but at most 1, which it is also where one of them is missing."""
    distance, size = np.subtract(higher, lower), np.maximum(np.abs(higher), np.abs(lower))
    relative = np.where(distance <= resolution, 0, distance / np.maximum(size, 1e-300))
    return np.fmin(relative, 1)
