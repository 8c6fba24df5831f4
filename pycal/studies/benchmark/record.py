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
from pycal.data.result import RESOLUTION, Result
from pycal.engine.instance import Instance
from pycal.errors import InputError
from pycal.files import migration
from pycal.files.atomic import check_own, check_writable, current, replacing
from pycal.files.result_folder import read_result
from pycal.files.spreadsheets import write_csv
from pycal.studies.benchmark.arms import Arm
from pycal.studies.benchmark.false_bounds import refuted, result_without_bound, row_without_bound
from pycal.studies.benchmark.fingerprints import fingerprint, is_plain_imitation
from pycal.studies.benchmark.latex import INSTANCES_LINE, SUMMARY_LINE
from pycal.studies.benchmark.worker import LOG

TITLE = "pycal: a solver study"
KEY = ("problem", "epsilon", "arm", "repeat")
SCORES = ("objective", "lower_bound", "gap")
COSTS = ("seconds", "build_seconds", "solve_seconds", "peak_mb")
REPORTS = ("summary.csv", "summary.tex", "instances.tex", "report.html")
_SIZE = ("variables", "constraints", "nonzeros")
_COLUMNS = (
    *("problem", "epsilon", "method", "solver", "arm", "repeat", "status", "stopped"),
    *(*SCORES, "cross_objective", *COSTS, *_SIZE),
    *("time_limit", "processor", "versions"),
    *("found_by", "proved_by", "nodes", "iterations", "root_bound", "cpu_seconds"),
    *("solver_status", "solver_objective", "solver_bound", "solver_nodes"),
    *("log", "message", "result"),
)
_TEXTS = ("stopped", "message", "processor", "found_by", "proved_by", "solver_status", "log")
_COUNTS = (*_SIZE, "nodes", "iterations", "solver_nodes")
_FIGURES = ("cross_objective", "root_bound", "cpu_seconds", "solver_objective", "solver_bound")
_EARLIER_GAP = 1e-4  # of the studies that stored none
_FILES = ("runs.csv", "study.json")
_MARKS = {
    "runs.csv": ",".join(_COLUMNS[:4]) + r",[^\n]*,message,result\r?\n",
    "study.json": r'\{\s*"time_limit"',
    "summary.csv": "arm,runs,feasible,solved,proved,",
    "summary.tex": SUMMARY_LINE,
    "instances.tex": INSTANCES_LINE,
    "report.html": f".*<title>{TITLE}<",
}


class Record:
    """The contents of `study.json`. `open_record` makes one."""

    def __init__(
        self, folder: Path, state: dict[str, Any], arms: Mapping[str, Arm], estimated_anew: set[str]
    ) -> None:
        self.folder, self._state, self._arms = folder, state, arms
        self._estimated_anew = estimated_anew
        self._places: dict[tuple, str] = {}
        self._numbers = count(len(state["rows"]) + 1)

    @property
    def table(self) -> pd.DataFrame:
        """The table with one row for each run."""
        kinds = dict.fromkeys((*SCORES, *COSTS, *_FIGURES), "float")
        empty = dict.fromkeys(_TEXTS, "")
        table = pd.DataFrame([empty | row for row in self._state["rows"]], columns=_COLUMNS)
        return table.astype(kinds | dict.fromkeys(_COUNTS, "Int64"))

    @property
    def gap(self) -> float:
        """The relative gap within which a run counts as optimal."""
        return self._state["gap"]

    def missing(self, keys: list[tuple]) -> list[tuple]:
        """Return the runs among `keys` that have no row yet, if they can join the stored ones."""
        done = {tuple(row[name] for name in KEY) for row in self._state["rows"]}
        missing = [key for key in keys if key not in done]
        for name in self._estimated_anew.intersection(key[0] for key in missing):
            raise InputError(
                f"{name} has changed since the study in {self.folder}, as this release estimates "
                "experts from logs in another way. Its stored runs still open, but new ones would "
                "not compare with them. Use a new folder or, if the study used it, estimator = "
                '"frequencies"'
            )
        return missing

    def reserve(self, key: tuple) -> str:
        """Choose a name for a run's result folder that nothing has yet."""
        names = (f"results/{number}" for number in self._numbers)
        self._places[key] = next(name for name in names if not (self.folder / name).exists())
        return self._places[key]

    def add(self, key: tuple, figures: dict[str, Any]) -> None:
        """Add a run's row and save. Rows keep the order in which they were reserved."""
        row, rows = dict(zip(KEY, key, strict=True)) | figures, self._state["rows"]
        arm, ours = self._arms[row["arm"]], f"pycal {version('pycal')}; pyomo {version('pyomo')}"
        row |= {"method": arm.method_name, "solver": arm.solver_name, "processor": _processor()}
        row["versions"] = "; ".join(filter(None, [ours, row.get("versions")]))
        row |= {"time_limit": self._state["time_limit"], "settings": arm.settings}
        log = f"{self._places[key]}/{LOG}"
        row |= {"digest": arm.digest, "log": log if (self.folder / log).exists() else ""}
        rows.append(row | {"result": self._places[key] if "stopped" in row else ""})
        order = {key: place for place, key in enumerate(self._places)}
        rows.sort(key=lambda each: order.get(tuple(each[name] for name in KEY), -1))
        self.save()

    def result(self, name: str) -> Result | None:
        """Read the result folder that a row names, if it has one."""
        try:
            return read_result(self.folder / name) if name else None
        except InputError:  # the user may have deleted the folder
            return None

    def save(self) -> None:
        """Strike out the bounds that are now known to be false, and write the record's files."""
        self._strike_out_false_bounds()
        with replacing(self.folder, _FILES) as scratch:
            write_csv(self.table, scratch / "runs.csv")
            (scratch / "study.json").write_text(json.dumps(self._state, indent=1), encoding="utf-8")

    def _strike_out_false_bounds(self) -> None:
        """Remove each false bound for good, both from its row and from its result folder."""
        rows = self._state["rows"]
        for row in (row for row in rows if "resolution" not in row):  # earlier releases stored none
            result = self.result(row["result"])
            row["resolution"] = result.resolution if result else RESOLUTION
        for row, reason in refuted(rows, self._state["monotone"]):
            result, claim = self.result(row["result"]), (row["status"], row.get("lower_bound"))
            # The user may have saved another result in that folder.
            if result and (result.status, result.lower_bound) == claim:
                result_without_bound(result, reason).save(self.folder / row["result"])
            row |= row_without_bound(row, reason)


