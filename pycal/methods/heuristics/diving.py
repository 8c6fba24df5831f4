"""Policies for a model with integer variables: dive, round and flip."""

from dataclasses import replace

import numpy as np

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.methods.heuristics.nlp import (
    offer_or_repair,
    solve_for_cross_policy,
    starting_at,
    with_cross_policy,
)
from pycal.methods.heuristics.rounding import Rules
from pycal.solvers import Ipopt, Program, Solver
from pycal.standard_form.substitution import substitute

_DIVES = 3  # relaxed solves, each with more of the integers fixed
_UNDECIDED = 0.05  # a relaxed value so far from its rounding is left free, if there are few
# Trials × nonzeros, which is about 20 s of LPs. A nonlinear trial costs ten times as much.
_WORK, _NONLINEAR = 10**7, 10


class IntegerSearch:
    """Each trial gives the integers values that obey the user's `Rules`, and solves for the rest.

    Where the integers settle the cross policy, a trial is the LPs at that centre.
    """

    def __init__(self, job: Job, start: Candidate) -> None:
        self._job, self._start, self.rules = job, start, Rules(job)
        self._tried: set[bytes] = set()
        self._latest: np.ndarray | None = None
        cost = job.program.size["nonzeros"] * (1 if self.rules.settle_centre else _NONLINEAR)
        self._most_trials = _DIVES + _WORK // cost

    def run(self, solver: Solver) -> None:
        """The user's own values come first. `solver` takes the continuous relaxation."""
        job = self._job
        job.watch.activity = "searching the integers"
        held = self.rules.point(job.instance.held)
        if not np.isnan(held).all():
            self._try(self.rules.rounded(held))
        self._dive(solver)
        while self._flip():
            pass
        if job.best is not None and not job.done:
            solve_for_cross_policy(job, job.best)

    def _dive(self, solver: Solver) -> None:
        """Round the relaxation, fix the half of the integers that moved least, and solve again."""
        job, rules = self._job, self.rules
        program = starting_at(job, job.program, self._start)
        program = replace(program, integer=np.zeros_like(program.integer))
        values, free = job.instance.values(self._start), np.flatnonzero(rules.program.integer)
        for _ in range(_DIVES):
            outcome = job.solve(program, solver)
            if outcome.point is not None:
                values = program.read(outcome.point, job.instance.variables)
                self._start = job.recover(program, outcome.point)
            target = rules.point(values)
            self._try(rounded := rules.rounded(target))
            if rounded is None or outcome.objective is None or job.done:
                return
            moved = np.abs(rounded - target)[free]
            if moved.max() <= _UNDECIDED:
                return
            fixed = moved <= np.median(moved[moved > _UNDECIDED]) - 1e-9
            variables = [rules.program.variables[column] for column in free[fixed]]
            program = substitute(program, variables, rounded[free[fixed]])
            program, free = program.starting_at(job.instance.variables, values), free[~fixed]

    def _flip(self) -> bool:
        """Move each integer by one, and keep whatever is better. It says whether anything was."""
        job, rules, before = self._job, self.rules, self._job.incumbent.objective
        for column in np.flatnonzero(rules.program.integer).tolist():
            for step in (1, -1):
                point = self._latest if job.best is None else rules.point(job.best.values)
                if point is None or job.done or len(self._tried) >= self._most_trials:
                    return False
                self._try(rules.flipped(point, column, step))
        return job.incumbent.objective != before

    def _try(self, point: np.ndarray | None) -> None:
        job, rules = self._job, self.rules
        if point is None or (key := (point[rules.program.integer] + 0.0).tobytes()) in self._tried:
            return
        self._tried.add(key)
        self._latest = point if self._latest is None else self._latest
        program = (
            with_cross_policy(job, rules.centre(point)) if rules.settle_centre else job.program
        )
        program = substitute(program, rules.integers, point[rules.program.integer])
        if program.nonlinear.any():
            program = starting_at(job, program, job.best or self._start)
        self._offer(program)

    def _offer(self, program: Program) -> None:
        job = self._job
        solver = Ipopt({"max_iter": 300}) if program.nonconvex.any() else None
        outcome = job.solve(program, solver, replace(job.budget, needs_proof=False))
        if outcome.point is None or outcome.objective is None:
            return
        if job.best is None or outcome.objective < job.best.objective - 1e-7 * job.incumbent.size:
            offer_or_repair(job, job.recover(program, outcome.point))
