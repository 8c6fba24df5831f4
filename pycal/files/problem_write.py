"""Writing a problem folder."""

import json
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pycal._utils.labels import positions
from pycal._utils.registry import Registry, describe
from pycal._utils.spellings import merged_spellings
from pycal.data import OBJECTIVES, Environment, Mdp, Problem
from pycal.data.guards import GUARDS, NO_GUARD
from pycal.errors import InputError
from pycal.estimation import ESTIMATORS, Observations
from pycal.files.atomic import finish_saving, replacing
from pycal.files.estimates_file import write_estimates
from pycal.files.migration import FORMAT_VERSION
from pycal.files.problem_listing import FILES
from pycal.files.spreadsheets import write_csv
from pycal.logs.dates import NO_DATES, date_readings, short_packed_readings
from pycal.logs.table import Coded
from pycal.mdp.cost_class import COST_CLASSES


def write_problem(problem: Problem, folder: str | PathLike) -> None:
    """Write a problem as a folder of CSV files, which `read_problem` reads back.

    What was estimated from demonstrations is stored beside them, so the experts stay as they are.

    Args:
        problem: The problem. Its labels are written as text.
        folder: Where to write it. The folder is made if it does not exist.

    Raises:
        InputError: If the folder already holds a problem's files, or cannot be written to. Also
            if its cost class, objective or guard would be read back as another.

    Examples:
        >>> import tempfile, pycal
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pycal.write_problem(pycal.instances.replacement(levels=3), folder)
        ...     pycal.read_problem(folder).states
        ('wear0', 'wear1', 'wear2')
    """
    folder = Path(folder)
    if not isinstance(problem, Problem):
        raise InputError("only a Problem can be written to a folder; export a Pyomo model instead")
    cost = type(problem.first.cost)
    if COST_CLASSES.names_another(problem.first.cost):
        raise InputError(
            f"a folder stores only the name of {cost.__name__}, and {problem.cost_class!r} would "
            "be read as another cost class; give it a name of its own, and register it"
        )
    choices = _choices(problem)
    finish_saving(folder, FILES)
    for path in folder.glob("*"):
        if path.name.lower().startswith(FILES):
            raise InputError(f"{path} exists; choose another folder, or remove it first")
    environments = problem.environments
    with_initial = any(each.initial is not None for each in environments.values())
    stated: list = [m.costs for n, m in problem.mdps.items() if environments[n].cost is not None]
    by_period = any(np.ptp(np.split(costs, problem.periods or 1), axis=0).any() for costs in stated)
    tables, seen = defaultdict(list), problem.observations
    names, states, actions = map(_categories, (tuple(problem.mdps), seen.states, seen.actions))
    for place, (name, mdp) in enumerate(problem.mdps.items()):
        own = _tables(environments[name], mdp, seen, (states, actions), with_initial, by_period)
        for role, rows in own.items():
            rows.insert(0, "environment", names[np.full(len(rows), place)])
            tables[role].append(rows)
    keys = ("discount", "epsilon", "cost_class", "estimator")
    settings = {"format_version": FORMAT_VERSION} | {key: getattr(problem, key) for key in keys}
    settings |= choices
    if not problem.evidence and problem.estimator not in ESTIMATORS.classes:
        del settings["estimator"]  # It was never used, and a reader could not find it by name.
    # Where no expert was predicted, costs are reason enough for an environment to be there.
    bare = [name for name, each in environments.items() if each.predicted and each.cost is None]
    settings["predicted"] = list(map(str, seen.predicted or bare)) or None
    if problem.as_written or _would_be_respelt(problem):
        settings["as_written"] = True
    elif "demonstrations" in tables:
        steps = pd.unique(np.concatenate([rows["step"] for rows in tables["demonstrations"]]))
        if date_readings(steps) or short_packed_readings(steps):
            settings["date_format"] = NO_DATES
    lines = [f"{key} = {_toml(each)}\n" for key, each in settings.items() if each is not None]
    if set(problem.weights.values()) != {1}:
        weights = (f"{_toml(str(name))} = {each!r}" for name, each in problem.weights.items())
        lines.append(f"weights = {{{', '.join(weights)}}}\n")
    with replacing(folder, FILES) as scratch:
        for role, parts in tables.items():
            write_csv(pd.concat(parts), scratch / f"{role}.csv")
        if problem.evidence:
            write_estimates(problem.estimates, scratch / "estimates.npz")
        if problem.layout is not None:
            text = json.dumps(problem.layout.to_json(), ensure_ascii=False)
            (scratch / "layout.json").write_text(text, encoding="utf-8")
        (scratch / "problem.toml").write_text("".join(lines), encoding="utf-8")


def _choices(problem: Problem) -> dict[str, Any]:
    """Return the objective, the horizon and the guard, unless a reader would assume them."""
    chosen: dict[str, Any] = {"objective": None, "horizon": problem.periods}
    if not problem.matches_experts or all(each.predicted for each in problem.environments.values()):
        chosen["objective"] = _stored_name(OBJECTIVES, problem.criterion)
    if (guard := problem._stated["guard"]) in (None, NO_GUARD):
        chosen["guard"] = NO_GUARD
    elif guard != "auto":
        chosen["guard"] = _stored_name(GUARDS, GUARDS.configured(guard))
    return chosen


