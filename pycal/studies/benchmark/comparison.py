"""Solver studies: problems × ε × arms × repeats."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any

import pandas as pd

from pycal._utils.progress import progress_bar
from pycal.data import Problem, Result
from pycal.errors import InputError, count, number
from pycal.files.atomic import replacing
from pycal.files.result_folder import read_result
from pycal.files.source import read_source
from pycal.files.spreadsheets import write_csv
from pycal.instances import suite
from pycal.studies.benchmark.arms import checked_arms, listed
from pycal.studies.benchmark.latex import as_latex
from pycal.studies.benchmark.measures import CASE, measures, summarise
from pycal.studies.benchmark.page import page
from pycal.studies.benchmark.record import KEY, REPORTS, SCORES, Record, open_record
from pycal.studies.benchmark.worker import Run, run_apart
from pycal.studies.html import table_html, table_text
from pycal.studies.sweeps import checked_epsilons

_SUITE = "suite:"
_MOST_LISTED = 24  # runs, when a study is printed


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The runs of a study.

    Attributes:
        table: One row for each run, as in `runs.csv`. Besides a result's own, `status` can be
            `refused`, `crashed` or `hung`, and `message` then says why.
        folder: Where it is saved. The column `result` names each run's result folder in there.
        summary: One row for each arm, by its name, as in `summary.csv`.
        measures: `table`, with each run's integrals, and its times to a good objective and a proof.
    """

    table: pd.DataFrame
    folder: Path
    summary: pd.DataFrame
    measures: pd.DataFrame

    def _brief(self) -> list[pd.DataFrame]:
        runs = self.table[[*KEY[:3], "status", *SCORES, "seconds"]]
        return [*[runs] * (len(runs) <= _MOST_LISTED), self.summary.reset_index()]

    def _failures(self) -> pd.DataFrame:
        return self.table.query("message != ''")[["problem", "arm", "message"]].drop_duplicates()

    def __repr__(self) -> str:
        notes = "\n".join(
            f"{r.problem}, {r.arm}: {r.message}" for r in self._failures().itertuples()
        )
        return "\n\n".join(filter(None, [*map(table_text, self._brief()), notes]))

    def _repr_html_(self) -> str:
        return "".join(table_html(each) for each in (*self._brief(), self._failures()) if len(each))


def compare(
    sources: Any,
    epsilons: Iterable[float],
    methods: Iterable[Any] | None = None,
    solvers: Iterable[Any] | None = None,
    *,
    out: str | PathLike,
    arms: Any = None,
    repeats: int = 1,
    jobs: int = 1,
    time_limit: float = 60,
    grace: float = 60,
    progress: bool = False,
) -> Study:
    """Run each arm on each problem and ε, in a process with one thread, and write the reports.

    Rows are saved as they finish. Called again with the same `out`, it runs only what is missing.

    Args:
        sources: Paths of problem folders or Python files, or `"suite:small"`; or a mapping from
            names to paths, problems or models.
        epsilons: The values of ε.
        methods: In place of `arms`: names or objects, each of which is run with each of `solvers`.
        solvers: Names or objects; by default each method's own.
        out: The study's folder.
        arms: A method, or a pair of a method and a solver, for each name; or a list of those.
        repeats: How often to run each. The solvers' seeds are 0, 1, 2 and so on.
        jobs: How many runs go on at once.
        time_limit: Seconds for each run.
        grace: How many seconds past its time limit a run counts as hung, and is ended.
        progress: Whether to show a bar on a terminal.
    """
    folder, arms, jobs = Path(out), checked_arms(arms, methods, solvers), count("jobs", jobs)
    time_limit, grace = number("time_limit", time_limit), number("grace", grace)
    ways = checked_epsilons(epsilons), arms, range(count("repeats", repeats))
    named = named_sources(sources)
    if not (keys := list(product(named, *ways))):
        raise InputError("a study needs at least one problem and one arm")
    loaded = {name: read_source(s) if isinstance(s, Path) else s for name, s in named.items()}
    files = {name: s for name, s in named.items() if isinstance(s, Path) and s.is_file()}
    # A run reads its own source, unless that would fit the experts again.
    named |= {
        n: s for n, s in loaded.items() if isinstance(s, Problem) and s.shared_cost is not None
    }
    with open_record(folder, loaded, files, time_limit, arms) as record:
        runs = {}
        for key in record.missing(keys):
            problem, epsilon, arm, repeat = key
            way = arms[arm].method, arms[arm].solver, time_limit, repeat
            runs[key] = Run(named[problem], epsilon, *way, folder / record.reserve(key))
        _run_all(runs, record, jobs, time_limit + grace, progress)
        record.save()  # this finishes a save that was killed
        return _report(record)


def _run_all(runs: dict, record: Record, jobs: int, patience: float, progress: bool) -> None:
    abandoned = Event()
    with ThreadPoolExecutor(jobs) as pool:
        keys = {pool.submit(run_apart, run, patience, abandoned): key for key, run in runs.items()}
        try:
            for done in progress_bar(
                progress, "runs", iterable=as_completed(keys), total=len(keys)
            ):
                record.add(keys[done], done.result())
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _report(record: Record) -> Study:
    runs, folder = record.table, record.folder
    results = [_result(folder, name) for name in runs["result"]]
    histories = [(each.milestones, each.resolution) if each else None for each in results]
    measured = measures(runs, histories)
    summary = summarise(measured)
    processors = "; ".join(filter(None, runs["processor"].unique())) or "not recorded"
    versions = ", ".join(runs["versions"].str.split("; ").explode().unique())
    setting = (
        f"Each run had {runs['time_limit'].max():g} s and a process of its own. "
        f"Processor: {processors}. Versions: {versions}."
    )
    if runs.groupby(CASE)["arm"].nunique().min() < len(summary):
        setting += " Not every arm was run on every problem and epsilon, so they do not compare."
    with replacing(folder, REPORTS) as scratch:
        write_csv(summary.reset_index(), scratch / "summary.csv")
        (scratch / "summary.tex").write_text(as_latex(summary, setting), encoding="utf-8")
        text = page(measured, summary, results, setting)
        (scratch / "report.html").write_text(text, encoding="utf-8")
    return Study(runs, folder, summary, measured)


def _result(folder: Path, name: str) -> Result | None:
    with suppress(InputError):  # the user may have cleared it away
        return read_result(folder / name) if name else None
    return None


def named_sources(sources: Any) -> dict[str, Any]:
    """Paths are named by their last part, unless two would then have the same name."""
    if not isinstance(sources, Mapping):
        given, suites = listed(sources), dict[str, Problem]()
        if not all(isinstance(path, str | PathLike) for path in given):
            raise InputError("give paths, or a mapping from names to problems")
        paths = [path for path in given if not str(path).startswith(_SUITE)]
        for name in (str(each) for each in given if each not in paths):
            suites |= suite(name.removeprefix(_SUITE))
        names: list = [Path(path).resolve().name for path in paths]
        if len({*names, *suites}) < len(names) + len(suites):
            names = [f"./{path}" if str(path) in suites else path for path in paths]
        sources = dict(zip(names, paths, strict=True)) | suites
    located = (Path(s).absolute() if isinstance(s, str | PathLike) else s for s in sources.values())
    return dict(zip(map(str, sources), located, strict=True))
