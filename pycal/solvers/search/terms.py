"""The products that a lifted model relaxes, and the cuts that they imply."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp

from pycal.blocks.centrality import couplings
from pycal.solvers.compiler import compile_model
from pycal.solvers.search.ranges import Ranges

_SIGNS = np.array([1, 1, -1, -1])
_LEAST_VIOLATION, _SHARE_OF_WORST = 1e-7, 0.02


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
        own_columns = [
            (block.lifted.matrices, np.array([0, *(column[id(v)] for v in block.lifted.variables)]))
            for block in blocks
        ]

        def stacked(name: str) -> sp.csr_array:
            return sp.vstack(
                [getattr(own, name) @ unit[place] for own, place in own_columns], "csr"
            )

        self.multiplier = np.concatenate([place[own.multiplier] for own, place in own_columns])
        parts = [stacked("product"), stacked("factor"), unit[self.multiplier], stacked("square")]
        self._forms = sp.vstack([*parts, unit[[0]]], "csr")
        self._weight = sp.block_diag([own.weight for own, _ in own_columns], "csr")
        self._cells = self._weight.tocoo()
        policy = np.concatenate([place[own.policy] for own, place in own_columns])
        mdps = [coupling.environment.mdp for coupling in found]
        self.ranges = Ranges(mdps, [own for own, _ in own_columns], policy)
        self.links = self._rows_of(blocks, "near")
        self.optional = self._rows_of(blocks, "inequality")

    def _rows_of(self, blocks: list[Any], name: str) -> np.ndarray:
        components = {id(block.component(name)) for block in blocks}
        return np.array([id(row.parent_component()) in components for row in self.program.rows])

    def _values(self, point: np.ndarray) -> list[np.ndarray]:
        """The products, factors, multipliers and squares at a point."""
        values, count = self._forms @ point, len(self.multiplier)
        return [*values[: 3 * count].reshape(3, count), values[3 * count : -1]]

    def errors(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each boxed column, how far its products are from exact, and its factors' mass."""
        product, factor, multiplier = self._values(point)[:3]
        error = np.abs(product - multiplier * factor)
        return np.bincount(self.multiplier, error, self.boxed), np.bincount(
            self.multiplier, factor, self.boxed
        )

    def cuts(self, point: np.ndarray, box: np.ndarray, ranges: np.ndarray) -> sp.csr_array:
        """Rows that are at least 0 throughout the box, and that the point violates the most.

        ±(π − a)(g − b) ≥ 0               at each corner (a, b) of a term's ranges
        Σ weight · g (π − t_g)² ≥ 0       over the factors g of a state's visits, for any t_g
        """
        product, factor, multiplier, square = self._values(point)
        count, one = len(product), self._forms.shape[0] - 1
        a, b = box[:, self.multiplier][[0, 1, 1, 0]], ranges[[0, 1, 0, 1]]
        outside = _SIGNS[:, None] * (a * factor + b * multiplier - a * b - product)
        t = (product / np.maximum(factor, 1e-12)).clip(0, 1).round(3)
        below = self._weight @ (2 * t * product - t * t * factor) - square
        least = max(_LEAST_VIOLATION, _SHARE_OF_WORST * max(outside.max(), below.max()))

        # Each cut is first written over the rows of `_forms`.
        corner, term = np.nonzero(outside > least)
        a, b, sign = a[corner, term], b[corner, term], _SIGNS[corner]
        rows = [np.arange(len(term))] * 4
        columns = [term, term + count, term + 2 * count, np.full(len(term), one)]
        values = [sign, -sign * a, -sign * b, sign * a * b]

        squares = np.flatnonzero(below > least)
        place = len(term) - 1 + np.cumsum(below > least)
        cells = (below > least)[self._cells.row]
        row, part, weight = (
            place[self._cells.row[cells]],
            self._cells.col[cells],
            self._cells.data[cells],
        )
        rows += [place[squares], row, row]
        columns += [squares + 3 * count, part, part + count]
        values += [np.ones(len(squares)), -2 * weight * t[part], weight * t[part] ** 2]
        layout = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return sp.csr_array(layout, (len(term) + len(squares), one + 1)) @ self._forms
