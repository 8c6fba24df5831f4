"""What happens after an action, where the logs show it only indirectly."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from pycal.estimation.observations import Observations, Steps
from pycal.logs.table import MISSING

_CHANCE = 1e-3  # An action ends its episodes if chance would put it last this seldom.


def infer_outcomes(observations: Observations) -> tuple[Observations, list[str]]:
    """Mark the endings that the logs imply, and bridge the gaps that hide an action's outcome.

    An action is taken to end its episode if it comes last in most of its steps, and too often for
    the rate at which other actions are cut off. An action that has no outcome at all, because a
    gap always follows it, leads to the next state that was logged.

    Returns:
        The observations with those outcomes filled in, and a note on each assumption.
    """
    all_steps, width = observations.steps.values(), len(observations.actions)

    def count(marks: list[np.ndarray]) -> np.ndarray:
        pairs = zip(all_steps, marks, strict=True)
        return np.sum([np.bincount(steps.action, marked, width) for steps, marked in pairs], axis=0)

    taken = count([~steps.logs.terminated for steps in all_steps]).astype(int)
    last = count([_cut_off(steps) for steps in all_steps]).astype(int)
    others = (last.sum() - last + 0.5) / (taken.sum() - taken + 1)
    ends = (2 * last > taken) & (bdtrc(last - 1, taken, others) < _CHANCE) & (taken < taken.sum())
    known = count([(steps.outcomes() >= 0) | steps.logs.terminated for steps in all_steps])
    gaps = count([_before_gap(steps) for steps in all_steps])
    bridged = (known == 0) & (gaps > 0)

    def filled(steps: Steps) -> Steps:
        ended = steps.logs.terminated | (_cut_off(steps) & ends[steps.action])
        across = _before_gap(steps) & bridged[steps.action]
        next_state = np.where(across, np.roll(steps.state, -1), steps.next_state)
        return steps._replace(logs=replace(steps.logs, terminated=ended), next_state=next_state)

    notes = [
        f"The action {observations.actions[a]!r} comes last in its episode {last[a]:,} times in "
        f"{taken[a]:,}, which is too often for chance, so those episodes are taken to end with it."
        for a in np.flatnonzero(ends)
    ]
    notes += [
        f"The action {observations.actions[a]!r} is only ever followed by a gap, so it is taken to "
        "lead to the next state that was logged."
        for a in np.flatnonzero(bridged)
    ]
    steps = {name: filled(each) for name, each in observations.steps.items()}
    return replace(observations, steps=steps), notes


def _cut_off(steps: Steps) -> np.ndarray:
    """Mark the last steps that neither end their episode nor lead to a state that is known."""
    return steps.logs.last & ~steps.logs.terminated & (steps.next_state < 0)


def _before_gap(steps: Steps) -> np.ndarray:
    return ~steps.logs.last & ~steps.logs.followed & (steps.next_state == MISSING)
