"""Solver studies: problems × ε × arms × repeats."""

import textwrap
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any

import pandas as pd

from pycal._utils.progress import counting
from pycal.blocks.model import BlockData
from pycal.data import Problem
from pycal.errors import InputError, count, number
from pycal.files.atomic import replacing
from pycal.files.source import read_source
from pycal.files.spreadsheets import write_csv
from pycal.instances import suite
from pycal.methods import Method
from pycal.solvers import Solver
from pycal.studies.benchmark.arms import ArmSpec, as_list, checked_arms
from pycal.studies.benchmark.credit import counted, credit_notes, credited, uncredited
from pycal.studies.benchmark.false_bounds import STRUCK_OUT
from pycal.studies.benchmark.latex import as_latex, instances_as_latex
from pycal.studies.benchmark.measures import CASE, measures, summarise
from pycal.studies.benchmark.page import page, profiles
from pycal.studies.benchmark.record import KEY, REPORTS, SCORES, Record, open_record
from pycal.studies.benchmark.worker import Run, run_apart
from pycal.studies.html import Section, fragment, table_text
from pycal.studies.sweeps import checked_epsilons

_SUITE = "suite:"
_MOST_LISTED = 24  # a study with more runs than this prints only its summary


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The runs of a solver study, as `compare` returns them.

    Attributes:
        table: A row for each run, as in `runs.csv`. Besides the statuses of a result, `status` can
            be `refused`, `crashed` or `hung`, and `message` then says why. It also says if a run's
            bound was struck out. `found_by` and `proved_by` say what did the work.
        folder: The study's folder. The column `result` names each run's result folder inside it.
        summary: A row for each arm, indexed by its name, as in `summary.csv`. An arm that names a
            solver is credited only with that solver's own work. `not_run` counts the runs in which
            that solver was never called, which are in none of the arm's means.
        measures: `table` with more columns: each run's primal and primal-dual integrals, and its
            times to a good objective and to a proof. Where a solver is named, the status, the
            objective, the bound and the nodes are that solver's own.
    """

    table: pd.DataFrame
    folder: Path
    summary: pd.DataFrame
    measures: pd.DataFrame

    def _runs(self, *more: str) -> pd.DataFrame:
        """Return the main columns of the runs, with no rows if there are too many to show."""
        runs = self.table[[*KEY[:3], "status", *SCORES, "seconds", *more]]
        return runs if len(runs) <= _MOST_LISTED else runs[:0]

    def _credit(self) -> str:
        if not len(arms := uncredited(self.table)["arm"].unique()):
            return ""
        left_out = f"The summary leaves out work of pycal's own in: {'; '.join(arms)}."
        return " ".join([*credit_notes(self.table), left_out])

    def _failures(self) -> pd.DataFrame:
        return self.table.query("message != ''")[["problem", "arm", "message"]].drop_duplicates()

    def __repr__(self) -> str:
        failures = self._failures().itertuples()
        notes = "\n".join(f"{run.problem}, {run.arm}: {run.message}" for run in failures)
        tables = (table_text(t) for t in (self._runs(), self.summary.reset_index()) if len(t))
        return "\n\n".join(filter(None, [*tables, textwrap.fill(self._credit(), 100), notes]))

    def _repr_html_(self) -> str:
        summary, pictures = self.summary.reset_index(), profiles(self.measures)
        sections = [
            Section("Summary", self._credit(), summary, pictures),
            Section("Runs", "", self._runs("found_by", "proved_by")),
            Section("Failures", "", self._failures()),
        ]
        return fragment([each for each in sections if each.table is not None and len(each.table)])


def compare(
    sources: Iterable[str | PathLike] | Mapping[str, str | PathLike | Problem | BlockData],
    epsilons: Iterable[float],
    methods: Iterable[Method | str] | None = None,
    solvers: Iterable[Solver | str] | None = None,
    *,
    out: str | PathLike,
    arms: Mapping[str, ArmSpec] | Iterable[ArmSpec] | None = None,
    repeats: int = 1,
    jobs: int = 1,
    time_limit: float = 60,
    gap: float = 1e-4,
    grace: float = 60,
    progress: bool = False,
) -> Study:
    """Compare methods and solvers: run each arm on each problem and ε, and write the reports.

    An arm is a method, or a method with a solver. Each run has a process of its own with one
    thread, and is saved with its log as it finishes. Calling this again with the same `out` runs
    only what is missing.

    Every bound is checked against the policies of every run. One that they refute is struck out of
    the table and of its run's result, and then counts as no bound.

    Args:
        sources: Paths of problem folders or Python files, or names such as `"suite:small"`; or a
            mapping from names to paths, problems or models.
        epsilons: The values of ε.
        methods: Names or objects, each of which is run with each of `solvers`. Give either these or
            `arms`.
        solvers: Names or objects. By default each method chooses its solver.
        out: The study's folder.
        arms: A mapping from names to arms, or a list of arms. Each is a method, or a pair of a
            method and a solver.
        repeats: How many times to repeat each run. The solvers' seeds are 0, 1, 2 and so on.
        jobs: How many runs go on at once.
        time_limit: The most seconds for each run.
        gap: The relative gap within which a run is optimal, and stops.
        grace: How many seconds a run may last past its time limit before it is ended as hung.
        progress: Whether to show progress on a terminal.

    Returns:
        All the runs in the folder, and their summary. A run that fails is a row that says why.

    Raises:
        InputError: Before any run, if an argument is invalid, a source cannot be read, or `out` is
            in use or holds a study whose problems, arms, time limit or gap differ.
    """
    folder, jobs = Path(out), count("jobs", jobs)
    time_limit, grace = number("time_limit", time_limit), number("grace", grace)
    epsilons, seeds = checked_epsilons(epsilons), range(count("repeats", repeats))
    named, gap = named_sources(sources), number("gap", gap)
    loaded = {name: read_source(s) if isinstance(s, Path) else s for name, s in named.items()}
    named_arms = checked_arms(arms, methods, solvers)  # A source may have registered a method.
    if not (keys := list(product(named, epsilons, named_arms, seeds))):
        raise InputError("a study needs at least one problem and one arm")
    files = {name: s for name, s in named.items() if isinstance(s, Path) and s.is_file()}
    # Each run reads its source itself, unless reading it would estimate the experts again.
    for name, source in loaded.items():
        if isinstance(source, Problem) and source.evidence:
            named[name] = source
    with open_record(folder, loaded, files, time_limit, gap, named_arms) as record:
        runs = {}
        for key in record.missing(keys):
            problem, epsilon, arm, repeat = key
            settings = named_arms[arm].method, named_arms[arm].solver, time_limit, gap, repeat
            runs[key] = Run(named[problem], epsilon, *settings, folder / record.reserve(key))
        _run_all(runs, record, jobs, time_limit + grace, progress)
        record.save()  # this finishes a save that was killed, and checks the stored bounds
        return _report(record)


def _run_all(runs: dict, record: Record, jobs: int, patience: float, progress: bool) -> None:
    """Run `jobs` runs at a time, and record each. A run is ended after `patience` seconds."""
    abandoned = Event()
    with ThreadPoolExecutor(jobs) as pool:
        keys = {pool.submit(run_apart, run, patience, abandoned): key for key, run in runs.items()}
        try:
            noun = "new run" if len(record.table) else "run"
            for done in counting(noun, as_completed(keys), len(keys), progress):
                record.add(keys[done], done.result())
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _report(record: Record) -> Study:
    """Write the study's summary and its page, and return the study."""
    runs, folder = record.table, record.folder
    judged, results, own = credited(runs, list(map(record.result, runs["result"])), folder)
    histories = [(each.milestones, each.resolution) if each else None for each in results]
    measured = measures(judged, histories, own)
    summary = summarise(measured)
    processors = "; ".join(filter(None, runs["processor"].unique())) or "not recorded"
    versions = ", ".join(runs["versions"].str.split("; ").explode().unique())
    setting = (
        f"Each run had {runs['time_limit'].max():g} s and a process of its own, and stopped at a "
        f"gap of {100 * record.gap:g}%. "
        f"Processor: {processors}. Versions: {versions}."
    )
    if runs.groupby(CASE)["arm"].nunique().min() < len(summary):
        setting += " Not every arm was run on every problem and epsilon, so totals do not compare."
    for status in ("refused", "crashed", "hung"):
        if (failed := runs["status"] == status).any():
            setting += f" Counted at the time limit, as {status}: {counted(runs, failed)}."
    setting = " ".join([setting, *credit_notes(runs)])
    if ((runs["solver"] != "default") & (runs["result"] != "") & runs["cpu_seconds"].isna()).any():
        setting += " Runs that an earlier release stored may credit a solver with pycal's own work."
    if len(at_fault := runs.loc[runs["message"].str.startswith(STRUCK_OUT), "arm"].unique()):
        setting += f" These arms claimed false bounds, which are struck out: {', '.join(at_fault)}."
    with replacing(folder, REPORTS) as scratch:
        write_csv(summary.reset_index(), scratch / "summary.csv")
        (scratch / "summary.tex").write_text(as_latex(summary, setting), encoding="utf-8")
        instances = instances_as_latex(measured, setting)
        (scratch / "instances.tex").write_text(instances, encoding="utf-8")
        text = page(runs, measured, summary, results, setting)
        (scratch / "report.html").write_text(text, encoding="utf-8")
    return Study(runs, folder, summary, measured)


def named_sources(sources: Any) -> dict[str, Any]:
    """Return the sources by name. A path is named by its last part, unless two would clash."""
    if not isinstance(sources, Mapping):
        given, suites = as_list(sources), dict[str, Problem]()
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
