"""What happens after an action, where the logs show it only indirectly."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from pycal.estimation.observations import Observations, Steps
from pycal.logs.table import MISSING

_CHANCE = 1e-3  # An action ends its episodes if chance would put it last this seldom.
_FAR_MORE = 5  # A count is far more than another if it is this many times as large.


def infer_outcomes(observations: Observations) -> tuple[Observations, list[str]]:
    """Mark the endings that the logs imply, and bridge the gaps that hide an action's outcome.

    An action is taken to end its episode if it comes last too often for chance. An action that is
    always or nearly always followed by a gap leads to the next state that was logged.

    Returns:
        The observations with those outcomes filled in, and a note on each assumption.
    """
    all_steps, width = observations.steps.values(), len(observations.actions)

    def count(marks: list[np.ndarray]) -> np.ndarray:
        pairs = zip(all_steps, marks, strict=True)
        return np.array([np.bincount(steps.action, marked, width) for steps, marked in pairs], int)

    taken = count([~steps.logs.terminated for steps in all_steps])
    last = count([_cut_off(steps) for steps in all_steps])
    ends = _end_episodes(last, taken)
    known = count([(steps.outcomes() >= 0) | steps.logs.terminated for steps in all_steps])
    gaps = count([_before_gap(steps) for steps in all_steps])
    taken, last, known, gaps = (each.sum(axis=0) for each in (taken, last, known, gaps))
    bridged = gaps > _FAR_MORE * known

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
        f"The action {observations.actions[a]!r} is followed by a gap {gaps[a]:,} times in "
        f"{gaps[a] + known[a]:,}, so it is taken to lead to the next state that was logged."
        for a in np.flatnonzero(bridged)
    ]
    steps = {name: filled(each) for name, each in observations.steps.items()}
    return replace(observations, steps=steps), notes


def known_outcomes(observations: Observations) -> dict[Hashable, np.ndarray]:
    """Count, for each environment and pair, the logged steps that the model may rely on.

    Where the dynamics are given, that is all of them. Otherwise it is those whose outcome was
    logged. An action that is only inferred to end its episode has none, because such an ending
    has no future cost and would look like a way to save it all. Where the costs are estimated, a
    step must have a logged cost as well.
    """
    given, doubtful = bool(observations.dynamics), np.zeros(observations.shape[1], bool)
    inferred, counts = observations if given else infer_outcomes(observations)[0], {}
    for name, steps in inferred.steps.items():
        logs = observations.steps[name].logs
        doubtful[steps.action[steps.logs.terminated & ~logs.terminated]] = True
        known = given | (steps.outcomes() >= 0) | logs.terminated
        if name in observations.estimated_costs:
            known &= ~np.isnan(logs.cost)
        counts[name] = steps.counts(observations.shape, known)
    return {name: each * ~doubtful for name, each in counts.items()}


def _end_episodes(last: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Mark the actions that come last too often for chance, from counts `[environment, action]`.

    Chance is the rate at which the other actions are cut off in the same environment, leaving out
    those that mostly come last. The excess must be large as well as significant, because in a panel
    of fixed length the actions of later life come last somewhat more often.

    The other actions may be too rare for their rate to be known well. So an action that mostly does
    not come last must also pass the conditional test: its share of the last steps must be too high
    for its share of all steps.
    """
    usual = 2 * last.sum(axis=0) <= taken.sum(axis=0)
    others = usual[:, None] & ~np.eye(len(usual), dtype=bool)
    expected = (taken * (last @ others + 0.5) / (taken @ others + 1)).sum(axis=0)
    stops = last + last @ others
    fair = (stops * taken / np.maximum(taken + taken @ others, 1)).sum(axis=0)
    last, taken, stops = last.sum(axis=0), taken.sum(axis=0), stops.sum(axis=0)
    significant = bdtrc(last - 1, taken, expected / np.maximum(taken, 1)) < _CHANCE
    significant &= ~usual | (bdtrc(last - 1, stops, fair / np.maximum(stops, 1)) < _CHANCE)
    large = last >= np.minimum(_FAR_MORE * expected, (taken + expected) / 2)
    return significant & large & others.any(axis=0)


def _cut_off(steps: Steps) -> np.ndarray:
    """Mark the last steps that neither end their episode nor lead to a state that is known."""
    return steps.logs.last & ~steps.logs.terminated & (steps.next_state < 0)


def _before_gap(steps: Steps) -> np.ndarray:
    return ~steps.logs.last & ~steps.logs.followed & (steps.next_state == MISSING)
