"""A local optimum of the exact model."""

from dataclasses import dataclass

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.methods.bounds import relaxations
from pycal.methods.heuristics import nlp, tie_breaking


@METHODS.register
@dataclass(frozen=True)
class Local:
    """The method `"local"`, which runs a local NLP solver on the exact model.

    It looks for no bound, except that it tries to prove infeasibility if it finds no policies. It
    has no settings, and its default solver is Ipopt, an interior-point method.
    """

    name = "local"

    def run(self, job: Job) -> str | None:
        outcome = nlp.solve_locally(job, job.solver, nlp.offer_starts(job))
        nlp.start_again(job, job.solver)
        if job.best is None and not job.done:
            relaxations.bound_by_mccormick(job)
        tie_breaking.choose_cross_policy(job)
        return outcome.reason
