"""The budget that a solver is given, and the outcome that it returns."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from threading import Event

import numpy as np


class StopReason(StrEnum):
    """Why a solver stopped. Each reason is also a string, which is how results print it.

    A solver may give a reason that is not listed, in its own words. `StopReason("out of memory")`
    keeps those words, and is none of the members.

    Attributes:
        OPTIMAL: The solver reached a global optimum, within the gap of its budget.
        LOCALLY_OPTIMAL: A local solver converged on a program that is not linear.
        INFEASIBLE: The program has no feasible point.
        LOCALLY_INFEASIBLE: A local solver found no feasible point, which proves nothing.
        INFEASIBLE_UNPROVED: The solver claimed infeasibility, and the claim could not be checked.
        UNBOUNDED: The objective is unbounded below.
        DIVERGING: The iterates of a local solver grew without limit.
        TIME_LIMIT: The deadline passed.
        ITERATION_LIMIT: The solver reached its limit on iterations.
        NODE_LIMIT: A branch-and-bound reached its limit on nodes.
        INTERRUPTED: The user pressed Ctrl-C.
        NUMERICAL_FAILURE: The solver gave up because of numerical trouble.
    """

    OPTIMAL = "optimal"
    LOCALLY_OPTIMAL = "locally optimal"
    INFEASIBLE = "infeasible"
    LOCALLY_INFEASIBLE = "locally infeasible"
    INFEASIBLE_UNPROVED = "infeasible, unproved"
    UNBOUNDED = "unbounded"
    DIVERGING = "diverging iterates"
    TIME_LIMIT = "time limit"
    ITERATION_LIMIT = "iteration limit"
    NODE_LIMIT = "node limit"
    INTERRUPTED = "interrupted"
    NUMERICAL_FAILURE = "numerical failure"

    __repr__ = str.__repr__

    @classmethod
    def _missing_(cls, value: object) -> "StopReason":
        reason = str.__new__(cls, value)
        reason._name_, reason._value_ = "OTHER", str(value)
        return reason

    @property
    def converged(self) -> bool:
        """Whether the solver reached an optimum, which may be only a local one."""
        return self in (StopReason.OPTIMAL, StopReason.LOCALLY_OPTIMAL)

    @property
    def conclusive(self) -> bool:
        """Whether the solver settled the program, as either optimal or infeasible."""
        return self in (StopReason.OPTIMAL, StopReason.INFEASIBLE)

    @property
    def cut_short(self) -> bool:
        """Whether Ctrl-C or a limit stopped the solver. It may name a limit of its own."""
        return self is StopReason.INTERRUPTED or self.endswith("limit")


@dataclass(frozen=True)
class Budget:
    """The limits at which a solver must stop, and the callbacks that it reports progress to.

    Attributes:
        deadline: The time at which to stop, on the clock of `time.monotonic`.
        gap: The relative gap at which a search may stop.
        interrupt: An event that is set when the user presses Ctrl-C.
        cutoff: A search need not look at points whose objective is no better than this.
        on_bound: A function that is called with each better bound during a search.
        on_point: A function that is called with each better feasible point during a search.
        needs_proof: If false, only a point is wanted, and no time is spent on checking a bound.
        seed: The random seed, for the solvers that have one.
        tee: Whether the solver prints its log.
        unaided: If true, the check of a solver's claims adds no point and no better bound.
    """

    deadline: float = math.inf
    gap: float = 1e-4
    interrupt: Event = field(default_factory=Event)
    cutoff: float = math.inf
    on_bound: Callable[[float], None] = lambda bound: None
    on_point: Callable[[np.ndarray], None] = lambda point: None
    needs_proof: bool = True
    seed: int = 0
    tee: bool = False
    unaided: bool = False

    @property
    def seconds(self) -> float:
        """The number of seconds until the deadline."""
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def spent(self) -> StopReason | None:
        """The reason to stop now, which is `INTERRUPTED` or `TIME_LIMIT`, or `None` to go on."""
        if self.interrupt.is_set():
            return StopReason.INTERRUPTED
        return None if self.seconds else StopReason.TIME_LIMIT

    def at_most(self, seconds: float) -> "Budget":
        """Shorten the budget.

        Args:
            seconds: The most time that may pass from now.

        Returns:
            A copy whose deadline is at most that far away.
        """
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))


@dataclass(frozen=True)
class Outcome:
    """Why a solver stopped, and what it found.

    Attributes:
        stopped: Why the solver stopped. Text such as `"optimal"`, or the solver's own words for a
            failure, is converted to a `StopReason`.
        point: The last value of each column of the program, which need not be feasible.
        objective: The objective at `point`, if that is feasible. `Solver.solve` fills it in.
        bound: A lower bound on the optimum. `Solver.solve` keeps it only if it passes the checks.
        duals: The multiplier of each row of the program, which is the rate at which the optimum
            changes with the row's right-hand side. Entry 0 belongs to the objective, and is
            ignored.
        nodes: The nodes of branch-and-bound that the solver processed, if it tells.
        iterations: The solver's iterations, if it tells.
        root_bound: The solver's lower bound before it branched, if it tells.
    """

    stopped: StopReason
    point: np.ndarray | None = None
    objective: float | None = None
    bound: float | None = None
    duals: np.ndarray | None = None
    nodes: int | None = None
    iterations: int | None = None
    root_bound: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "stopped", StopReason(self.stopped))

    @property
    def proved_bound(self) -> float | None:
        """The lower bound, which is infinite if the program is infeasible."""
        return math.inf if self.stopped is StopReason.INFEASIBLE else self.bound

    @property
    def reason(self) -> str | None:
        """Why the solver stopped, as plain text, or `None` if it reached the optimum."""
        return None if self.stopped is StopReason.OPTIMAL else str(self.stopped)
