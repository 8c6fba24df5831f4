"""Policies for a model with integer variables, by large-neighbourhood search from several starts.

A candidate passes up to three stages. `Neighbourhoods` makes it, a `Screen` estimates its objective
on arrays, and if that is promising, a solver finds its best policies. The search descends from a
start by changing one integer at a time, and by combining the changes that look good. Later starts
are random, or change several integers of a local optimum, or mix two local optima. As in tabu
search, no descent enters a candidate at which an earlier one has been.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import islice

import numpy as np

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.mdp.dynamics import shares
from pycal.methods import subproblems, tuning
from pycal.methods.heuristics.neighbourhoods import Neighbourhoods
from pycal.methods.heuristics.rounding import Rules
from pycal.methods.heuristics.screening import Screen, Screening, columns_in, work_of
from pycal.solvers import Ipopt, Program, Solver
from pycal.standard_form.substitution import substitute

SOURCE = "large-neighbourhood search"

_MOST_WORK = 15  # The default limit on the work of one run.
_PATIENCE = 80  # By default a run also ends after this many descents without better policies.
# The search is exhausted once it has made no new candidate in so many attempts: the first number,
# and the second for each candidate that it knows.
_REPEATS, _REPEATS_EACH = 100, 5
_RELAX_AFTER = 3  # The work after which the continuous relaxation is solved.
_SOLVES = 3  # The most candidates that are solved after one batch was screened.
_LEAST_ERRORS = 5  # The screen is trusted once its error is known for this many candidates.
_WAITING = 200  # The most screened candidates that are kept between descents, to be solved later.
_ELITE = 4  # The number of local optima from which later starts are made.
_RESTARTS = 3  # The random starts of a local solver, for the integers of the best local optimum.


@dataclass(eq=False)
class _Trial:
    """A screened candidate. Candidates that leave the same program to be solved share one trial.

    Attributes:
        box: One of those candidates.
        estimate: What the screen found.
        value: The objective once the trial is solved, which is infinite if no point was found.
        restarts: How many more random starts the local solver may get.
    """

    box: np.ndarray
    estimate: Screening
    value: float | None = None
    restarts: int = 0

    @property
    def rank(self) -> tuple[float, float]:
        """Order the solved trials by their value, and the infeasible ones by their violation."""
        if self.value is None or self.value == math.inf:
            return math.inf, self.estimate.violation
        return float(f"{self.value:.7g}"), 0.0


class IntegerSearch:
    """A search over the values of the integer variables, which can be paused and resumed.

    It counts its work and takes its random choices from the job's seed, so what it finds does not
    depend on the speed of the machine, unless the time limit ends it.

    Args:
        job: The job that receives the policies.
        start: Policies to start from, where the search has no better guess.
        solver: The user's solver. If it takes nonlinear programs, it is used in place of Ipopt.

    Attributes:
        exhausted: Whether the search has stopped finding new candidates.
    """

    def __init__(self, job: Job, start: Candidate, solver: Solver | None = None) -> None:
        self._job, self._rules = job, Rules(job)
        self.exhausted = self._rules.box is None or job.program.contradiction
        if self.exhausted:
            return
        self._rng, self._screen = np.random.default_rng(job.budget.seed), Screen(job, self._rules)
        self._near = Neighbourhoods(self._rules, self._rng)
        takes_nlp = solver is not None and "nonlinear" in solver.kinds
        self._solver = solver if takes_nlp else Ipopt({"max_iter": 300})
        self._in_rules = columns_in(job.program, self._rules.rows)[self._screen.columns]
        self._in_rest = columns_in(job.program, ~self._rules.rows)[self._screen.columns]
        self._seen: set[bytes] = set()
        self._open: dict[bytes, _Trial] = {}  # The trials that a descent may still enter.
        self._elite: list[_Trial] = []
        self._errors: list[float] = []  # By how much each solved trial exceeded its score.
        self._penalty, self._solves, self._solving_work, self._stalled = 1.0, 0, 0.0, 0
        self._repeats = 0  # The attempts since the last that gave a new candidate.
        self._known: Candidate | None = None  # The last incumbent that the search knows of.
        self._steps = self._search(start)

    @property
    def work(self) -> float:
        """The work done so far."""
        return self._near.work + self._screen.work + self._solving_work

    def run(self, work: float | None = None) -> bool:
        """Go on with the search, and return whether it found better policies.

        Args:
            work: How much more work to do. Work is counted from the sizes of the steps, and one
                unit takes about a second on a typical core. By default the search runs until it
                stalls, or has done `_MOST_WORK`.
        """
        if self.exhausted:
            return False
        job, before, self._stalled = self._job, self._job.best, 0
        limit = self.work + (_MOST_WORK if work is None else work)
        while not (job.done or self.exhausted or self.work >= limit):
            if work is None and self._stalled >= _PATIENCE and job.best is not None:
                break
            job.watch.activity = SOURCE
            self.exhausted = not next(self._steps, False)
        return job.best is not before

    def _search(self, start: Candidate) -> Iterator[bool]:
        """Search, and yield wherever that may pause.

        The continuous relaxation is too slow to begin with, but its rounding can save a long
        descent where there are many integers. So it interrupts the descents once.
        """
        due = math.inf if tuning.is_large(self._job) else _RELAX_AFTER
        for step in self._descents(start):
            yield step
            if self.work >= due:
                due, best = math.inf, self._job.best
                for trial in self._screened(self._rounded_relaxation(best or start))[:1]:
                    self._solve(trial)
                    if self._job.best is not best:
                        yield from self._descend(trial)

    def _rounded_relaxation(self, start: Candidate) -> list[np.ndarray]:
        """Solve the exact model locally without integrality, and round that point."""
        job = self._job
        program = subproblems.starting_at(job, job.program, start).continuous()
        outcome = job.solve(program, self._solver)
        self._solving_work += work_of(program, outcome)
        point = outcome.point
        return [] if point is None else self._near.around(point[self._screen.columns], 0.3)

    def _descents(self, start: Candidate) -> Iterator[bool]:
        """Descend from one start after another, until no new candidates turn up."""
        starts, unsolved = self._starts(start), None
        while unsolved or self._repeats < _REPEATS + _REPEATS_EACH * len(self._seen):
            best = self._job.incumbent.objective
            if trials := self._screened(next(starts)):
                yield from self._descend(trials[0])
            ranked = sorted(self._open.items(), key=lambda item: self._score(item[1]))
            self._open = dict(ranked[:_WAITING])
            if unsolved := self._doubtful():
                self._solve(unsolved)
                if not self._elite or unsolved.rank < self._elite[-1].rank:
                    yield from self._descend(unsolved)
            if self._elite and self._elite[0].restarts:
                self._restart(self._elite[0])
            self._stalled = self._stalled + 1 if self._job.incumbent.objective == best else 0
            yield True

    def _doubtful(self) -> _Trial | None:
        """Return the best unsolved trial, unless it is further behind than the screen has erred."""
        trial = next((each for each in self._open.values() if each.value is None), None)
        if trial is None or not self._elite or len(self._errors) < _LEAST_ERRORS:
            return trial
        hope = self._score(trial) + min(self._errors) - np.ptp(self._errors)
        return trial if hope < self._elite[0].rank[0] else None

    def _starts(self, start: Candidate) -> Iterator[list[np.ndarray]]:
        """Yield the candidates from the best of which each descent starts."""
        job, rules, near = self._job, self._rules, self._near
        if (guess := self._screen.guess()) is None:
            guess = np.nan_to_num(rules.point(job.instance.values(start)))
        if held := near.completed(rules.point(job.instance.held), guess):
            yield held

        def elite() -> np.ndarray:
            return self._elite[self._rng.integers(len(self._elite))].box

        kinds = (
            lambda: near.around(guess, 0.7),
            lambda: near.shaken(self._elite[0].box),
            near.drawn,
            lambda: near.shaken(elite()),
            near.drawn,
            lambda: near.mixed(elite(), elite()),
        )
        while True:
            for number, kind in enumerate(kinds):
                if job.best is not None and job.best is not self._known:  # Another step found it.
                    self._known = best = job.best
                    for box in (boxes := near.completed(rules.point(best.values), guess)):
                        if (program := self._remaining(box)).nonconvex.any():
                            self._optimise(subproblems.starting_at(job, program, best))
                    yield boxes
                yield kind() if self._elite or number == 0 else near.drawn()

    def _descend(self, current: _Trial) -> Iterator[bool]:
        """Move to better neighbours, until each move has failed since the last that succeeded.

        A move that leaves the same program, such as that of a split between two equal leaves, is
        made too. It can open better moves, so it earns the descent one more round of them.
        """
        near, moves, left = self._near, self._near.shuffled_moves(), len(self._near.moves)
        spare = left
        self._enter(current)
        while left:
            yield True
            count = min(left, 2 * self._screen.batch)  # A binary variable has only one move.
            found = self._screened(boxes := near.moved(current.box, islice(moves, count)))
            promising = [each.box for each in found if self._score(each) < self._score(current)]
            found += self._screened(near.combined(current.box, promising))
            left -= count
            if (better := self._improved(current, found)) is not None:
                current, left = better, len(near.moves)
                self._enter(current)
            elif (sideways := self._equivalent(current.box, boxes)) is not None:
                current.box, left, spare = sideways, left + spare, 0
        by_rank = {each.rank: each for each in (current, *self._elite)}
        self._elite = [by_rank[rank] for rank in sorted(by_rank)[:_ELITE]]

    def _equivalent(self, box: np.ndarray, others: list[np.ndarray]) -> np.ndarray | None:
        """Return a different candidate that leaves the same program, if there is one."""
        key = self._key(box)
        return next((b for b in others if self._key(b) == key and (b != box).any()), None)

    def _enter(self, trial: _Trial) -> None:
        """Solve a trial at which a descent arrives, and make it tabu."""
        self._solve(trial)
        del self._open[self._key(trial.box)]

    def _improved(self, current: _Trial, neighbours: list[_Trial]) -> _Trial | None:
        """Solve the most promising neighbours, and return the first that is better, if any."""
        # A neighbour is promising if it would win with one of the most favourable recent errors.
        known = len(self._errors) >= _LEAST_ERRORS
        error = np.quantile(self._errors[-50:], 0.1) if known else -math.inf
        most = self._solves + _SOLVES
        for each in sorted(neighbours, key=self._score):
            if self._solves < most and self._score(each) + error < current.rank[0]:
                self._solve(each)
            if each.value is not None and each.rank < current.rank:
                return each
        return None

    def _score(self, trial: _Trial) -> float:
        """Return the screen's objective, with a penalty for violated constraints."""
        objective, violation = trial.estimate[:2]
        size = max(abs(objective), self._job.verifier.scale.objective)
        return objective + self._penalty * size * violation

    def _screened(self, boxes: list[np.ndarray]) -> list[_Trial]:
        """Screen the new candidates, and return the open trials among all, with the best first."""
        self._repeats += len(boxes) or 1
        by_key = {self._key(box): box for box in boxes}
        new = iter([key for key in by_key if key not in self._seen])
        while batch := list(islice(new, self._screen.batch)):
            self._seen.update(batch)
            self._repeats = 0
            estimates = zip(batch, self._screen.estimates([by_key[k] for k in batch]), strict=True)
            self._open |= {key: _Trial(by_key[key], found) for key, found in estimates if found}
        return sorted((self._open[key] for key in by_key if key in self._open), key=self._score)

    def _key(self, box: np.ndarray) -> bytes:
        """Identify what a candidate leaves to be solved. Two trees may give one cross policy."""
        program, settled = self._rules.program, self._rules.fixed_in(box)[self._in_rules].all()
        values = (box / program.units)[:, self._in_rest if settled else program.integer]
        return blake2b((values.round(9) + 0.0).tobytes(), digest_size=16).digest()

    def _solve(self, trial: _Trial) -> None:
        """Find the best policies of a trial, unless that was done, and learn the screen's error."""
        if trial.value is not None:
            return
        job, estimate, trial.value = self._job, trial.estimate, math.inf
        self._solves += 1
        if not estimate.is_exact:
            program = self._remaining(trial.box).starting_at(job.program.variables, estimate.point)
            trial.value = self._optimise(program)
            trial.restarts = _RESTARTS if program.nonconvex.any() else 0
        if not estimate.violation and estimate.objective < trial.value:
            trial.value = estimate.objective
            if self._beats_incumbent(trial.value):
                found = job.recover(job.program, estimate.point)
                self._offer(replace(found, policies=estimate.policies))
        if trial.value < math.inf:
            self._errors.append(trial.value - self._score(trial))
        if estimate.violation:  # The penalty grows if violations cannot be repaired, or it shrinks.
            factor = 1.5 if trial.value == math.inf else 0.8
            self._penalty = float(np.clip(factor * self._penalty, 0.01, 100))

    def _restart(self, trial: _Trial) -> None:
        """Solve a nonconvex trial again from a random policy, in search of a better optimum."""
        job, available = self._job, self._job.problem.available
        policy = shares(self._rng.exponential(size=available.shape) * available, 0.0)
        start = Candidate(np.broadcast_to(policy, job.instance.stack.shape), policy)
        value = self._optimise(subproblems.starting_at(job, self._remaining(trial.box), start))
        trial.value, trial.restarts = min(trial.rank[0], value), trial.restarts - 1

    def _remaining(self, box: np.ndarray) -> Program:
        """Return the program that is left of the exact model once a candidate is fixed."""
        job, rules = self._job, self._rules
        fixed, program = rules.fixed_in(box), job.program
        cross = rules.cross_policy(np.where(fixed, box[0], np.nan))
        if not np.isnan(cross).any():
            program = subproblems.with_cross_policy(job, cross)
        variables = [rules.program.variables[column] for column in np.flatnonzero(fixed)]
        return substitute(program, variables, box[0, fixed])

    def _optimise(self, program: Program) -> float:
        """Solve a remaining program, offer its point if that is the best, and return its value."""
        job, smooth = self._job, program.nonconvex.any() and not program.integer.any()
        budget = replace(job.budget, needs_proof=False)
        outcome = job.solve(program, self._solver if smooth else None, budget)
        self._solving_work += work_of(program, outcome)
        point, value = outcome.point, outcome.objective
        if point is None or (value is None and not outcome.stopped.converged):
            return math.inf
        # An optimum may miss a constraint's tolerance, and yet its policies may pass verification.
        if value is None or self._beats_incumbent(value):
            return self._offer(job.recover(program, point))
        return value

    def _beats_incumbent(self, value: float) -> bool:
        best = self._job.best
        return best is None or value < best.objective - 1e-7 * self._job.incumbent.size

    def _offer(self, candidate: Candidate) -> float:
        """Offer policies, and return their verified objective, or infinity if they are refused."""
        job = self._job
        solution = job.offer(candidate, source=SOURCE)
        self._known = job.best
        self._solving_work += 0.02 + 3e-6 * job.program.matrix.nnz
        return math.inf if solution is None else solution.objective
