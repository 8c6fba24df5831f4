"""The interface between methods and solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal._utils.registry import Registry
from pycal.errors import InputError
from pycal.solvers.certify.checking import run_and_check
from pycal.solvers.options import own_time_limit
from pycal.standard_form.compiler import compile_model
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program
from pycal.standard_form.scaling import Units


class Solver(ABC):
    """The base class of solvers. Subclass it, and register the class with `SOLVERS.register`.

    A subclass sets `name` and `kinds`, and writes `version` and `run`. Callers use `solve`, which
    checks the claims that `run` makes.

    Attributes:
        name: The name by which `solver=` and results refer to the solver.
        kinds: The kinds of program that it takes, among `linear`, `integer`, `conic` and
            `nonlinear`.
        is_global: Whether it proves bounds for nonconvex programs.
        takes_scaled: Whether `run` reads only the program's arrays, and not its Pyomo model. If so,
            the arrays are first scaled to suit a solver's absolute tolerances.
    """

    name: str
    kinds: frozenset[str]
    is_global: bool = False
    takes_scaled: bool = False

    @abstractmethod
    def version(self) -> str:
        """Ask the underlying solver for its version.

        Returns:
            The version as text, which results record.
        """

    @abstractmethod
    def run(self, program: Program, budget: Budget) -> Outcome:
        """Run the underlying solver.

        Args:
            program: A program of the solver's `kinds`. Its starting point is `program.values()`.
            budget: The limits at which to stop. Print the solver's log if `budget.tee` is set.

        Returns:
            Why the solver stopped, with any point, bound, multipliers and counts that it has.
        """

    def certifies(self, program: Program) -> bool:
        """Tell whether the bounds from `run` are proved by duality, and so need no check.

        Args:
            program: The program that is about to be solved.

        Returns:
            False, unless a subclass overrides this method.
        """
        return False

    def check(self, program: Program) -> None:
        """Refuse a program that this solver cannot take.

        Args:
            program: The program that is about to be solved.

        Raises:
            InputError: If the program is not of the solver's `kinds`. The message names the solvers
                that can take it.
        """
        if missing := program.kinds - self.kinds:
            able = [name for name, cls in SOLVERS.classes.items() if program.kinds <= cls.kinds]
            advice = ""
            if "nonlinear" in missing:
                row = int(program.nonconvex.argmax())
                advice = (
                    f". {program.rows[row].name} is nonlinear; pycal.mccormick, pycal.lifted, "
                    "pycal.inner and pycal.fix_cross_policy make centrality linear"
                )
            elif "integer" in missing:
                advice = ", through the method global"
            raise InputError(
                f"{self.name} cannot solve {' or '.join(sorted(missing))} models; "
                f"{' and '.join(able)} can{advice}"
            )

    def solve(self, program: Program, budget: Budget | None = None) -> Outcome:
        """Run the solver, check the bound that it claims, and evaluate its point.

        Args:
            program: The program to solve.
            budget: The limits at which to stop. By default there is no time limit.

        Returns:
            The outcome, in the program's own units. It has an `objective` only if its point is
            feasible, and a `bound` only if that passed the checks.

        Raises:
            InputError: If the solver cannot take the program, or refuses one of its options.
        """
        self.check(program)
        budget = budget or Budget()
        if program.contradiction:
            return Outcome(StopReason.INFEASIBLE)
        if not program.variables:
            return Outcome(StopReason.OPTIMAL, np.zeros(0), program.offset, program.offset)
        if budget.spent:
            return Outcome(budget.spent)
        units = Units.of(program)
        scaled = units.program(program)

        def run(budget: Budget) -> Outcome:
            if self.takes_scaled:
                return self.run(scaled, budget)
            return units.inverse.outcome(self.run(program, units.inverse.budget(budget)))

        budget, certain = units.budget(budget), self.certifies(program)
        outcome = units.outcome(run(budget) if certain else run_and_check(run, scaled, budget))
        outcome = replace(outcome, root_bound=_root_bound(outcome))
        if outcome.point is None or not np.isfinite(outcome.point).all():
            return replace(outcome, point=None)
        return replace(outcome, objective=program.objective_at(outcome.point))


def _root_bound(outcome: Outcome) -> float | None:
    """Return the solver's root bound, as far as its checked bound supports that."""
    if outcome.bound is None or (outcome.nodes is not None and outcome.nodes <= 1):
        return outcome.bound
    return None if outcome.root_bound is None else min(outcome.root_bound, outcome.bound)


@dataclass
class BundledSolver(Solver):
    """The base class of the solvers that are installed with pycal.

    Attributes:
        options: The options to pass to the underlying solver, under its own names for them. Its
            option for the time limit shortens the budget of each solve, and never extends it.
    """

    options: dict[str, Any] = field(default_factory=dict)

    takes_scaled = True

    def solve(self, program: Program, budget: Budget | None = None) -> Outcome:
        return super().solve(program, (budget or Budget()).at_most(own_time_limit(self.options)))


SOLVERS: Registry[Solver] = Registry("solver")


def try_out(solver: Solver) -> None:
    """Solve a tiny LP, so that a solver loads its library and refuses any unknown option."""
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(2), bounds=(0, 1))
    model.row = pyo.Constraint(expr=model.x[0] + model.x[1] >= 1)
    model.objective = pyo.Objective(expr=model.x[0] + 2 * model.x[1])
    solver.solve(compile_model(model), Budget().at_most(10))
