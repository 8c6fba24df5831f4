"""Solver studies: problems × ε × methods × solvers."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import compress, product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pycal import plots
from pycal.blocks.model import problem_of
from pycal.errors import InputError, number
from pycal.files.folder import check_writable, replacing
from pycal.files.results import read_result
from pycal.files.source import read_source
from pycal.files.table import write_csv
from pycal.progress import progress_bar
from pycal.solvers.external import check_solver_name
from pycal.solving.method import describe, find_method
from pycal.studies.report import Section, render, table_html, table_text
from pycal.studies.run import Run, run_apart
from pycal.studies.tradeoff import checked_epsilons

_KEY = ("problem", "epsilon", "method", "solver")
_SCORES = ("objective", "lower_bound", "gap")
_COSTS = ("seconds", "build_seconds", "solve_seconds", "peak_mb")
_SIZE = ("variables", "constraints", "nonzeros")
_COLUMNS = (
    *(*_KEY, "status", "stopped", *_SCORES, "cross_objective", *_COSTS, *_SIZE),
    *("time_limit", "versions", "message", "result"),
)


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
        return self.table[[*_KEY, "status", *_SCORES, "seconds"]]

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
    folder, named = Path(out), _named_sources(sources)
    time_limit, grace = number("time_limit", time_limit), number("grace", grace)
    by_name = {describe(each): each for each in map(find_method, _listed(methods))}
    engines = {check_solver_name(each): each for each in _listed(solvers)}
    keys = list(product(named, checked_epsilons(epsilons), by_name, engines))
    if not keys:
        raise InputError("a study needs at least one problem, method and solver")
    state = _resume(folder, {name: _fingerprint(each) for name, each in named.items()}, time_limit)
    done = {tuple(row[name] for name in _KEY) for row in state["rows"]}
    ours = f"pycal {version('pycal')}; pyomo {version('pyomo')}"
    for key in progress_bar(progress, "runs", iterable=[key for key in keys if key not in done]):
        problem, epsilon, method, solver = key
        saved = f"results/{len(state['rows']) + 1}"
        way = by_name[method], engines[solver]
        run = Run(named[problem], epsilon, *way, time_limit, folder / saved)
        row = dict(zip(_KEY, key, strict=True)) | run_apart(run, time_limit + grace)
        row["versions"] = "; ".join(filter(None, [ours, row.get("versions")]))
        row |= {"time_limit": time_limit, "result": saved if "stopped" in row else ""}
        state["rows"].append(row)
        with replacing(folder, ["runs.csv", "study.json"]) as scratch:
            write_csv(_table(state["rows"]), scratch / "runs.csv")
            (scratch / "study.json").write_text(json.dumps(state, indent=1), encoding="utf-8")
    study = Study(_table(state["rows"]), folder)
    with replacing(folder, ["report.html"]) as scratch:
        (scratch / "report.html").write_text(_report(study), encoding="utf-8")
    return study


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _named_sources(sources: Any) -> dict[str, Any]:
    """Paths are named by their last part, unless two would then have the same name."""
    if not isinstance(sources, Mapping):
        paths = _listed(sources)
        if not all(isinstance(path, str | PathLike) for path in paths):
            raise InputError("give paths, or a mapping from names to problems")
        names = [Path(path).resolve().name for path in paths]
        sources = dict(zip(names if len(set(names)) == len(names) else paths, paths, strict=True))
    located = (Path(s).absolute() if isinstance(s, str | PathLike) else s for s in sources.values())
    return dict(zip(map(str, sources), located, strict=True))


def _fingerprint(source: Any) -> str:
    """A digest of the problem's numbers and of a Python file, to tell when they have changed."""
    problem = problem_of(read_source(source) if isinstance(source, Path) else source)
    digest = hashlib.sha256(f"{problem.discount} {problem.cost_class}".encode())
    if isinstance(source, Path) and source.is_file():
        digest.update(source.read_bytes())
    for mdp in problem.mdps.values():
        for part in (mdp.transitions.data, mdp.transitions.indices, mdp.initial, mdp.target):
            digest.update(np.asarray(part, dtype=float).round(8).tobytes())
    return digest.hexdigest()


def _resume(folder: Path, problems: dict[str, str], time_limit: float) -> dict[str, Any]:
    check_writable(folder)
    if not any((folder / name).exists() for name in ("study.json", "runs.csv")):
        return {"time_limit": time_limit, "problems": problems, "rows": []}
    try:
        state = json.loads((folder / "study.json").read_text(encoding="utf-8"))
        known = state["problems"]
        changed = [name for name, mark in problems.items() if known.setdefault(name, mark) != mark]
        changed += ["the time limit"] if state["time_limit"] != time_limit else []
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable study.json; choose another folder") from error
    if changed:
        raise InputError(f"{changed[0]} has changed since the study in {folder}; use a new folder")
    return state


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    kinds = dict.fromkeys((*_SCORES, "cross_objective", *_COSTS), "float")
    kinds |= dict.fromkeys(_SIZE, "Int64")
    blank = {"stopped": "", "message": ""}
    return pd.DataFrame([blank | row for row in rows], columns=_COLUMNS).astype(kinds)


def _report(study: Study) -> str:
    runs, curves = study.table, {}
    bounded = runs.assign(pairing=plots.pairings(runs))[runs["gap"].notna()]
    for (problem, epsilon), rows in bounded.groupby(["problem", "epsilon"], sort=False):
        folders = {row.pairing: study.folder / row.result for row in rows.itertuples()}
        results = {name: read_result(path) for name, path in folders.items() if path.exists()}
        curves[f"{problem}, ε = {epsilon:g}"] = partial(plots.gap, results)
    failed = runs["message"] != ""
    sections = [
        Section(
            "Runs",
            f"Each had {runs['time_limit'].max():g} s and a process of its own. Versions: "
            + ", ".join(runs["versions"].str.split("; ").explode().unique()),
            runs[[*_KEY, "status", *_SCORES, *_COSTS[1:]]],
        ),
        Section(
            "Runs without a result",
            "These could not work, crashed or hung.",
            runs.loc[failed, [*_KEY, "status", "message"]],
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
    return render("pycal: a solver study", list(compress(sections, wanted)))
