"""Writing and reading result folders."""

import json
import math
import sys
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import FrozenDict
from pycal._utils.labels import Labels, as_tuple
from pycal._utils.periods import states_of_one_period
from pycal.data import Bound, Evidence, Result
from pycal.data.conflict import Conflict
from pycal.data.result import Milestone
from pycal.data.statistics import Statistics
from pycal.errors import InputError, literal, number
from pycal.files import migration
from pycal.files.atomic import check_own, current, replacing
from pycal.files.spreadsheets import Wanted, read_folder_table, write_csv
from pycal.logs.state_encoding import Layout
from pycal.logs.table import Table
from pycal.mdp.dynamics import labelled

REPORT_TITLE = "Policies learned from the logs"
_POLICIES = ("policies.csv", "cross_policy.csv")
_FILES = (*_POLICIES, "report.html", "summary.json")
_REPORT = {"report.html": f".*<title>{REPORT_TITLE}<"}
_FOUND = ("optimal", "feasible")
_COLUMNS = ("state", "action", "probability")
_SCALARS = (
    *("objective", "lower_bound", "cross_objective", "status", "stopped", "method", "epsilon"),
    *("seconds", "solver_seconds", "resolution", "found_by"),
)


def check_result_folder(folder: str | PathLike, with_report: bool = False) -> None:
    """Refuse a folder in which saving would fail, or replace anything but an earlier result."""
    folder = Path(folder)
    check_own(folder, _REPORT if with_report else {}, "a result")
    taken = [name for name in (*_POLICIES, "summary.json") if (folder / name).exists()]
    try:
        summary = _read_summary(folder) if taken else {}
    except InputError:
        summary = {}
    ours = {"status", "epsilon"} <= summary.keys()
    for name in taken:
        if not ours or (name != "summary.json" and summary.get("objective") is None):
            raise InputError(f"{folder} holds a {name} that is not part of a result; use another")


def holds_policies(folder: str | PathLike) -> bool:
    """Return whether a folder has the policies of an earlier result."""
    return any(current(Path(folder), _FILES, name).exists() for name in _POLICIES)


def write_result(result: Result, folder: str | PathLike, report: str | None = None) -> None:
    """Write `policies.csv`, `summary.json`, and any `cross_policy.csv` and `report.html`."""
    check_result_folder(folder, report is not None)
    first, cross = next(iter(result.policies.values()), None), result.cross_policy
    if first is None and holds_policies(folder):
        raise InputError(f"this result has no policies, so it does not replace those in {folder}")
    labels: dict[str, Any] = {"environment": [*result.policies, *result.evidence]}
    if first is not None:
        labels |= {"state": as_tuple(first.index), "action": as_tuple(first.columns)}
    conflict = result.conflict
    summary = {
        "format_version": migration.FORMAT_VERSION,
        **{name: getattr(result, name) for name in _SCALARS},
        "gap": result.gap,
        "has_cross_policy": cross is not None,
        "bounds": [  # JSON has no infinity
            {name: None if value == math.inf else value for name, value in asdict(each).items()}
            for each in result.bounds
        ],
        "costs": {str(name): cost for name, cost in result.costs.items()},
        "statistics": {
            name: None if value is None or not math.isfinite(value) else np.array(value).item()
            for name, value in result.statistics.items()
        },
        "conflict": None if conflict is None else {"names": list(conflict), **vars(conflict)},
        "solvers": dict(result.solvers),
        "size": dict(result.size),
        "evidence": {str(name): asdict(each) for name, each in result.evidence.items()},
        "labels": {kind: _literals(each) for kind, each in labels.items()},
        "notes": result.notes,
        "layout": result.layout and result.layout.to_json(),
        "history": [each._asdict() for each in result.milestones],
    }
    with replacing(Path(folder), _FILES) as scratch:
        if first is not None:
            write_csv(_long(result.policies), scratch / "policies.csv")
        if cross is not None:
            write_csv(_long({"": cross})[list(_COLUMNS)], scratch / "cross_policy.csv")
        text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
        (scratch / "summary.json").write_text(text + "\n", encoding="utf-8")
        if report is not None:
            (scratch / "report.html").write_text(report, encoding="utf-8")
    if cross is None:  # The summary already tells readers to ignore an earlier result's file.
        _remove_outdated(Path(folder, "cross_policy.csv"))
    try:
        check_own(Path(folder), _REPORT, "a result")
    except InputError:  # That page is the user's own.
        return
    if report is None:
        _remove_outdated(Path(folder, "report.html"))


def _remove_outdated(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"the result is saved whole, but {path} belongs to an earlier one and cannot be "
            f"removed: {error.strerror}. Close any program that has it open, and delete it"
        ) from error