def _stored_name(registry: Registry, chosen: Any) -> str:
    """Return an object's name and settings, unless a reader would make another object of them."""
    name, same = describe(chosen), not registry.names_another(chosen)
    if same and chosen.name in registry.classes:
        again = registry.configured(name)
        settings = getattr(again, "__dict__", {}).items()
        same = all(np.array_equal(value, getattr(chosen, key)) for key, value in settings)
    if not same:
        raise InputError(
            f"a folder stores only the name of {type(chosen).__name__}, and {name!r} would be read "
            f"as another {registry.kind}; give it a name of its own, and register it. Make it a "
            "dataclass if it has settings"
        )
    return name


def _would_be_respelt(problem: Problem) -> bool:
    """Return whether a reader would merge any of the labels, or take one for a missing value."""
    given = bool(problem.observations.dynamics)
    kinds: list[tuple[Any, bool]] = [(problem.mdps, True), (problem.actions, given)]
    states = list(problem.observations.states)
    for logs, *_ in problem.observations.steps.values():
        kinds += [(logs.episode.used(), False), (logs.episode_group.used(), False)]
        states += [] if given else list(logs.next_state.take(~logs.terminated).used())
    kinds.append((states, given))
    return any(merged_spellings(map(str, labels), declared=flag) for labels, flag in kinds)


def _toml(value: Any) -> str:
    """Spell a number, text or list for TOML. That is as in JSON, with DEL escaped as well."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _tables(
    environment: Environment,
    mdp: Mdp,
    seen: Observations,
    texts: tuple[pd.Categorical, pd.Categorical],
    with_initial: bool,
    costs_by_period: bool,
) -> dict[str, pd.DataFrame]:
    """Return one environment's rows for each of the folder's tables, by role.

    The observations hold the dynamics of one period, and the logs with one spelling of each label.
    `texts` has the states and the actions as text.
    """
    states, actions = texts
    steps, features = seen.steps.get(mdp.name), seen.features.get(mdp.name)

    def by_pair(pairs: np.ndarray, timed: bool = False, **columns: Any) -> pd.DataFrame:
        period, state, action = np.unravel_index(pairs, (mdp.periods or 1, *seen.shape))
        cells = {"state": states[state], "action": actions[action], **columns}
        return pd.DataFrame({"period": period} | cells if timed else cells, copy=False)

    tables = {}
    if dynamics := seen.dynamics.get(mdp.name):
        moves = sp.hstack([dynamics.transitions, dynamics.endings.probability], "csr").tocoo()
        # Labels are read in order of first appearance. Rows of probability 0 keep the place of
        # actions that the first state lacks, and of states that have none.
        absent = ~dynamics.available
        absent[1:] &= absent[1:].all(axis=1, keepdims=True)
        holders = np.flatnonzero(absent)
        pairs, after = np.append(moves.row, holders), np.append(moves.col, holders // len(actions))
        tables["transitions"] = by_pair(
            pairs,
            next_state=pd.Series(
                np.append(states, _text(dynamics.endings.labels))[after], dtype=object
            ),
            probability=np.append(moves.data, 0.0 * holders),
            terminated=after >= len(states),
        ).iloc[np.argsort(pairs, kind="stable")]
    if with_initial:
        starts = np.flatnonzero(mdp.initial)
        start = {"state": states[starts], "probability": mdp.initial[starts]}
        tables["initial"] = pd.DataFrame(start)
    if environment.expert is not None or environment.policy is not None:
        pairs, timed = np.flatnonzero(mdp.expert), mdp.periods is not None
        tables["expert"] = by_pair(pairs, timed, occupation=mdp.expert.ravel()[pairs])
    elif steps is not None:
        tables["demonstrations"] = steps.logs.table().assign(
            state=_spelt(steps.logs.state, seen.states),
            action=_spelt(steps.logs.action, seen.actions),
            next_state=_spelt(steps.logs.next_state, seen.states),
        )
    if environment.cost is not None and mdp.costs is not None:
        pairs = np.flatnonzero(mdp.available if costs_by_period else mdp.available[: len(states)])
        tables["costs"] = by_pair(pairs, costs_by_period, cost=mdp.costs.ravel()[pairs])
    if features is not None:
        cells = features.matrix.tocoo()
        # A feature that is 0 everywhere gets one row with a 0, or else it would not be read back.
        unused = np.setdiff1d(np.arange(cells.shape[1]), cells.col)
        columns = np.append(cells.col, unused)
        pairs = np.append(cells.row, np.full(len(unused), mdp.available.argmax()))
        order = np.argsort(columns, kind="stable")
        rows = by_pair(pairs[order], value=np.append(cells.data, 0.0 * unused)[order])
        rows.insert(0, "feature", _text(features.names)[columns[order]])
        tables["features"] = rows
    return tables


def _spelt(column: Coded, labels: tuple) -> np.ndarray:
    """Spell a logged column with the problem's labels, so that `True` becomes the action 1."""
    found = zip(column.labels, positions(labels, column.labels), strict=True)
    return column.each(_text(tuple(own if i < 0 else labels[i] for own, i in found)), None)


def _text(labels: tuple) -> np.ndarray:
    return np.array([str(label) for label in labels], dtype=object)


def _categories(labels: tuple) -> pd.Categorical:
    """Return the labels as text, in a form that takes little room in each row of a table."""
    return Coded(np.arange(len(labels)), _text(labels)).categorical()
