"""The search for better policies, which takes turns with the search for a better bound."""

import time

import numpy as np

from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.methods import tuning
from pycal.methods.heuristics import nlp
from pycal.methods.heuristics.integer_search import IntegerSearch
from pycal.methods.heuristics.policy_gradient import improve_by_policy_gradient
from pycal.solvers import Ipopt

_DECAY = 0.85  # After a step that finds nothing, the share of the time is multiplied by this.
_LEAST_SHARE = 0.03
_PROMISING = 0.02  # Ipopt goes on from policy gradient's result if it is this near the incumbent.


class Improvement:
    """Heuristics that get a share of a solve's time, which shrinks while they find nothing.

    An integer search is resumed, if there is one. Otherwise the heuristic is iterated local search:
    the incumbent is changed in some states, and policy gradient and Ipopt start from there.

    Args:
        job: The job, whose time so far counts as spent on the heuristics.
        integers: The integer search, if the model has one.
    """

    def __init__(self, job: Job, integers: IntegerSearch | None) -> None:
        self._job, self._integers = job, integers
        limits = tuning.CURRENT
        self._share = self._most = limits.integer_share if integers else limits.restart_share
        self._spent, self._rng = tuning.seconds_taken(job), np.random.default_rng(job.budget.seed)

    @property
    def exhausted(self) -> bool:
        """Whether there is nothing left to try."""
        return self._integers is not None and self._integers.exhausted

    def take_turn(self, ahead: float = 0) -> None:
        """Search until the heuristics have had their share of the time so far, and of more to come.

        Args:
            ahead: The seconds that a solver will then run for, without giving them a turn.
        """
        job, activity = self._job, self._job.watch.activity
        while not (job.done or self.exhausted):
            if self._spent >= self._share * (tuning.seconds_taken(job) + ahead):
                break
            started, cutoff = time.monotonic(), job.incumbent.cutoff()
            if self._integers is None:
                self._restart()
            else:
                self._integers.run(work=1.0)
            taken = time.monotonic() - started
            self._spent, ahead = self._spent + taken, max(ahead - taken, 0)
            paid = job.best is not None and job.best.objective < cutoff
            self._share = self._most if paid else max(_DECAY * self._share, _LEAST_SHARE)
        job.watch.activity = activity

    def _restart(self) -> None:
        """Run the local methods from a new start."""
        job, start = self._job, self._perturbed()
        if job.additions.keep_objective or job.linear_rows is not None:
            run = improve_by_policy_gradient(job, start)
            start = run.candidate
            if isinstance(start, Solution) and job.best is not None:  # Its policies are feasible.
                behind = start.objective - job.best.objective
                if behind > _PROMISING * job.incumbent.size or tuning.is_large(job):
                    return
        if not job.done and not job.program.integer.any():
            nlp.solve_exact(job, Ipopt({"max_iter": 300}), start)

    def _perturbed(self) -> Candidate:
        """The incumbent, in which some states take one random action in all environments."""
        job, rng, available = self._job, self._rng, self._job.problem.available
        start = job.best or nlp.offer_experts(job)
        actions = (rng.random(available.shape) * available).argmax(axis=1)
        drawn = 0.9 * np.eye(available.shape[1])[actions] + 0.1 * job.problem.first.uniform
        changed = rng.random((len(available), 1)) < rng.choice([0.2, 0.5, 1])
        policies = np.where(changed, drawn * available, start.filled())
        cross = np.where(changed, drawn * available, start.centre)
        return Candidate(*job.verifier.projected(policies, cross), start.values)
