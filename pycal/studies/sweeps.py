"""The trade-off between doing well at home and staying close to one policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pycal import plots
from pycal._utils.frozen import FrozenDict
from pycal.data import Result
from pycal.engine.solve import solve_for_each
from pycal.errors import InputError, number
from pycal.evaluation import evaluate
from pycal.files.atomic import check_own, current, replacing
from pycal.files.spreadsheets import write_csv
from pycal.methods import Method
from pycal.solvers import Solver
from pycal.studies.html import Section, render, table_html, table_text

_FIGURES = ("epsilon", "objective", "lower_bound", "gap", "cross_objective", "seconds")
_SCORES = ("epsilon", "policy", "environment", "mismatch")
_TITLE = "pycal: a sweep over ε"
_MARKS = {
    "scores.csv": ",".join(_SCORES) + r"\r?\n",
    "report.html": f".*<title>{_TITLE}<",
    "sweep.csv": ",".join(_FIGURES) + r",status,stopped\r?\n",
}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Solves for several values of ε.

    Attributes:
        results: By ε, in the order given.
        scores: By ε, each policy's mismatch in each environment.
    """

    results: Mapping[float, Result]
    scores: Mapping[float, pd.DataFrame]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each ε."""
        results = self.results.values()
        rows = [[getattr(result, name) for name in _FIGURES] for result in results]
        table = pd.DataFrame(rows, columns=_FIGURES, dtype=float)
        table["status"] = [result.status for result in results]
        return table.assign(stopped=[result.stopped for result in results])

    def save(self, folder: str | PathLike) -> None:
        """Write `sweep.csv`, `scores.csv` and `report.html`, over an earlier sweep's alone."""
        rows = [
            (epsilon, policy, environment, value)
            for epsilon, table in self.scores.items()
            for policy, row in table.iterrows()
            for environment, value in row.items()
        ]
        check_sweep_folder(folder)
        earlier = current(Path(folder), list(_MARKS), "scores.csv")
        if not rows and earlier.exists() and len(pd.read_csv(earlier, nrows=1)):
            raise InputError(
                f"this sweep found no policies, so it does not replace that in {folder}"
            )
        with replacing(Path(folder), list(_MARKS)) as scratch:
            write_csv(self.table, scratch / "sweep.csv")
            write_csv(pd.DataFrame(rows, columns=_SCORES), scratch / "scores.csv")
            (scratch / "report.html").write_text(self._report(), encoding="utf-8")

    def _report(self) -> str:
        centres = {e: result.cross_policy for e, result in self.results.items() if e in self.scores}
        sections = [
            Section(
                "The trade-off",
                "The objective is what the policies score, each in its own environment; none can "
                "score below the lower bound. The cross objective is what the cross policy scores "
                "in all of them. Lower is better.",
                self.table,
                {"Total mismatch": partial(plots.tradeoff, self.table)},
            ),
            Section(
                "Each policy in each environment",
                "The mismatch with each environment's expert.",
                pictures={f"ε = {e:g}": partial(plots.scores, t) for e, t in self.scores.items()},
            ),
            Section(
                "The cross policy",
                "The policy to deploy in a new environment.",
                pictures={f"ε = {e:g}": partial(plots.policy, t) for e, t in centres.items()},
            ),
        ]
        return render(_TITLE, sections)

    def __repr__(self) -> str:
        return table_text(self.table)

    def _repr_html_(self) -> str:
        return table_html(self.table)


def sweep(
    source: Any,
    epsilons: Iterable[float],
    method: Method | str = "auto",
    solver: Solver | str | None = None,
    *,
    time_limit: float | None = None,
    gap: float = 1e-4,
    progress: bool = False,
) -> Sweep:
    """Solve one model for several values of ε.

    Each point starts from the policies of the next smaller ε, and inherits the bounds of all larger
    ones, so neither objectives nor bounds rise with ε. Bounds are not handed on where a model
    uses `model.epsilon` in constraints of its own. Ctrl-C returns the points reached so far.

    The arguments are those of `solve`; `time_limit` holds for each point.
    """
    epsilons = checked_epsilons(epsilons)
    problem, solved = solve_for_each(source, epsilons, method, solver, time_limit, gap, progress)
    results = FrozenDict[float, Result]((e, solved[e]) for e in epsilons if e in solved)
    scores = {e: evaluate(r, problem).mismatch for e, r in results.items() if r.policies}
    return Sweep(results, FrozenDict(scores))


def check_sweep_folder(folder: str | PathLike) -> None:
    """Refuse a folder in which saving would fail, or replace anything but an earlier sweep."""
    check_own(Path(folder), _MARKS, "a sweep")


def checked_epsilons(epsilons: Any) -> list[float]:
    """At least one value of ε, each once."""
    given = epsilons if isinstance(epsilons, Iterable) else [epsilons]
    values = list(dict.fromkeys(number("epsilon", each) for each in given))
    if not values:
        raise InputError("give at least one value of epsilon")
    return values
