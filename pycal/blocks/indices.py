"""Pyomo indices made of the user's labels, in which different labels never become one.

Pyomo flattens the tuples in an index, so the state `(0, 1)` with the action `2` has the index
`(0, 1, 2)`. So has the state `(0,)` with the action `(1, 2)`, and the two would silently share a
variable. Labels are therefore flattened only where that keeps them apart.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyomo.environ as pyo
from pyomo.core.base.indexed_component import normalize_index

from pycal.data import Dynamics

D = TypeVar("D", bound=Dynamics)


@dataclass(frozen=True, eq=False, repr=False)
class WholeTuple:
    """A tuple that Pyomo does not flatten. It equals that tuple, so either one finds an entry."""

    parts: Any

    def __eq__(self, other: object) -> bool:
        return self.parts == other

    def __hash__(self) -> int:
        return hash(self.parts)

    def __getitem__(self, position: int) -> Any:
        return self.parts[position]

    def __repr__(self) -> str:
        return repr(self.parts)


def label_set(labels: Iterable[Hashable]) -> Any:
    """Return an ordered Pyomo set with one member for each label, or for each tuple of labels."""
    labels = list(labels)
    return pyo.Set(initialize=_kept_whole(labels) if _collide(labels) else labels, dimen=None)


def indexable(dynamics: D) -> D:
    """Return these dynamics, or a copy whose labels stay whole if flattening would merge some.

    States and actions are treated alike, so that a member of one set indexes any other component.
    """
    states, actions = dynamics.states, dynamics.actions
    if not any(map(_collide, (states, actions, dynamics.pairs))):
        return dynamics
    return replace(dynamics, states=_kept_whole(states), actions=_kept_whole(actions))


def _collide(labels: Collection[Hashable]) -> bool:
    """Return whether flattening merges two labels, or makes one look like no index at all."""
    return len(set(map(normalize_index, labels)) - {None, ()}) < len(labels)


def _kept_whole(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(
        WholeTuple(label) if isinstance(label, Sequence) and not isinstance(label, str) else label
        for label in labels
    )
