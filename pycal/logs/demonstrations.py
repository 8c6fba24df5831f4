"""The logged episodes of one environment, put in order and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycal._utils.frozen import Shared
from pycal._utils.spellings import SpellingRule, merged_spellings
from pycal.errors import InputError, RowError
from pycal.logs.amounts import read_amounts
from pycal.logs.columns import find_columns, plain
from pycal.logs.table import MISSING, Coded, Table, as_flag, refuse_foreign_table
from pycal.logs.timeline import Timeline, timeline

REQUIRED = ("episode", "step", "state", "action")
OPTIONAL = ("next_state", "terminated", "episode_group", "cost")
LABELLED = ("episode", "state", "action", "next_state", "episode_group")


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations(Shared):
    """Logged decisions, in order of episode and time. Each array has one entry for each step.

    `Environment` makes these from a table or from a sequence of episodes.

    Attributes:
        episode: The episode that each step belongs to.
        state: The state in which the decision was taken.
        action: The action that was taken.
        next_state: The state that the step led to, where the log gives it.
        episode_group: The group of episodes that folds and samples keep together, if there is one.
        step: The step's number. Where a number is skipped, the log has a gap.
        terminated: Whether the episode ended with this step.
        cost: What the step cost, or NaN where the log does not say.
        row: The step's position in the table that it came from.
        skipped: How many rows were dropped because they lack a state or an action. A last row that
            only says where the previous decision led is not counted.
        lost_endings: How many of the skipped rows ended an episode.
        spelling_rule: The function that says which labels are the same, and which are missing.
            The logs of a stored folder keep the rule of its format version.
    """

    episode: Coded
    state: Coded
    action: Coded
    next_state: Coded
    episode_group: Coded
    step: np.ndarray
    terminated: np.ndarray
    cost: np.ndarray
    row: np.ndarray
    skipped: int = 0
    lost_endings: int = 0
    spelling_rule: SpellingRule = merged_spellings

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<{len(self)} steps in {self.first.sum()} episodes>"

    @cached_property
    def first(self) -> np.ndarray:
        """Whether each step is the first of its episode."""
        return np.append(True, self.episode.codes[1:] != self.episode.codes[:-1])[: len(self)]

    @property
    def last(self) -> np.ndarray:
        """Whether each step is the last of its episode."""
        return np.roll(self.first, -1)

    @cached_property
    def followed(self) -> np.ndarray:
        """Whether each step is followed by the next step of its episode, with no gap."""
        return ~self.last & (np.diff(self.step, append=0) == 1)

    @property
    def grouped(self) -> bool:
        """Whether the episodes belong to groups."""
        return bool((self.episode_group.codes != MISSING).any())

    @property
    def has_costs(self) -> bool:
        """Whether any step has a logged cost."""
        return not np.isnan(self.cost).all()

    @property
    def gaps(self) -> int:
        """The number of times that steps are missing inside an episode."""
        return int(np.count_nonzero(~self.last & ~self.followed))

    def take(self, rows: np.ndarray | slice) -> "Demonstrations":
        """Return the steps that `rows` selects."""
        columns = {name: getattr(self, name).take(rows) for name in LABELLED}
        arrays = ("step", "terminated", "cost", "row")
        return replace(self, **columns, **{name: getattr(self, name)[rows] for name in arrays})

    def respelt(self, states: Mapping, actions: Mapping) -> "Demonstrations":
        """Return a copy in which labels of states and actions are replaced as the mappings say.

        A step whose state or action becomes `None` is dropped, which leaves a gap.
        """
        if not states and not actions:
            return self
        changes = {"state": states, "action": actions, "next_state": states}
        columns = {name: getattr(self, name).respelt(each) for name, each in changes.items()}
        return replace(self, **columns).decisions()

    def decisions(self) -> "Demonstrations":
        """Return a copy without the rows that lack a state or an action.

        A row with no action still says where the previous step led and whether the episode ended
        there. Both facts are moved to that previous step, and so is the cost of such an ending.
        """
        seen, acted = self.state.codes != MISSING, self.action.codes != MISSING
        if seen.all() and acted.all():
            return self
        if not (seen & acted).any():
            raise InputError("no row has both a state and an action", "demonstrations")
        # These decisions are followed by a row that has no action.
        leads = self.followed & seen & acted & np.roll(~acted, -1)
        skipped = ~(seen & acted) & ~(np.roll(leads, 1) & self.last & (seen | self.terminated))
        if (seen & ~acted & ~self.last).sum() > max(len(self) / 2 - 1, 2):
            cause = "most rows have no action. If an empty cell means doing nothing, write that in"
            self.refuse(seen & ~acted, cause)
        after = self.state.take(np.roll(np.arange(len(self)), -1))
        ends = leads & np.roll(self.terminated, -1)
        return replace(
            self,
            next_state=self.next_state.where(leads & (self.next_state.codes == MISSING), after),
            terminated=self.terminated | ends,
            cost=self.cost + ends * np.nan_to_num(np.roll(self.cost, -1)),
            skipped=self.skipped + int(skipped.sum()),
            lost_endings=self.lost_endings + int((skipped & self.terminated).sum()),
        ).take(seen & acted)

    def table(self) -> pd.DataFrame:
        """Write the steps out as a table.

        Returns:
            A pandas table with a row for each step, which `Environment` accepts.
        """
        columns = {name: getattr(self, name) for name in (*REQUIRED, *OPTIONAL)}
        table = pd.DataFrame(columns | {name: columns[name].cells() for name in LABELLED})
        present = {"episode_group": self.grouped, "cost": self.has_costs}
        return table.drop(columns=[name for name in present if not present[name]])

    def refuse(self, bad: np.ndarray, cause: str, column: Coded | None = None) -> None:
        """Raise a `RowError` for the first step marked `bad`, if there is one.

        That step's label in `column` replaces `{}` in the message `cause`.
        """
        if bad.any():
            row = int(bad.argmax())
            if column is not None:
                cause = cause.replace("{}", repr(column.labels[column.codes[row]]))
            episode = self.episode.labels[self.episode.codes[row]]
            raise RowError(f"episode {episode!r}, step {self.step[row]}", cause, int(self.row[row]))


def as_demonstrations(given: Any) -> Demonstrations:
    """Read a pandas table, or episodes `(states, actions[, terminated])`, as demonstrations."""
    if isinstance(given, Demonstrations):
        return given
    refuse_foreign_table(given)
    frame = given if isinstance(given, pd.DataFrame) else _episodes_as_table(given)
    if frame.empty:
        raise InputError("the demonstrations have no steps", "demonstrations")
    found = find_columns(frame.columns, {n: n for n in REQUIRED}, {n: n for n in OPTIONAL})
    if any(plain(name) == "environment" and frame[name].nunique() > 1 for name in frame.columns):
        raise InputError("the table mixes environments; split it with groupby('environment')")
    table = Table("the demonstrations", frame.iloc[:, list(found.values())].set_axis(found, axis=1))
    table.refuse_empty("episode", "step")
    for name in ("episode", "episode_group"):
        table.refuse_rounded(name)
    columns = {name: table.coded(name) for name in LABELLED}
    line = timeline(table, columns["episode"].codes)
    return in_order(columns, table.flags("terminated"), read_amounts(table), line)


def in_order(
    columns: Mapping[str, Coded], ended: np.ndarray, cost: np.ndarray, line: Timeline
) -> Demonstrations:
    """Put a log's rows in the order of a timeline, check them, and return the decisions."""
    rows = line.order
    labelled: dict[str, Any] = {name: columns[name].take(rows) for name in LABELLED}
    arrays = {"step": line.step, "terminated": ended[rows], "cost": cost[rows], "row": rows}
    logs = Demonstrations(**labelled | arrays)
    cause = "this step is repeated. If environments share episode names, name their column too"
    logs.refuse(~logs.first & (np.diff(logs.step, prepend=0) == 0), cause)
    logs = logs.decisions()
    groups = logs.episode_group.codes
    logs.refuse(logs.grouped & (groups == MISSING), "the group is empty")
    cause = "the group changes within an episode; give each group's episodes names of their own"
    logs.refuse(~logs.first & (groups != np.roll(groups, 1)), cause)
    logs.refuse(logs.terminated & ~logs.last, "the episode ends here, but its log goes on")
    return logs


