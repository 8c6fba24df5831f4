"""Policies in the states that the objective hardly weighs.

A state that is far from the start may be logged hundreds of times, and yet have a discounted
occupation of 10⁻⁹. Any policy there scores the same, so a solver returns an arbitrary one. But
someone will ask what to do in that state, and the experts' answer is known.
"""

import numpy as np

from pycal.data.dynamics import shares
from pycal.solving.job import Job

_ALLOWANCE = 1e-5  # how much worse the objective may get, relatively
_REACHES = (1e4, 1e3, 100, 10, 1, 0.01)  # the occupation to hand over, in allowances; most first


def follow_experts(job: Job) -> None:
    """Act as the experts do, within ε, in as many faint states as the objective does not notice."""
    best, stack, ledger = job.best, job.instance.stack, job.ledger
    if best is None or not job.problem.evidence:
        return
    experts = np.array([mdp.expert_policy for mdp in job.problem.mdps.values()])
    measures = stack.expert, stack.occupations(best.policies)
    visits = np.max(measures, axis=0).sum(axis=2)
    anywhere = np.maximum(visits, stack.occupations(best.centre).sum(axis=2)).max(axis=0)
    allowance = _ALLOWANCE * abs(best.objective) + ledger.resolution / 10
    if ledger.status == "optimal":
        allowance = min(allowance, ledger.room())
    ranked, tried = np.sort(visits, axis=None), None
    for reach in _REACHES:
        within = ranked.cumsum() <= reach * allowance / job.verifier.scale.objective
        if not within.any() or (tried is not None and job.budget.spent):
            return
        if (limit := ranked[within][-1]) == tried:
            continue
        faint = (visits <= limit) & experts.any(axis=2)
        mean = shares(np.tensordot(stack.weights, experts, 1), best.centre)
        centre = np.where((anywhere <= limit)[:, None], mean, best.centre)
        moved = job.verify(np.where(faint[..., None], experts, best.policies), centre, best.values)
        if moved is not None and moved.objective <= best.objective + allowance:
            ledger.exchange(moved)
            return
        tried = limit
