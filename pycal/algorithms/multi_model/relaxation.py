"""The tight McCormick relaxation of a region, solved by PDHG and proved by its dual.

If every policy visits the state s between L(s) and U(s) times, a shared policy π has

    L(s) π(s,a) ≤ μ(s,a) ≤ U(s) π(s,a)     in each environment.

For any values V, let A = cost + γ P V − V. Every policy costs ν·V + Σ μ A, so none costs less than

    Σ_i ν_i·V_i + Σ_s min_a Σ_i min(L_i(s) A_i(s,a), U_i(s) A_i(s,a)).

That holds whatever V is, so PDHG need not converge. At the best V it is the value of the LP.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pycal.algorithms import pdhg
from pycal.algorithms.multi_model.regions import Region
from pycal.mdp.dynamics import shares
from pycal.mdp.stacked import StackedMdp

_VALUES = 1.5  # The expected size of a multiplier, relative to the mean size of an advantage.
_ROUNDING = 1e-13  # The allowance for rounding errors in a bound, as a share of its terms.


class Point(NamedTuple):
    """A primal and dual point of the relaxation.

    Attributes:
        values: The values V of all environments' states.
        mixture: The probability `[state, corner]` of each corner.
        spare: The measure above its least, μ − L π, as `[environment, state, corner]`.
    """

    values: np.ndarray
    mixture: np.ndarray
    spare: np.ndarray


class Flows:
    """The flow constraints of all environments, which every region shares."""

    def __init__(self, stack: StackedMdp, weights: np.ndarray) -> None:
        self.shape, self.costs = stack.shape, stack.costs.ravel()
        leaving = sp.kron(sp.eye_array(len(stack.initial)), np.ones((stack.shape[2], 1)))
        self.matrix = sp.csr_array(stack.discount * stack.transitions - leaving)
        self.initial = stack.initial * np.repeat(weights, stack.shape[1])


class RegionLp:
    """The LP of one region, given the ranges `[2, environment, state]` of its weighted visits."""

    def __init__(self, flows: Flows, region: Region, visits: np.ndarray) -> None:
        self._flows, self._allowed = flows, region.allowed
        environments, states, actions = flows.shape
        self._corners = np.flatnonzero(region.allowed)
        self._pairs = (states * actions * np.arange(environments)[:, None] + self._corners).ravel()
        if region.corners is None:
            self._matrix, self._costs = flows.matrix[self._pairs], flows.costs[self._pairs]
        else:
            columns = (self._pairs // actions * actions)[:, None] + np.arange(actions)
            weights = np.tile(region.corners[region.allowed].ravel(), environments)
            layout = weights, columns.ravel(), actions * np.arange(len(columns) + 1)
            mixing = sp.csr_array(layout, (len(columns), len(flows.costs)))
            self._matrix, self._costs = mixing @ flows.matrix, mixing @ flows.costs
        self._magnitudes = abs(self._matrix)
        self._fewest, self._most = visits.reshape(2, -1)[:, self._pairs // actions]

    def bound(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the bound that these values prove, and what each corner would add to it."""
        sizes = np.abs(self._costs) + self._magnitudes @ np.abs(values)
        totals = self._totals(self._costs + self._matrix @ values - _ROUNDING * sizes)
        least, starts = self._least(totals), self._flows.initial
        rounding = _ROUNDING * (starts @ np.abs(values) + np.abs(least).sum())
        return float(starts @ values + least.sum() - rounding), totals - least[:, None]

    def undercuts(self, point: Point) -> np.ndarray:
        """Tell how much each state gains at a point, from measures that follow no one policy."""
        environments = self._flows.shape[0]
        share = np.tile(point.mixture.ravel()[self._corners], environments)
        measures = self._fewest * share + point.spare.ravel()[self._pairs]
        state = self._pairs // self._flows.shape[2]
        errors = measures - share * np.bincount(state, measures)[state]
        advantages = self._costs + self._matrix @ point.values
        return self._by_corner(np.abs(errors * advantages)).sum(axis=1)

    def rounds(self, start: Point, stop: Callable[[], object]) -> Iterator[Point]:
        """Yield the point after each round of PDHG."""
        pairs, flows = len(self._pairs), len(start.values)
        width = self._most - self._fewest
        # Single precision is enough for the change in the values, in units of a typical advantage.
        advantages = self._costs + self._matrix @ start.values
        usual = float(np.abs(advantages) @ width / (width.sum() or 1))
        unit = max(_VALUES * usual, 1e-9 * np.abs(advantages).max()) or 1.0
        advantages /= unit
        mixture = shares((start.mixture + 1e-9) * self._allowed, 0.0)[self._allowed]
        of_mixture = -self._least(self._totals(advantages))
        multipliers = np.zeros(flows), of_mixture, np.maximum(-advantages, 0)
        sizes = width + 1e-3 * self._fewest + 1e-9 * self._most.max()
        dual_sizes = np.ones(flows), self._by_corner(sizes).max(axis=1) + 1e-30, np.ones(pairs)
        saddle = pdhg.SaddleLp(
            np.append(advantages, self._by_corner(self._fewest * advantages)[self._allowed]),
            self._constraints(),
            self._proximal,
            [],
            np.append(start.spare.ravel()[self._pairs], mixture),
            np.concatenate(multipliers),
            (np.append(sizes, np.ones(len(mixture))), np.concatenate(dual_sizes)),
        )
        for point, duals in pdhg.iterate(saddle, stop):
            spare, mixture = np.zeros(self._flows.shape, "f4"), np.zeros(self._allowed.shape)
            point = np.nan_to_num(point)
            spare.flat[self._pairs], mixture[self._allowed] = point[:pairs], point[pairs:]
            values = start.values + unit * np.nan_to_num(duals[:flows]).astype(float)
            yield Point(values, shares(mixture, shares(self._allowed, 0.0)), spare)

    def _constraints(self) -> sp.csr_array:
        """Return the matrix of the LP in the spare measures u ≥ 0 and the mixture π ≥ 0.

        flow     γ Σ_k P(k,s) μ(k) − Σ_a μ(s,a) = −ν(s),   where μ = L π + u
        policy   Σ_a π(s,a) = 1
        room     u(s,a) − (U(s) − L(s)) π(s,a) ≤ 0
        """
        environments, states, actions = self._flows.shape
        pairs, corners = len(self._pairs), np.arange(len(self._corners))
        layout = np.tile(corners, environments), np.arange(pairs + 1)
        least = sp.csr_array((self._fewest, *layout))
        room = sp.csr_array((self._fewest - self._most, *layout))
        cells = self._corners // actions, corners
        totals = sp.csr_array((np.ones(len(corners)), cells), (states, len(corners)))
        arriving = sp.csr_array(self._matrix.T)
        blocks = [
            [arriving, arriving @ least],
            [sp.csr_array((states, pairs)), totals],
            [sp.eye_array(pairs, format="csr"), room],
        ]
        return sp.block_array(blocks, format="csr", dtype="f4")

    def _proximal(self, steps: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the step that applies those right-hand sides, and the sign of the last family."""
        pairs = len(self._pairs)
        sides = -self._flows.initial, self._allowed.any(axis=1), np.zeros(pairs)
        shift = steps * np.concatenate(sides, dtype="f4")

        def apply(duals: np.ndarray) -> np.ndarray:
            duals -= shift
            np.maximum(duals[-pairs:], 0, out=duals[-pairs:])
            return duals

        return apply

    def _totals(self, advantages: np.ndarray) -> np.ndarray:
        """Return Σ_i min(L_i A_i, U_i A_i) for each corner."""
        return self._by_corner(np.minimum(self._fewest * advantages, self._most * advantages))

    def _by_corner(self, terms: np.ndarray) -> np.ndarray:
        """Sum each allowed pair's term over the environments, into an array `[state, corner]`."""
        totals = np.zeros(self._allowed.shape)
        totals[self._allowed] = terms.reshape(self._flows.shape[0], -1).sum(axis=0)
        return totals

    def _least(self, totals: np.ndarray) -> np.ndarray:
        """Return each state's least total over its allowed corners, or 0 if it has none."""
        least = totals.min(axis=1, where=self._allowed, initial=np.inf)
        return np.where(self._allowed.any(axis=1), least, 0)
