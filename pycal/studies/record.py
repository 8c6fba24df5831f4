"""A study's folder: what has been run, on what, and who may write there."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from pycal.blocks.model import problem_of
from pycal.errors import InputError
from pycal.files.folder import check_own, check_writable, current, replacing
from pycal.files.tables import write_csv
from pycal.studies.fingerprint import fingerprint, fingerprint_of_version_1

FORMAT_VERSION = 2
TITLE = "pycal: a solver study"
KEY = ("problem", "epsilon", "method", "solver")
SCORES = ("objective", "lower_bound", "gap")
COSTS = ("seconds", "build_seconds", "solve_seconds", "peak_mb")
_SIZE = ("variables", "constraints", "nonzeros")
_COLUMNS = (
    *(*KEY, "status", "stopped", *SCORES, "cross_objective", *COSTS, *_SIZE),
    *("time_limit", "versions", "message", "result"),
)
_FILES = ("runs.csv", "study.json")
_MARKS = {
    "runs.csv": ",".join(KEY) + r",[^\n]*,message,result\r?\n",
    "study.json": r'\{\s*"time_limit"',
    "report.html": f".*<title>{TITLE}<",
}


class Record:
    """The contents of `study.json`. `open_record` makes one."""

    def __init__(self, folder: Path, state: dict[str, Any]) -> None:
        self.folder, self._state = folder, state

    @property
    def table(self) -> pd.DataFrame:
        """One row for each run."""
        kinds = dict.fromkeys((*SCORES, "cross_objective", *COSTS), "float")
        rows = [{"stopped": "", "message": ""} | row for row in self._state["rows"]]
        return pd.DataFrame(rows, columns=_COLUMNS).astype(kinds | dict.fromkeys(_SIZE, "Int64"))

    def has(self, key: tuple) -> bool:
        """Whether this combination has been run."""
        return any(tuple(row[name] for name in KEY) == key for row in self._state["rows"])

    def free_place(self) -> str:
        """A name for a run's result folder that nothing has yet."""
        names = (f"results/{number}" for number in count(len(self._state["rows"]) + 1))
        return next(name for name in names if not (self.folder / name).exists())

    def add(self, *rows: dict[str, Any]) -> None:
        """Save, with these further rows."""
        self._state["rows"] += rows
        with replacing(self.folder, _FILES) as scratch:
            write_csv(self.table, scratch / "runs.csv")
            (scratch / "study.json").write_text(json.dumps(self._state, indent=1), encoding="utf-8")


@contextmanager
def open_record(
    folder: Path, sources: Mapping[str, Any], files: Mapping[str, Path], time_limit: float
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
        yield Record(folder, state)
    finally:
        lock.release()


def _read(folder: Path, time_limit: float) -> dict[str, Any]:
    """Format version 1 has its own digests under `problems`, which are checked as well."""
    path = current(folder, _FILES, "study.json")
    state = {"time_limit": time_limit, "problems": {}, "fingerprints": {}, "rows": []}
    try:
        if path.exists() or (folder / "runs.csv").exists():
            stored = json.loads(path.read_text(encoding="utf-8"))
            state |= {"time_limit": stored["time_limit"], "rows": stored["rows"]} | stored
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
