"""The incumbent, which is the best solution so far, together with the best bound."""

import math
import time
from collections.abc import Collection, Iterator
from dataclasses import replace

from pycal.data import Bound, Solution
from pycal.data.result import RESOLUTION, Milestone, Status, relative_gap

_ROUNDING = 1e-10  # two scores this close, relatively, are those of the same policies
_TOLERANCE = 1e-5  # solvers' tolerances explain a relative difference of this size


class Incumbent:
    """The best verified solution and the best proved bound, from which the status follows.

    Args:
        gap: The relative gap within which a solution is optimal.
        resolution: The absolute gap within which a solution is optimal, whatever the relative gap.

    Attributes:
        best: The best solution, or `None`.
        bound: The best bound that `best` does not contradict, or `None`.
        withdrawn: The sources that have turned out to be faulty.
    """

    def __init__(self, gap: float, resolution: float) -> None:
        self.gap, self.resolution = gap, resolution
        self.best: Solution | None = None
        self.bound: Bound | None = None
        self.withdrawn: set[str] = set()
        self._objectives: list[tuple[float, float, str]] = []  # the time, the value and the source
        self._bounds: list[tuple[float, Bound]] = []

    def keep(self, solution: Solution, source: str) -> None:
        """Make a verified solution the incumbent, if it is better. `source` names what found it."""
        if solution.objective < self._objective:
            self._objectives.append((time.monotonic(), solution.objective, source))
            self.best = solution
            self.bound = next(iter(self.bounds()), None)

    def exchange(self, solution: Solution) -> None:
        """Replace the incumbent by a solution that is about as good.

        If the two objectives differ only by rounding, the objective stays as it was. The credit
        stays with the step that found the incumbent.
        """
        same = abs(solution.objective - self._objective) <= _ROUNDING * self.size
        self.best = replace(solution, objective=self._objective) if same else solution
        self._objectives = [(at, max(v, self._objective), by) for at, v, by in self._objectives]
        self.bound = next(iter(self.bounds()), None)

    def prove(self, bound: Bound) -> None:
        """Record a bound that holds at this ε."""
        if bound.value > -math.inf:
            self._bounds.append((time.monotonic(), bound))
            better = self.bound is None or bound.value > self.bound.value
            if better and not self._contradicts(bound):
                self.bound = bound

    def withdraw(self, source: str) -> None:
        """Forget every bound from a source that has turned out to be faulty."""
        self.withdrawn.add(source)
        self._bounds = [(at, bound) for at, bound in self._bounds if bound.source != source]
        self.bound = next(iter(self.bounds()), None)

    def bounds(self, contradicted: bool = False) -> list[Bound]:
        """Return the best bound from each source, with the best of all first.

        The bounds that the incumbent contradicts are left out. With `contradicted`, only those are
        returned.
        """
        chosen = (each for _, each in self._bounds if self._contradicts(each) == contradicted)
        best: dict[str, Bound] = {}
        for bound in chosen:
            if bound.value > best.setdefault(bound.source, bound).value:
                best[bound.source] = bound
        return sorted(best.values(), key=lambda bound: -bound.value)

    def share_of(self, sources: Collection[str]) -> "Incumbent":
        """Return what some sources achieved themselves, as an incumbent with its own history.

        It has their bounds, and the objectives by which they improved on all other sources. Other
        policies count as theirs only from the time at which their bound proves those optimal.
        """
        share, others = Incumbent(self.gap, self.resolution), math.inf
        for at, value, source in self._objectives:
            if source not in sources:
                others = value
            elif value < others - _TOLERANCE * self.size:
                share._objectives.append((at, value, source))
        true = [(at, bound) for at, bound in self._bounds if not self._contradicts(bound)]
        share._bounds = [(at, bound) for at, bound in true if bound.source in sources]
        for at, bound in share._bounds:
            gap = relative_gap(self.objective, bound.value, self.resolution)
            if gap is not None and gap <= self.gap:
                found = self._objectives[-1][0]
                share._objectives.append((max(at, found), self._objective, bound.source))
                break
        if self.best is not None and share._objectives:
            share.best = replace(self.best, objective=share._objectives[-1][1])
        share.bound = next(iter(share.bounds()), None)
        return share

    @property
    def found_by(self) -> str | None:
        """The first source that reached the best objective, within solvers' tolerances."""
        if self.best is None:
            return None
        enough = self._objectives[-1][1] + _TOLERANCE * self.size
        return next(source for _, value, source in self._objectives if value <= enough)

    @property
    def lower_bound(self) -> float | None:
        """The bound to report, which is finite and never above the objective, or `None`."""
        if self.bound is None or self.bound.value == math.inf:
            return None
        return min(self.bound.value, self._objective)

    @property
    def open_gap(self) -> float | None:
        """The relative gap between the objective and the lower bound."""
        return relative_gap(self.objective, self.lower_bound, self.resolution)

    @property
    def size(self) -> float:
        """The magnitude of the best objective, but at least 1 in the problem's own scale."""
        return max(abs(self._objective), self.resolution / RESOLUTION)

    @property
    def status(self) -> Status:
        """The status that the incumbent and the best bound prove so far."""
        if self.best is None:
            return "infeasible" if self.bound and self.bound.value == math.inf else "unknown"
        gap = self.open_gap
        return "optimal" if gap is not None and gap <= self.gap else "feasible"

    @property
    def settled(self) -> bool:
        """Whether the problem is proved optimal or infeasible."""
        return self.status in ("optimal", "infeasible")

    def cutoff(self) -> float:
        """Return the bound that would close the gap, with a hundredth to spare for rounding."""
        if self.best is None:
            return math.inf
        return self._objective - 0.99 * max(self.gap * abs(self._objective), self.resolution)

    def room(self) -> float:
        """Return how much worse an optimal incumbent could be, and still count as optimal."""
        assert self.bound is not None
        return max(self.bound.value - self.cutoff(), 0.0)

    def history(self, started: float, ended: float) -> Iterator[Milestone]:
        """Yield each improvement between two times, and the final figures, without false bounds."""
        objectives = [(at, value, -math.inf) for at, value, _ in self._objectives]
        bounds = [(at, math.inf, b.value) for at, b in self._bounds if not self._contradicts(b)]
        known = math.inf, -math.inf
        for at, objective, bound in sorted([*objectives, *bounds]):
            now = min(known[0], objective), max(known[1], min(bound, self._objective))
            if now != known and at <= ended:
                figures = (each if math.isfinite(each) else None for each in now)
                yield Milestone(at - started, *figures)
            known = now
        yield Milestone(ended - started, self.objective, self.lower_bound)

    @property
    def objective(self) -> float | None:
        """The objective of the best solution, or `None` if there is none."""
        return None if self.best is None else self.best.objective

    @property
    def _objective(self) -> float:
        return math.inf if self.best is None else self.best.objective

    def _contradicts(self, bound: Bound) -> bool:
        """Return whether the incumbent beats a bound by more than solvers' tolerances explain."""
        return bound.value > self._objective + _TOLERANCE * self.size
