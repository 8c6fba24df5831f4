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
from pycal._utils.spellings import merged_spellings
from pycal.data import Environment, Mdp, Problem
from pycal.errors import InputError
from pycal.estimation import ESTIMATORS
from pycal.files.atomic import finish_saving, replacing
from pycal.files.estimates_file import write_estimates
from pycal.files.migration import FORMAT_VERSION
from pycal.files.problem_listing import FILES
from pycal.files.spreadsheets import write_csv
from pycal.logs.dates import NO_DATES, date_readings, short_packed_readings
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.table import Coded
from pycal.mdp.cost_class import COST_CLASSES
from pycal.mdp.features import Features


def write_problem(problem: Problem, folder: str | PathLike) -> None:
    """Write a problem as a folder of CSV files, which `read_problem` reads back.

    What was estimated from demonstrations is stored beside them, so the experts stay as they are.

    Args:
        problem: The problem. Its labels are written as text.
        folder: Where to write it. The folder is made if it does not exist.

    Raises:
        InputError: If the folder already holds a problem's files, or cannot be written to.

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
    finish_saving(folder, FILES)
    for path in folder.glob("*"):
        if path.name.lower().startswith(FILES):
            raise InputError(f"{path} exists; choose another folder, or remove it first")
    environments = problem.environments
    with_initial = any(each.initial is not None for each in environments.values())
    tables = defaultdict(list)
    for name, mdp in problem.mdps.items():
        features = problem.observations.features.get(name)
        steps = problem.observations.steps.get(name)
        logs = None if steps is None else steps.logs
        for role, rows in _tables(environments[name], mdp, logs, features, with_initial).items():
            rows.insert(0, "environment", str(name))
            tables[role].append(rows)
    keys = ("discount", "epsilon", "cost_class", "estimator")
    settings = {"format_version": FORMAT_VERSION} | {key: getattr(problem, key) for key in keys}
    if not problem.evidence and problem.estimator not in ESTIMATORS.classes:
        del settings["estimator"]  # It was never used, and a reader could not find it by name.
    settings["predicted"] = [str(n) for n, each in environments.items() if each.predicted] or None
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


def _would_be_respelt(problem: Problem) -> bool:
    """Return whether a reader would merge any of the labels, or take one for a missing value."""
    given = bool(problem.observations.dynamics)
    kinds: list[tuple[Any, bool]] = [(problem.mdps, True), (problem.actions, given)]
    states = list(problem.states)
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
    logs: Demonstrations | None,
    features: Features | None,
    with_initial: bool,
) -> dict[str, pd.DataFrame]:
    """Return one environment's rows for each of the folder's tables, by role.

    The `logs` are those that the problem has read, with one spelling of each label.
    """
    states, actions = _text(mdp.states), _text(mdp.actions)

    def by_pair(pairs: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
        state, action = np.divmod(pairs, len(actions))
        return pd.DataFrame({"state": states[state], "action": actions[action], **columns})

    tables = {}
    if environment.transitions is not None:
        moves = sp.hstack([mdp.transitions, mdp.endings.probability], format="csr").tocoo()
        # Labels are read in order of first appearance. Rows of probability 0 keep the place of
        # actions that the first state lacks, and of states that have none.
        absent = ~mdp.available
        absent[1:] &= absent[1:].all(axis=1, keepdims=True)
        holders = np.flatnonzero(absent)
        pairs, after = np.append(moves.row, holders), np.append(moves.col, holders // len(actions))
        tables["transitions"] = by_pair(
            pairs,
            next_state=_text((*mdp.states, *mdp.endings.labels))[after],
            probability=np.append(moves.data, 0.0 * holders),
            terminated=after >= len(states),
        ).iloc[np.argsort(pairs, kind="stable")]
    if with_initial:
        starts = np.flatnonzero(mdp.initial)
        start = {"state": states[starts], "probability": mdp.initial[starts]}
        tables["initial"] = pd.DataFrame(start)
    if environment.expert is not None or environment.policy is not None:
        seen = np.flatnonzero(mdp.expert)
        tables["expert"] = by_pair(seen, occupation=mdp.expert.ravel()[seen])
    elif logs:
        tables["demonstrations"] = logs.table().assign(
            state=_spelt(logs.state, mdp.states),
            action=_spelt(logs.action, mdp.actions),
            next_state=_spelt(logs.next_state, mdp.states),
        )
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
