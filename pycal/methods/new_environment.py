"""`pycal.new_environment_policy`: what to deploy in an environment about which nothing is known."""

import math

import numpy as np

from pycal.data import Problem, Result
from pycal.data.problem import require_problem
from pycal.engine.job import Job
from pycal.engine.solve import solve
from pycal.mdp.dynamics import shares
from pycal.methods.bounds.relaxations import prove_trivial_bound
from pycal.methods.first_order import FirstOrder

_UNSEEN = 0.1  # An expert that was never seen in a state counts as seen this often.


class MeanOfExperts:
    """Offers the mean of the experts as the one policy for all environments."""

    name = "mean of the experts"

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        problem, policy = job.problem, _mean_of_experts(job.problem)
        if problem.observations.dynamics or len(set(problem.weights.values())) > 1:
            seconds = job.budget.seconds / 2 if job.budget.seconds < math.inf else None
            best = solve(problem, FirstOrder(), epsilon=0, time_limit=seconds).cross_policy
            partner = None if best is None else best.to_numpy()
        else:
            partner = problem.estimates.pooled_policy
            partner = None if partner is None else problem.first.in_every_period(partner)
        policy = policy if partner is None else (policy + partner) / 2
        job.offer(np.array([policy] * len(job.problem.mdps)), policy)


def new_environment_policy(problem: Problem) -> Result:
    """Make the policy to deploy in a new environment, whose dynamics and expert are unknown.

    Under the mismatch, it starts from the mean of the experts. In each state, an expert counts by
    its environment's weight and by the square root of its visits. Where the dynamics are given or
    the weights differ, that is averaged with the cross policy at ε = 0. Otherwise it is averaged
    with the estimator's one policy for all the logs, if there is one. The cross policy alone is
    more like a median, and can give 0 to an action that a whole environment takes.

    Under any other objective, it is the one policy that `solve` finds for all known environments.

    Args:
        problem: The problem with the known environments.

    Returns:
        A result at ε = 0, whose `predict` serves rows of any environment. Its objective is what the
        policy scores in the known environments. A mismatch is not minimised.

    Raises:
        InputError: If `problem` is not a `Problem`.

    Examples:
        >>> import pycal
        >>> fresh = pycal.new_environment_policy(pycal.instances.replacement())
        >>> fresh.epsilon, fresh.method
        (0.0, 'mean of the experts')
    """
    require_problem("new_environment_policy", problem)
    return solve(problem, MeanOfExperts() if problem.matches_experts else "auto", epsilon=0)


def _mean_of_experts(problem: Problem) -> np.ndarray:
    counts, total = problem.observations.counts(), np.zeros(problem.available.shape)
    for name, mdp in problem.mdps.items():
        # A given expert has no logs, so its visits are those of its occupation measure.
        visits = mdp.expert * (mdp.evidence is None)
        visits = mdp.in_every_period(counts[name]) if name in counts else visits
        visits = visits.sum(axis=1, keepdims=True)
        total += mdp.weight * np.sqrt(visits + _UNSEEN) * mdp.expert_policy
    return shares(total, problem.first.uniform)
