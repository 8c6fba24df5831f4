"""Solver studies: problems × ε × methods × solvers."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import compress, product
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pycal import plots
from pycal.data import Problem
from pycal.errors import InputError, number
from pycal.files.folder import replacing
from pycal.files.results import read_result
from pycal.files.source import read_source
from pycal.progress import progress_bar
from pycal.solvers.external import check_solver_name
from pycal.solving.method import describe, find_method
from pycal.studies.pages import Section, render, table_html, table_text
from pycal.studies.record import COSTS, KEY, SCORES, TITLE, open_record
from pycal.studies.run import Run, run_apart
from pycal.studies.tradeoff import checked_epsilons


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The runs of a study.

    Attributes:
        table: One row for each run, as in `runs.csv`. Besides a result's own, `status` can be
            `refused`, `crashed` or `hung`, and `message` then says why.
        folder: Where it is saved. The column `result` names each run's result folder in there.
    """

    table: pd.DataFrame
    folder: Path

    def _brief(self) -> pd.DataFrame:
        return self.table[[*KEY, "status", *SCORES, "seconds"]]

    def __repr__(self) -> str:
        failed = self.table[self.table["message"] != ""]
        notes = [f"{r.problem}, {r.method}, {r.solver}: {r.message}" for r in failed.itertuples()]
        return "\n".join([table_text(self._brief()), *dict.fromkeys(notes)])

    def _repr_html_(self) -> str:
        return table_html(self._brief().assign(message=self.table["message"]))


def compare(
    sources: Any,
    epsilons: Iterable[float],
    methods: Iterable[Any],
    solvers: Iterable[Any] | None = None,
    *,
    out: str | PathLike,
    time_limit: float = 60,
    grace: float = 60,
    progress: bool = False,
) -> Study:
    """Run every combination, each in its own process, and write `runs.csv` and `report.html`.

    Rows are saved as they finish. Called again with the same `out`, it runs only what is missing.

    Args:
        sources: Paths of problem folders or Python files; or a mapping from names to such paths,
            problems or models.
        epsilons: The values of ε.
        methods: Names or objects.
        solvers: Names or objects; by default each method's own.
        out: The study's folder.
        time_limit: Seconds for each run.
        grace: How many seconds past its time limit a run counts as hung, and is ended.
        progress: Whether to show a bar on a terminal.
    """
    folder, named = Path(out), named_sources(sources)
    time_limit, grace = number("time_limit", time_limit), number("grace", grace)
    by_name = {describe(each): each for each in map(find_method, _listed(methods))}
    engines = {check_solver_name(each): each for each in _listed(solvers)}
    keys = list(product(named, checked_epsilons(epsilons), by_name, engines))
    if not keys:
        raise InputError("a study needs at least one problem, method and solver")
    ours = f"pycal {version('pycal')}; pyomo {version('pyomo')}"
    loaded = {name: read_source(s) if isinstance(s, Path) else s for name, s in named.items()}
    files = {name: s for name, s in named.items() if isinstance(s, Path) and s.is_file()}
    # A run reads its own source, unless that would fit the experts again.
    named |= {
        n: s for n, s in loaded.items() if isinstance(s, Problem) and s.shared_cost is not None
    }
    with open_record(folder, loaded, files, time_limit) as record:
        missing = [key for key in keys if not record.has(key)]
        for key in progress_bar(progress, "runs", iterable=missing):
            (problem, epsilon, method, solver), saved = key, record.free_place()
            way = by_name[method], engines[solver]
            run = Run(named[problem], epsilon, *way, time_limit, folder / saved)
            row = dict(zip(KEY, key, strict=True)) | run_apart(run, time_limit + grace)
            row["versions"] = "; ".join(filter(None, [ours, row.get("versions")]))
            record.add(
                row | {"time_limit": time_limit, "result": saved if "stopped" in row else ""}
            )
        record.add()  # this finishes a save that was killed
        study = Study(record.table, folder)
        with replacing(folder, ["report.html"]) as scratch:
            (scratch / "report.html").write_text(_report(study), encoding="utf-8")
    return study


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def named_sources(sources: Any) -> dict[str, Any]:
    """Paths are named by their last part, unless two would then have the same name."""
    if not isinstance(sources, Mapping):
        paths = _listed(sources)
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise InputError("give paths, or a mapping from names to problems")
        names = [Path(path).resolve().name for path in paths]
        sources = dict(zip(names if len(set(names)) == len(names) else paths, paths, strict=True))
    located = (Path(s).absolute() if isinstance(s, str | PathLike) else s for s in sources.values())
    return dict(zip(map(str, sources), located, strict=True))


def _report(study: Study) -> str:
    runs, curves = study.table, {}
    bounded = runs.assign(pairing=plots.pairings(runs))[runs["gap"].notna()]
    for (problem, epsilon), rows in bounded.groupby(["problem", "epsilon"], sort=False):
        results = {}
        for row in rows.itertuples():
            with suppress(InputError):  # the user may have cleared it away
                results[row.pairing] = read_result(study.folder / row.result)
        curves[f"{problem}, ε = {epsilon:g}"] = partial(plots.gap, results)
    failed = runs["message"] != ""
    sections = [
        Section(
            "Runs",
            f"Each had {runs['time_limit'].max():g} s and a process of its own. Versions: "
            + ", ".join(runs["versions"].str.split("; ").explode().unique()),
            runs[[*KEY, "status", *SCORES, *COSTS[1:]]],
        ),
        Section(
            "Runs without a result",
            "These could not work, crashed or hung.",
            runs.loc[failed, [*KEY, "status", "message"]],
        ),
        Section(
            "Performance profiles",
            "A higher curve is better. A run counts only if it comes within 1% of the best "
            "objective that any run found for its problem and ε.",
            pictures={
                "Time": partial(plots.profiles, runs, "seconds"),
                "Memory": partial(plots.profiles, runs, "peak_mb"),
            },
        ),
        Section("Gap over time", "For the runs that proved a bound.", pictures=curves),
    ]
    wanted = True, failed.any(), runs["objective"].notna().any(), curves
    return render(TITLE, list(compress(sections, wanted)))
