"""One solve, as a method sees it. `Job.offer` is the step that every method ends in."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pycal.blocks.algebra import set_values, without_gc
from pycal.data.dynamics import UNVISITED, shares
from pycal.errors import InputError, number
from pycal.evaluation.projection import Leeway, project, within
from pycal.methods.ledger import Ledger, Solution
from pycal.methods.workspace import Workspace, fixing
from pycal.solvers import Budget, Outcome, Program, Solver, compile_model, find_solver
from pycal.transformations import transformation

_SOLVER_NOISE = 1e-10
_SECONDS_TO_VERIFY = 10


class Job(Ledger):
    """A problem at one ε, with the best solution and bound found for it.

    Attributes:
        problem: The data.
        extended: Whether the user gave a Pyomo model, which must then be honoured as it stands.
        epsilon: ε.
        solver: The user's choice of solver, or `None`.
    """

    def __init__(
        self,
        workspace: Workspace,
        epsilon: float | None = None,
        solver: Solver | str | None = None,
        time_limit: float | None = None,
        gap: float = 1e-4,
    ) -> None:
        super().__init__(time_limit, gap)
        self.workspace, self.problem = workspace, workspace.problem
        self.extended = workspace.extended
        self.epsilon = required_epsilon(workspace.stated_epsilon if epsilon is None else epsilon)
        self.solver = None if solver is None else find_solver(solver)
        self.recentred: Solution | None = None

    @property
    def model(self) -> Any:
        """A private copy of the exact model. Leave it be; `transformed` gives one to change."""
        self.workspace.model.epsilon.set_value(self.epsilon)
        return self.workspace.model

    @cached_property
    def program(self) -> Program:
        """The exact model, compiled."""
        return compile_model(self.model)

    @cached_property
    def leeway(self) -> Leeway:
        """How far the policies may be from the centre."""
        if not self.extended:
            return Leeway(self.epsilon, self.epsilon)
        return self.workspace.leeway(self.model)

    @without_gc
    def transformed(self, name: str, **options: Any) -> Any:
        """A clone of the exact model, after the registered transformation of that name."""
        return transformation(name).create_using(self.model, **options)

    def require_plain(self, method: str) -> None:
        """Refuse a Pyomo model, for a method that does not work from one."""
        if self.extended:
            raise InputError(
                f"{method} cannot honour what a Pyomo model may add; give it the Problem, or use "
                "the method auto, local or global"
            )

    def run(
        self, program: Program, solver: Solver | None = None, budget: Budget | None = None
    ) -> Outcome:
        """Solve a program, and load its point. The default is the first solver that can take it."""
        if solver is None:
            candidates = map(find_solver, ("highs", "pycal.ipopt", "scip"))
            solver = next(each for each in candidates if program.kinds <= each.kinds)
        with self.solving():
            outcome = solver.solve(program, budget or self.budget)
        self.account(solver, program)
        if outcome.point is not None:
            program.load(outcome.point)
        return outcome

    def account(self, solver: Solver, program: Program) -> None:
        """Record that a solver worked on a program."""
        if solver.name not in self.solvers:
            self.solvers[solver.name] = solver.version()
        self.size = max(self.size, program.size, key=lambda size: size.get("nonzeros", 0))

    def prove_from(self, outcome: Outcome) -> None:
        """Record what solving the exact model, or a relaxation of it, has proved."""
        self.prove(math.inf if outcome.stopped == "infeasible" else outcome.bound)

    def note(self, outcome: Outcome) -> None:
        """Report why the method's main solver stopped, unless it simply finished."""
        self.stopped = None if outcome.stopped == "optimal" else outcome.stopped

    def load(self, solution: Solution) -> None:
        """Give a solution's values to the variables of `model`."""
        set_values(
            self.model.pycal_variables, solution.values or [None] * len(self.model.pycal_variables)
        )
        self.workspace.write(self.workspace.stack.occupations(solution.policies), solution.centre)

    def offer(
        self, policies: np.ndarray, centre: np.ndarray, values: list | None = None
    ) -> Solution | None:
        """Verify policies, and keep them if they are the best so far. See `verify`."""
        solution = self.verify(policies, centre, values)
        if solution is not None:
            self.keep(solution)
        return solution

    def offer_model(self, model: Any) -> Solution | None:
        """Offer the policies that the variables of `model`, or of a clone of it, stand for."""
        measures, centre = self.workspace.read(model)
        values = [each.value for each in model.pycal_variables]
        return self.offer(shares(measures, centre, _SOLVER_NOISE), centre, values)

    def verify(
        self, policies: np.ndarray, centre: np.ndarray, values: list | None = None
    ) -> Solution | None:
        """Make policies exactly feasible, score them from the dynamics, and check the model.

        Args:
            policies: `[environment, state, action]`; they are projected to within ε of `centre`.
            centre: The cross policy, which is projected onto the distributions.
            values: A guess at all variables of an extended model.

        Returns:
            `None` if the user's own constraints then fail.
        """
        available, stack = self.problem.available, self.workspace.stack
        centre = project(centre, 0.0, 1.0 * available)
        policies = within(policies, centre, self.leeway, available)
        measures = stack.occupations(policies)
        unvisited = measures.sum(axis=2, keepdims=True) <= UNVISITED
        if unvisited.any():
            policies = np.where(unvisited, centre, policies)
            measures = stack.occupations(policies)
        if not self.extended:
            return Solution(policies, centre, float(stack.mismatches(measures).sum()))
        objective = self._score_model(measures, centre, values)
        if objective is None:
            return None
        variables = self.model.pycal_variables
        values = [_idle_value(each) if each.value is None else each.value for each in variables]
        return Solution(policies, centre, objective, values)

    def _score_model(
        self, measures: np.ndarray, centre: np.ndarray, values: list | None
    ) -> float | None:
        """The model's own objective at these measures, with the user's variables at their best."""
        model = self.model
        set_values(model.pycal_variables, values or [None] * len(model.pycal_variables))
        determined = self.workspace.write(measures, centre)
        if determined is None:
            return None
        try:
            with fixing(determined):
                rest = compile_model(model)
                guess = rest.values()
                # This runs to the end even after a time limit, or there would be no answer.
                budget = replace(Budget().at_most(_SECONDS_TO_VERIFY), gap=self.budget.gap / 10)
                solved = self.run(rest, budget=budget) if rest.variables else Outcome("optimal")
                if solved.stopped == "unbounded":
                    raise InputError("the model's objective is unbounded below")
                points = [guess] if solved.point is None else [rest.values(), guess]
                scored = [(rest.objective_at(point), i) for i, point in enumerate(points)]
                feasible = [(value, i) for value, i in scored if value is not None]
                if not feasible:
                    return None
                objective, choice = min(feasible)
                rest.load(points[choice])
                return objective
        except InputError:
            raise
        except (ArithmeticError, ValueError, TypeError):  # such as the logarithm of a measure of 0
            return None


def required_epsilon(epsilon: float | None) -> float:
    """A checked ε. It has no default."""
    if epsilon is None:
        raise InputError(
            "epsilon is not set: give epsilon=, --epsilon, or a line in problem.toml. At 0 all "
            "environments share one policy, and at 1 each has its own"
        )
    return number("epsilon", epsilon)


def _idle_value(variable: Any) -> float:
    """A value for a variable that appears nowhere."""
    lower, upper = variable.bounds
    value = float(np.clip(0.0, -np.inf if lower is None else lower, upper))
    return math.copysign(math.ceil(abs(value)), value) if variable.is_integer() else value
