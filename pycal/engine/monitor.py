"""The monitor of a solve, which keeps its clock, handles Ctrl-C and shows the progress line."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import get_cached_controller

from pycal._utils.deadline import until
from pycal._utils.progress import stage
from pycal.data.statistics import Statistics
from pycal.engine.incumbent import Incumbent
from pycal.errors import count, number, seconds_allowed
from pycal.solvers import Budget, Solver

_OVERTIME = 0.5  # seconds past the time limit or Ctrl-C, after which a step is abandoned


class Monitor:
    """The time limit of one solve, and a record of what the time was spent on.

    Attributes:
        budget: The limits at which to stop.
        activity: The words in the progress line that say what is going on. Policies that are
            offered without a source are credited to it.
        stopped: Why the solve stopped.
        solver_seconds: The total time that was spent inside `solving`.
        solvers: The version of each solver that was used, by its name.
        size: The size of the largest program that a solver was given.
    """

    def __init__(
        self, time_limit: float | None = None, gap: float = 1e-4, seed: int = 0, tee: bool = False
    ) -> None:
        seconds = seconds_allowed(time_limit)
        self.started = self.ended = time.monotonic()
        gap, seed = number("gap", gap), count("seed", seed, 0)
        self.budget = Budget(self.started + seconds, gap, seed=seed, tee=bool(tee))
        self.activity, self.stopped = "starting", "finished"
        self.solver_seconds = 0.0
        self.solvers: dict[str, str] = {}
        self.size: dict[str, int] = {}
        self._counts: dict[str, int] = {}
        self._root_bound, self._cpu_seconds = -math.inf, 0.0
        self._logged = ""

    def log(self, text: str) -> None:
        """Print a line among the solvers' logs, if those are printed and the line is a new one.

        Args:
            text: The line, to which the time so far is added.
        """
        if self.budget.tee and text != self._logged:
            line = f"pycal {time.monotonic() - self.started:.2f} s: {text}"
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(line.encode(encoding, "backslashreplace").decode(encoding), flush=True)
            self._logged = text

    def record(
        self,
        *,
        nodes: int | None = None,
        iterations: int | None = None,
        root_bound: float | None = None,
    ) -> None:
        """Add an algorithm's work to `result.statistics`. `Job.solve` does so for a solver's.

        Args:
            nodes: The nodes of branch-and-bound since the last call. They are added up.
            iterations: The iterations since the last call. They are added up too.
            root_bound: A lower bound on the exact model that was proved before any branching. The
                best one is kept.
        """
        for name, more in {"nodes": nodes, "iterations": iterations}.items():
            if more is not None:
                self._counts[name] = self._counts.get(name, 0) + int(more)
        if root_bound is not None:
            self._root_bound = max(self._root_bound, float(root_bound))

    def statistics(self, lower_bound: float | None) -> Statistics:
        """Return what was recorded. The root bound is capped by the proved `lower_bound`."""
        root = None
        if lower_bound is not None and self._root_bound > -math.inf:
            root = min(self._root_bound, lower_bound)
        return Statistics(**self._counts, root_bound=root, cpu_seconds=self._cpu_seconds)

    @contextmanager
    def solving(self, solver: Solver | None = None, program: Any = None) -> Iterator[None]:
        """Count the time inside as solver time, and record the solver and the program, if any."""
        started, before = time.monotonic(), self.solver_seconds
        if solver is not None and solver.name not in self.solvers:
            self.solvers[solver.name] = solver.version()
        if program is not None:
            self.size = max(self.size, program.size, key=lambda size: size.get("nonzeros", 0))
        try:
            yield
        finally:
            self.solver_seconds = before + time.monotonic() - started

    @contextmanager
    def running(self, incumbent: Incumbent, progress: bool) -> Iterator[None]:
        """Time a solve. Ctrl-C spends its budget, and a second Ctrl-C ends it at once."""
        interrupt, deadline = self.budget.interrupt, self.budget.deadline
        processor_time = _processor_time()

        def on_interrupt(*_: Any) -> None:
            nonlocal deadline
            if interrupt.is_set():
                raise KeyboardInterrupt
            interrupt.set()
            deadline = min(deadline, time.monotonic())

        ours = threading.current_thread() is threading.main_thread()
        ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            with (
                # Threads only slow these small products down.
                get_cached_controller().limit(limits=1, user_api="blas"),
                stage(lambda: self._progress(incumbent), show=progress),
                until(lambda: time.monotonic() > deadline + _OVERTIME),
            ):
                yield
        except KeyboardInterrupt:
            interrupt.set()
        finally:
            self.ended, self._cpu_seconds = time.monotonic(), _processor_time() - processor_time
            self.stopped = self.budget.spent or self.stopped
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _progress(self, incumbent: Incumbent) -> str:
        """Say what is going on, with the figures that are known so far."""
        figures = {"objective {:.6g}": incumbent.objective, "bound {:.6g}": incumbent.lower_bound}
        figures["gap {:.2%}"] = incumbent.open_gap
        known = [form.format(value) for form, value in figures.items() if value is not None]
        return ", ".join([self.activity, *known])


def _processor_time() -> float:
    """Return the processor time of this process and of its child processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
