"""Reading a problem folder."""

import json
import tomllib
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.labels import Labels, positions
from pycal.data import Endings, Environment, Problem
from pycal.errors import InputError, unknown
from pycal.estimation.observe import blaming, check_size
from pycal.files.logs import ONLY_ENVIRONMENT, by_environment, naming_rows
from pycal.files.problem_listing import TABLES, find_files, refuse_missing
from pycal.files.spreadsheets import Wanted, read_table
from pycal.logs.state_encoding import layout_from_json
from pycal.logs.table import Coded, Table
from pycal.logs.timeline import NO_DATES
from pycal.mdp.dynamics import END

FORMAT_VERSION = 2
_KEYS = (
    "discount",
    "epsilon",
    "weights",
    "cost_class",
    "estimator",
    "predicted",
    "as_written",
    "date_format",
    "format_version",
)
_NAMES = ("cost_class", "estimator")
_MAY_BE_EMPTY = {
    "transitions": ("next_state",),
    "demonstrations": ("state", "action", "next_state"),
}


def read_problem(folder: str | PathLike, epsilon: float | None = None, **settings: Any) -> Problem:
    """Read a problem folder.

    Args:
        folder: With `problem.toml` and the CSV files.
        epsilon: In place of the one in `problem.toml`.
        **settings: Such as `discount` or `estimator`, in place of those in `problem.toml`.
    """
    folder = Path(folder)
    settings = _read_settings(find_files(folder, version_1=True)["problem"], settings)
    version_1 = settings.pop("format_version", FORMAT_VERSION) == 1
    if not isinstance(settings.setdefault("as_written", version_1), bool):
        raise InputError("problem.toml: as_written must be true or false, without quotes")
    if settings["as_written"]:
        settings.setdefault("date_format", NO_DATES)
    if epsilon is not None:
        settings["epsilon"] = epsilon
    paths = find_files(folder, version_1)
    refuse_missing(folder, paths)
    if "layout" in paths:
        try:
            settings["layout"] = layout_from_json(json.loads(paths["layout"].read_bytes()))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{paths['layout'].name} is damaged: {error}") from error
    tables = {
        role: _table(paths[role], role, settings["as_written"]) for role in TABLES if role in paths
    }
    try:
        with naming_rows(tables["demonstrations"]) if "demonstrations" in tables else nullcontext():
            return _read(tables, settings)
    except InputError as error:
        part = "transitions" if error.part == "terminated" else error.part
        if part not in paths:
            raise
        raise InputError(f"{paths[part].name}: {error}") from None


def read_cost(path: Path, problem: Problem) -> dict[Any, np.ndarray]:
    """A cost `[state, action]` for each environment, from `[environment], state, action, cost`."""
    table = read_table(path, Wanted.named(("state", "action", "cost"), ("environment",)))
    table.refuse_empty(*table.rows)
    return _by_pair(
        table, "cost", _split(table, dict(problem.mdps)), problem.states, problem.actions
    )


def _table(path: Path, role: str, as_written: bool) -> Table:
    """The states and actions of logs are merged later, beside those of the other files."""
    table = read_table(path, replace(TABLES[role], as_written=as_written))
    own = (
        ("environment", "episode")
        if role == "demonstrations"
        else ("environment", "state", "action")
    )
    for name in () if as_written else filter(table.__contains__, own):
        table = table.merged(name)
    table.refuse_empty(*table.rows.columns.difference(["terminated", *_MAY_BE_EMPTY.get(role, ())]))
    return table


def _by_pair(
    table: Table, column: str, groups: dict[Any, np.ndarray], states: Labels, actions: Labels
) -> dict[Any, np.ndarray]:
    """A column as an array `[state, action]` for each group of rows."""
    table.refuse_repeats("environment", "state", "action")
    state, action = table.locate("state", states), table.locate("action", actions)
    values = table.numbers(column, signed=True)
    arrays = {name: np.zeros((len(states), len(actions))) for name in groups}
    for name, rows in groups.items():
        arrays[name][state[rows], action[rows]] = values[rows]
    return arrays


def _read_settings(path: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name} is not valid TOML in UTF-8: {error}") from error
    settings = {key.lower(): value for key, value in stated.items()} | overrides
    for key in settings.keys() - set(_KEYS):
        raise unknown(f"{path.name} key", key, _KEYS)
    if settings.get("format_version", 1) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path.name} has an unknown format_version; upgrade pycal to read it")
    if "discount" not in settings:
        raise InputError(f"{path.name} needs a line such as: discount = 0.95")
    return {
        key: v.lower() if key in _NAMES and isinstance(v, str) else v for key, v in settings.items()
    }


