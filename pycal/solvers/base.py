"""The contract between methods and solvers."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from pycal._utils.registry import Registry
from pycal.errors import InputError
from pycal.solvers.certify.checking import run_and_check
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program
from pycal.standard_form.scaling import Units


class Solver(ABC):
    """A solver of programs. Subclass it, and register the class in `SOLVERS`.

    Attributes:
        name: What `solver=` and results call it.
        kinds: Which of `linear`, `integer`, `conic` and `nonlinear` it can take.
        is_global: Whether it proves bounds for nonconvex programs.
        takes_scaled: Whether `run` reads only the program's arrays, and not its Pyomo model. It is
            then given them in units that suit a solver's absolute tolerances.
    """

    name: str
    kinds: frozenset[str]
    is_global: bool = False
    takes_scaled: bool = False

    @abstractmethod
    def version(self) -> str:
        """The version of the solver itself."""

    @abstractmethod
    def run(self, program: Program, budget: Budget) -> Outcome:
        """Solve a program of the right kind, starting from `program.values()` if that helps."""

    def certifies(self, program: Program) -> bool:
        """Whether `run` proves its bounds for this program by duality, so they need no check."""
        return False

    def check(self, program: Program) -> None:
        """Refuse a program that this solver cannot take, and name those that can."""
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
        """Check the program, run the solver, check what it claims, and score its point."""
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
        if outcome.point is None or not np.isfinite(outcome.point).all():
            return replace(outcome, point=None)
        return replace(outcome, objective=program.objective_at(outcome.point))


SOLVERS: Registry[Solver] = Registry("solver")
