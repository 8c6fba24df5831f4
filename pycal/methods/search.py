"""Running the branch-and-cut of `pycal.solvers.search` for a job."""

import math
from itertools import count

import numpy as np

from pycal.blocks.centrality import couplings
from pycal.methods.job import Job
from pycal.methods.steps import polish, solve_at_centre
from pycal.solvers import Highs
from pycal.solvers.search import Search

_TINY_ROWS, _TINY_NODES = 500, 25


def searchable(job: Job) -> bool:
    """Whether the built-in centrality is all that keeps the model from being linear or conic."""
    program, found = job.program, couplings(job.model)
    own = {id(each.block.component(name)) for each in found for name in ("upper", "lower")}
    rows = np.setdiff1d(np.flatnonzero(program.nonlinear), program.cones.row)
    built_in = found and all(coupling.radius is not None for coupling in found)
    ours = all(id(program.rows[row].parent_component()) in own for row in rows)
    return bool(built_in) and ours and not program.integer.any()


def branch_and_cut(job: Job, brief: bool = False) -> None:
    """Search a `searchable` model; if `brief`, only its root, or a few nodes of a tiny one."""
    search, activity, visits = _search_for(job), job.activity, count()
    available = job.problem.available

    def visit(point: np.ndarray) -> None:
        """A node's policies fit its centre, so try them now and then, and when they are exact."""
        cutoff, every = job.cutoff(), 50 if job.extended else 5
        if next(visits) % every and search.terms.errors(point)[0].sum() > 1e-4:
            return
        if not job.extended:
            layers = np.zeros((len(job.problem.mdps) + 1, *available.shape))
            layers[:, available] = point[1 : search.terms.boxed].reshape(len(layers), -1)
            job.offer(layers[:-1], layers[-1])
        else:
            search.program.load(point)
            solve_at_centre(job, job.workspace.read(search.program.model)[1])
        if job.best is not None and job.best.objective < cutoff:
            polish(job)
        job.activity = activity

    job.account(Highs(), search.program)
    few = _TINY_NODES if len(search.program.rows) <= _TINY_ROWS else 0
    with job.solving():
        search.tighten_root(job.cutoff(), effort=0.3 if brief else 2)
        search.run(job.cutoff, visit, few if brief else math.inf)


def _search_for(job: Job) -> Search:
    """A plain problem keeps its search from one ε to the next."""
    memory = job.workspace.memory
    if job.extended or "search" not in memory:
        model = job.transformed("pycal.lifted", lean=not job.extended)
        memory["search"] = Search(model, job.reporting_bounds())
    else:
        memory["search"].program.model.epsilon.set_value(job.epsilon)
        memory["search"].reopen(job.reporting_bounds())
    return memory["search"]
