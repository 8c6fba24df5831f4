"""The contract between methods and solvers."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event

import numpy as np

from pycal.errors import InputError
from pycal.registry import Registry
from pycal.solvers.program import Program


@dataclass(frozen=True)
class Budget:
    """When to stop, and whom to tell on the way.

    Attributes:
        deadline: On the clock of `time.monotonic`.
        gap: The relative gap at which a search may stop.
        interrupt: Set by Ctrl-C.
        cutoff: A search need not look at points that are no better than this.
        on_bound: Told of each better bound during a search.
        on_point: Told of each better feasible point during a search.
    """

    deadline: float = math.inf
    gap: float = 1e-4
    interrupt: Event = field(default_factory=Event)
    cutoff: float = math.inf
    on_bound: Callable[[float], None] = lambda bound: None
    on_point: Callable[[np.ndarray], None] = lambda point: None

    @property
    def seconds(self) -> float:
        """The time that is left."""
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def spent(self) -> str | None:
        """`"interrupted"` or `"time limit"` once it is time to stop."""
        return "interrupted" if self.interrupt.is_set() else None if self.seconds else "time limit"

    def at_most(self, seconds: float) -> "Budget":
        """This budget, ending within so many seconds."""
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))


@dataclass(frozen=True)
class Outcome:
    """Why a solver stopped and, apart from that, what it found.

    Attributes:
        stopped: `optimal`, `locally optimal`, `infeasible` (proved), `unbounded`, `time limit`,
            `interrupted`, or the solver's own words for a failure.
        point: The last values of the variables, which need not be feasible.
        objective: The objective at `point`, if that is feasible.
        bound: A proved lower bound.
        duals: For each row, the rate at which the optimum changes with its bound.
    """

    stopped: str
    point: np.ndarray | None = None
    objective: float | None = None
    bound: float | None = None
    duals: np.ndarray | None = None

    @property
    def reason(self) -> str | None:
        """Why it stopped, unless it simply finished."""
        return None if self.stopped == "optimal" else self.stopped


class Solver(ABC):
    """A solver of programs. Subclass it, and register the class in `SOLVERS`.

    Attributes:
        name: What `solver=` and results call it.
        kinds: Which of `linear`, `integer`, `conic` and `nonlinear` it can take.
        is_global: Whether it proves bounds for nonconvex programs.
    """

    name: str
    kinds: frozenset[str]
    is_global: bool = False

    @abstractmethod
    def version(self) -> str:
        """The version of the solver itself."""

    @abstractmethod
    def run(self, program: Program, budget: Budget) -> Outcome:
        """Solve a program of the right kind, starting from `program.values()` if that helps."""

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
        """Check the program, run the solver, and score its point independently."""
        self.check(program)
        budget = budget or Budget()
        if program.contradiction:
            return Outcome("infeasible")
        if not program.variables:
            return Outcome("optimal", np.zeros(0), program.offset, program.offset)
        outcome = Outcome(budget.spent) if budget.spent else self.run(program, budget)
        if outcome.point is None or not np.isfinite(outcome.point).all():
            return replace(outcome, point=None)
        return replace(outcome, objective=program.objective_at(outcome.point))


SOLVERS: Registry[Solver] = Registry("solver")
