"""Immutable values, and read-only copies of the arrays that callers pass in."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse as sp

from pycal.errors import InputError

K = TypeVar("K")
V = TypeVar("V")


class Shared:
    """A base for immutable classes. A cloned Pyomo model shares them and does not copy them."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


class FrozenDict(Mapping[K, V]):
    """A read-only mapping that, unlike `MappingProxyType`, can be sent to another process."""

    def __init__(self, items: Any = ()) -> None:
        self._items: dict[K, V] = dict(items)

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def frozen_array(values: Any, what: str = "values") -> np.ndarray:
    """Return a read-only dense copy, as floats. `what` names the values in an error."""
    try:
        array = np.array(values.toarray() if sp.issparse(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}", what) from error
    array.flags.writeable = False
    return array


def frozen_matrix(values: Any) -> sp.csr_array:
    """Return a read-only sparse copy, with repeated entries added up and no stored zeros."""
    matrix = sp.csr_array(values, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


def rounded(values: np.ndarray) -> np.ndarray:
    """Round to about twelve significant digits, as later digits hold only rounding errors."""
    fraction, exponent = np.frexp(values)
    return np.ldexp((fraction * 2.0**40).round(), exponent - 40)


def assign(instance: object, **fields: Any) -> None:
    """Set fields of a frozen dataclass while it is being constructed."""
    vars(instance).update(fields)
