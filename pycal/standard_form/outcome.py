"""What goes into a solve besides the program, and what comes out."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event

import numpy as np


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
        needs_proof: If false, only a point is wanted, and no time is spent on checking a bound.
        seed: For the solvers that have one.
    """

    deadline: float = math.inf
    gap: float = 1e-4
    interrupt: Event = field(default_factory=Event)
    cutoff: float = math.inf
    on_bound: Callable[[float], None] = lambda bound: None
    on_point: Callable[[np.ndarray], None] = lambda point: None
    needs_proof: bool = True
    seed: int = 0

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
