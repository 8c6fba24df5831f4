"""Reading a problem folder."""

import json
import tomllib
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.frozen import assign
from pycal._utils.labels import Labels, as_index, positions
from pycal._utils.spellings import SpellingRule, merged_spellings
from pycal.data import OBJECTIVES, Endings, Environment, Problem
from pycal.data.guards import GUARDS, NO_GUARD
from pycal.errors import InputError, count, unknown
from pycal.estimation import ESTIMATORS
from pycal.estimation.observe import blaming, check_size
from pycal.files import migration
from pycal.files.estimates_file import read_estimates
from pycal.files.problem_listing import TABLES, find_files, find_settings
from pycal.files.spreadsheets import Wanted, read_folder_table
from pycal.logs.amounts import read_amounts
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
    *("discount", "epsilon", "objective", "horizon", "guard", "weights", "cost_class", "estimator"),
    *("predicted", "as_written", "date_format", "format_version"),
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
        **settings: Other keys of `problem.toml` to override, such as `discount` or `objective`.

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
    paths = find_files(folder, settings, version)
    if "layout" in paths:
        try:
            settings["layout"] = Layout.from_json(json.loads(paths["layout"].read_bytes()))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{paths['layout'].name} is damaged: {error}") from error
    stored = read_estimates(paths["estimates"]) if "estimates" in paths else None
    rule = migration.spelling_rule(version)
    as_written = settings["as_written"]
    extras = () if migration.reads_costs(settings, version) else ("cost", "period")
    tables = {}
    for role in filter(paths.__contains__, TABLES):
        optional = {key: name for key, name in TABLES[role].optional.items() if key not in extras}
        wanted = replace(TABLES[role], optional=optional, as_written=as_written)
        tables[role] = _table(paths[role], role, wanted, rule)
    if logs := tables.get("demonstrations"):
        steps = logs.labels("step")
        settings.setdefault("date_format", migration.date_format(steps, version))
    try:
        with naming_rows(tables["demonstrations"]) if "demonstrations" in tables else nullcontext():
            problem = _read(tables, settings | {"estimates": stored}, rule)
    except InputError as error:
        role = {"terminated": "transitions", "cost": "costs"}.get(part := error.part or "", part)
        if role == "estimator" and stored is not None:
            cause = f"{_STALE} That needs their estimator, as estimator=: {error}"
            raise InputError(cause) from None
        if role not in paths:
            raise
        raise InputError(f"{paths[role].name}: {error}") from None
    if logs:
        notes = (*on_empty_flags(logs), *on_unused_columns(logs.others))
        assign(problem, _notes=(*problem._notes, *notes))
    if "costs" in tables:
        assign(problem, _notes=(*problem._notes, *_on_missing_costs(tables["costs"], problem)))
    reused = stored is not None and stored.marks == problem.estimates.marks
    if problem.evidence and not reused and (stated_version or "estimates" in paths):
        assign(problem, _notes=(*problem._notes, _STALE if stored else _NOT_STORED))
    return problem


def read_cost(path: Path, problem: Problem) -> dict[Any, Any]:
    """Read each environment's cost from a file that has the columns of `costs.csv`."""
    table = read_folder_table(path, TABLES["costs"])
    table.refuse_empty(*table.rows)
    axes = problem.periods, problem.observations.states, problem.actions
    return _by_pair(table, _costs(table), _split(table, problem.mdps), *axes)


def _costs(table: Table) -> np.ndarray:
    costs = read_amounts(table)
    table.refuse(np.isnan(costs), "{column} must be a number; got {cell}", "cost")
    return costs


def _on_missing_costs(table: Table, problem: Problem) -> Iterator[str]:
    """Say how many available pairs have no row in `costs.csv`, or refuse that if it matters."""
    periods, missing = problem.periods if "period" in table else None, 0
    axes = periods, table.labels("state"), table.labels("action")
    groups = _split(table, problem.mdps, everyone=False)
    for listed in _by_pair(table, np.ones(len(table)), groups, *axes).values():
        missing += int((problem.available & (problem.first.read_table(listed, "cost") == 0)).sum())
    if missing := missing // (1 if periods else problem.periods or 1):
        cause = f"{table.name} has no row for {missing:,} of the available pairs"
        if "cost" in problem.criterion.needs:
            when = f" in the periods 0 to {periods - 1}" if periods else ""
            raise InputError(f"{cause}{when}; give each a cost, even if it is 0")
        yield f"{cause}, so they cost 0."


