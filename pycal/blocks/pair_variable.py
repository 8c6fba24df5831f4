"""Variables with an entry for each state and action, whose slices notice a wrong label."""

from itertools import product
from typing import Any

from pyomo.core.base.indexed_component import normalize_index
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import IndexedVar

from pycal.data import Dynamics
from pycal.errors import InputError


class PairVar(IndexedVar):
    """A Pyomo variable over the available pairs of some dynamics.

    In Pyomo, a slice with a misspelt label is empty, so its sum is 0 and the model is silently
    wrong. Here a slice may be empty only because the pairs that it names are unavailable.
    """

    def __init__(self, pairs: Any, mdp: Dynamics, **settings: Any) -> None:
        super().__init__(pairs, **settings)
        self._mdp = mdp

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if type(found) is IndexedComponent_slice and next(iter(found), None) is None:
            self._check_labels(index)
        return found

    def _check_labels(self, index: Any) -> None:
        pattern = _flat((index,))
        pairs = map(_flat, product(self._mdp.states, self._mdp.actions))
        if Ellipsis not in pattern and not any(_fits(pattern, pair) for pair in pairs):
            written = ", ".join(":" if isinstance(each, slice) else repr(each) for each in pattern)
            raise InputError(
                f"{self.local_name}[{written}] matches no state and action. Check its labels, and "
                f"give a colon for each other part of an index such as {next(iter(self))}"
            )


def _flat(index: tuple) -> tuple:
    """Flatten an index as Pyomo does, but keep it a tuple even if it has one part."""
    flat = normalize_index(index)
    return flat if isinstance(flat, tuple) else (flat,)


def _fits(pattern: tuple, parts: tuple) -> bool:
    """Return whether a flat index has the pattern's length, and its labels in their places."""
    return len(pattern) == len(parts) and all(
        isinstance(wanted, slice) or wanted == part
        for wanted, part in zip(pattern, parts, strict=True)
    )
