"""The sentences in `problem.notes` that say how the logs were read."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pycal._utils.words import some
from pycal.estimation.observations import Observations
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.table import UNKNOWN

_MOST_NOTES = 3  # of each kind


def on_dead_ends(observations: Observations) -> Iterator[str]:
    """Suggest as an end any state in which many episodes stop, and in which nothing is decided."""
    stops, episodes = Counter[str](), 0
    for logs, _, _, next_state in observations.steps.values():
        stopped = logs.last & ~logs.terminated & (next_state == UNKNOWN)
        stops.update(map(str, logs.next_state.take(stopped).cells()))
        episodes += int(logs.first.sum())
    for state, count in stops.most_common(_MOST_NOTES):
        if count >= max(3, episodes / 50):
            yield (
                f"{count:,} of {episodes:,} episodes stop in the state {state!r}, in which no log "
                "shows a decision, so they count as cut off just before it. If it ends an episode, "
                f"say so with ends=[{state!r}] or --end, or mark those steps terminated."
            )


def on_unknown_outcomes(observations: Observations, outcomes: np.ndarray) -> Iterator[str]:
    """Name the actions whose outcome no log shows, given the known outcomes `[state, action]`."""
    logged = observations.pooled_counts().any(axis=0)
    unknown = [observations.actions[a] for a in np.flatnonzero(logged & ~outcomes.any(axis=0))]
    if not outcomes.any():
        yield "No log shows where any step leads, so every action is taken to keep its state."
    elif unknown:
        yield (
            f"No log shows where these actions lead, so they are taken to lead where the others "
            f"do: {some(unknown)}."
        )


def on_unseen_actions(observations: Observations, possible: np.ndarray) -> Iterator[str]:
    """Say where a `possible` action is unavailable only because no log shows it."""
    dynamics = next(iter(observations.dynamics.values()))
    unseen = possible & ~dynamics.available & dynamics.available.any(axis=1, keepdims=True)
    actions = [a for a in np.argsort(-unseen.sum(axis=0), kind="stable") if unseen[:, a].any()]
    for action in actions[:_MOST_NOTES]:
        states = [dynamics.states[s] for s in np.flatnonzero(unseen[:, action])]
        yield (
            f"The action {dynamics.actions[action]!r} is unavailable in {len(states):,} of "
            f"{len(dynamics.states):,} states, only because no log shows it there: {some(states)}."
        )
    if others := [dynamics.actions[action] for action in actions[_MOST_NOTES:]]:
        yield f"So are other actions, in fewer states: {some(others)}."


def on_skipped_rows(all_logs: Sequence[Demonstrations]) -> Iterator[str]:
    """Say how many rows held no decision."""
    if skipped := sum(logs.skipped for logs in all_logs):
        yield (
            f"{skipped:,} of {skipped + sum(map(len, all_logs)):,} rows lack a state or an action, "
            "and count as no decision. If such rows record an end, name it with ends= or --end."
        )
    if lost := sum(logs.lost_endings for logs in all_logs):
        yield f"{lost:,} episodes end just after a gap, so they count as cut off there."
