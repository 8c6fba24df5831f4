"""The estimator on a problem's labels, so that no order of rows or labels changes its answer."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from pycal.data.dynamics import Dynamics
from pycal.data.experts import Steps
from pycal.data.layout import Layout
from pycal.data.shared_cost.estimate import estimate
from pycal.data.shared_cost.parts import parts_for

_FOLDS = 3


def shared_cost_experts(
    dynamics: Mapping[Hashable, Dynamics],
    logs: Mapping[Hashable, Steps],
    layout: Layout | None,
    features: sp.csr_array | None,
) -> tuple[dict[Hashable, np.ndarray], np.ndarray, list[str]]:
    """A policy for each environment, whether it has logs or not; the shared cost; and notes."""
    first = next(iter(dynamics.values()))
    states, actions = _by_text(first.states), _by_text(first.actions)
    pairs = np.add.outer(states * len(actions), actions).ravel()

    def in_order(given: Dynamics) -> Dynamics:
        return replace(
            given,
            states=tuple(given.states[s] for s in states),
            actions=tuple(given.actions[a] for a in actions),
            transitions=given.transitions[pairs][:, states],
            endings=given.endings._replace(probability=given.endings.probability[pairs]),
            initial=given.initial[states],
        )

    logged, unlogged = sorted(logs, key=str), [name for name in dynamics if name not in logs]
    folds = np.stack([_dealt(logs[name], len(pairs))[:, pairs] for name in logged], axis=1)
    found = estimate(
        [in_order(dynamics[name]) for name in logged],
        folds.reshape(*folds.shape[:2], *first.shape),
        [in_order(dynamics[name]) for name in unlogged],
        parts_for(in_order(first), layout, None if features is None else features[pairs]),
    )
    back = np.ix_(states.argsort(), actions.argsort())
    policies = zip([*logged, *unlogged], [*found.policies, *found.predicted], strict=True)
    return {name: policy[back] for name, policy in policies}, found.cost[back], found.notes


def _by_text(labels: Sequence[Hashable]) -> np.ndarray:
    return np.argsort([str(label) for label in labels])


def _dealt(steps: Steps, pairs: int) -> np.ndarray:
    """Counts `[fold, pair]`, by whole episodes if there are enough, and else by single steps.

    Episodes of one name stay together, so a bootstrap's copies never test each other.
    """
    episode, first = steps.logs.episode, steps.logs.first
    names = [str(label) for label in episode.labels[episode.codes[first]]]
    distinct, rank = np.unique(names, return_inverse=True)
    fold = rank[first.cumsum() - 1]
    if len(distinct) < _FOLDS:
        time = np.arange(len(fold)) - np.flatnonzero(first)[first.cumsum() - 1]
        fold = fold + np.random.default_rng(0).integers(_FOLDS, size=time.max() + 1)[time]
    counts = np.bincount(fold % _FOLDS * pairs + steps.pair, minlength=_FOLDS * pairs)
    return counts.reshape(_FOLDS, pairs).astype(float)
