"""Checks that refuse logs which contradict themselves or the given dynamics."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from pycal.errors import InputError
from pycal.estimation.observations import Steps
from pycal.logs.dates import serial_date_hint
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.table import MISSING, UNKNOWN
from pycal.mdp.dynamics import Dynamics


def refuse_other_actions(dynamics: Dynamics, first_name: Hashable, first: Dynamics) -> None:
    """Refuse dynamics whose available actions differ from those of the first environment."""
    other = repr(first_name).replace("{", "{{").replace("}", "}}")
    cause = f"it must be available in all environments or none, but {other} differs"
    differs = dynamics.available != first.available
    dynamics.refuse_pairs(differs, differs, cause, "transitions")


def checked_against(dynamics: Dynamics, steps: Steps, as_written: bool) -> Steps:
    """Check logged steps against given dynamics, and mark the endings that those imply.

    A last step has terminated if it can terminate and cannot lead to its logged next state.
    Unless the logs are taken `as_written`, they are refused if over a fifth are impossible.
    """
    logs, cells = steps.logs, (steps.state, steps.action)
    logs.refuse(~dynamics.available[cells], "the action {} is unavailable there", logs.action)
    can_end = dynamics.terminated[cells] > 0
    cause = "it is marked terminated, but in the transitions this pair never terminates"
    logs.refuse(logs.terminated & ~can_end, cause)
    cannot_go_on = (steps.next_state == UNKNOWN) | impossible_steps(dynamics, steps)
    ended = logs.terminated | (logs.last & can_end & cannot_go_on)
    stuck = np.append(~dynamics.available.any(axis=1), [True, False])  # [UNKNOWN], [MISSING]
    cause = "unknown next state {}; if it is padding, remove it"
    logs.refuse(stuck[steps.next_state] & ~ended, cause, logs.next_state)
    steps = steps._replace(logs=replace(logs, terminated=ended))

    impossible, after = impossible_steps(dynamics, steps), steps.outcomes()
    known = np.count_nonzero((after >= 0) & ~ended)
    if not as_written and impossible.sum() > known / 5:
        target = dynamics.states[after[impossible.argmax()]]
        cause = (
            f"the transitions cannot lead from here to {target!r}, and {impossible.sum():,} of "
            f"{known:,} steps are like that. Are labels swapped, or actions a step late?"
        )
        logs.refuse(impossible, cause)
    return steps


def impossible_steps(dynamics: Dynamics, steps: Steps) -> np.ndarray:
    """Mark the steps that lead to a state which the dynamics give no probability."""
    after, pair = steps.outcomes(), steps.state * len(dynamics.actions) + steps.action
    known = (after >= 0) & ~steps.logs.terminated
    return known & (dynamics.transitions[pair, after.clip(0)] == 0)


def refuse_case_variants(
    kind: str, labels: Iterable[Hashable], all_logs: Sequence[Demonstrations]
) -> None:
    """Refuse labels that differ only in letter case, which in a log is most likely a typo."""
    seen: dict[str, Hashable] = {}
    for label in labels:
        if (other := seen.setdefault(str(label).casefold(), label)) != label:
            cause = (
                f"the {kind}s {other!r} and {label!r} differ only in letter case; spell them "
                "alike, or rename one if they are different"
            )
            for logs in all_logs if kind != "environment" else ():
                logs.refuse(getattr(logs, kind).within((label,)) == 0, cause)
            raise InputError(cause, "demonstrations")


def refuse_unclear_episodes(logs: Demonstrations) -> None:
    """Refuse an episode or a group whose label is a missing value, or is spelt in two ways."""
    for kind, column in {"episode": logs.episode, "group": logs.episode_group}.items():
        for label, other in logs.spelling_rule(column.used()).items():
            fault = "a missing value" if other is None else f"another spelling of {other!r}"
            cause = f"the {kind} {label!r} is {fault}. Correct it, or set as_written to true"
            logs.refuse(column.cells() == label, cause)


def refuse_broken_chains(steps: Steps) -> None:
    """Refuse a logged next state that is not the state of the following step."""
    differs = (steps.next_state != MISSING) & (steps.next_state != np.roll(steps.state, -1))
    cause = "its next_state {} is not the state of the next step"
    steps.logs.refuse(steps.logs.followed & differs, cause, steps.logs.next_state)


def refuse_irregular_steps(all_logs: Sequence[Demonstrations]) -> None:
    """Refuse logs in which most steps are followed by a gap and have no next state."""
    lost = [~logs.last & ~logs.followed & (logs.next_state.codes == MISSING) for logs in all_logs]
    inner_steps = sum(np.count_nonzero(~logs.last) for logs in all_logs)
    if 2 * sum(map(np.count_nonzero, lost)) > inner_steps:
        cause = (
            "the spacing is irregular: here, as after most steps, the next one is missing. Number "
            "the steps by 1, write dates as dates, or give next_state; in a single log, to take "
            "each row as one step, sort the rows and give no step column"
        )
        for logs, bad in zip(all_logs, lost, strict=True):
            logs.refuse(bad, cause + serial_date_hint(logs.step))


def refuse_padding(logs: Demonstrations, as_written: bool) -> None:
    """Refuse -1 where it pads episodes to one length, as it would otherwise become a label."""
    in_action, in_state, in_next = (
        column.within((-1,)) == 0 for column in (logs.action, logs.state, logs.next_state)
    )

    def only_at_ends(marked: np.ndarray) -> bool:
        return bool(marked.any()) and not (marked & ~logs.last & ~np.roll(marked, -1)).any()

    if only_at_ends(in_state) and in_action[in_state].all():
        logs.refuse(in_state, "state -1 with action -1 is padding, which must be removed")
    if not as_written and only_at_ends(in_action) and in_next[in_action].all():
        logs.refuse(in_action, "action -1 into state -1 is padding, which must be removed")