def _table(path: Path, role: str, wanted: Wanted, rule: SpellingRule) -> Table:
    """Read one table, and give each of its labels a single spelling by the given `rule`.

    A log's states and actions are left as they are, because `Problem` merges their spellings.
    """
    table = read_folder_table(path, wanted)
    logged = ("episode", "episode_group") if role == "demonstrations" else ()
    labelled = ("environment", *(logged or ("state", "action")))
    for name in () if wanted.as_written else filter(table.__contains__, labelled):
        changes = rule(table.labels(name), declared=name not in logged)
        table.refuse_missing(name, changes)
        if name in logged and rule is merged_spellings:
            table.refuse_rounded(name)
        table = table.respelt(name, changes)
    table.refuse_empty(*table.rows.columns.difference(["terminated", *_MAY_BE_EMPTY.get(role, ())]))
    return table


def _by_pair(
    table: Table,
    values: np.ndarray,
    groups: dict[Any, np.ndarray],
    horizon: int | None,
    states: Labels,
    actions: Labels,
) -> dict[Any, pd.DataFrame]:
    """Return the rows' values as a table of states × actions, for each group of rows.

    With a column `period`, the states are `(period, state)`.
    """
    state, action = table.locate("state", states), table.locate("action", actions)
    if "period" in table:
        if horizon is None:
            raise InputError(f"{table.name} has the column period, but the problem has no horizon")
        check_size(horizon * len(states), len(actions), len(groups))
        period = table.periods(horizon)
        table = replace(table, rows=table.rows.assign(period=period))
        state, states = period * len(states) + state, tuple(product(range(horizon), states))
    table.refuse_repeats("environment", "period", "state", "action")
    axes, found = (as_index(states), as_index(actions)), {}
    for name, rows in groups.items():
        array = np.zeros((len(states), len(actions)))
        array[state[rows], action[rows]] = values[rows]
        found[name] = pd.DataFrame(array, *axes)
    return found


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
    if settings.get("horizon") is not None:
        count(f"{path.name}: horizon", settings["horizon"])
    for each in (COST_CLASSES, ESTIMATORS, OBJECTIVES, GUARDS):
        if isinstance(name := settings.get(each.kind), str) and name.lower() in each.classes:
            settings[each.kind] = name.lower()
    if isinstance(settings.get("objective"), str):
        settings["objective"] = OBJECTIVES.configured(settings["objective"])
    if str(settings.get("guard", "")).lower() == NO_GUARD:
        settings["guard"] = None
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
    horizon = settings.get("horizon")
    if table := tables.get("expert"):
        if horizon is not None and "period" not in table:
            raise InputError(f"{table.name} needs the column period, as the problem has a horizon")
        values, groups = table.numbers("occupation", True), _split(table, parts, everyone=False)
        for name, each in _by_pair(table, values, groups, horizon, states, actions).items():
            parts[name]["expert"] = each
    if table := tables.get("costs"):
        if "transitions" not in tables:
            states, actions = table.labels("state"), table.labels("action")
        groups = _split(table, parts, everyone=False)
        for name, each in _by_pair(table, _costs(table), groups, horizon, states, actions).items():
            parts[name]["cost"] = each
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
            unexplained = name not in predicted and not experts
            if unexplained and "costs" in tables and "cost" not in given:
                raise InputError(f"it has no expert, and no rows in {tables['costs'].name}")
            if unexplained and ("cost" not in given or "demonstrations" in tables):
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
    """Return the environments that the transitions name, or else the experts and costs do.

    Failing that, any table may name them. If none does, the problem has a single environment with
    a default name.
    """
    named = {role: t.labels("environment") for role, t in tables.items() if "environment" in t}
    roles = ("expert", "demonstrations", *["costs"] * ("transitions" in tables))
    experts = tuple(dict.fromkeys(name for role in roles for name in named.get(role, ())))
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
