"""The inner approximation of Aravind et al."""

from dataclasses import dataclass

from pycal.blocks.algebra import read_pairs
from pycal.data.dynamics import UNVISITED, shares
from pycal.methods.base import METHODS
from pycal.methods.job import Job
from pycal.solvers import Highs, compile_model


@METHODS.register
@dataclass(frozen=True)
class Inner:
    """The LP (26). It gives no bound, and is infeasible unless the environments are much alike."""

    name = "inner"

    def run(self, job: Job) -> None:
        job.activity = "inner approximation"
        model, mdp = job.transformed("pycal.inner"), job.problem.first
        outcome = job.run(compile_model(model), job.solver or Highs())
        job.note(outcome)
        if outcome.stopped == "infeasible":
            job.stopped = "the inner approximation is infeasible"
        if outcome.objective is not None:
            measures, _ = job.workspace.read(model)
            centre = shares(
                read_pairs(model.inner.occupation.values(), mdp).clip(0), mdp.uniform, UNVISITED
            )
            values = [each.value for each in model.pycal_variables]
            job.offer(shares(measures, centre, UNVISITED), centre, values)
