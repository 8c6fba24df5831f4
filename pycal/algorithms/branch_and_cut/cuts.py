"""Cutting planes: inequalities that all true points satisfy and a relaxed point violates."""

import numpy as np
import scipy.sparse as sp

from pycal.algorithms.branch_and_cut.products import Terms

# A cut is made if it is violated by this much, and by this share of the worst violation. The share
# trades the bound of a node against its time, and was tuned on benchmarks/revision.py.
_LEAST_VIOLATION, _SHARE_OF_WORST = 1e-7, 0.02

# The corners of a term's ranges: the ends of π and of g, and the sign that makes the area positive.
_POLICY_END, _FACTOR_END, _SIGN = np.array([[0, 1, 1, 0], [0, 1, 0, 1], [1, 1, -1, -1]])


class Cuts:
    """Two families of valid inequalities, for each factor g of a state and each action.

        envelope   ±(π − p)(g − q) ≥ 0              at each corner (p, q) of the ranges of π and g
        square     Σ_g weight · g (π − t_g)² ≥ 0    for any numbers t_g

    Multiplied out, both are linear in the products, factors, policies and squares of `Terms`. A cut
    is first written in those linear forms, and then in the program's variables.
    """

    def __init__(self, terms: Terms) -> None:
        self._terms, self._weights = terms, terms.weight.tocoo()
        unit = sp.eye_array(len(terms.program.variables), format="csr")
        forms = terms.product, terms.factor, unit[terms.policy_column], terms.square, unit[[0]]
        self._forms = sp.vstack(forms, "csr")
        self._firsts = np.cumsum([0, *(each.shape[0] for each in forms[:-1])])

    def violated(self, point: np.ndarray, box: np.ndarray, ranges: np.ndarray) -> sp.csr_array:
        """The cuts that a point violates the most, as rows that are at least 0 throughout a box.

        Args:
            point: The values of the program's variables.
            box: Bounds `[lower or upper, boxed column]`.
            ranges: Bounds `[lower or upper, term]` on the factors, for policies in the box.
        """
        product, factor, policy, square, _ = np.split(self._forms @ point, self._firsts[1:])
        p, q = box[:, self._terms.policy_column][_POLICY_END], ranges[_FACTOR_END]
        outside = -_SIGN[:, None] * (product - p * factor - q * policy + p * q)
        t = (product / np.maximum(factor, 1e-12)).clip(0, 1).round(3)  # This gives the deepest cut.
        below = -(square + self._terms.weight @ (-2 * t * product + t * t * factor))
        least = max(_LEAST_VIOLATION, _SHARE_OF_WORST * max(outside.max(), below.max(initial=0)))

        first_product, first_factor, first_policy, first_square, constant = self._firsts
        corner, term = np.nonzero(outside > least)
        p, q, sign, cut = p[corner, term], q[corner, term], _SIGN[corner], np.arange(len(term))
        entries = [
            (cut, first_product + term, sign),
            (cut, first_factor + term, -sign * p),
            (cut, first_policy + term, -sign * q),
            (cut, constant + 0 * term, sign * p * q),
        ]
        chosen = below > least
        cut_of, pairs = len(cut) - 1 + chosen.cumsum(), np.flatnonzero(chosen)
        cells = chosen[self._weights.row]
        pair, term, weight = (part[cells] for part in (*self._weights.coords, self._weights.data))
        entries += [
            (cut_of[pairs], first_square + pairs, np.ones(len(pairs))),
            (cut_of[pair], first_product + term, -2 * weight * t[term]),
            (cut_of[pair], first_factor + term, weight * t[term] ** 2),
        ]
        rows, forms, values = map(np.concatenate, zip(*entries, strict=True))
        shape = len(cut) + len(pairs), self._forms.shape[0]
        return sp.csr_array((values, (rows, forms)), shape) @ self._forms
