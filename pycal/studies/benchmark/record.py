"""A study's folder: what has been run, on what, and who may write there."""

import json
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from pycal.blocks.model import problem_of
from pycal.errors import InputError
from pycal.files.atomic import check_own, check_writable, current, replacing
from pycal.files.spreadsheets import write_csv
from pycal.studies.benchmark.arms import Arm, arm_name
from pycal.studies.benchmark.fingerprint import fingerprint, fingerprint_of_version_1
from pycal.studies.benchmark.latex import FIRST_LINE

FORMAT_VERSION = 2
TITLE = "pycal: a solver study"
KEY = ("problem", "epsilon", "arm", "repeat")
SCORES = ("objective", "lower_bound", "gap")
COSTS = ("seconds", "build_seconds", "solve_seconds", "peak_mb")
REPORTS = ("summary.csv", "summary.tex", "report.html")
_SIZE = ("variables", "constraints", "nonzeros")
_COLUMNS = (
    *("problem", "epsilon", "method", "solver", "arm", "repeat", "status", "stopped", *SCORES),
    *(
        "cross_objective",
        *COSTS,
        *_SIZE,
        "time_limit",
        "processor",
        "versions",
        "message",
        "result",
    ),
)
_FILES = ("runs.csv", "study.json")
_MARKS = {
    "runs.csv": ",".join(_COLUMNS[:4]) + r",[^\n]*,message,result\r?\n",
    "study.json": r'\{\s*"time_limit"',
    "summary.csv": "arm,runs,feasible,solved,proved,",
    "summary.tex": FIRST_LINE,
    "report.html": f".*<title>{TITLE}<",
}


class Record:
    """The contents of `study.json`. `open_record` makes one."""

    def __init__(self, folder: Path, state: dict[str, Any], arms: Mapping[str, Arm]) -> None:
        self.folder, self._state, self._arms = folder, state, arms
        self._places: dict[tuple, str] = {}
        self._numbers = count(len(state["rows"]) + 1)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each run."""
        kinds = dict.fromkeys((*SCORES, "cross_objective", *COSTS), "float")
        empty = dict.fromkeys(("stopped", "message", "processor"), "")
        table = pd.DataFrame([empty | row for row in self._state["rows"]], columns=_COLUMNS)
        return table.astype(kinds | dict.fromkeys(_SIZE, "Int64"))

    def missing(self, keys: list[tuple]) -> list[tuple]:
        """Those of these runs that have no row yet."""
        done = {tuple(row[name] for name in KEY) for row in self._state["rows"]}
        return [key for key in keys if key not in done]

    def reserve(self, key: tuple) -> str:
        """A name for a run's result folder that nothing has yet."""
        names = (f"results/{number}" for number in self._numbers)
        self._places[key] = next(name for name in names if not (self.folder / name).exists())
        return self._places[key]

    def add(self, key: tuple, figures: dict[str, Any]) -> None:
        """Save, with one more run. Rows keep the order of their reservations."""
        row, rows = dict(zip(KEY, key, strict=True)) | figures, self._state["rows"]
        arm, ours = self._arms[row["arm"]], f"pycal {version('pycal')}; pyomo {version('pyomo')}"
        row |= {"method": arm.method_name, "solver": arm.solver_name, "processor": _processor()}
        row["versions"] = "; ".join(filter(None, [ours, row.get("versions")]))
        row |= {"time_limit": self._state["time_limit"], "settings": arm.settings}
        rows.append(row | {"result": self._places[key] if "stopped" in row else ""})
        order = {key: place for place, key in enumerate(self._places)}
        rows.sort(key=lambda each: order.get(tuple(each[name] for name in KEY), -1))
        self.save()

    def save(self) -> None:
        """Write `runs.csv` and `study.json`."""
        with replacing(self.folder, _FILES) as scratch:
            write_csv(self.table, scratch / "runs.csv")
            (scratch / "study.json").write_text(json.dumps(self._state, indent=1), encoding="utf-8")


@cache
def _processor() -> str:
    """Python's own answer is empty, or only the architecture, on Linux."""
    name = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
    return f"{name}, {os.cpu_count()} cores"


@contextmanager
def open_record(
    folder: Path,
    sources: Mapping[str, Any],
    files: Mapping[str, Path],
    time_limit: float,
    arms: Mapping[str, Arm],
) -> Iterator[Record]:
    """The folder's record, or a new one. No other study can open it meanwhile.

    `sources` are problems and models, and `files` the Python files that built some of them.
    """
    check_own(folder, _MARKS, "a study")
    check_writable(folder / "results")
    marks = {name: fingerprint(source) for name, source in sources.items()}
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".pycal-lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"another study is writing to {folder}; wait, or use another") from error
    try:
        state = _read(folder, time_limit)
        for name, source in sources.items():
            if name in state["problems"]:
                _check_version_1(state["problems"][name], name, source, files.get(name), folder)
            if state["fingerprints"].setdefault(name, marks[name]) != marks[name]:
                raise _changed(name, folder)
        for row in state["rows"]:
            arm = arms.get(row["arm"])
            same = arm and (arm.method_name, arm.solver_name) == (row["method"], row["solver"])
            if arm and not (same and row.get("settings", arm.settings) == arm.settings):
                raise _changed(f"the arm {row['arm']}", folder)
        yield Record(folder, state, arms)
    finally:
        lock.release()


def _read(folder: Path, time_limit: float) -> dict[str, Any]:
    """Format version 1 has its own digests under `problems`, which are checked as well.

    Its rows have no arms or repeats.
    """
    path = current(folder, _FILES, "study.json")
    state = {"time_limit": time_limit, "problems": {}, "fingerprints": {}, "rows": []}
    try:
        if path.exists() or (folder / "runs.csv").exists():
            stored = json.loads(path.read_text(encoding="utf-8"))
            names = (arm_name(row["method"], row["solver"]) for row in stored["rows"])
            rows = [{"arm": next(names), "repeat": 0} | row for row in stored["rows"]]
            state |= stored | {"time_limit": stored["time_limit"], "rows": rows}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable study.json; use another folder") from error
    if state.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{folder} has an unknown format version; upgrade pycal to resume it")
    if state["time_limit"] != time_limit:
        raise _changed("the time limit", folder)
    return state | {"format_version": FORMAT_VERSION}


def _check_version_1(mark: str, name: str, source: Any, file: Path | None, folder: Path) -> None:
    if mark == fingerprint_of_version_1(source, file):
        return
    problem = problem_of(source)
    predicts = any(each.predicted for each in problem.environments.values())
    earlier = problem if predicts else problem.replace(estimator="frequencies")
    if mark == fingerprint_of_version_1(earlier, file):
        raise InputError(
            f"{name} has changed since the study in {folder}, as the default estimator is now "
            'shared-cost. To resume, give it estimator = "frequencies", in problem.toml or Python'
        )
    raise _changed(name, folder)


def _changed(what: str, folder: Path) -> InputError:
    return InputError(f"{what} has changed since the study in {folder}; use a new folder")
