"""Rounding a point so that it obeys the user's rules, such as "the cross policy is monotone"."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pycal.blocks.algebra import pair_table
from pycal.engine.job import Job
from pycal.solvers import Highs
from pycal.standard_form.program import Products, Program
from pycal.standard_form.substitution import substitute


class Rules:
    """The linear constraints of a model that involve no occupation measure.

    They form a small MILP over the cross policy and the user's variables. The points that the
    methods of this class take and return are vectors over the columns of that MILP.

    Attributes:
        program: The MILP, without an objective.
        integers: Its integer variables.
    """

    def __init__(self, job: Job) -> None:
        self._job, exact, instance = job, job.program, job.instance
        self._cross_variables = cross = list(job.model.cross_policy.values())
        determined, _ = instance.determined(job.problem.first.uniform, instance.stack.expert)
        columns = np.setdiff1d(exact.columns(determined), [-1, *exact.columns(cross)])
        keep = ~exact.nonlinear & (np.diff(exact.matrix[:, columns].indptr) == 0)
        keep[0] = True
        no_products = Products(*(part[:0] for part in exact.products))
        linear = replace(exact, products=no_products, general={}).with_rows(keep)
        measures = [exact.variables[column] for column in columns]
        self.program = substitute(linear, measures, exact.snapped(exact.values())[columns])
        self.integers = [self.program.variables[j] for j in np.flatnonzero(self.program.integer)]
        self._compared = self.program.integer.copy()
        self._compared[np.setdiff1d(self.program.columns(cross), -1)] = True

    def point(self, values: np.ndarray | None) -> np.ndarray:
        """Pick out the values of the MILP's variables from `Candidate.values`."""
        assert values is not None
        unset = replace(self.program, start=np.full(len(self._compared), np.nan))
        return unset.starting_at(self._job.instance.variables, values).start

    def cross_policy(self, point: np.ndarray) -> np.ndarray:
        """The cross policy at a point."""
        return pair_table(self._job.problem.first, self.program.read(point, self._cross_variables))

    def rounded(self, target: np.ndarray, program: Program | None = None) -> np.ndarray | None:
        """The point that obeys the rules and is nearest in the integers and the cross policy."""
        target = target.clip(self.program.lower, self.program.upper)
        known = self._compared & (np.abs(target) < 1e9)
        program = nearest(program or self.program, np.where(known, target, np.nan))
        budget = replace(self._job.budget, needs_proof=False)
        relaxed = replace(program, integer=np.zeros_like(program.integer))
        for each in (relaxed, program):  # The LP is much quicker, and often has an integral answer.
            point = self._job.solve(each, Highs({"mip_max_nodes": 1000}), budget).point
            if point is None:
                return None
            if program.objective_at(point) is not None:
                return program.snapped(point)[: len(target)]
        return None

    def flipped(self, point: np.ndarray, column: int, step: int) -> np.ndarray | None:
        """The nearest point that obeys the rules and has one integer moved by `step`, if any."""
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
    def are_binary(self) -> bool:
        """Whether the rules force a cross policy of zeros and ones, judging by one sample point."""
        if self._sample is None or not self.fix_cross_policy:
            return False
        return np.allclose(cross := self.cross_policy(self._sample), cross.round())

    @cached_property
    def fix_cross_policy(self) -> bool:
        """Whether the integers determine the cross policy, judging by one sample point."""
        if (point := self._sample) is None:
            return False
        box = np.where(self.program.integer, point, [self.program.lower, self.program.upper])
        held = replace(self.program, lower=box[0], upper=box[1])
        corner = 1.0 * (np.random.default_rng(0).random(len(point)) < 0.5)
        ends = (self.rounded(target, held) for target in (corner, 1 - corner))
        cross = self.cross_policy(point)
        return all(end is not None and np.allclose(self.cross_policy(end), cross) for end in ends)


def nearest(program: Program, target: np.ndarray) -> Program:
    """A program with the objective Σ |x − target|, over the columns whose target is not NaN.

    Each such column gains two variables, and the constraint x − above + below = target.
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
