"""The products that a lifted model relaxes, and the cuts that they imply."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp

from pycal.blocks.centrality import couplings
from pycal.solvers.program import compile_model

_SIGNS = np.array([1, 1, -1, -1])
_LEAST_VIOLATION, _SHARE_OF_WORST = 1e-7, 0.05


class Terms:
    """All liftings of a model, over the columns of its program.

    Column 0 is the constant 1. The policies come next and then the cross policy: together they are
    the first `boxed` columns, on which the search branches.
    """

    def __init__(self, model: Any) -> None:
        found = couplings(model)
        blocks = [coupling.block.relaxation for coupling in found]
        one = pyo.Var(bounds=(1, 1))
        one.construct()
        boxed = [one, *(v for block in blocks for v in block.policy.values())]
        boxed += [variable for coupling in found for variable in coupling.centre]
        others = (variable for block in blocks for variable in block.lifted.variables)
        self.program = program = compile_model(model, first=[*boxed, *others])
        self.boxed = len(set(map(id, boxed)))
        column = {id(variable): j for j, variable in enumerate(program.variables)}
        unit = sp.eye_array(len(column), format="csr")
        self._own = [
            (block.lifted.matrices, np.array([0, *(column[id(v)] for v in block.lifted.variables)]))
            for block in blocks
        ]

        def stacked(name: str) -> sp.csr_array:
            return sp.vstack([getattr(own, name) @ unit[place] for own, place in self._own], "csr")

        self.multiplier = np.concatenate([place[own.multiplier] for own, place in self._own])
        parts = stacked("product"), stacked("factor"), unit[self.multiplier], unit[[0]]
        self._forms = sp.vstack(parts, "csr")
        self._square = stacked("square")
        self._weight = sp.block_diag([own.weight for own, _ in self._own], "csr")
        self.links = self._rows_of(blocks, "near")
        self.optional = self._rows_of(blocks, "inequality")

    def _rows_of(self, blocks: list[Any], name: str) -> np.ndarray:
        components = {id(block.component(name)) for block in blocks}
        return np.array([id(row.parent_component()) in components for row in self.program.rows])

    def ranges(self, box: np.ndarray) -> np.ndarray:
        """`[least or most, term]` of the factors, for policies in the box."""
        return np.hstack([own.ranges.within(box[:, place[own.policy]]) for own, place in self._own])

    def errors(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each boxed column, how far its products are from exact, and its factors' mass."""
        product, factor, multiplier = (self._forms @ point)[:-1].reshape(3, -1)
        error = np.abs(product - multiplier * factor)
        return np.bincount(self.multiplier, error, self.boxed), np.bincount(
            self.multiplier, factor, self.boxed
        )

    def cuts(self, point: np.ndarray, box: np.ndarray, ranges: np.ndarray) -> sp.csr_array:
        """Rows that are at least 0 throughout the box, and that the point violates the most.

        ±(π − a)(g − b) ≥ 0               at each corner (a, b) of a term's ranges
        Σ weight · g (π − t_g)² ≥ 0       over the factors g of a state's visits, for any t_g
        """
        product, factor, multiplier = (self._forms @ point)[:-1].reshape(3, -1)
        count = len(product)
        a, b = box[:, self.multiplier][[0, 1, 1, 0]], ranges[[0, 1, 0, 1]]
        outside = _SIGNS[:, None] * (a * factor + b * multiplier - a * b - product)
        t = (product / np.maximum(factor, 1e-12)).clip(0, 1).round(3)
        below = self._weight @ (2 * t * product - t * t * factor) - self._square @ point
        least = max(_LEAST_VIOLATION, _SHARE_OF_WORST * max(outside.max(), below.max()))

        corner, term = np.nonzero(outside > least)
        a, b = a[corner, term], b[corner, term]
        values = _SIGNS[corner] * np.array([np.ones(len(a)), -a, -b, a * b])
        columns = np.array([term, term + count, term + 2 * count, 0 * term + 3 * count])
        layout = values.T.ravel(), columns.T.ravel(), 4 * np.arange(len(term) + 1)
        corners = sp.csr_array(layout, (len(term), 3 * count + 1))

        squares = np.flatnonzero(below > least)
        weight = self._weight[squares]
        term, t = weight.indices, t[weight.indices]
        values, columns = weight.data * np.array([-2 * t, t * t]), np.array([term, term + count])
        layout = values.T.ravel(), columns.T.ravel(), 2 * weight.indptr
        tangents = sp.csr_array(layout, (len(squares), 3 * count + 1))
        return sp.vstack(
            [corners @ self._forms, self._square[squares] + tangents @ self._forms], "csr"
        )
