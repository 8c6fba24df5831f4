"""Reading a problem folder."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal.data import Endings, Environment, Problem, demonstrations
from pycal.data.derive import blaming, check_size
from pycal.data.dynamics import END
from pycal.data.labels import Labels, plain, resembles
from pycal.errors import InputError, unknown
from pycal.files.folder import current
from pycal.files.table import Table, read_csv

FORMAT_VERSION = 1
TABLES = ("transitions", "initial", "expert", "demonstrations", "features")
FILES = (*(f"{name}.csv" for name in TABLES), "problem.toml")
_KEYS = ("discount", "epsilon", "cost_class", "estimator", "format_version")
_SHEETS = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods")


def read_problem(folder: str | PathLike, epsilon: float | None = None, **settings: Any) -> Problem:
    """Read a problem folder.

    Args:
        folder: With `problem.toml` and the CSV files.
        epsilon: In place of the one in `problem.toml`.
        **settings: `discount`, `cost_class` or `estimator`, in place of those in `problem.toml`.
    """
    paths = find_files(Path(folder))
    settings = _read_settings(paths["problem"], settings)
    if epsilon is not None:
        settings["epsilon"] = epsilon
    try:
        return _read(paths, settings)
    except InputError as error:
        part = "transitions" if error.part == "terminated" else error.part
        if part not in paths:
            raise
        raise InputError(f"{paths[part].name}: {error}") from None


def read_cost(path: Path, problem: Problem) -> dict[Any, np.ndarray]:
    """A cost `[state, action]` for each environment, from `[environment], state, action, cost`."""
    table = read_csv(path, ("state", "action", "cost"), ("environment",))
    names = {str(name): name for name in problem.mdps}
    tables = _by_pair(table, "cost", _split(table, names), problem.states, problem.actions)
    return {names[name]: cost for name, cost in tables.items()}


def _by_pair(
    table: Table, column: str, groups: dict[str, np.ndarray], states: Labels, actions: Labels
) -> dict[str, np.ndarray]:
    """A column as an array `[state, action]` for each group of rows."""
    table.refuse_repeats("environment", "state", "action")
    state, action = table.locate("state", states), table.locate("action", actions)
    values = table.numbers(column, signed=True)
    arrays = {name: np.zeros((len(states), len(actions))) for name in groups}
    for name, rows in groups.items():
        arrays[name][state[rows], action[rows]] = values[rows]
    return arrays


def find_files(folder: Path) -> dict[str, Path]:
    """The folder's files by their role, whatever their letter case."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a problem folder")
    waiting = (current(folder, FILES, name) for name in FILES)
    present = sorted({*folder.iterdir(), *filter(Path.exists, waiting)})
    paths = {}
    for name in FILES:
        role = name.partition(".")[0]
        matches = [path for path in present if path.name.lower() == name]
        if len(matches) > 1:
            raise InputError(f"{folder} has both {matches[0].name} and {matches[1].name}")
        if matches:
            paths[role] = matches[0]
            continue
        for path in present:
            if path.suffix.lower() in _SHEETS and resembles(plain(path.name.split(".")[0]), role):
                raise InputError(f"{path.name} would not be read: save it as {name}, or move it")
    if "problem" not in paths:
        raise InputError(f"{folder} has no problem.toml; it needs a line such as: discount = 0.95")
    if "expert" not in paths and "demonstrations" not in paths:
        raise InputError(f"{folder} needs expert.csv or demonstrations.csv")
    for role in ("transitions", "initial"):
        if "expert" in paths and role not in paths:
            raise InputError(f"{folder} needs {role}.csv to go with expert.csv")
    return paths


def _read_settings(path: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name} is not valid TOML in UTF-8: {error}") from error
    settings = {key.lower(): value for key, value in stated.items()} | overrides
    for key in settings.keys() - set(_KEYS):
        raise unknown(f"{path.name} key", key, _KEYS)
    if settings.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path.name} has an unknown format_version; upgrade pycal to read it")
    if "discount" not in settings:
        raise InputError(f"{path.name} needs a line such as: discount = 0.95")
    return {key: v.lower() if isinstance(v, str) else v for key, v in settings.items()}


