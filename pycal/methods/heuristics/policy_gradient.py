"""Policies from projected policy gradient, with an augmented Lagrangian for the constraints."""

import time
from itertools import islice
from typing import NamedTuple

import numpy as np

from pycal.algorithms.policy_gradient import feasible_sets
from pycal.algorithms.policy_gradient.descent import Iterate, PolicyGradient
from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.engine.linear_form import plain_form
from pycal.mdp.projection import Leeway, project
from pycal.methods.heuristics.known_costs import is_multi_model, offer_best_responses
from pycal.methods.heuristics.rounding import Rules
from pycal.methods.subproblems import offer_or_repair
from pycal.solvers import Budget

# A tenth of this tolerance takes a third longer, and gains about 0.1% on the benchmarks.
TOLERANCE = 1e-3
_OFFER_EVERY = 25  # Iterations between two offers. An offer costs about as much as one of them.
# The cross policy and a bound take about as long as this many iterations. That much time is left
# for them, but at most this share of the time.
_STEPS_KEPT, _MOST_KEPT = 120, 0.4


class GradientRun(NamedTuple):
    """How a run of projected policy gradient ended.

    Attributes:
        candidate: Its last policies, which may break the model's constraints.
        accepted: Whether those policies were verified as feasible.
        multipliers: The multipliers of `job.linear_rows`, if the run had such constraints.
        reason: Why it stopped.
    """

    candidate: Candidate
    accepted: bool = False
    multipliers: np.ndarray | None = None
    reason: str | None = None


def improve_by_policy_gradient(
    job: Job,
    start: Candidate,
    tolerance: float = TOLERANCE,
    warm_start: bool = False,
    most_steps: int | None = None,
) -> GradientRun:
    """Run projected policy gradient from a start, and offer the policies that it finds.

    It honours what the model adds if that has the form of `job.linear_rows`. Otherwise it works on
    the plain problem. Set `warm_start` if the start is already near an optimum.
    """
    if job.done:
        return GradientRun(start)
    if job.problem.periods and is_multi_model(job) and job.best is not None:
        return GradientRun(job.best, True, np.ones(1), "converged")  # Descent left no slope.
    job.watch.activity = "projected policy gradient"
    stack, linear = job.instance.stack, job.linear_rows if job.additions else None
    # Some time is kept for the cross policy and a bound, and more for feasibility restoration.
    seconds = job.budget.seconds
    budget = job.budget.at_most((0.88 if linear is None else 0.6) * seconds)
    with job.watch.solving():
        form = linear or plain_form(job.instance)
        optimiser = PolicyGradient(stack, *_feasible_start(job, start), warm_start, form)
        least, best_point = score(job, optimiser.current), optimiser.current.point
        started = time.monotonic()
        for number, iterate in enumerate(islice(optimiser.run(tolerance), most_steps), 1):
            if (objective := score(job, iterate)) < least:
                least, best_point = objective, iterate.point
            if number % _OFFER_EVERY == 0 and not job.additions:
                job.offer(_candidate(job, best_point))
            job.watch.record(iterations=1)
            wanted = _STEPS_KEPT * (time.monotonic() - started) / number
            if job.budget.seconds < min(wanted, _MOST_KEPT * seconds):
                budget = budget.at_most(0)
            if budget.spent:
                break
    reason = budget.spent or "converged"
    plain_mismatch = linear is None and job.problem.matches_experts
    multipliers = None if plain_mismatch else optimiser.evaluation.multipliers
    found = _make_feasible(job, optimiser) if linear else job.offer(_candidate(job, best_point))
    if found is None:  # The multipliers of constraints that cannot hold grow without limit.
        reason = budget.spent or "policy gradient did not meet the constraints"
        return GradientRun(_candidate(job, optimiser.current.point), reason=reason)
    if job.instance.minimises_costs and not job.additions:
        offer_best_responses(job, found.centre)
    return GradientRun(found, True, multipliers, reason)


def score(job: Job, iterate: Iterate) -> float:
    """Return the problem's own objective at an iterate."""
    if job.problem.matches_experts:
        return float(job.instance.stack.weights @ iterate.mismatches)
    return job.instance.score(iterate.measures)


def _feasible_start(job: Job, start: Candidate) -> tuple[feasible_sets.FeasibleSet, np.ndarray]:
    """The set of policies that centrality allows, and a point of it near the start."""
    epsilon, widest = job.epsilon, job.verifier.widest
    policies, cross = widest.nearest(start.filled(), start.centre, Leeway(epsilon, epsilon))
    if epsilon == 0:
        return feasible_sets.OnePolicy(*widest.for_cross_policy(Leeway(0, 0))), cross[None]
    sizes = job.problem.available, epsilon, len(policies)
    point = np.vstack([policies, [cross]])
    return feasible_sets.FreeCrossPolicy(*sizes, job.verifier.bounds), point


def _candidate(job: Job, point: np.ndarray) -> Candidate:
    policies = np.broadcast_to(feasible_sets.policies_at(point), job.instance.stack.shape)
    return Candidate(policies, point[-1])


def _make_feasible(job: Job, optimiser: PolicyGradient) -> Solution | None:
    """Restore feasibility by raising the penalty parameters.

    If that fails, move the cross policy onto its own constraints, fix it there, and try again.
    """

    def restore(budget: Budget) -> Candidate:
        with job.watch.solving():
            optimiser.restore_feasibility(lambda: budget.spent)
        return _candidate(job, optimiser.current.point)

    job.watch.activity = "feasibility restoration"
    candidate = restore(job.budget.at_most(0.6 * job.budget.seconds))
    if (found := job.offer(candidate)) or job.budget.spent:
        return found
    rules = Rules(job)
    if (obeying := rules.rounded(rules.point(job.instance.values(candidate)))) is None:
        return None
    cross = rules.cross_policy(obeying)
    box = job.verifier.widest.around(cross, Leeway(job.epsilon, job.epsilon))
    point = np.vstack([project(candidate.policies, *box), [cross]])
    optimiser.move_to(feasible_sets.FixedCrossPolicy(cross, *box), point)
    return offer_or_repair(job, restore(job.budget))
