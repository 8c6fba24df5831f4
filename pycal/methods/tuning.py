"""Which routes a problem is small enough for."""

from pycal.blocks.model import nonzeros
from pycal.engine.job import Job

MOST_PAIRS, MOST_NONZEROS = 5_000, 100_000
"""Above either, over all environments, descent is far quicker than Ipopt on the windy worlds."""


def is_large(job: Job) -> bool:
    """Whether solvers are a last resort."""
    pairs = int(job.problem.available.sum()) * len(job.problem.mdps)
    return pairs > MOST_PAIRS or nonzeros(job.problem) > MOST_NONZEROS


def lifted_size(job: Job) -> int:
    """Transitions × actions, over all environments: the measure of the lifted model's size."""
    return sum(mdp.transitions.nnz for mdp in job.problem.mdps.values()) * len(job.problem.actions)
