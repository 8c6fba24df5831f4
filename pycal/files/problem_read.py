"""Reading a problem folder."""

import json
import tomllib
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import assign
from pycal._utils.labels import Labels, positions
from pycal._utils.spellings import SpellingRule, merged_spellings
from pycal.data import Endings, Environment, Problem
from pycal.errors import InputError, unknown
from pycal.estimation import ESTIMATORS
from pycal.estimation.observe import blaming, check_size
from pycal.files import migration
from pycal.files.estimates_file import read_estimates
from pycal.files.problem_listing import TABLES, find_files, find_settings
from pycal.files.spreadsheets import Wanted, read_table
from pycal.logs.dates import NO_DATES
from pycal.logs.demonstrations import LABELLED
from pycal.logs.episodes import ONLY_ENVIRONMENT, by_environment, naming_rows
from pycal.logs.notes import on_empty_flags, on_unused_columns
from pycal.logs.state_encoding import Layout
from pycal.logs.table import Coded, Table
from pycal.mdp.cost_class import COST_CLASSES
from pycal.mdp.dynamics import END
from pycal.mdp.features import Features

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
_STALE = "The folder's estimates no longer fit its logs or settings, so they are made afresh."
_NOT_STORED = "The folder holds no readable estimates, so the experts were estimated afresh."
_MAY_BE_EMPTY = {
    "transitions": ("next_state",),
    "demonstrations": ("state", "action", "next_state", "episode_group", "cost"),
}


def read_problem(folder: str | PathLike, epsilon: float | None = None, **settings: Any) -> Problem:
    """Read a problem folder.

    Stored estimates are used only if they still fit the folder's logs and settings. Otherwise the
    experts are estimated afresh, and the problem's notes say so.

    Args:
        folder: A folder with `problem.toml` and the CSV files.
        epsilon: The ε to use in place of the one in `problem.toml`.
        **settings: Other keys of `problem.toml` to override, such as `discount` or `estimator`.

    Returns:
        The problem. Its labels are text.

    Raises:
        InputError: If a file is missing, cannot be read, or contradicts another. The message names
            the file and, where it can, the line.
    """
    folder = Path(folder)
    settings |= {} if epsilon is None else {"epsilon": epsilon}
    settings, stated_version = _read_settings(find_settings(folder), settings)
    version = stated_version or migration.FORMAT_VERSION
    paths = find_files(folder, version)
    if "layout" in paths:
        try:
            settings["layout"] = Layout.from_json(json.loads(paths["layout"].read_bytes()))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{paths['layout'].name} is damaged: {error}") from error
    stored = read_estimates(paths["estimates"]) if "estimates" in paths else None
    rule = migration.spelling_rule(version)
    as_written = settings["as_written"]
    tables = {role: _table(paths[role], role, as_written, rule) for role in TABLES if role in paths}
    if logs := tables.get("demonstrations"):
        steps = logs.labels("step")
        settings.setdefault("date_format", migration.date_format(steps, version))
    try:
        with naming_rows(tables["demonstrations"]) if "demonstrations" in tables else nullcontext():
            problem = _read(tables, settings | {"estimates": stored}, rule)
    except InputError as error:
        role = "transitions" if error.part == "terminated" else error.part
        if role == "estimator" and stored is not None:
            cause = f"{_STALE} That needs their estimator, as estimator=: {error}"
            raise InputError(cause) from None
        if role not in paths:
            raise
        raise InputError(f"{paths[role].name}: {error}") from None
    if logs:
        notes = (*on_empty_flags(logs), *on_unused_columns(logs.others))
        assign(problem, _notes=(*problem._notes, *notes))
    reused = stored is not None and stored.marks == problem.estimates.marks
    if problem.evidence and not reused and (stated_version or "estimates" in paths):
        assign(problem, _notes=(*problem._notes, _STALE if stored else _NOT_STORED))
    return problem


def read_cost(path: Path, problem: Problem) -> dict[Any, np.ndarray]:
    """Read each environment's cost from the columns `[environment], state, action, cost`."""
    table = read_table(path, Wanted.named(("state", "action", "cost"), ("environment",)))
    table.refuse_empty(*table.rows)
    return _by_pair(table, "cost", _split(table, problem.mdps), problem.states, problem.actions)


def _table(path: Path, role: str, as_written: bool, rule: SpellingRule) -> Table:
    """Read one table, and give each of its labels a single spelling by the given `rule`.

    A log's states and actions are left as they are, because `Problem` merges their spellings.
    """
    table = read_table(path, replace(TABLES[role], as_written=as_written))
    logged = ("episode", "episode_group") if role == "demonstrations" else ()
    labelled = ("environment", *(logged or ("state", "action")))
    for name in () if as_written else filter(table.__contains__, labelled):
        changes = rule(table.labels(name), declared=name not in logged)
        table.refuse_missing(name, changes)
        if name in logged and rule is merged_spellings:
            table.refuse_rounded(name)
        table = table.respelt(name, changes)
    table.refuse_empty(*table.rows.columns.difference(["terminated", *_MAY_BE_EMPTY.get(role, ())]))
    return table


def _by_pair(
    table: Table, column: str, groups: dict[Any, np.ndarray], states: Labels, actions: Labels
) -> dict[Any, np.ndarray]:
    """Return a column as an array `[state, action]`, for each group of rows."""
    table.refuse_repeats("environment", "state", "action")
    state, action = table.locate("state", states), table.locate("action", actions)
    values = table.numbers(column, signed=True)
    arrays = {name: np.zeros((len(states), len(actions))) for name in groups}
    for name, rows in groups.items():
        arrays[name][state[rows], action[rows]] = values[rows]
    return arrays


