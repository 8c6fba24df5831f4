"""Dantzig-Wolfe decomposition, which looks for a Farkas ray of a model too large for one LP.

The solutions of an environment's flow constraints are the mixtures of its deterministic policies'
measures. A small master LP mixes the measures found so far, to violate the other constraints as
little as it can. Its multipliers make a cost for each environment, and dynamic programming finds
the next measure. The optimal values of that step are the multipliers of the flow constraints.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from pycal.blocks.algebra import pair_table
from pycal.blocks.occupation import Occupation
from pycal.standard_form.outcome import Budget
from pycal.standard_form.program import FEASIBLE, Program

_ROUNDS = 25


class _Subproblem:
    """Where a program holds the variables and the flow constraints of one environment.

    A fixed variable has the column −1, so an array over the columns has a spare last entry.
    """

    def __init__(self, block: Any, program: Program) -> None:
        self.mdp, self.states = block.mdp, block.mdp.available.any(axis=1)
        families = block.occupation, block.visits
        self.occupation, self.visits = (program.columns(each.values()) for each in families)
        self.flow = program.row_numbers(block.flow.values()).clip(0)
        self.total = program.row_numbers(block.total.values()).clip(0)
        self._width = len(program.variables) + 1

    def point(self, policy: np.ndarray) -> np.ndarray:
        """Return a value for each column: the measure of a policy, and 0 in the other columns."""
        point, measure = np.zeros(self._width), self.mdp.occupation(policy)
        point[self.occupation] = measure[self.mdp.available]
        point[self.visits] = measure.sum(axis=1)[self.states]
        return point[:-1]

    def plan(self, cost: np.ndarray, ray: np.ndarray) -> np.ndarray:
        """Return the best policy for the columns' costs, and write its multipliers into `ray`."""
        table = pair_table(self.mdp, cost[self.occupation])
        table[self.states] += cost[self.visits, None]
        policy, action_values = self.mdp.plan(table)
        ray[self.flow] = values = action_values.min(axis=1)[self.states]
        ray[self.total] = cost[self.visits] - values
        return policy


def rays_by_decomposition(program: Program, budget: Budget) -> Iterator[np.ndarray]:
    """Yield a multiplier for each row of a linear program, in each round. They are not checked.

    The rounds end once a mixture satisfies the constraints, which is soon if they leave much room.
    """
    blocks = (each.block for each in Occupation.all_in(program.model))
    environments = [_Subproblem(block, program) for block in blocks]
    environments = [each for each in environments if each.flow.any()]
    others, horizon = np.ones(len(program.rows), bool), np.zeros(len(program.variables) + 1)
    for each in environments:
        others[each.flow] = others[each.total] = others[0] = False
        horizon[each.occupation] = horizon[each.visits] = each.mdp.horizon
    in_measure, units = horizon[:-1] > 0, program.spans[1][others]

    # The bounds that the user set on a measure become rows of the master.
    box = program.box
    limited = in_measure & ((box[0] > 0) | (box[1] < horizon[:-1]))
    scaled = sp.diags_array(1 / units) @ program.matrix[others]
    matrix = sp.vstack([scaled, sp.eye_array(len(limited), format="csr")[limited]], "csr")
    sides = np.hstack([program.rhs[:, others] / units, box[:, limited]])

    policies, activities = [each.mdp.uniform for each in environments], []
    for _ in range(_ROUNDS):
        pairs = zip(environments, policies, strict=True)
        activities += [matrix @ each.point(policy) for each, policy in pairs]
        mixtures = np.transpose(activities), len(environments)
        duals = _master(matrix[:, ~in_measure], box[:, ~in_measure], sides, *mixtures, budget)
        if duals is None or budget.spent:
            return
        ray, cost = np.zeros(len(program.rows)), np.append(-(matrix.T @ duals), 0)
        ray[others] = duals[: len(units)] / units
        policies = [each.plan(cost, ray) for each in environments]
        yield ray


def _master(
    matrix: sp.csr_array,
    box: np.ndarray,
    sides: np.ndarray,
    activities: np.ndarray,
    environments: int,
    budget: Budget,
) -> np.ndarray | None:
    """Minimise the total violation, and return the rows' multipliers unless there is none.

        matrix · x + activities · shares + short − over = body,   sides[0] ≤ body ≤ sides[1]

    The columns of `activities` belong to the environments in turn, and each one's shares sum to 1.
    """
    rows, measures = activities.shape
    one = sp.eye_array(rows)
    sums = sp.hstack([sp.eye_array(environments)] * (measures // environments))
    equations = sp.block_array(
        [[matrix, -one, sp.csr_array(activities), one, -one], [None, None, sums, None, None]]
    )
    bounds = np.hstack([box, sides, np.tile([[0], [np.inf]], measures + 2 * rows)])
    found = linprog(
        np.arange(bounds.shape[1]) >= bounds.shape[1] - 2 * rows,
        A_eq=equations,
        b_eq=np.append(np.zeros(rows), np.ones(environments)),
        bounds=bounds.T,
        options={"time_limit": budget.seconds},
    )
    return found.eqlin.marginals[:rows] if found.success and found.fun > FEASIBLE else None
