"""Policies for a model with integer variables, by diving, rounding and local search."""

from dataclasses import replace

import numpy as np

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.methods import subproblems, tuning
from pycal.methods.heuristics.rounding import Rules
from pycal.solvers import Ipopt, Solver
from pycal.standard_form.substitution import substitute

_DIVES = 3  # The number of relaxed solves, each with more of the integers fixed.
_INTEGRAL = 0.05  # A relaxed value this close to its rounding counts as decided.


class IntegerSearch:
    """A search over the values of the integer variables.

    Each trial gives the integers values that obey the user's `Rules`, and solves for the other
    variables. Where the integers fix the cross policy, a trial is one LP for each environment.
    """

    def __init__(self, job: Job, start: Candidate, solver: Solver | None = None) -> None:
        self._job, self._start, self.rules = job, start, Rules(job)
        self._solver = solver if solver and "nonlinear" in solver.kinds else Ipopt()
        self.exhausted = False
        self._tried: set[bytes] = set()
        self._first_trial: np.ndarray | None = None
        # A nonlinear trial costs about ten times as much as a linear one.
        cost = job.program.size["nonzeros"] * (1 if self.rules.fix_cross_policy else 10)
        self._max_trials = _DIVES + tuning.CURRENT.diving_work // cost

    def run(self, work: float | None = None) -> bool:
        """Go on with the search, and return whether it found better policies."""
        job, before = self._job, self._job.best
        if self.exhausted:
            return False
        job.watch.activity = "searching the integers"
        held = self.rules.point(job.instance.held)
        if not np.isnan(held).all():
            self._try(self.rules.rounded(held))
        self._dive(self._solver)
        while self._flip():
            pass
        if job.best is not None and not job.done:
            subproblems.solve_for_cross_policy(job, job.best)
        self.exhausted = True
        return job.best is not before

    def _dive(self, solver: Solver) -> None:
        """Round the relaxation, fix the half of the integers that moved least, and solve again."""
        job, rules = self._job, self.rules
        program = subproblems.starting_at(job, job.program, self._start)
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
            if moved.max() <= _INTEGRAL:
                return
            fixed = moved <= np.median(moved[moved > _INTEGRAL]) - 1e-9
            variables = [rules.program.variables[column] for column in free[fixed]]
            program = substitute(program, variables, rounded[free[fixed]])
            program, free = program.starting_at(job.instance.variables, values), free[~fixed]

    def _flip(self) -> bool:
        """Move each integer by one, keep whatever is better, and return whether anything was."""
        job, rules, before = self._job, self.rules, self._job.incumbent.objective
        for column in np.flatnonzero(rules.program.integer).tolist():
            for step in (1, -1):
                point = self._first_trial if job.best is None else rules.point(job.best.values)
                if point is None or job.done or len(self._tried) >= self._max_trials:
                    return False
                self._try(rules.flipped(point, column, step))
        return job.incumbent.objective != before

    def _try(self, point: np.ndarray | None) -> None:
        """Fix the integers at their values in a point, unless those were tried, and solve."""
        job, rules = self._job, self.rules
        if point is None or (key := (point[rules.program.integer] + 0.0).tobytes()) in self._tried:
            return
        self._tried.add(key)
        self._first_trial = point if self._first_trial is None else self._first_trial
        program = job.program
        if rules.fix_cross_policy:
            program = subproblems.with_cross_policy(job, rules.cross_policy(point))
        program = substitute(program, rules.integers, point[rules.program.integer])
        if program.nonlinear.any():
            program = subproblems.starting_at(job, program, job.best or self._start)
        solver = Ipopt({"max_iter": 300}) if program.nonconvex.any() else None
        budget = replace(job.budget, needs_proof=False)
        to_beat = np.inf if job.best is None else job.best.objective - 1e-7 * job.incumbent.size
        subproblems.solve_and_offer(job, program, solver, budget, below=to_beat)
