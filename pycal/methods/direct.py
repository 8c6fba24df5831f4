"""One solver on the exact model, with no help from pycal."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.solvers import Scip, StopReason

# The check of a bound takes the solver's tolerance off it. Near an optimum of 0, that alone would
# leave the gap open, so this method's resolution is so many times the usual one.
_WIDER = 3


@METHODS.register
@dataclass(frozen=True)
class Direct:
    """The method `"direct"`, which gives the model as it stands to one solver, from a cold start.

    It is the baseline for comparing solvers. The model is scaled but not reformulated, the values
    that its variables hold are ignored, and no heuristic or bound of pycal runs. The solver's
    feasible points are verified and its bound is checked, as in every method. If the solver fails,
    `result.stopped` says how. It has no settings, and its default solver is SCIP.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.random_sparse(states=2, actions=2, environments=2)
        >>> result = pycal.solve(problem, "direct", "scip", epsilon=0.2)
        >>> result.status, result.found_by, result.bound_source
        ('optimal', 'scip', 'scip')
    """

    name = "direct"
    unaided = True  # pycal does not look for a contradiction in the model before it runs.

    def run(self, job: Job) -> str | None:
        solver = job.solver or Scip()
        if job.program.contradiction:  # Such a program cannot be stated to a solver.
            job.prove(np.inf, "the model's own bounds and constants")
            return None
        job.watch.activity = solver.name
        job.incumbent.resolution *= _WIDER
        program = replace(job.program, start=np.full(len(job.program.variables), np.nan))

        def offer(point: np.ndarray) -> None:
            job.offer(job.recover(program, point))

        budget = replace(job.proving(solver.name), on_point=offer, unaided=True)
        outcome = job.solve(program, solver, budget)
        job.prove_from(outcome, solver.name)
        # Projection would make policies of any point, but those would not be the solver's work.
        feasible = outcome.objective is not None or outcome.stopped.converged
        if outcome.point is not None and feasible:
            offer(outcome.point)
        if feasible and job.best is None:
            return "the solver's point failed verification"
        if outcome.stopped is StopReason.OPTIMAL and not job.incumbent.settled:
            return "optimal, unproved"
        return outcome.reason