def _read_settings(path: Path, overrides: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
    """Return the settings, and the format version if the file states one."""
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name} is not valid TOML in UTF-8: {error}") from error
    settings = {key.lower(): value for key, value in stated.items()} | overrides
    for key in settings.keys() - set(_KEYS):
        raise unknown(f"{path.name} key", key, _KEYS)
    version = migration.version_of(settings, path.name)
    settings = migration.problem_settings(settings, version)
    if "discount" not in settings:
        raise InputError(f"{path.name} needs a line such as: discount = 0.95")
    if not isinstance(settings["as_written"], bool):
        raise InputError(f"{path.name}: as_written must be true or false, without quotes")
    if settings["as_written"]:
        settings.setdefault("date_format", NO_DATES)
    for key, names in (("cost_class", COST_CLASSES.classes), ("estimator", ESTIMATORS.classes)):
        if isinstance(name := settings.get(key), str) and name.lower() in names:
            settings[key] = name.lower()
    return settings, settings.pop("format_version", None)


def _read(tables: dict[str, Table], settings: dict[str, Any], rule: SpellingRule) -> Problem:
    """Build the problem. `parts` collects the arguments of each `Environment`, table by table."""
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
        states, actions = _add_transitions(tables["transitions"], parts, rule)
        settings |= {"states": states, "actions": actions}
    if "expert" in tables:
        groups = _split(tables["expert"], parts, everyone=False)
        for name, each in _by_pair(tables["expert"], "occupation", groups, states, actions).items():
            parts[name]["expert"] = each
    if "demonstrations" in tables:
        _add_demonstrations(tables["demonstrations"], parts, date_format, rule)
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
            experts = given.keys() & {"expert", "demonstrations"}
            if len(experts) > 1:
                raise InputError("it is in both expert.csv and demonstrations.csv; one must go")
            if name in predicted and experts:
                raise InputError("it has an expert, so take it off predicted in problem.toml")
            if name not in predicted and not experts:
                raise InputError(
                    "it has no rows in expert.csv or demonstrations.csv. To have its expert "
                    f"predicted, write predicted = {json.dumps([name])} in problem.toml"
                )
            environments[name] = Environment(**given)
    if "features" in tables:
        table = tables["features"]
        if "transitions" not in tables:  # the logs need not show every pair that has features
            states, actions = table.labels("state"), table.labels("action")
        settings["features"] = _read_features(table, parts, states, actions)
    return Problem(environments, **settings)


def _split(table: Table, known: Collection[Any], everyone: bool = True) -> dict[Any, np.ndarray]:
    """Return the positions of each known environment's rows.

    In a table with no column `environment`, every row belongs to all of them. If `everyone` is
    true, an environment that has no rows is refused.
    """
    if "environment" not in table:
        return dict.fromkeys(known, np.arange(len(table)))
    rows = table.rows.groupby(table.locate("environment", tuple(known))).indices
    groups = {name: rows[place] for place, name in enumerate(known) if place in rows}
    for name in known:
        if everyone and name not in groups:
            raise InputError(f"{table.name} has no rows for environment {name!r}")
    return groups


def _environments(tables: dict[str, Table]) -> Labels:
    """Return the environments that the transitions name, or else the experts, or else any table.

    If no table names one, the problem has a single environment with a default name.
    """
    named = {role: t.labels("environment") for role, t in tables.items() if "environment" in t}
    experts = tuple(dict.fromkeys([*named.get("expert", ()), *named.get("demonstrations", ())]))
    names = named.get("transitions") or experts or next(iter(named.values()), (ONLY_ENVIRONMENT,))
    for role in {"expert", "demonstrations"} & (tables.keys() - named.keys()):
        if len(names) > 1:
            raise InputError(f"{tables[role].name}: the column environment is missing")
    return names


def _add_transitions(
    table: Table, parts: dict[Any, dict[str, Any]], rule: SpellingRule
) -> tuple[Labels, Labels]:
    """Add each environment's transitions and endings to `parts`. Return the states and actions."""
    names, states, actions = tuple(parts), table.labels("state"), table.labels("action")
    check_size(len(states), len(actions), len(names))
    pair = table.locate("state", states) * len(actions) + table.locate("action", actions)
    probability, ended = table.numbers("probability"), table.flags("terminated")
    onward = table.coded("next_state")
    after = onward.respelt(rule(onward.take(~ended).used(), states, declared=True)).within(states)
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


def _add_demonstrations(
    table: Table, parts: dict[Any, dict], date_format: str | None, rule: SpellingRule
) -> None:
    """Add the logs of each environment that has any to `parts`."""
    cells = {name: table.coded(name) for name in LABELLED}
    named = "environment" in table
    place = table.locate("environment", tuple(parts)) if named else np.zeros(len(table), int)
    cells["environment"] = Coded(place, np.array(list(parts), dtype=object))
    logs = by_environment(table, cells, table.flags("terminated"), date_format, strides=False)
    for name, each in logs.items():
        parts[name]["demonstrations"] = replace(each, spelling_rule=rule)


def _read_features(
    table: Table, known: dict[Any, Any], states: Labels, actions: Labels
) -> dict[Any, Features]:
    """Return each environment's features, as a matrix over these states and actions."""
    table.refuse_repeats("environment", "feature", "state", "action")
    pair = table.locate("state", states) * len(actions) + table.locate("action", actions)
    values, features = table.numbers("value", signed=True), {}
    for name, rows in _split(table, known).items():
        column, labels = pd.factorize(table.rows["feature"].iloc[rows])
        shape = (len(states) * len(actions), len(labels))
        matrix = sp.csr_array((values[rows], (pair[rows], column)), shape)
        features[name] = Features(matrix, tuple(labels), states, actions)
    return features
