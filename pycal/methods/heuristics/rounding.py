"""The rows of an integer model that no measure enters, such as "the cross policy is monotone"."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pycal.engine.job import Job
from pycal.solvers import Highs
from pycal.standard_form.program import Products, Program
from pycal.standard_form.substitution import substitute


class Rules:
    """A small MILP over the cross policy and the user's variables. Points are over its columns.

    Attributes:
        program: That MILP, without an objective.
        integers: Its integer variables.
    """

    def __init__(self, job: Job) -> None:
        self._job, whole, stack = job, job.program, job.instance.stack
        centre = list(job.model.cross_policy.values())
        determined, _ = job.instance.determined(job.problem.first.uniform, stack.expert)
        columns = np.setdiff1d(whole.columns(determined), [-1, *whole.columns(centre)])
        keep = ~whole.nonlinear & (np.diff(whole.matrix[:, columns].indptr) == 0)
        keep[0] = True
        no_products = Products(*(part[:0] for part in whole.products))
        linear = replace(whole, products=no_products, general={}).with_rows(keep)
        measures = [whole.variables[column] for column in columns]
        self.program = substitute(linear, measures, whole.snapped(whole.values())[columns])
        self.integers = [self.program.variables[j] for j in np.flatnonzero(self.program.integer)]
        self._centre = centre
        self._compared = self.program.integer.copy()
        self._compared[np.setdiff1d(self.program.columns(centre), -1)] = True

    def point(self, values: np.ndarray | None) -> np.ndarray:
        """The part of `Candidate.values` that the rules are about."""
        assert values is not None
        unset = replace(self.program, start=np.full(len(self._compared), np.nan))
        return unset.starting_at(self._job.instance.variables, values).start

    def centre(self, point: np.ndarray) -> np.ndarray:
        """The cross policy at a point."""
        available = self._job.problem.available
        centre = np.zeros(available.shape)
        centre[available] = self.program.read(point, self._centre)
        return centre

    def rounded(self, target: np.ndarray, program: Program | None = None) -> np.ndarray | None:
        """The nearest point that obeys the rules, in the integers and the cross policy."""
        target = target.clip(self.program.lower, self.program.upper)
        known = self._compared & (np.abs(target) < 1e9)
        program = nearest(program or self.program, np.where(known, target, np.nan))
        budget = replace(self._job.budget, needs_proof=False)
        relaxed = replace(program, integer=np.zeros_like(program.integer))
        for each in (relaxed, program):  # the LP is much quicker, and its answer is often whole
            point = self._job.solve(each, Highs({"mip_max_nodes": 1000}), budget).point
            if point is None:
                return None
            if program.objective_at(point) is not None:
                return program.snapped(point)[: len(target)]
        return None

    def flipped(self, point: np.ndarray, column: int, step: int) -> np.ndarray | None:
        """The nearest such point in which one integer has moved by a step, and others as needed."""
        lower, upper = self.program.lower.copy(), self.program.upper.copy()
        if not lower[column] <= point[column] + step <= upper[column]:
            return None
        lower[column] = upper[column] = point[column] + step
        moved = np.where(np.arange(len(point)) == column, lower, point)
        if not self.program.broken_rows(moved).any():
            return moved
        return self.rounded(point, replace(self.program, lower=lower, upper=upper))

    @cached_property
    def _sample(self) -> np.ndarray | None:
        return self.rounded(np.full(len(self._compared), 0.4))

    @property
    def make_centre_whole(self) -> bool:
        """Whether the cross policy is of zeros and ones, as far as one point shows."""
        if self._sample is None or not self.settle_centre:
            return False
        return np.allclose(centre := self.centre(self._sample), centre.round())

    @cached_property
    def settle_centre(self) -> bool:
        """Whether the integers leave the cross policy no freedom, as far as one point shows."""
        if (point := self._sample) is None:
            return False
        box = np.where(self.program.integer, point, [self.program.lower, self.program.upper])
        held = replace(self.program, lower=box[0], upper=box[1])
        corner = 1.0 * (np.random.default_rng(0).random(len(point)) < 0.5)
        ends = (self.rounded(target, held) for target in (corner, 1 - corner))
        centre = self.centre(point)
        return all(end is not None and np.allclose(self.centre(end), centre) for end in ends)


def nearest(program: Program, target: np.ndarray) -> Program:
    """A linear program with the objective Σ |x − target|, over the columns whose target is no NaN.

    Each such column gains two variables, and the row x − above + below = target.
    """
    width, chosen = len(target), np.flatnonzero(~np.isnan(target))
    count, identity = len(chosen), sp.eye_array(len(chosen))
    blocks = [
        [sp.csr_array((1, width)), sp.csr_array(np.ones((1, 2 * count)))],
        [program.matrix[1:], None],
        [sp.eye_array(width, format="csr")[chosen], sp.hstack([-identity, identity])],
    ]
    new = {"lower": 0.0, "upper": np.inf, "integer": False, "start": np.nan, "units": 1.0}
    columns: dict = {k: np.append(getattr(program, k), [v] * 2 * count) for k, v in new.items()}
    spans = np.hstack([np.ones((3, 1)), program.spans[:, 1:], np.ones((3, count))])
    return replace(
        program,
        variables=[*program.variables, *(object() for _ in range(2 * count))],
        rows=[*program.rows, *[program.rows[0]] * count],
        row_lower=np.append(program.row_lower, target[chosen]),
        row_upper=np.append(program.row_upper, target[chosen]),
        matrix=sp.block_array(blocks, format="csr"),
        offset=0.0,
        spans=spans,
        **columns,
    )
