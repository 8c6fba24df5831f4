"""Logged episodes of one environment, put in order and checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycal.data.frozen import Shared
from pycal.data.labels import Labels, find_columns, plain, positions
from pycal.errors import InputError

REQUIRED = ("episode", "step", "state", "action")
OPTIONAL = ("next_state", "terminated")
FLAGS = {"true": True, "1": True, "1.0": True, "yes": True}
FLAGS |= {"false": False, "0": False, "0.0": False, "no": False, "": False}

MISSING, UNKNOWN = -1, -2


class Coded(NamedTuple):
    """A column as numbers into its distinct labels, with `MISSING` for an empty cell."""

    codes: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "Coded":
        """Labels are numbered in order of first appearance."""
        codes, labels = pd.factorize(column)
        return cls(codes.astype(np.int32), np.asarray(labels, dtype=object))

    def take(self, rows: np.ndarray | slice) -> "Coded":
        """Some of the rows."""
        return Coded(self.codes[rows], self.labels)

    def within(self, labels: Labels) -> np.ndarray:
        """Each cell's position in `labels`, or else `MISSING` or `UNKNOWN`."""
        found = positions(labels, self.labels)
        return np.append(np.where(found < 0, UNKNOWN, found), MISSING).astype(np.int32)[self.codes]

    def cells(self) -> np.ndarray:
        """The labels row by row, with `None` for an empty cell."""
        return np.append(self.labels, [None])[self.codes]


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations(Shared):
    """Steps in order of episode and time. `Environment` makes these from tables or sequences."""

    episode: Coded
    step: np.ndarray
    state: Coded
    action: Coded
    next_state: Coded
    terminated: np.ndarray

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<{len(self)} steps in {self.first.sum()} episodes>"

    @property
    def first(self) -> np.ndarray:
        """Which steps begin an episode."""
        return np.append(True, self.episode.codes[1:] != self.episode.codes[:-1])[: len(self)]

    @property
    def last(self) -> np.ndarray:
        """Which steps are the last of their episode."""
        return np.roll(self.first, -1)

    def take(self, rows: np.ndarray) -> "Demonstrations":
        """Some of the steps."""
        parts = (c.take(rows) if isinstance(c, Coded) else c[rows] for c in vars(self).values())
        return Demonstrations(*parts)  # type: ignore[arg-type]

    def table(self) -> pd.DataFrame:
        """The steps as a table that `Environment` accepts."""
        cells = {name: c.cells() if isinstance(c, Coded) else c for name, c in vars(self).items()}
        return pd.DataFrame(cells)

    def refuse(self, bad: np.ndarray, cause: str, column: Coded | None = None) -> None:
        """Raise for the first step marked `bad`. Its cell of `column` replaces the braces."""
        if bad.any():
            row = int(bad.argmax())
            cell = None if column is None else column.labels[column.codes[row]]
            episode = self.episode.labels[self.episode.codes[row]]
            where = f"episode {episode!r}, step {self.step[row]}"
            raise InputError(f"{where}: {cause.format(repr(cell))}", "demonstrations")


def as_demonstrations(given: Any) -> Demonstrations:
    """Demonstrations from a pandas table, or from episodes `(states, actions[, terminated])`."""
    if isinstance(given, Demonstrations):
        return given
    table = given if isinstance(given, pd.DataFrame) else _episodes_as_table(given)
    if table.empty:
        raise InputError("the demonstrations have no steps", "demonstrations")
    found = find_columns(table.columns, REQUIRED, OPTIONAL)
    columns = {name: table.iloc[:, place] for name, place in found.items()}
    if any(plain(name) == "environment" and table[name].nunique() > 1 for name in table.columns):
        raise InputError("the table mixes environments; split it with groupby('environment')")
    step = pd.to_numeric(columns["step"], errors="coerce").to_numpy(float, na_value=np.nan)
    unplaced = ~(np.abs(step) < 2**53) | (step != np.floor(step)) | columns["episode"].isna()
    if unplaced.any():
        episode, cell = (columns[name].iloc[unplaced.argmax()] for name in ("episode", "step"))
        cause = "each row needs an episode, and a step that is a whole number"
        raise InputError(f"episode {episode}, step {cell}: {cause}", "demonstrations")

    empty = Coded(np.full(len(table), MISSING, np.int32), np.array([], object))
    episode, state, action, next_state, flag = (
        Coded.of(columns[name]) if name in columns else empty
        for name in ("episode", "state", "action", *OPTIONAL)
    )
    meaning = [FLAGS.get(str(label).strip().lower()) for label in flag.labels] + [False]
    terminated = np.array(meaning, dtype=bool)[flag.codes]
    logs = Demonstrations(episode, step.astype(np.int64), state, action, next_state, terminated)
    unclear = np.array([each is None for each in meaning])[flag.codes]
    logs.refuse(unclear, "terminated must be true, false, 1 or 0; got {}", flag)
    logs.refuse(state.codes == MISSING, "the state is missing")
    logs.refuse(action.codes == MISSING, "the action is missing; a final state goes in next_state")

    backward = (step[1:] < step[:-1]) & ~logs.first[1:]
    if backward.any() or (episode.codes[1:] < episode.codes[:-1]).any():
        times, moments = pd.factorize(logs.step, sort=True)
        logs = logs.take(np.argsort(episode.codes.astype(np.int64) * len(moments) + times))
    repeated = np.append(False, logs.step[1:] == logs.step[:-1])
    logs.refuse(repeated & ~logs.first, "this step is repeated")
    logs.refuse(logs.terminated & ~logs.last, "it is marked terminated, but the episode goes on")
    return logs


def _episodes_as_table(episodes: Any) -> pd.DataFrame:
    form = "(states, actions) or (states, actions, terminated)"
    if isinstance(episodes, str) or not isinstance(episodes, Iterable):
        raise InputError(f"demonstrations must be a pandas table, or episodes as {form}")
    columns: dict[str, list] = {name: [] for name in (*REQUIRED, *OPTIONAL)}
    for number, episode in enumerate(episodes):
        try:
            states, actions, *rest = episode
            states, actions = _as_list(states), _as_list(actions)
            (ended,) = rest or [False]
            ended = FLAGS[str(ended).lower()]
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(f"episode {number} must be {form}") from error
        length = len(actions)
        if not length or len(states) - length not in (0, 1):
            raise InputError(
                f"episode {number} has {len(states)} states and {length} actions; it needs at "
                "least one action, and as many states or one more"
            )
        columns["episode"] += [number] * length
        columns["step"] += range(length)
        columns["state"] += states[:length]
        columns["action"] += actions
        columns["next_state"] += [*states[1:], None][:length]
        columns["terminated"] += [False] * (length - 1) + [ended]
    return pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})


def _as_list(labels: Any) -> list:
    if isinstance(labels, str):
        raise TypeError("a label where a sequence of labels belongs")
    cells = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    return [tuple(cell) if isinstance(cell, list | np.ndarray) else cell for cell in cells]
