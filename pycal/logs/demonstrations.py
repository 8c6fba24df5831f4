"""Logged episodes of one environment, put in order and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import Shared
from pycal.errors import InputError, RowError
from pycal.logs.columns import find_columns, plain
from pycal.logs.table import FLAGS, MISSING, Coded, Table
from pycal.logs.timeline import Timeline, timeline

REQUIRED = ("episode", "step", "state", "action")
OPTIONAL = ("next_state", "terminated")
_LABELLED = ("episode", "state", "action", "next_state")


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations(Shared):
    """Decisions in order of episode and time. `Environment` makes these from tables or sequences.

    Where `step` skips a number there is a gap. `row` is each one's position in its source.
    `skipped` counts the source's rows that lack a state or an action, other than a last state
    that a decision leads to, and `lost_endings` those of them that ended an episode.
    """

    episode: Coded
    state: Coded
    action: Coded
    next_state: Coded
    step: np.ndarray
    terminated: np.ndarray
    row: np.ndarray
    skipped: int = 0
    lost_endings: int = 0

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<{len(self)} steps in {self.first.sum()} episodes>"

    @cached_property
    def first(self) -> np.ndarray:
        """Which steps begin an episode."""
        return np.append(True, self.episode.codes[1:] != self.episode.codes[:-1])[: len(self)]

    @property
    def last(self) -> np.ndarray:
        """Which steps are the last of their episode."""
        return np.roll(self.first, -1)

    @cached_property
    def followed(self) -> np.ndarray:
        """Which steps are followed by the next of their episode, with no gap."""
        return ~self.last & (np.diff(self.step, append=0) == 1)

    @property
    def gaps(self) -> int:
        """How often steps are missing inside an episode."""
        return int(np.count_nonzero(~self.last & ~self.followed))

    def take(self, rows: np.ndarray | slice) -> "Demonstrations":
        """Some of the steps."""
        labelled = (getattr(self, name).take(rows) for name in _LABELLED)
        episode, state, action, next_state = labelled
        plain = self.step[rows], self.terminated[rows], self.row[rows]
        return Demonstrations(
            episode, state, action, next_state, *plain, self.skipped, self.lost_endings
        )

    def respelt(self, states: Mapping, actions: Mapping) -> "Demonstrations":
        """With some labels replaced. One that becomes `None` leaves a gap."""
        if not states and not actions:
            return self

        def column(cells: Coded, changes: Mapping) -> Coded:
            return cells.relabelled([changes.get(label, label) for label in cells.labels])

        changed = replace(self, action=column(self.action, actions))
        changed = replace(changed, state=column(self.state, states))
        return replace(changed, next_state=column(self.next_state, states)).decisions()

    def decisions(self) -> "Demonstrations":
        """Without the rows that lack a state or an action.

        A row with no action still says where the step before it led, and whether that ended.
        """
        seen, acted = self.state.codes != MISSING, self.action.codes != MISSING
        if seen.all() and acted.all():
            return self
        if not (seen & acted).any():
            raise InputError("no row has both a state and an action", "demonstrations")
        leads = self.followed & seen & acted & np.roll(~acted, -1)
        skipped = ~(seen & acted) & ~(np.roll(leads, 1) & self.last & (seen | self.terminated))
        if (seen & ~acted & ~self.last).sum() > max(len(self) / 2 - 1, 2):
            cause = "most rows have no action. If an empty cell means doing nothing, write that in"
            self.refuse(seen & ~acted, cause)
        after = self.state.take(np.roll(np.arange(len(self)), -1))
        return replace(
            self,
            next_state=self.next_state.where(leads & (self.next_state.codes == MISSING), after),
            terminated=self.terminated | (leads & np.roll(self.terminated, -1)),
            skipped=self.skipped + int(skipped.sum()),
            lost_endings=self.lost_endings + int((skipped & self.terminated).sum()),
        ).take(seen & acted)

    def table(self) -> pd.DataFrame:
        """The steps as a table that `Environment` accepts."""
        columns = {name: getattr(self, name) for name in (*REQUIRED, *OPTIONAL)}
        return pd.DataFrame(
            {n: c.cells() if isinstance(c, Coded) else c for n, c in columns.items()}
        )

    def refuse(self, bad: np.ndarray, cause: str, column: Coded | None = None) -> None:
        """Raise for the first step marked `bad`. Its cell of `column` replaces the braces."""
        if bad.any():
            row = int(bad.argmax())
            if column is not None:
                cause = cause.replace("{}", repr(column.labels[column.codes[row]]))
            episode = self.episode.labels[self.episode.codes[row]]
            raise RowError(f"episode {episode!r}, step {self.step[row]}", cause, int(self.row[row]))


def as_demonstrations(given: Any) -> Demonstrations:
    """Demonstrations from a pandas table, or from episodes `(states, actions[, terminated])`."""
    if isinstance(given, Demonstrations):
        return given
    frame = given if isinstance(given, pd.DataFrame) else _episodes_as_table(given)
    if frame.empty:
        raise InputError("the demonstrations have no steps", "demonstrations")
    found = find_columns(frame.columns, {n: n for n in REQUIRED}, {n: n for n in OPTIONAL})
    if any(plain(name) == "environment" and frame[name].nunique() > 1 for name in frame.columns):
        raise InputError("the table mixes environments; split it with groupby('environment')")
    table = Table("the demonstrations", frame.iloc[:, list(found.values())].set_axis(found, axis=1))
    table.refuse_empty("episode", "step")
    columns = {name: table.coded(name) for name in _LABELLED}
    return in_order(columns, table.flags("terminated"), timeline(table, columns["episode"].codes))


def in_order(columns: Mapping[str, Coded], ended: np.ndarray, line: Timeline) -> Demonstrations:
    """The checked decisions in those rows of a log that a timeline lists."""
    episode, state, action, next_state = (columns[name].take(line.order) for name in _LABELLED)
    logs = Demonstrations(
        episode, state, action, next_state, line.step, ended[line.order], line.order
    )
    logs.refuse(~logs.first & (np.diff(logs.step, prepend=0) == 0), "this step is repeated")
    logs = logs.decisions()
    logs.refuse(logs.terminated & ~logs.last, "the episode ends here, but its log goes on")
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
