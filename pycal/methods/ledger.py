"""The running account of one solve: its best values, its budget, and the result made from them."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pycal.data import Evidence, Result
from pycal.data.dynamics import labelled
from pycal.data.frozen import FrozenDict
from pycal.data.labels import Labels
from pycal.data.result import Milestone, Status, relative_gap
from pycal.errors import number
from pycal.progress import progress_bar
from pycal.solvers import Budget


class Solution(NamedTuple):
    """Feasible policies with their true scores.

    Attributes:
        policies: `[environment, state, action]`.
        centre: The cross policy `[state, action]`.
        objective: What they score.
        values: For an extended model, the values of all its variables.
    """

    policies: np.ndarray
    centre: np.ndarray
    objective: float
    values: list[float | None] | None = None


class Ledger:
    """The best solution and bound so far.

    Attributes:
        best: The best solution, or `None`.
        bound: The best lower bound; `-inf` for none, and `inf` once infeasibility is proved.
        budget: When to stop.
        stopped: Why the method stopped, if not because it finished.
        activity: What the progress line says is going on.
    """

    def __init__(self, time_limit: float | None, gap: float) -> None:
        seconds = math.inf if time_limit in (None, math.inf) else number("time_limit", time_limit)
        self.started = time.monotonic()
        self.ended = self.started
        self.budget = Budget(self.started + seconds, number("gap", gap))
        self.best: Solution | None = None
        self.bound = -math.inf
        self.stopped: str | None = None
        self.activity = "starting"
        self.solvers: dict[str, str] = {}
        self.solver_seconds = 0.0
        self.size: dict[str, int] = {}
        self._milestones: list[Milestone] = []

    @property
    def objective(self) -> float | None:
        """That of the best solution."""
        return None if self.best is None else self.best.objective

    @property
    def lower_bound(self) -> float | None:
        """The bound as it is reported. One that a feasible value contradicts is withheld."""
        objective = math.inf if self.objective is None else self.objective
        overshoot = self.bound - objective > 1e-5 + 1e-4 * abs(objective)
        return None if overshoot or math.isinf(self.bound) else min(self.bound, objective)

    @property
    def status(self) -> Status:
        """What is known so far."""
        if self.best is None:
            return "infeasible" if self.bound == math.inf else "unknown"
        gap = relative_gap(self.objective, self.lower_bound)
        return "optimal" if gap is not None and gap <= self.budget.gap else "feasible"

    @property
    def done(self) -> bool:
        """Whether the problem is settled or the budget is spent."""
        if self.status in ("optimal", "infeasible"):
            return True
        self.stopped = self.budget.spent or self.stopped
        return self.budget.spent is not None

    def cutoff(self) -> float:
        """A bound of this much closes the gap."""
        if self.best is None:
            return math.inf
        objective, gap = self.best.objective, self.budget.gap
        return objective - 0.99 * max(gap * abs(objective), 1e-6)

    def keep(self, solution: Solution) -> None:
        """Make a verified solution the best one, if it is."""
        if self.best is None or solution.objective < self.best.objective:
            self.best = solution
            self._note()

    def adopt(self, solution: Solution | None) -> None:
        """Put an equivalent solution in the place of the best. Rounding changes no score."""
        assert solution is not None
        assert self.best is not None
        score = self.best.objective
        same = abs(solution.objective - score) <= 1e-10 * max(1, abs(score))
        self.best = solution._replace(objective=score) if same else solution

    def prove(self, bound: float | None) -> None:
        """Record a lower bound that holds for the exact problem."""
        if bound is not None and bound > self.bound:
            self.bound = float(bound)
            self._note()

    def reporting_bounds(self) -> Budget:
        """The budget for a solver whose bounds hold for the exact problem, as they come."""
        return replace(self.budget, on_bound=self.prove)

    @contextmanager
    def solving(self) -> Iterator[None]:
        """Count the time inside as spent in a solver."""
        started, before = time.monotonic(), self.solver_seconds
        try:
            yield
        finally:
            self.solver_seconds = before + time.monotonic() - started

    def _note(self) -> None:
        seconds = time.monotonic() - self.started
        self._milestones.append(Milestone(seconds, self.objective, self.lower_bound))

    @contextmanager
    def watching(self, progress: bool) -> Iterator[None]:
        """Show progress, and turn Ctrl-C into a spent budget. A second Ctrl-C stops at once."""
        interrupt, finished = self.budget.interrupt, threading.Event()

        def on_interrupt(*_: Any) -> None:
            if interrupt.is_set():
                raise KeyboardInterrupt
            interrupt.set()

        def show() -> None:
            with progress_bar(progress, "", bar_format="{elapsed} {desc}") as bar:
                while not finished.wait(0.25):
                    bar.set_description_str(self._progress_line(), refresh=False)
                    bar.update()

        ours = threading.current_thread() is threading.main_thread()
        ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
        display = threading.Thread(target=show, daemon=True)
        if progress:
            display.start()
        if ours:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            with threadpool_limits(1, "blas"):  # threads only slow these small products down
                yield
        except KeyboardInterrupt:
            interrupt.set()
            self.stopped = "interrupted"
        finally:
            self.ended = time.monotonic()
            finished.set()
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if progress:
                display.join()

    def _progress_line(self) -> str:
        objective, bound = self.objective, self.lower_bound
        figures = {"objective {:.6g}": objective, "bound {:.6g}": bound}
        figures["gap {:.2%}"] = relative_gap(objective, bound)
        known = [form.format(value) for form, value in figures.items() if value is not None]
        return ", ".join([self.activity, *known])

    def result(
        self,
        method: str,
        epsilon: float,
        labels: tuple[Sequence[Any], Labels, Labels],
        cross_objective: float | None,
        evidence: Mapping[Any, Evidence],
        evaluate: Callable[[Any], Any] | None = None,
    ) -> Result:
        """The result, for the labels of the environments, states and actions."""
        names, *axes = labels
        tables = [] if self.best is None else [labelled(p, *axes) for p in self.best.policies]
        interrupted = "interrupted" if self.budget.interrupt.is_set() else None
        settled = {"optimal": "gap closed", "infeasible": "finished"}.get(self.status)
        seconds = self.ended - self.started
        milestones = [each for each in self._milestones if each.seconds <= seconds]
        return Result(
            policies=FrozenDict(zip(names, tables, strict=False)),
            cross_policy=None if self.best is None else labelled(self.best.centre, *axes),
            objective=self.objective,
            lower_bound=self.lower_bound,
            cross_objective=cross_objective,
            status=self.status,
            stopped=interrupted or settled or self.stopped or "finished",
            method=method,
            epsilon=epsilon,
            seconds=seconds,
            solver_seconds=self.solver_seconds,
            solvers=FrozenDict(self.solvers),
            size=FrozenDict(self.size),
            milestones=(*milestones, Milestone(seconds, self.objective, self.lower_bound)),
            evidence=evidence,
            _evaluate=evaluate,
        )