def _read(tables: dict[str, Table], settings: dict[str, Any]) -> Problem:
    parts: dict[Any, dict[str, Any]] = {name: {} for name in _environments(tables)}
    date_format, predicted = settings.pop("date_format", None), settings.pop("predicted", [])
    if not isinstance(predicted, list):
        raise InputError('problem.toml: predicted must be a list, such as ["new plant"]')
    places = positions(tuple(parts), map(str, predicted))
    for name, place in zip(predicted, places, strict=True):
        if place < 0 or "transitions" not in tables:
            raise InputError(f"problem.toml: the predicted {name!r} has no rows in transitions.csv")
    predicted = [tuple(parts)[place] for place in places]
    if "transitions" in tables:
        states, actions = _add_transitions(tables["transitions"], parts)
        settings |= {"states": states, "actions": actions}
    if "expert" in tables:
        groups = _split(tables["expert"], parts, everyone=False)
        for name, each in _by_pair(tables["expert"], "occupation", groups, states, actions).items():
            parts[name]["expert"] = each
    if "demonstrations" in tables:
        _add_demonstrations(tables["demonstrations"], parts, date_format)
    if "initial" in tables:
        table = tables["initial"]
        table.refuse_repeats("environment", "state")
        start = pd.Series(table.numbers("probability"), table.rows["state"].to_numpy())
        if "transitions" in tables:
            table.locate("state", states)
        for name, rows in _split(table, parts).items():
            parts[name]["initial"] = start.iloc[rows].loc[lambda each: each > 0]

    environments = {}
    for name, given in parts.items():
        with blaming(name):
            if "expert" in given and "demonstrations" in given:
                raise InputError("it is in both expert.csv and demonstrations.csv; one must go")
            if name in predicted and given.keys() & {"expert", "demonstrations"}:
                raise InputError("it has an expert, so take it off predicted in problem.toml")
            if name not in predicted and not given.keys() & {"expert", "demonstrations"}:
                raise InputError(
                    "it has no rows in expert.csv or demonstrations.csv. To have its expert "
                    f"predicted, write predicted = {json.dumps([name])} in problem.toml"
                )
            environments[name] = Environment(**given)
    if "features" not in tables:
        return Problem(environments, **settings)
    estimated = "transitions" not in tables
    if estimated:  # only the estimate can tell which states there are
        draft = Problem(environments, **dict[str, Any](settings, estimator="frequencies"))
        states, actions = draft.states, draft.actions
    features = _read_features(tables["features"], parts, states, actions, estimated)
    return Problem(environments, **settings, **features)


def _split(table: Table, known: dict[Any, Any], everyone: bool = True) -> dict[Any, np.ndarray]:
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


def _environments(tables: dict[str, Table]) -> Labels:
    """Those of the transitions, or else of the experts. One alone needs no name."""
    named = {role: t.labels("environment") for role, t in tables.items() if "environment" in t}
    experts = dict.fromkeys([*named.get("expert", ()), *named.get("demonstrations", ())])
    names = (
        named.get("transitions")
        or tuple(experts)
        or next(iter(named.values()), (ONLY_ENVIRONMENT,))
    )
    for role in {"expert", "demonstrations"} & (tables.keys() - named.keys()):
        if len(names) > 1:
            raise InputError(f"{tables[role].name}: the column environment is missing")
    return names


def _add_transitions(table: Table, parts: dict[Any, dict[str, Any]]) -> tuple[Labels, Labels]:
    names, states, actions = tuple(parts), table.labels("state"), table.labels("action")
    check_size(len(states), len(actions), len(names))
    pair = table.locate("state", states) * len(actions) + table.locate("action", actions)
    probability, ended = table.numbers("probability"), table.flags("terminated")
    after = table.find("next_state", states)
    cause = "the next state {cell} has no action; give it one, or mark this row terminated"
    table.refuse((after < 0) & ~ended & (probability > 0), cause, "next_state")
    finals = table.take(ended).rows["next_state"].astype(object).fillna(END)
    after[ended], endings = pd.factorize(finals)
    after[ended] += len(states)

    shape = (len(states) * len(actions), len(states) + len(endings))
    for name, rows in _split(table, parts).items():
        rows = rows[probability[rows] > 0]
        matrix = sp.csr_array((probability[rows], (pair[rows], after[rows])), shape=shape)
        parts[name]["transitions"] = matrix[:, : len(states)]
        parts[name]["terminated"] = Endings(tuple(endings), matrix[:, len(states) :])
    return states, actions


def _add_demonstrations(table: Table, parts: dict[Any, dict], date_format: str | None) -> None:
    cells = {name: table.coded(name) for name in ("episode", "state", "action", "next_state")}
    place = (
        table.locate("environment", tuple(parts))
        if "environment" in table
        else np.zeros(len(table), int)
    )
    cells["environment"] = Coded(place, np.array(list(parts), dtype=object))
    logs = by_environment(table, cells, table.flags("terminated"), date_format, strides=False)
    for name, each in logs.items():
        parts[name]["demonstrations"] = each


def _read_features(
    table: Table, known: dict[Any, Any], states: Labels, actions: Labels, estimated: bool
) -> dict[str, Any]:
    """The `features` and `feature_names` of `Problem`. Logs need not show every pair."""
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