@cache
def _processor() -> str:
    """Name the processor. On Linux, Python's own answer is at most the architecture."""
    name = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("latin-1")):
            name = found[1]
    return f"{name}, {os.cpu_count()} cores"


@contextmanager
def open_record(
    folder: Path,
    sources: Mapping[str, Any],
    files: Mapping[str, Path],
    time_limit: float,
    gap: float,
    arms: Mapping[str, Arm],
) -> Iterator[Record]:
    """Open the folder's record, or a new one. No other study can open it meanwhile.

    `sources` are problems and models, and `files` are the Python files that built some of them.
    """
    check_own(folder, _MARKS, "a study")
    check_writable(folder / "results")
    marks = {name: fingerprint(source) for name, source in sources.items()}
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".pycal-lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another study is writing to {folder}; wait, or use another") from error
    with lock:
        state, estimated_anew = _read(folder, time_limit, gap), set()
        for name, source in sources.items():
            problem = problem_of(source)
            fits = migration.fits_first_digest(state, name, problem, files.get(name))
            fits &= name not in state.get("problems", ()) or is_plain_imitation(problem)
            if fits and state["fingerprints"].setdefault(name, marks[name]) == marks[name]:
                continue
            if not migration.may_be_estimated_anew(state, name, problem):
                raise _changed(name, folder)
            estimated_anew.add(name)
        # A model that uses ε in constraints of its own may lose feasible policies as ε grows.
        monotone = (name for name, s in sources.items() if not Instance(s).additions.uses_epsilon)
        state["monotone"] = sorted({*state.get("monotone", ()), *monotone})
        digests = {name: arm.digest for name, arm in arms.items()}
        for row in state["rows"]:
            arm = arms.get(row["arm"])
            same = arm and (arm.method_name, arm.solver_name) == (row["method"], row["solver"])
            known = {"settings": arm.settings, "digest": digests[row["arm"]]} if arm else {}
            if arm and not (same and all(row.get(key, now) == now for key, now in known.items())):
                raise _changed(f"the arm {row['arm']}", folder)
        yield Record(folder, state, arms, estimated_anew)


def _read(folder: Path, time_limit: float, gap: float) -> dict[str, Any]:
    """Return the contents of `study.json`, or those of a new study."""
    path = current(folder, _FILES, "study.json")
    stored: dict[str, Any] = {"time_limit": time_limit, "gap": gap, "rows": []}
    try:
        if path.exists() or (folder / "runs.csv").exists():
            stored = json.loads(path.read_text(encoding="utf-8"))
        state, earlier_limit = migration.study_state(stored), stored["time_limit"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable study.json; use another folder") from error
    migration.version_of(stored, folder)
    if earlier_limit != time_limit:
        raise _changed("the time limit", folder)
    if state.setdefault("gap", _EARLIER_GAP) != gap:
        raise _changed("the gap", folder)
    return state


def _changed(what: str, folder: Path) -> InputError:
    return InputError(f"{what} has changed since the study in {folder}; use a new folder")