def read_result(folder: str | PathLike) -> Result:
    """Read a result folder.

    Args:
        folder: A folder that `Result.save`, `pycal solve` or `pycal report` wrote.

    Returns:
        The result. `Result.value` does not work on it, but `Result.load_into` does.

    Raises:
        InputError: If the folder holds no result, a damaged one, or that of a later release.
    """
    folder = Path(folder)
    summary = _read_summary(folder)

    def typed(kind: str, labels: Any) -> tuple[Hashable, ...]:
        spellings = summary["labels"].get(kind, {})
        return tuple(literal(spellings[text]) if text in spellings else text for text in labels)

    def by_environment(values: dict[str, Any]) -> FrozenDict:
        return FrozenDict(zip(typed("environment", values), values.values(), strict=True))

    try:
        for name in ("objective", "lower_bound", "cross_objective", "epsilon"):
            if summary[name] is not None or (name == "objective" and summary["status"] in _FOUND):
                number(name, summary[name], least=-sys.float_info.max)
        policies, cross = {}, None
        if summary["objective"] is not None:
            has_cross = summary.get("has_cross_policy", True)
            own = _read(folder, "policies.csv", ("environment", *_COLUMNS))
            rows = _read(folder, "cross_policy.csv", _COLUMNS) if has_cross else own
            states, actions = rows.labels("state"), rows.labels("action")
            axes = typed("state", states), typed("action", actions)
            cross = labelled(_wide(rows, states, actions), *axes) if has_cross else None
            for name, rows in own.by("environment"):
                policies[name] = labelled(_wide(rows, states, actions), *axes)
        evidence = {
            name: Evidence(**each | {"dropped_states": tuple(each["dropped_states"])})
            for name, each in summary["evidence"].items()
        }
        return Result(
            by_environment(policies),
            cross,
            **{name: summary[name] for name in _SCALARS},
            bounds=tuple(
                Bound(**each | {name: math.inf for name in each if each[name] is None})
                for each in summary["bounds"]
            ),
            solvers=FrozenDict(summary["solvers"]),
            size=FrozenDict(summary["size"]),
            milestones=tuple(Milestone(**each) for each in summary["history"]),
            evidence=by_environment(evidence),
            notes=tuple(summary["notes"]),
            layout=summary["layout"] and Layout.from_json(summary["layout"]),
            costs=by_environment({n: float(cost) for n, cost in dict(summary["costs"]).items()}),
            statistics=Statistics(**summary["statistics"]),
            conflict=summary["conflict"] and Conflict(**summary["conflict"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        cause = f"summary.json has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"the result in {folder} is damaged: {cause}") from error


def _read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary = json.loads(current(folder, _FILES, "summary.json").read_text("utf-8-sig"))
        int(summary["format_version"])  # This fails unless the file states a version.
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a result: no readable summary.json ({error})") from error
    return migration.result_summary(summary, migration.version_of(summary, folder))


def _literals(labels: list[Hashable]) -> dict[str, str]:
    """Return Python's spelling of each label that is not text, if it can be read back."""
    stored: list[Any] = labels
    if states_of_one_period(labels):  # The period survives even if its state becomes text.
        stored = [(t, s if literal(repr(s)) == s else str(s)) for t, s in stored]
    others = (pair for pair in zip(labels, stored, strict=True) if not isinstance(pair[0], str))
    return {str(label): repr(each) for label, each in others if literal(repr(each)) == each}


def _read(folder: Path, name: str, columns: tuple[str, ...]) -> Table:
    table = read_folder_table(current(folder, _FILES, name), Wanted.named(columns))
    table.refuse_empty(*columns)
    return table


def _long(policies: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """Turn policies into a table with one row for each environment, state and action."""
    axes = policies, *next(iter(policies.values())).axes
    texts = [pd.Index([*map(str, as_tuple(axis))], dtype=object) for axis in axes]
    codes = np.indices([*map(len, texts)], np.int32).reshape(3, -1)
    cells = (*map(pd.Categorical.from_codes, codes, texts), np.ravel([*policies.values()]))
    return pd.DataFrame(dict(zip(("environment", *_COLUMNS), cells, strict=True)), copy=False)


def _wide(table: Table, states: Labels, actions: Labels) -> np.ndarray:
    """Turn a table with one row for each state and action into an array `[state, action]`."""
    table.refuse_repeats("state", "action")
    if len(table.rows) != len(states) * len(actions):
        raise InputError(f"{table.name} lacks rows: a policy has one for each state and action")
    policy = np.zeros((len(states), len(actions)))
    cells = table.locate("state", states), table.locate("action", actions)
    policy[cells] = table.numbers("probability")
    return policy
