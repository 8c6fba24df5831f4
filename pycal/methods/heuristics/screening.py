"""Screening, which estimates the objective for given integers by evaluating policies on arrays.

Once the cross policies and the user's variables have values, a constraint on one occupation μ(s,a)
and its state's visits y(s) is a limit on the probability π(s,a). Centrality and the guards have
that form, and so has centrality that a binary variable switches off. Each environment's best policy
within those limits comes from dynamic programming if its costs are known, and otherwise from a few
steps of projected policy gradient. The model's objective and its other constraints are then
evaluated at those policies.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from pyomo.core.expr import identify_variables

from pycal.algorithms.multi_model.planning import best_within
from pycal.algorithms.policy_gradient.descent import descend_within
from pycal.blocks.objectives import CostObjective
from pycal.blocks.occupation import Occupation
from pycal.engine.job import Job
from pycal.mdp.dynamics import UNVISITED, shares
from pycal.mdp.projection import Leeway, project
from pycal.mdp.stacked import StackedMdp
from pycal.methods.heuristics.known_costs import plan_alone
from pycal.methods.heuristics.rounding import Rules, elastic
from pycal.standard_form.outcome import Outcome
from pycal.standard_form.program import FEASIBLE, Products, Program
from pycal.standard_form.substitution import substitute

_STEPS = 6  # The steps of projected policy gradient.
_BATCH_STATES, _LARGEST_BATCH = 4000, 16  # A batch is one stack of MDPs with up to so many states.
_SETTLING_PASSES = 3


class Screening(NamedTuple):
    """What screening found for one candidate.

    Attributes:
        objective: The model's objective at the screened policies.
        violation: The sum of the relative violations of the model's constraints there.
        is_exact: Whether those policies are known to be the best for the candidate's integers.
        policies: The screened policies.
        point: The point of the exact program at which it was evaluated.
    """

    objective: float
    violation: float
    is_exact: bool
    policies: np.ndarray
    point: np.ndarray


class Screen:
    """Estimates the objective of candidates, which are the boxes that `Neighbourhoods` makes.

    Attributes:
        columns: The column in the exact program of each column of the rules.
        batch: How many candidates are best screened at once.
        work: The work done so far, in the unit of `IntegerSearch.run`.
    """

    def __init__(self, job: Job, rules: Rules) -> None:
        self._job, self._rules, program, stack = job, rules, job.program, job.instance.stack
        self.columns, self.work = program.columns(rules.program.variables), 0.0
        self.batch = int(np.clip(_BATCH_STATES // len(stack.initial), 1, _LARGEST_BATCH))
        self._stacks, self._sizes = {1: stack}, abs(program.matrix)
        self._by_costs = isinstance(job.problem.criterion, CostObjective)

        # The limits are read at the policies that each environment would take alone.
        uniform = job.problem.first.uniform
        self._ideal = plan_alone(job)[0] if self._by_costs else shares(stack.expert, 0.0, UNVISITED)
        visits = stack.occupations(shares(self._ideal, uniform)).sum(axis=2, keepdims=True)
        visits += 0.01 * stack.occupations(uniform).sum(axis=2, keepdims=True) + 1e-6
        measures = shares(self._ideal, uniform) * visits
        variables, values = job.instance.determined(uniform, measures)
        self._determined, self._reference = program.columns(variables), program.values()
        self._reference[self._determined[self._determined >= 0]] = values[self._determined >= 0]

        self._limiting, self._pairs, coefficients = _limiting_rows(job, rules)
        self._limits = program.with_rows(self._limiting)
        self._slopes = coefficients * np.broadcast_to(visits, stack.shape).flat[self._pairs]
        self._shares = (measures / visits).flat[self._pairs]
        self._in_limits = columns_in(program, self._limiting)[self.columns]
        if not self._limiting.any():  # Limits around the cross policy stand in for the centrality.
            cross = program.columns(job.model.cross_policy.values())
            self._in_limits = np.isin(self.columns, cross)

    def estimates(self, boxes: list[np.ndarray]) -> list[Screening | None]:
        """Screen up to a `batch` of candidates. One that breaks the rules gets `None`."""
        points = [self._completed(box) for box in boxes]
        if not (limits := [self._policy_limits(each) for each in points if each is not None]):
            return [None] * len(boxes)
        with self._job.watch.solving():
            found = zip(limits, *self._best_policies(np.array(limits)), strict=True)
        pairs = zip(boxes, points, strict=True)
        return [None if at is None else self._evaluated(box, at, *next(found)) for box, at in pairs]

    def _completed(self, box: np.ndarray) -> np.ndarray | None:
        """Give every column a value. A free cross policy goes nearest to the ideal policies."""
        point, fixed = self._reference.copy(), self._rules.fixed_in(box)
        point[self.columns] = point[self.columns].clip(*box)
        if fixed[self._in_limits].all():
            return point
        variables = [self._rules.program.variables[column] for column in np.flatnonzero(fixed)]
        if (placed := self._placed(substitute(self._placement, variables, box[0, fixed]))) is None:
            return None
        point[self.columns] = placed
        return point

    def guess(self) -> np.ndarray | None:
        """Return the point of the relaxed rules that best suits the ideal policies, if any."""
        return self._placed(self._placement) if self._limiting.any() else None

    def _placed(self, program: Program) -> np.ndarray | None:
        """Solve the linear relaxation of a placement, for the columns of the rules."""
        program = program.with_rows(~program.nonlinear).continuous()
        outcome = self._job.solve(program, budget=replace(self._job.budget, needs_proof=False))
        self.work += work_of(program, outcome)
        if outcome.point is None:
            return None
        return program.read(outcome.point, self._rules.program.variables)

    @cached_property
    def _placement(self) -> Program:
        """The program in which the ideal policies violate their limits as little as possible."""
        program, determined = self._job.program, self._rules.determined
        keep = self._limiting | (_pattern(program)[:, determined].sum(axis=1) == 0)
        keep[0] = True
        rest = program.with_rows(keep)
        products = Products(*(each[rest.products.row > 0] for each in rest.products))
        general = {row: each for row, each in rest.general.items() if row}
        rest = replace(rest, products=products, general=general)
        rest = elastic(rest, np.flatnonzero(self._limiting[keep]))
        variables = [program.variables[column] for column in determined]
        return substitute(rest, variables, program.snapped(self._reference)[determined])

    def _policy_limits(self, point: np.ndarray) -> np.ndarray:
        """Return the limits `[lower or upper, environment, state, action]` on the probabilities."""
        job, rows = self._job, self._limits
        widest = np.broadcast_to(job.problem.available, job.instance.stack.shape)
        lower, upper = np.zeros(widest.shape), 1.0 * widest
        if len(self._pairs):
            room = (rows.rhs - rows.activity(point))[:, 1:]
            least, most = np.sort(self._shares + room / self._slopes, axis=0).clip(0, 1)
            np.maximum.at(lower.ravel(), self._pairs, least)
            np.minimum.at(upper.ravel(), self._pairs, most)
        else:
            near = Leeway(job.epsilon, job.epsilon)
            lower[:], upper[:] = job.verifier.widest.around(self._cross_policy(point), near)
        # Limits that no policy meets are widened, and the estimate then has a violation.
        upper = np.where(upper.sum(axis=2, keepdims=True) < 1 - FEASIBLE, widest, upper)
        lower = np.minimum(lower, upper)
        return np.array([lower / np.maximum(lower.sum(axis=2, keepdims=True), 1), upper])

    def _best_policies(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return good policies within each candidate's limits, and their measures."""
        count, size = len(limits), 1 << (len(limits) - 1).bit_length()
        one = self._stacks[1]
        if size not in self._stacks:
            self._stacks[size] = StackedMdp([*one.mdps] * size)
        stack, padded = self._stacks[size], limits[np.arange(size) % count]
        lower, upper = padded.swapaxes(0, 1).reshape(2, *stack.shape)
        policies, steps = project(np.tile(self._ideal, (size, 1, 1)), lower, upper), 1
        if not self._are_forced(lower, upper):
            if self._by_costs:
                policies, steps = best_within(stack, lower, upper)[0], 4
            elif self._job.problem.matches_experts:
                policies, _ = descend_within(stack, policies, lower, upper, _STEPS)
                steps = _STEPS + 2
        entries = sum(4 * mdp.initial.size + mdp.nonzeros for mdp in one.mdps)
        self.work += steps * (3e-4 + size * 1e-7 * entries)
        found = np.array([policies, stack.occupations(policies)]).reshape(2, size, *one.shape)
        return found[0, :count], found[1, :count]

    def _are_forced(self, lower: np.ndarray, upper: np.ndarray) -> bool:
        """Whether these limits leave no choice of policy, as at ε = 0."""
        return bool(((upper - lower > 1e-9).sum(axis=2) <= 1).all())

    def _evaluated(
        self,
        box: np.ndarray,
        point: np.ndarray,
        limits: np.ndarray,
        policies: np.ndarray,
        measures: np.ndarray,
    ) -> Screening:
        """Evaluate the exact program at a candidate's screened policies."""
        job, program, present = self._job, self._job.program, self._determined >= 0
        values = job.instance.determined(self._cross_policy(point), measures)[1]
        point[self._determined[present]] = values[present]
        fixed = self._rules.fixed_in(box)
        if (free := ~fixed & ~self._in_limits).any():
            self._settle(point, self.columns[free], box[:, free])
        self.work += 3e-4 + 1e-6 * len(point) + 1e-4 * len(program.general)
        activity = program.activity(point)
        excess = np.abs(activity - activity.clip(program.row_lower, program.row_upper))
        excess /= self._sizes @ np.abs(point) + excess + program.spans[1]
        outside = np.abs(point - program.snapped(point))
        excess = np.append(excess, outside / (np.abs(point) + outside + program.units))
        violation = float(np.nan_to_num(excess[~(excess < FEASIBLE / 10)], nan=1).sum())
        planned = job.instance.minimises_costs and not job.additions.changed
        forced = self._are_forced(*limits) and len(self._pairs) and not job.additions.new_objective
        is_exact = bool((planned or forced) and fixed[self._in_limits].all() and not violation)
        objective = float(np.nan_to_num(activity[0], nan=1e100, posinf=1e100))
        return Screening(objective, violation, is_exact, policies.copy(), point)

    def _settle(self, point: np.ndarray, columns: np.ndarray, box: np.ndarray) -> None:
        """Move each of these columns to the cheapest value that its constraints allow it alone.

        That suits slack variables, and those that bound the largest of some terms.
        """
        program = self._job.program
        cells, cost = program.matrix[:, columns].tocoo(), program.cost[columns]
        cells.eliminate_zeros()
        for _ in range(_SETTLING_PASSES):
            room = program.rhs - program.activity(point)
            ends, (least, most) = np.sort(room[:, cells.row] / cells.data, 0), box - point[columns]
            np.fmax.at(least, cells.col, ends[0])
            np.fmin.at(most, cells.col, ends[1])
            step = np.select([cost > 0, cost < 0], [least, most], np.clip(0, least, most))
            point[columns] = (point[columns] + np.where(np.isinf(step), 0, step)).clip(*box)
            self.work += 2e-4 + 1e-4 * len(program.general)

    def _cross_policy(self, point: np.ndarray) -> np.ndarray:
        cross = self._rules.cross_policy(point[self.columns])
        return shares(np.fmax(cross, 0), self._job.problem.first.uniform)


