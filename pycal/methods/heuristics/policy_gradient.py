"""Policies from descent in policy space."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycal.algorithms.policy_gradient.descent import Descent, Iterate
from pycal.algorithms.policy_gradient.feasible_sets import AroundCentre, AtCentre, OnePolicy, Region
from pycal.data import Candidate, Solution
from pycal.engine.job import Job
from pycal.mdp.projection import Leeway, within
from pycal.methods.heuristics.nlp import solve_for_cross_policy
from pycal.methods.heuristics.rounding import Rules
from pycal.solvers import Budget

TOLERANCE = 1e-4  # of `Descent.run`; on the windy benchmarks it then ends within 1% of Ipopt
_WITH_ROWS = 5  # times the tolerance; multipliers settle slowly, and to little gain
_OFFER_EVERY = 25  # iterations; an offer costs about as much as one
_SHARE, _SHARE_WITH_ROWS = (
    0.88,
    0.6,
)  # of the time; the rest is for the centre, the rows and a bound


class Ended(NamedTuple):
    """How a descent ended.

    Attributes:
        policies: Its last ones, which the model may have refused.
        accepted: Whether it did not.
        prices: The multipliers of `job.linear_rows`, if descent went by those.
        reason: Why it stopped.
    """

    policies: Candidate
    accepted: bool = False
    prices: np.ndarray | None = None
    reason: str | None = None


def improve_by_policy_gradient(
    job: Job, start: Candidate, tolerance: float = TOLERANCE, near: bool = False
) -> Ended:
    """Descend on the model if it has `linear_rows`, and else on its problem alone."""
    if job.done:
        return Ended(start)
    job.watch.activity = "descent"
    available, rows = job.problem.available, job.linear_rows if job.additions else None
    policies = within(start.filled(), start.centre, Leeway(job.epsilon, job.epsilon), available)
    region: Region = AroundCentre(available, job.epsilon, len(policies))
    point = np.concatenate([policies, start.centre[None]])
    if job.epsilon == 0:
        region, point = OnePolicy(0.0 * available, 1.0 * available), point[-1:]
    budget = job.budget.at_most((_SHARE if rows is None else _SHARE_WITH_ROWS) * job.budget.seconds)
    with job.watch.solving():
        descent = Descent(job.instance.stack, region, point, near, rows)
        iterates = _until(budget, descent.run(tolerance * (1 if rows is None else _WITH_ROWS)))
        if rows is None:
            found = _offer_the_best(job, descent, iterates)
        deque(iterates, maxlen=0)
    prices, reason = descent.priced.prices, budget.spent or "converged"
    if rows is not None:
        found = _make_feasible(job, descent)
    last = found or _candidate(job, descent, descent.current.point)
    if found is None:  # the multipliers of rows that cannot hold grow without limit
        return Ended(last, reason=budget.spent or "descent did not meet the constraints")
    return Ended(last, True, None if rows is None else prices, reason)


def _until(budget: Budget, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
    for iterate in iterates:
        yield iterate
        if budget.spent:
            return


def _candidate(job: Job, descent: Descent, point: np.ndarray) -> Candidate:
    return Candidate(
        np.broadcast_to(descent.region.policies(point), job.instance.stack.shape), point[-1]
    )


def _offer_the_best(job: Job, descent: Descent, iterates: Iterator[Iterate]) -> Solution | None:
    weights = job.instance.stack.weights
    best = weights @ descent.current.mismatches, descent.current.point
    for number, iterate in enumerate(iterates, 1):
        best = min(best, (weights @ iterate.mismatches, iterate.point), key=lambda pair: pair[0])
        if number % _OFFER_EVERY == 0 and not job.additions:
            job.offer(_candidate(job, descent, best[1]))
    return job.offer(_candidate(job, descent, best[1]))


def _make_feasible(job: Job, descent: Descent) -> Solution | None:
    """Stiffen the rows. Failing that, move the centre onto its own rows and hold it there."""
    job.watch.activity = "meeting the constraints"
    budget = job.budget.at_most(0.6 * job.budget.seconds)
    with job.watch.solving():
        deque(_until(budget, descent.mend()), maxlen=0)
    candidate = _candidate(job, descent, descent.current.point)
    if (found := job.offer(candidate)) or job.budget.spent:
        return found
    rules, available = Rules(job), job.problem.available
    if (obeying := rules.rounded(rules.point(job.instance.values(candidate)))) is None:
        return None
    region = AtCentre(centre := rules.centre(obeying), available, job.epsilon)
    policies = within(candidate.policies, centre, region.leeway, available)
    descent.move_to(region, np.vstack([policies, [centre]]))
    with job.watch.solving():
        deque(_until(job.budget, descent.mend()), maxlen=0)
    candidate = _candidate(job, descent, descent.current.point)
    return job.offer(candidate) or solve_for_cross_policy(job, candidate)
