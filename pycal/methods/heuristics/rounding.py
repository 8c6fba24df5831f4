"""Rounding a point so that it obeys the user's rules, such as "the cross policy is monotone"."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pycal.algorithms.propagation import Propagator
from pycal.blocks.algebra import pair_table
from pycal.engine.job import Job
from pycal.solvers import Highs
from pycal.standard_form.program import FEASIBLE, Program
from pycal.standard_form.substitution import substitute


class Rules:
    """The linear constraints of a model that involve no occupation measure.

    They form a small MILP over the cross policy and the user's variables. The points that the
    methods of this class take and return are vectors over the columns of that MILP.

    Attributes:
        program: The MILP, without an objective.
        determined: The columns of the exact program that the environments' measures determine.
        rows: A mask of the exact program's rows that the MILP has.
        propagator: Bound propagation on the MILP.
    """

    def __init__(self, job: Job) -> None:
        self._job, exact, instance = job, job.program, job.instance
        self._cross_variables = cross = list(job.model.cross_policy.values())
        determined, _ = instance.determined(job.problem.first.uniform, instance.stack.expert)
        columns = np.setdiff1d(exact.columns(determined), [-1, *exact.columns(cross)])
        keep = ~exact.nonlinear & (np.diff(exact.matrix[:, columns].indptr) == 0)
        self.determined, self.rows = columns, keep & (np.arange(len(keep)) > 0)
        linear = exact.linear_terms().with_rows(keep)
        measures = [exact.variables[column] for column in columns]
        self.program = substitute(linear, measures, exact.snapped(exact.values())[columns])
        self._integers = np.flatnonzero(self.program.integer).tolist()
        self.propagator = Propagator(self.program)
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

    def rounded(self, target: np.ndarray, held: Sequence[int] = ()) -> np.ndarray | None:
        """The point that obeys the rules and is nearest in the integers and the cross policy.

        The integer columns `held` keep the values of the target.
        """
        box = self.program.box
        target = target.clip(*box)
        box[:, list(held)] = target[list(held)].round()
        known = self._compared & (np.abs(target) < 1e9)
        rules = replace(self.program, lower=box[0], upper=box[1])
        program = nearest(rules, np.where(known, target, np.nan))
        budget = replace(self._job.budget, needs_proof=False)
        for each in (program.continuous(), program):  # The LP is far quicker, and often integral.
            point = self._job.solve(each, Highs({"mip_max_nodes": 1000}), budget).point
            if point is None:
                return None
            if program.objective_at(point) is not None:
                return program.snapped(point)[: len(target)]
        return None

    @cached_property
    def box(self) -> np.ndarray | None:
        """The bounds `[lower or upper, column]` that the rules imply, or `None` if they clash."""
        return self.propagator.narrowed(self.program.box)

    @cached_property
    def families(self) -> list[np.ndarray]:
        """The integer columns of each Pyomo variable, with those that are in most rules first.

        Such variables, like the splits of a tree, tend to decide the others.
        """
        members, rules = defaultdict(list), np.diff(self.program.matrix[1:].tocsc().indptr)
        for column in self._integers:
            members[id(self.program.variables[column].parent_component())].append(column)
        return sorted(map(np.array, members.values()), key=lambda columns: -rules[columns].mean())

    def propagated(
        self, target: np.ndarray, rng: np.random.Generator, first: Sequence[int] = ()
    ) -> np.ndarray | None:
        """Round the integers by fix-and-propagate, which is far quicker than `rounded`.

        The columns `first` have priority, and within each family the order is random.

        Returns:
            Bounds on all columns, in which the integers are fixed, or `None` if this failed.
        """
        groups = np.array(first, int), *map(rng.permutation, self.families)
        return None if self.box is None else self.propagator.rounded(self.box, target, groups)

    def fixed_in(self, box: np.ndarray) -> np.ndarray:
        """A mask of the columns to which these bounds leave one value."""
        return box[1] - box[0] <= FEASIBLE * self.program.units

    @cached_property
    def _sample(self) -> np.ndarray | None:
        target = np.full(len(self._compared), 0.4)
        box = self.propagated(target, np.random.default_rng(0))
        point = None if box is None else self.rounded(box[0], self._integers)
        return self.rounded(target) if point is None else point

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
        corner = 1.0 * (np.random.default_rng(0).random(len(point)) < 0.5)
        targets = (np.where(self.program.integer, point, each) for each in (corner, 1 - corner))
        ends = (self.rounded(target, self._integers) for target in targets)
        cross = self.cross_policy(point)
        return all(end is not None and np.allclose(self.cross_policy(end), cross) for end in ends)


def nearest(program: Program, target: np.ndarray) -> Program:
    """A program with the objective Σ |x − target|, over the columns whose target is not NaN."""
    chosen, before = np.flatnonzero(~np.isnan(target)), len(program.rows)
    equations = replace(
        program,
        rows=[*program.rows, *[program.rows[0]] * len(chosen)],
        row_lower=np.append(program.row_lower, target[chosen]),
        row_upper=np.append(program.row_upper, target[chosen]),
        matrix=sp.vstack([program.matrix, sp.eye_array(len(target), format="csr")[chosen]], "csr"),
        spans=np.hstack([program.spans, np.ones((3, len(chosen)))]),
    )
    return elastic(equations, before + np.arange(len(chosen)))


def elastic(program: Program, rows: np.ndarray) -> Program:
    """A program that may violate these rows, and whose objective is their total violation.

    Each bound of such a row gains a slack variable. The old objective must be linear.
    """
    above, below = (rows[np.isfinite(s[rows])] for s in (program.row_upper, program.row_lower))
    count, signs = len(above) + len(below), np.repeat([-1.0, 1.0], [len(above), len(below)])
    cells = np.append(above, below), np.arange(count)
    slacks = sp.csr_array((signs, cells), (len(program.rows), count))
    new = {"lower": 0.0, "upper": np.inf, "integer": False, "start": np.nan, "units": 1.0}
    columns: dict = {k: np.append(getattr(program, k), np.full(count, v)) for k, v in new.items()}
    widened = replace(
        program,
        variables=[*program.variables, *(object() for _ in range(count))],
        matrix=sp.hstack([program.matrix, slacks], "csr"),
        offset=0.0,
        spans=np.hstack([np.ones((3, 1)), program.spans[:, 1:]]),
        **columns,
    )
    return widened.with_cost(np.repeat([0.0, 1.0], [len(program.variables), count]))