def work_of(program: Program, outcome: Outcome) -> float:
    """Return the work of one solve, in the unit of `IntegerSearch.run`."""
    size, iterations = program.size["nonzeros"], outcome.iterations or 100
    if program.nonconvex.any():
        return 0.02 + 1e-5 * size + iterations * (5e-4 + 1e-6 * size)
    return 5e-3 + 2e-6 * size + iterations * (1e-5 + 3e-9 * size)


def columns_in(program: Program, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that appear in some of the rows of a mask."""
    return rows @ _pattern(program) > 0


def _pattern(program: Program) -> sp.csr_array:
    """Return a matrix that is positive where a column appears in a row."""
    cells, (row, left, right, _) = program.matrix.tocoo(), program.products
    rows = [cells.row[cells.data != 0], row, row]
    columns = [cells.col[cells.data != 0], left, right]
    for place, expression in program.general.items():
        inside = np.setdiff1d(program.columns(identify_variables(expression)), -1)
        rows, columns = [*rows, np.full(len(inside), place)], [*columns, inside]
    where = np.concatenate(rows), np.concatenate(columns)
    return sp.csr_array((np.ones(len(where[0])), where), program.matrix.shape)


def _limiting_rows(job: Job, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the rows that limit a probability.

    Returns:
        A mask of those rows, and for each of them the flat index of its environment, state and
        action, and the coefficient of that occupation.
    """
    program, shape = job.program, job.instance.stack.shape
    blocks, pairs = [*job.model.environment.values()], np.flatnonzero(job.problem.available)
    flat = (np.arange(shape[0])[:, None] * shape[1] * shape[2] + pairs).ravel()
    occupations = program.columns(each for b in blocks for each in b.occupation.values())
    visits = program.columns(b.visits[s] for b in blocks for s, _ in b.mdp.pairs)
    present = (occupations >= 0) & (visits >= 0)
    flat, occupations, visits = flat[present], occupations[present], visits[present]
    pattern, cells = _pattern(program), program.matrix[:, occupations].tocoo()
    suits = np.diff(pattern[:, rules.determined].indptr) == 2
    suits &= ~program.rows_among(Occupation.rows_in(job.model))
    suits[[0, *program.general]] = False
    found = suits[cells.row] & (cells.data != 0) & (pattern[cells.row, visits[cells.col]] > 0)
    limiting = np.isin(np.arange(len(suits)), cells.row[found])
    return limiting, flat[cells.col[found]], cells.data[found]
