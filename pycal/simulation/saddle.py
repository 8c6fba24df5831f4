"""The paper's reduced saddle-point problem (2), solved exactly where the dynamics are known."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import scipy.sparse as sp

from pycal.blocks import algebra
from pycal.data import COST_CLASSES
from pycal.errors import InputError, number
from pycal.simulation.features import PairFeatures, known_dynamics, per_state
from pycal.simulation.gradients import Point
from pycal.simulation.task import Task, ValueFeatures, checked_feature_batch
from pycal.solvers import Highs, compile_model


class SaddlePoint(NamedTuple):
    """The solution of a `SaddleProblem`.

    Attributes:
        point: θ, λ and w, as `theta`, `values` and `weights`.
        value: The saddle value, in the user's units.
        policy: The policy of the occupation measure Φθ.
    """

    point: Point
    value: float
    policy: pd.DataFrame


class SaddleProblem:
    """The paper's reduced saddle-point problem, for a task with known dynamics.

    It minimises over θ, and maximises over λ and w, ⟨Φθ, Cw − T*Ψλ⟩ + ⟨ν, Ψλ⟩ − ⟨w, ρ⟩.

    Args:
        task: A task with known dynamics.
        occupation: The features Φ of the occupation measure. The default is one for each pair.
        value: The features Ψ of the value function. The default is one for each state.
        beta: If β is given, λ lies in the paper's ball of radius β/√n. By default it lies in the
            box ‖λ‖∞ ≤ 1, which holds every value function when there is a feature for each state.

    Raises:
        InputError: If the dynamics are unknown, `occupation` is not `PairFeatures`, or the value
            features or `beta` are out of range.
    """

    def __init__(
        self,
        task: Task,
        occupation: PairFeatures | None = None,
        value: ValueFeatures | None = None,
        beta: float | None = None,
    ) -> None:
        table, discount = known_dynamics(task), task.discount
        self.task, self.occupation = task, occupation or PairFeatures(task)
        if not isinstance(self.occupation, PairFeatures):
            raise InputError("the exact saddle-point problem needs PairFeatures")
        states = np.arange(len(table.start))
        psi = (value or per_state(task))(states)
        psi = sp.csr_array(checked_feature_batch("the value features", psi, len(states), None))
        advantage = psi[states.repeat(table.width)] - discount * (table.transitions @ psi)
        self._flows = self.occupation.matrix.T @ advantage / (1 - discount)
        self._costs, self._starts = self.occupation.matrix.T @ table.costs, table.start @ psi
        self._region = COST_CLASSES.resolve("box" if beta is None else "ball")
        self._radius = 1.0 if beta is None else number("beta", beta) / math.sqrt(psi.shape[1])

    def gradient(self, point: Point) -> Point:
        """Compute the exact gradient of the Lagrangian.

        Args:
            point: The values of θ, λ and w.

        Returns:
            The gradient in each of them, in the paper's normalised units.
        """
        return Point(
            self._costs @ point.weights - self._flows @ point.values,
            self._starts - point.theta @ self._flows,
            point.theta @ self._costs - self.task.expert,
        )

    def residual(self, point: Point) -> float:
        """Compute the paper's saddle-point residual (3).

        Args:
            point: A candidate (θ, λ, w).

        Returns:
            The residual in the user's units, which is 0 exactly at a saddle point.

        Raises:
            InputError: If the point has the wrong lengths, or is not feasible.
        """
        point = self._checked(point)
        slope = self.gradient(point)
        upper = slope.weights.max() + self._radius * self._region.worst_case(slope.values)
        return float(self.task.unnormalised(upper - self._lower(point)))

    def solve(self) -> SaddlePoint:
        """Solve for λ and w with HiGHS, and take θ from the dual solution.

        Returns:
            The saddle point, its value and its policy.

        Raises:
            RuntimeError: If HiGHS does not solve the problem.
        """
        model = pyo.ConcreteModel()
        model.least, model.costs, model.flows = pyo.Var(), pyo.Block(), pyo.Block()
        model.costs.weight = pyo.Var(range(self._costs.shape[1]))
        model.flows.weight = pyo.Var(range(self._flows.shape[1]))
        variables = [*model.costs.weight.values(), *model.flows.weight.values(), model.least]
        size = self.occupation.size
        matrix = sp.hstack([self._costs, -self._radius * self._flows, -np.ones((size, 1))])
        COST_CLASSES.resolve("simplex").constrain(model.costs)
        self._region.constrain(model.flows)
        cost = [*self.task.expert, *-self._radius * self._starts, -1]
        algebra.state_lp(model, cost, matrix, variables)

        program = compile_model(model, first=variables)
        outcome = Highs().solve(program)
        if outcome.stopped != "optimal" or outcome.point is None or outcome.duals is None:
            raise RuntimeError(f"HiGHS did not solve the saddle-point problem: {outcome.stopped}")
        duals = dict(zip(map(id, program.rows), outcome.duals, strict=False))
        theta = np.array([duals.get(id(row), 0) for row in model.rows.values()]).clip(0)
        weights, values = np.split(outcome.point[: len(variables) - 1], [self._costs.shape[1]])
        values = self._radius * self._region.project(values)
        point = Point(theta / theta.sum(), values, weights.clip(0))
        value = float(self.task.unnormalised(self._lower(point)))
        return SaddlePoint(point, value, self.occupation.policy(point.theta))

    def _lower(self, point: Point) -> float:
        least = self.gradient(point).theta.min()
        return least + self._starts @ point.values - self.task.expert @ point.weights

    def _checked(self, given: Point) -> Point:
        point = Point(*(np.asarray(part, dtype=float) for part in given))
        sizes = (*self._flows.shape, self._costs.shape[1])
        if [part.shape for part in point] != [(size,) for size in sizes]:
            raise InputError(f"theta, values and weights must have the lengths {sizes}")
        for shares in (point.theta, point.weights):
            if not (shares.min() >= -1e-6 and abs(shares.sum() - 1) <= 1e-6):
                raise InputError("theta and weights must each be at least 0 and sum to 1")
        nearest = self._radius * self._region.project(point.values / (self._radius or 1))
        if not np.allclose(nearest, point.values, atol=1e-6):
            raise InputError("the values are outside this problem's box or ball")
        return point
