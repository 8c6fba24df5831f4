"""The best solution and the best bound so far."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from pycal.data import Bound, Solution
from pycal.data.result import RESOLUTION, Milestone, Status, relative_gap

_ROUNDING = 1e-10  # two scores this close, relatively, are those of the same policies


class Incumbent:
    """Verified solutions and proved bounds come in; the status follows from the best of each.

    Args:
        gap: The relative gap within which a solution is optimal.
        resolution: The absolute gap within which it is, too.

    Attributes:
        best: The best solution, or `None`.
        bound: The best bound that `best` does not contradict, or `None`.
    """

    def __init__(self, gap: float, resolution: float) -> None:
        self.gap, self.resolution = gap, resolution
        self.best: Solution | None = None
        self.bound: Bound | None = None
        self._objectives: list[tuple[float, float]] = []  # each with the time at which it came
        self._bounds: list[tuple[float, Bound]] = []

    def keep(self, solution: Solution) -> None:
        """Make a verified solution the best one, if it is."""
        if solution.objective < self._objective:
            self._objectives.append((time.monotonic(), solution.objective))
            self.best = solution
            self.bound = next(iter(self.bounds()), None)

    def exchange(self, solution: Solution) -> None:
        """Put about as good a solution in the place of the best. Rounding changes no score."""
        same = abs(solution.objective - self._objective) <= _ROUNDING * self.size
        self.best = replace(solution, objective=self._objective) if same else solution
        self._objectives = [(at, max(value, self._objective)) for at, value in self._objectives]
        self.bound = next(iter(self.bounds()), None)

    def prove(self, bound: Bound) -> None:
        """Record a bound that holds at this ε."""
        if bound.value > -math.inf:
            self._bounds.append((time.monotonic(), bound))
            better = self.bound is None or bound.value > self.bound.value
            if better and not self._contradicts(bound):
                self.bound = bound

    def bounds(self, contradicted: bool = False) -> list[Bound]:
        """Each source's best valid bound, the best first; or the `contradicted` ones instead."""
        chosen = (each for _, each in self._bounds if self._contradicts(each) == contradicted)
        best: dict[str, Bound] = {}
        for bound in chosen:
            if bound.value > best.setdefault(bound.source, bound).value:
                best[bound.source] = bound
        return sorted(best.values(), key=lambda bound: -bound.value)

    @property
    def lower_bound(self) -> float | None:
        """The bound as it is reported: finite, and not above the objective by rounding."""
        if self.bound is None or self.bound.value == math.inf:
            return None
        return min(self.bound.value, self._objective)

    @property
    def open_gap(self) -> float | None:
        """The relative gap between the two."""
        return relative_gap(self.objective, self.lower_bound, self.resolution)

    @property
    def size(self) -> float:
        """That of the best objective, but at least 1 in the problem's own scale."""
        return max(abs(self._objective), self.resolution / RESOLUTION)

    @property
    def status(self) -> Status:
        """What is known so far."""
        if self.best is None:
            return "infeasible" if self.bound and self.bound.value == math.inf else "unknown"
        gap = self.open_gap
        return "optimal" if gap is not None and gap <= self.gap else "feasible"

    @property
    def settled(self) -> bool:
        """Whether nothing is left to find."""
        return self.status in ("optimal", "infeasible")

    def cutoff(self) -> float:
        """A bound of this much closes the gap, with a hundredth to spare for rounding."""
        if self.best is None:
            return math.inf
        return self._objective - 0.99 * max(self.gap * abs(self._objective), self.resolution)

    def room(self) -> float:
        """By how much an optimal objective could be worse, and still be optimal."""
        assert self.bound is not None
        return max(self.bound.value - self.cutoff(), 0.0)

    def history(self, started: float, ended: float) -> Iterator[Milestone]:
        """Each improvement between two times, and the final figures. False bounds are left out."""
        objectives = [(at, value, -math.inf) for at, value in self._objectives]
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
        """That of the best solution."""
        return None if self.best is None else self.best.objective

    @property
    def _objective(self) -> float:
        return math.inf if self.best is None else self.best.objective

    def _contradicts(self, bound: Bound) -> bool:
        """Whether the best solution beats a bound by more than solvers' tolerances explain."""
        return bound.value > self._objective + 1e-5 * self.size
