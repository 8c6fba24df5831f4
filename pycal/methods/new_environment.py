"""`pycal.new_environment_policy`: what to deploy in an environment about which nothing is known."""

import numpy as np

from pycal.data import Problem, Result
from pycal.engine.job import Job
from pycal.engine.solve import solve
from pycal.errors import InputError
from pycal.mdp.dynamics import shares
from pycal.methods.bounds.relaxations import prove_trivial_bound

_UNSEEN = 0.1  # An expert that was never seen in a state counts as seen this often.


class MeanOfExperts:
    """Offers the mean of the experts as the one policy for all environments."""

    name = "mean of the experts"

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        policy = mean_policy(job.problem)
        job.offer(np.array([policy] * len(job.problem.mdps)), policy)


def new_environment_policy(problem: Problem) -> Result:
    """Make the policy to deploy in a new environment, whose dynamics and expert are unknown.

    It is the mean of the experts. In each state, an expert counts by its environment's weight and
    by the square root of its visits. Where the estimator also fitted one policy to all the logs,
    and the weights are equal, that makes up half. The cross policy at ε = 0 is more like a median,
    and can give 0 to an action that a whole environment takes, so it predicts new decisions worse.

    Args:
        problem: The problem whose experts are averaged.

    Returns:
        A result at ε = 0, whose `predict` serves rows of any environment. Its objective is what the
        policy scores in the known environments, which it does not try to minimise.

    Raises:
        InputError: If `problem` is not a `Problem`.

    Examples:
        >>> import pycal
        >>> fresh = pycal.new_environment_policy(pycal.instances.replacement())
        >>> fresh.epsilon, fresh.method
        (0.0, 'mean of the experts')
    """
    if not isinstance(problem, Problem):
        raise InputError("new_environment_policy needs a pycal.Problem")
    return solve(problem, MeanOfExperts(), epsilon=0)


def mean_policy(problem: Problem) -> np.ndarray:
    """Return the policy `[state, action]` that `new_environment_policy` describes."""
    counts, total = problem.observations.counts(), np.zeros(problem.available.shape)
    for name, mdp in problem.mdps.items():
        # A given expert has no logs, so its visits are those of its occupation measure.
        visits = counts.get(name, mdp.expert * (mdp.evidence is None)).sum(axis=1, keepdims=True)
        total += mdp.weight * np.sqrt(visits + _UNSEEN) * mdp.expert_policy
    mean, pooled = shares(total, problem.first.uniform), problem.estimates.pooled_policy
    return mean if pooled is None or len(set(problem.weights.values())) > 1 else (mean + pooled) / 2