def _episodes_as_table(episodes: Any) -> pd.DataFrame:
    """Turn episodes `(states, actions[, terminated])` into a table with a row for each step."""
    form = "(states, actions) or (states, actions, terminated)"
    if isinstance(episodes, str) or not isinstance(episodes, Iterable):
        raise InputError(f"demonstrations must be a pandas table, or episodes as {form}")
    rows: list[tuple] = []
    for number, episode in enumerate(episodes):
        try:
            states, actions, *rest = episode
            states, actions = _as_list(states), _as_list(actions)
            (flag,) = rest or [False]
        except (TypeError, ValueError) as error:
            raise InputError(f"episode {number} must be {form}") from error
        if (ended := as_flag(flag)) is None:
            raise InputError(f"episode {number} must be {form}; terminated is true or false")
        length = len(actions)
        if not length or len(states) - length not in (0, 1):
            raise InputError(
                f"episode {number} has {len(states)} states and {length} actions; it needs at "
                "least one action, and as many states or one more"
            )
        after, terminated = [*states[1:], None], [False] * (length - 1) + [ended]
        rows += [(number, t, states[t], actions[t], after[t], terminated[t]) for t in range(length)]
    return pd.DataFrame(rows, columns=[*REQUIRED, "next_state", "terminated"], dtype=object)


def _as_list(labels: Any) -> list:
    """Return a sequence of labels as a list. A label that is a list or an array becomes a tuple."""
    if isinstance(labels, str):
        raise TypeError("expected a sequence of labels, but got a single label")
    cells = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    return [tuple(cell) if isinstance(cell, list | np.ndarray) else cell for cell in cells]
