"""Dynamics estimated from demonstrations, where none are given."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from pycal._utils.labels import Labels, checked_labels, in_numeric_order
from pycal.errors import InputError
from pycal.estimation.empirical import Steps
from pycal.logs.demonstrations import Demonstrations
from pycal.logs.table import MISSING, Coded
from pycal.mdp.dynamics import END, Endings


class Counted(NamedTuple):
    """One environment's estimate, with the steps that it kept and what it borrowed or dropped."""

    transitions: sp.csr_array
    endings: Endings
    steps: Steps
    evidence: dict


def logged_labels(kind: str, columns: Sequence[Coded], as_written: bool = False) -> Labels:
    """The labels in order of first appearance, or numbers in order of size."""
    labels = list({str(label): label for each in columns for label in each.used()}.values())
    as_written &= not all(isinstance(label, Integral) for label in labels)
    return checked_labels(kind, labels if as_written else in_numeric_order(labels))


def live_states(all_steps: Sequence[Steps], size: int, width: int) -> np.ndarray:
    """The states from which the logs show a way to go on for ever, or to terminate.

    They are what is left after dropping the steps into states with no action, again and again.
    """
    graph, ends = sp.csr_array((size, size)), np.zeros(size, dtype=bool)
    for steps in all_steps:
        state, after = steps.pair // width, steps.outcomes(width)
        moves = (after >= 0) & ~steps.logs.terminated
        graph = graph + _tally(state[moves], after[moves], (size, size))
        ends[state[steps.logs.terminated]] = True
    _, component = connected_components(graph, connection="strong")
    lasting = ends | (np.bincount(component)[component] > 1) | (graph.diagonal() > 0)
    if not lasting.any():
        raise InputError(
            "no state in the logs recurs and no episode terminates, so no dynamics can be "
            "estimated. Mark finished episodes as terminated, or group states more coarsely",
            "demonstrations",
        )
    distance = dijkstra(graph.T, indices=np.flatnonzero(lasting), unweighted=True, min_only=True)
    return np.isfinite(distance)


def count_dynamics(all_steps: Sequence[Steps], live: np.ndarray, width: int) -> list[Counted]:
    """Each environment's relative counts. A pair that it never shows takes the pooled counts."""
    size = len(live)
    finals = [steps.logs.next_state.take(steps.logs.terminated) for steps in all_steps]
    endings = logged_labels("next_state", finals, as_written=True)
    if END not in endings and any((final.codes == MISSING).any() for final in finals):
        endings += (END,)
    shape = (size * width, size + len(endings))

    tallies, outcomes = [], []
    for steps, final in zip(all_steps, finals, strict=True):
        after, ended = steps.outcomes(width), steps.logs.terminated
        counted = ended | ((after >= 0) & live[np.maximum(after, 0)])
        place = final.within(endings)
        unnamed = endings.index(END) if END in endings else 0
        after[ended] = size + np.where(place < 0, unnamed, place)
        tallies.append(_tally(steps.pair[counted], after[counted], shape))
        outcomes.append((counted, after == MISSING))
    pooled = sum(tallies[1:], tallies[0])
    available = pooled.sum(axis=1) > 0

    estimates = []
    for steps, tally, (counted, unseen) in zip(all_steps, tallies, outcomes, strict=True):
        borrowed = available & (tally.sum(axis=1) == 0)
        counts = tally + sp.diags_array(borrowed * 1.0) @ pooled
        shares = sp.csr_array(sp.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts)
        kept = counted | (unseen & available[steps.pair])
        evidence = {
            "gaps": steps.logs.gaps,
            "estimated_dynamics": True,
            "borrowed_pairs": int(borrowed.sum()),
            "dropped_steps": int((~kept).sum()),
            "dropped_states": _dead_ends(steps, kept, live, width),
        }
        if not kept.all():
            steps = Steps(steps.logs.take(kept), steps.pair[kept], steps.next_state[kept])
        ends = Endings(endings, shares[:, size:])
        estimates.append(Counted(shares[:, :size], ends, steps, evidence))
    return estimates


def refuse_twins(kind: str, labels: Iterable[Hashable], all_logs: Sequence[Demonstrations]) -> None:
    """Refuse labels that differ in letter case alone: in logs, that is most likely a slip."""
    seen: dict[str, Hashable] = {}
    for label in labels:
        if (twin := seen.setdefault(str(label).casefold(), label)) != label:
            cause = (
                f"the {kind}s {twin!r} and {label!r} differ only in letter case; spell them "
                "alike, or rename one if they are different"
            )
            for logs in all_logs if kind != "environment" else ():
                logs.refuse(getattr(logs, kind).within((label,)) == 0, cause)
            raise InputError(cause, "demonstrations")


def refuse_broken_chains(steps: Steps, width: int) -> None:
    """Refuse a logged next state that is not the state of the next step."""
    logs, missing = steps.logs, steps.next_state == MISSING
    differs = steps.next_state != np.roll(steps.pair // width, -1)
    cause = "its next_state {} is not the state of the next step"
    logs.refuse(logs.followed & ~missing & differs, cause, logs.next_state)


def refuse_irregular_steps(all_logs: Sequence[Demonstrations]) -> None:
    """Refuse logs in which most steps are followed by a gap, and say not where they led."""
    lost = [~logs.last & ~logs.followed & (logs.next_state.codes == MISSING) for logs in all_logs]
    if 2 * sum(map(np.count_nonzero, lost)) > sum(
        np.count_nonzero(~logs.last) for logs in all_logs
    ):
        cause = (
            "the spacing is irregular: here, as after most steps, the next one is missing. Number "
            "the steps by 1, write dates as dates, or give next_state; in a single log, to take "
            "each row as one step, sort the rows and give no step column"
        )
        for logs, bad in zip(all_logs, lost, strict=True):
            logs.refuse(bad, cause)


def refuse_padding(logs: Demonstrations, as_written: bool) -> None:
    """Refuse -1 where it fills episodes up: with no labels given, it would become one."""
    filler, inside, after = (
        c.within((-1,)) == 0 for c in (logs.action, logs.state, logs.next_state)
    )

    def only_at_ends(marked: np.ndarray) -> bool:
        return not (marked & ~logs.last & ~np.roll(marked, -1)).any()

    if inside.any() and only_at_ends(inside) and filler[inside].all():
        logs.refuse(inside, "state -1 with action -1 is padding, which must be removed")
    if not as_written and filler.any() and only_at_ends(filler) and after[filler].all():
        logs.refuse(filler, "action -1 into state -1 is padding, which must be removed")


def stops(steps: Steps, live: np.ndarray, width: int) -> Counter:
    """How many episodes are cut off in each state that has no way onward."""
    logs = steps.logs
    cut = logs.last & ~logs.terminated
    seen, after = steps.next_state[cut] != MISSING, steps.next_state[cut]
    final = logs.state.take(cut).where(seen, logs.next_state.take(cut))
    place = np.where(seen, after, steps.pair[cut] // width)
    return Counter(map(str, final.take((place < 0) | ~live[place.clip(0)]).cells()))


def _dead_ends(steps: Steps, kept: np.ndarray, live: np.ndarray, width: int) -> tuple[str, ...]:
    logs, dropped = steps.logs, ~kept
    own = logs.state.take(dropped & ~live[steps.pair // width])
    return tuple(map(str, logged_labels("state", [own, logs.next_state.take(dropped)], True)))


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    cell, cells = pd.factorize(rows.astype(np.int64) * shape[1] + columns)
    return sp.csr_array((np.bincount(cell) * 1.0, np.divmod(cells, shape[1])), shape=shape)
