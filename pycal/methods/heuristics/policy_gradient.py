"""Policies from projected policy gradient, with an augmented Lagrangian for the constraints."""

from typing import NamedTuple

import numpy as np

from pycal.algorithms.policy_gradient import feasible_sets
from pycal.algorithms.policy_gradient.descent import PolicyGradient
from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.mdp.projection import Leeway, within
from pycal.methods.heuristics.rounding import Rules
from pycal.methods.subproblems import offer_or_repair
from pycal.solvers import Budget

TOLERANCE = 1e-4  # On the windy benchmarks, `PolicyGradient.run` then ends within 1% of Ipopt.
_OFFER_EVERY = 25  # Iterations between two offers. An offer costs about as much as one of them.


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
    job: Job, start: Candidate, tolerance: float = TOLERANCE, warm_start: bool = False
) -> GradientRun:
    """Run projected policy gradient from a start, and offer the policies that it finds.

    It honours what the model adds if that has the form of `job.linear_rows`. Otherwise it works on
    the plain problem. Set `warm_start` if the start is already near an optimum.
    """
    if job.done:
        return GradientRun(start)
    job.watch.activity = "projected policy gradient"
    stack, linear = job.instance.stack, job.linear_rows if job.additions else None
    # Some time is kept for the cross policy and a bound, and more for feasibility restoration.
    budget = job.budget.at_most((0.88 if linear is None else 0.6) * job.budget.seconds)
    if linear is not None:
        tolerance *= 5  # Multipliers settle slowly, and to little gain.
    with job.watch.solving():
        optimiser = PolicyGradient(stack, *_feasible_start(job, start), warm_start, linear)
        least, best_point = stack.weights @ optimiser.current.mismatches, optimiser.current.point
        for number, iterate in enumerate(optimiser.run(tolerance), 1):
            if (objective := stack.weights @ iterate.mismatches) < least:
                least, best_point = objective, iterate.point
            if number % _OFFER_EVERY == 0 and not job.additions:
                job.offer(_candidate(job, best_point))
            if budget.spent:
                break
    reason = budget.spent or "converged"
    multipliers = None if linear is None else optimiser.evaluation.multipliers
    found = (
        job.offer(_candidate(job, best_point)) if linear is None else _make_feasible(job, optimiser)
    )
    if found is None:  # The multipliers of constraints that cannot hold grow without limit.
        reason = budget.spent or "policy gradient did not meet the constraints"
        return GradientRun(_candidate(job, optimiser.current.point), reason=reason)
    return GradientRun(found, True, multipliers, reason)


def _feasible_start(job: Job, start: Candidate) -> tuple[feasible_sets.FeasibleSet, np.ndarray]:
    """The set of policies that centrality allows, and a point of it near the start."""
    available, epsilon = job.problem.available, job.epsilon
    if epsilon == 0:
        return feasible_sets.OnePolicy(0.0 * available, 1.0 * available), start.centre[None].copy()
    policies = within(start.filled(), start.centre, Leeway(epsilon, epsilon), available)
    point = np.vstack([policies, [start.centre]])
    return feasible_sets.FreeCrossPolicy(available, epsilon, len(policies)), point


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
    rules, available = Rules(job), job.problem.available
    if (obeying := rules.rounded(rules.point(job.instance.values(candidate)))) is None:
        return None
    fixed = feasible_sets.FixedCrossPolicy(rules.cross_policy(obeying), available, job.epsilon)
    policies = within(candidate.policies, fixed.cross_policy, fixed.leeway, available)
    optimiser.move_to(fixed, np.vstack([policies, [fixed.cross_policy]]))
    return offer_or_repair(job, restore(job.budget))
