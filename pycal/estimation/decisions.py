"""The logged decisions as counts, dealt into folds, for the estimators that fit a model."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pycal._utils.labels import text_order
from pycal.estimation.observations import Observations, Steps
from pycal.logs.state_columns import StateColumn, state_columns
from pycal.logs.state_encoding import Layout
from pycal.mdp.dynamics import Dynamics, shares

FOLDS = 3


class Decisions:
    """The decisions, with environments, states and actions sorted by their text.

    In this order a fit is the same however the log's rows or the labels were ordered.

    Attributes:
        names: The environments that have logs.
        pairs: For each pair in this order, its position among the problem's pairs.
        columns: The columns of the states.
        folds: The counts `[fold, environment, state, action]`.
        counts: The counts in all folds together.
        uniform: The policy that takes each available action equally often.
    """

    def __init__(self, observations: Observations) -> None:
        self.observations, self.names = observations, sorted(observations.steps, key=str)
        self._states, self._actions = map(text_order, (observations.states, observations.actions))
        self.pairs = np.add.outer(self._states * len(self._actions), self._actions).ravel()
        states = tuple(observations.states[s] for s in self._states)
        self.columns = state_columns(states, observations.layout)
        self.uniform = observations.dynamics[self.names[0]].uniform[self._states][:, self._actions]
        dealt = [self._dealt(observations.steps[name]) for name in self.names]
        self.folds = np.stack(dealt, axis=1)[:, :, self._states][..., self._actions]
        self.counts = self.folds.sum(axis=0)

    def cell_columns(self) -> list[StateColumn]:
        """Return the environment and the state columns, over all cells `[environment, state]`."""
        environments, states, _ = self.counts.shape
        names, codes = np.array([*map(str, self.names)]), np.arange(environments).repeat(states)
        tiled = [each._replace(codes=np.tile(each.codes, environments)) for each in self.columns]
        heading = (self.observations.layout or Layout()).name("environment")
        return [StateColumn(heading, names, codes), *tiled]

    def dynamics(self, name: Hashable) -> Dynamics:
        """Return an environment's dynamics in this order."""
        given = self.observations.dynamics[name]
        return replace(
            given,
            states=tuple(given.states[s] for s in self._states),
            actions=tuple(given.actions[a] for a in self._actions),
            kernel=given.transitions[self.pairs][:, self._states],
            endings=given.endings._replace(probability=given.endings.probability[self.pairs]),
            initial=given.initial[self._states],
        )

    def restricted(self, chances: np.ndarray) -> np.ndarray:
        """Give the probability of unavailable actions to the available ones."""
        return shares(chances * (self.uniform > 0), self.uniform)

    def restored(self, table: np.ndarray) -> np.ndarray:
        """Put an array `[state, action]` back in the problem's order."""
        return table[np.ix_(self._states.argsort(), self._actions.argsort())]

    def by_name(self, policies: np.ndarray, names: Sequence[Hashable] | None = None) -> dict:
        """Return policies in the problem's order, by environment. The default is `self.names`."""
        names = self.names if names is None else names
        return dict(zip(names, map(self.restored, policies), strict=True))

    @cached_property
    def _groups(self) -> np.ndarray:
        groups = (steps.logs.episode_group.used() for steps in self.observations.steps.values())
        return np.unique([str(group) for own in groups for group in own])

    def _dealt(self, steps: Steps) -> np.ndarray:
        """Count `[fold, state, action]` by whole groups or episodes, or by steps if those are few.

        Episodes of one name stay together, so a bootstrap's copies never test each other.
        """
        logs, episode = steps.logs, steps.logs.first.cumsum() - 1
        grouped = logs.grouped and len(self._groups) >= FOLDS
        units = (logs.episode_group if grouped else logs.episode).take(logs.first).cells()
        names = [*map(str, units)]
        distinct = self._groups if grouped else np.unique(names)
        fold = distinct.searchsorted(names)[episode]
        if len(distinct) < FOLDS:
            time = np.arange(len(fold)) - np.flatnonzero(logs.first)[episode]
            fold = fold + np.random.default_rng(0).integers(FOLDS, size=time.max() + 1)[time]
        shape = self.observations.shape
        return np.array([steps.counts(shape, fold % FOLDS == k) for k in range(FOLDS)])
