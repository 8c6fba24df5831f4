"""The page that `pycal.compare` writes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from pycal import plots
from pycal.data import Result
from pycal.studies.benchmark.credit import uncredited
from pycal.studies.benchmark.false_bounds import STRUCK_OUT
from pycal.studies.benchmark.measures import CASE, GOOD, SHIFT
from pycal.studies.benchmark.record import SCORES, TITLE
from pycal.studies.html import Section, render

_WHOSE = ("solver_status", "objective", "found_by", "solver_objective")
_WHOSE_BOUND = ("lower_bound", "proved_by", "solver_bound")
_WORK = ("nodes", "iterations", "root_bound", "cpu_seconds", "peak_mb", "log")


def profiles(runs: pd.DataFrame) -> dict[str, Callable[..., Any]]:
    """Return by caption the profiles of time and of the bound in which some arm has a curve."""
    found: dict[str, Callable[..., Any]] = {}
    if runs["good_seconds"].notna().any():
        found["Time to a good objective"] = partial(plots.profiles, runs, "good_seconds")
    if runs["proved"].any():
        found["Time to a proof"] = partial(plots.profiles, runs, "proof_seconds", None)
    if runs["lower_bound"].notna().any():
        found["The bound"] = partial(plots.bounds, runs)
    return found


def page(
    table: pd.DataFrame,
    runs: pd.DataFrame,
    summary: pd.DataFrame,
    results: Sequence[Result | None],
    setting: str,
) -> str:
    """Render the page from `Study.table`, the table of `measures`, and each run's result."""
    key = [*CASE, "arm", *["repeat"] * bool(runs["repeat"].any())]
    struck_out = runs["message"].str.startswith(STRUCK_OUT)
    failed = (runs["message"] != "") & ~struck_out
    pictures, curves = profiles(runs), {}
    if (runs["good"] & runs["peak_mb"].notna()).any():
        pictures["Memory for a good objective"] = partial(plots.profiles, runs, "peak_mb")
    for (problem, epsilon), rows in runs[runs["gap"].notna()].groupby(CASE, sort=False):
        firsts = rows.drop_duplicates("arm")["arm"]
        shown = {arm: result for row, arm in firsts.items() if (result := results[row])}
        curves[f"{problem}, ε = {epsilon:g}"] = partial(plots.gap, shown, order=summary.index)

    arms = runs[["arm", "method", "solver"]].drop_duplicates()
    sections = [
        Section(
            "Summary",
            f"A run is solved if it comes within {GOOD:.0%} of the best objective that any run "
            f"found. Seconds are a geometric mean, shifted by {SHIFT:g} s; a run without an answer "
            "counts as the time limit. The gap and the integrals are means, and a missing gap "
            f"counts as 1.\n\n{setting}",
            summary.reset_index(),
            details={"The arms": arms},
        ),
        Section(
            "Work that is not the solver's",
            "In these runs pycal's own steps found the best policies or proved the best "
            "bound. Where they closed the gap first, the solver was not run, which says nothing "
            "about how good it is. To run a solver with no such help, use the method direct.",
            uncredited(table)[[*key, *_WHOSE, *_WHOSE_BOUND]],
        ),
        Section(
            "False bounds",
            "Feasible policies refute what these runs claimed to prove, so their method or solver "
            "has a defect, unless those policies gain that much from the tolerance on your own "
            "constraints. The claims are struck out, and count nowhere on this page.",
            runs.loc[struck_out, [*key, "message"]],
        ),
        Section(
            "Performance profiles",
            "A higher curve is better. An arm that never reaches a goal is not in that picture. A "
            "name that ends in a count leaves out the runs in which the solver was not run.",
            pictures=pictures,
        ),
        Section("Gap over time", "Each curve is an arm's first run with a gap.", pictures=curves),
        Section(
            "Runs",
            "These are the figures of each whole run, whatever did the work.",
            table[[*key, "status", "stopped", *SCORES, "found_by", "proved_by", "seconds"]],
            details={"The work of each run": table[[*key, *_WORK]]},
        ),
        Section(
            "Runs without a result",
            "These runs were refused, failed, crashed or hung.",
            runs.loc[failed, [*key, "status", "message"]],
        ),
    ]
    return render(TITLE, [s for s in sections if (s.pictures if s.table is None else len(s.table))])