def _read(paths: dict[str, Path], settings: dict[str, Any]) -> Problem:
    parts: dict[str, dict[str, Any]] = {}
    if "transitions" in paths:
        parts, states, actions = _read_transitions(paths["transitions"])
        settings |= {"states": states, "actions": actions}
    if "expert" in paths:
        table = read_csv(paths["expert"], ("environment", "state", "action", "occupation"))
        groups = _split(table, parts, everyone=False)
        for name, measure in _by_pair(table, "occupation", groups, states, actions).items():
            parts[name]["expert"] = measure
    if "demonstrations" in paths:
        _add_demonstrations(paths["demonstrations"], parts)
    if "initial" in paths:
        table = read_csv(paths["initial"], ("state", "probability"), ("environment",))
        table.refuse_repeats("environment", "state")
        start = pd.Series(table.numbers("probability"), table.rows["state"].to_numpy())
        if "transitions" in paths:
            table.locate("state", states)
        for name, rows in _split(table, parts).items():
            parts[name]["initial"] = start.iloc[rows].loc[lambda each: each > 0]

    environments = {}
    for name, given in parts.items():
        with blaming(name):
            if "expert" in given and "demonstrations" in given:
                raise InputError("it is in both expert.csv and demonstrations.csv; one must go")
            if "expert" not in given and "demonstrations" not in given:
                raise InputError("it has no rows in expert.csv or demonstrations.csv")
            environments[name] = Environment(**given)
    if "features" not in paths:
        return Problem(environments, **settings)
    estimated = "transitions" not in paths
    if estimated:  # only the estimate can tell which states there are
        draft = Problem(environments, **settings)
        states, actions = draft.states, draft.actions
    features = _read_features(paths["features"], parts, states, actions, estimated)
    return Problem(environments, **settings, **features)


def _split(table: Table, known: dict[str, Any], everyone: bool = True) -> dict[str, np.ndarray]:
    """The positions of each environment's rows. Without that column, all have all rows."""
    if "environment" not in table:
        return dict.fromkeys(known, np.arange(len(table.rows)))
    place = table.locate("environment", tuple(known))
    ends = np.bincount(place, minlength=len(known)).cumsum()
    parts = zip(known, np.split(place.argsort(kind="stable"), ends[:-1]), strict=True)
    groups = {name: rows for name, rows in parts if len(rows)}
    for name in known:
        if everyone and name not in groups:
            raise InputError(f"{table.name} has no rows for environment {name!r}")
    return groups


def _read_transitions(path: Path) -> tuple[dict[str, dict[str, Any]], Labels, Labels]:
    columns = ("environment", "state", "action", "next_state", "probability")
    table = read_csv(path, columns, ("terminated",), may_be_blank="next_state")
    names, states, actions = (table.labels(column) for column in columns[:3])
    check_size(len(states), len(actions), len(names))
    pair = table.locate("state", states) * len(actions) + table.locate("action", actions)
    probability, ended = table.numbers("probability"), table.flags("terminated")
    after = table.find("next_state", states)
    cause = "the next state {} has no action; give it one, or mark this row terminated"
    table.refuse((after < 0) & ~ended & (probability > 0), cause, "next_state")
    finals = table.take(ended).rows["next_state"].astype(object).fillna(END)
    after[ended], endings = pd.factorize(finals)
    after[ended] += len(states)

    parts: dict[str, dict[str, Any]] = {name: {} for name in names}
    shape = (len(states) * len(actions), len(states) + len(endings))
    for name, rows in _split(table, parts).items():
        rows = rows[probability[rows] > 0]
        matrix = sp.csr_array((probability[rows], (pair[rows], after[rows])), shape=shape)
        parts[name]["transitions"] = matrix[:, : len(states)]
        parts[name]["terminated"] = Endings(tuple(endings), matrix[:, len(states) :])
    return parts, states, actions


def _add_demonstrations(path: Path, parts: dict[str, dict[str, Any]]) -> None:
    columns = ("environment", *demonstrations.REQUIRED)
    table = read_csv(path, columns, demonstrations.OPTIONAL, may_be_blank="next_state")
    if not parts:
        parts.update({name: {} for name in table.labels("environment")})
    logs = table.rows.drop(columns="environment").reset_index(drop=True)
    logs["step"] = table.numbers("step", signed=True)
    for name, rows in _split(table, parts, everyone=False).items():
        with blaming(name):
            parts[name]["demonstrations"] = demonstrations.as_demonstrations(logs.iloc[rows])


def _read_features(
    path: Path, known: dict[str, Any], states: Labels, actions: Labels, estimated: bool
) -> dict[str, Any]:
    """The `features` and `feature_names` of `Problem`. Logs need not show every pair."""
    table = read_csv(path, ("feature", "state", "action", "value"), ("environment",))
    table.refuse_repeats("environment", "feature", "state", "action")
    search = table.find if estimated else table.locate
    state, action = search("state", states), search("action", actions)
    values, shown = table.numbers("value", signed=True), (state >= 0) & (action >= 0)
    if not shown.any():
        raise InputError(f"{table.name} names no state and action that the logs show")
    features, names = {}, {}
    for name, rows in _split(table, known).items():
        column, labels = pd.factorize(table.rows["feature"].iloc[rows])
        column, rows = column[shown[rows]], rows[shown[rows]]
        cells = (state[rows] * len(actions) + action[rows], column)
        shape = (len(states) * len(actions), len(labels))
        features[name], names[name] = sp.csr_array((values[rows], cells), shape), tuple(labels)
    return {"features": features, "feature_names": names}
