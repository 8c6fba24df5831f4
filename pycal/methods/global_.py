"""Spatial branch-and-bound."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.blocks.metadata import find_metadata
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, one_of
from pycal.methods.auto import MOST_LIFTED, find_policies
from pycal.methods.bounds import branch_and_cut, lagrangian, relaxations
from pycal.methods.heuristics import nlp, tie_breaking
from pycal.methods.heuristics.rounding import Rules
from pycal.methods.tuning import is_large, lifted_size
from pycal.solvers import Highs, Program, Scip, Solver
from pycal.solvers.certify.checking import is_well_scaled
from pycal.standard_form.scaling import Units
from pycal.transformations.lifted import Lifting, restore_products

# With at most so many variables, SCIP first gets the plain model for at most so many seconds.
# There it pays to branch on the cross policy alone, as SCIP does.
_TINY, _SECONDS_IF_TINY = 200, 10
_SECONDS_FOR_MCCORMICK = 120
_WITHIN_REACH = 10 * MOST_LIFTED  # beyond it not even the root LP would end


@METHODS.register
@dataclass(frozen=True)
class Global:
    """Branch-and-bound from `auto`'s policies, until the gap is closed or the time is up.

    With no solver named, pycal's own branch-and-cut searches the lifted model. SCIP takes over for
    a model with nonlinear rows or another centrality. A well-scaled model also goes to SCIP if it
    has integer variables, or for a few seconds first if it is tiny. With a cross policy of zeros
    and ones the problem is a MILP, which HiGHS or any named MILP solver takes.

    Attributes:
        formulation: `"lifted"`, or `"paper"` for the plain bilinear model (21), which SCIP solves.
    """

    formulation: str = "lifted"

    name = "global"

    def __post_init__(self) -> None:
        one_of("formulation", self.formulation, ("lifted", "paper"))

    def run(self, job: Job) -> str | None:
        solver, lifted = job.solver, self.formulation == "lifted"
        takes_milp = lifted and solver is not None and "integer" in solver.kinds
        if solver and not solver.is_global and not (takes_milp and _is_milp(job)):
            solver.check(job.program)
            raise InputError(f"{solver.name} finds local optima only; scip can search globally")
        ended, _ = find_policies(job, None)
        centred = tie_breaking.choose_cross_policy(job)
        own = solver is None and lifted
        if own and (lifted_size(job) > MOST_LIFTED or is_large(job)):
            start = job.best or ended.policies
            lagrangian.bound_by_ascent(job, start, ended.prices, tolerance=job.budget.gap / 10)
        if own and job.best is not None and lifted_size(job) > _WITHIN_REACH:
            return "too large for a search"
        if lifted:
            reason = _search_milp(job) if _is_milp(job) else _search_lifted(job)
        else:
            reason = _hand_over(job, job.program, solver or Scip())
        tie_breaking.choose_cross_policy(job, unless=centred)
        return reason


def _is_milp(job: Job) -> bool:
    """With a cross policy of zeros and ones, the McCormick rows are exact."""
    integer = job.program.integer.any() and not job.program.contradiction
    return bool(integer) and branch_and_cut.search_is_exact(job) and Rules(job).make_centre_whole


def _search_milp(job: Job) -> str | None:
    """The McCormick MILP is the quicker to finish, and the lifted one the stronger if none does."""
    if not job.done:
        branch_and_cut.branch_and_cut(job, brief=True)
    solver, seconds = job.solver or Highs(), min(job.budget.seconds / 2, _SECONDS_FOR_MCCORMICK)
    relaxations.bound_by_milp(job, solver, seconds=seconds)
    reason = relaxations.bound_by_milp(job, solver, lifted=True)
    return _search_lifted(job) if job.solver is None else reason


def _search_lifted(job: Job) -> str | None:
    if job.done:
        return None
    trusted = is_well_scaled(Units.of(job.program).program(job.program))
    own = job.solver is None and branch_and_cut.search_is_exact(job)
    own &= not (trusted and job.program.integer.any())
    tiny = trusted and len(job.program.variables) <= _TINY
    if tiny or not own:
        branch_and_cut.branch_and_cut(job, brief=True)
    if tiny and job.solver is None:
        seconds = min(job.budget.seconds / 2, _SECONDS_IF_TINY)
        _hand_over(job, job.program, Scip(), seconds)
    if job.done:
        return None
    if own:
        branch_and_cut.branch_and_cut(job)
        return "numerical limit"
    model = job.transformed("pycal.lifted")
    for lifting in find_metadata(model, Lifting):
        restore_products(lifting)
    return _hand_over(job, job.compile(model), job.solver or Scip())


def _hand_over(job: Job, program: Program, solver: Solver, seconds: float = np.inf) -> str | None:
    """Let a global solver search an exact program."""
    if job.done:
        return None
    job.watch.activity = "branch-and-bound"

    def on_point(point: np.ndarray) -> None:
        job.offer(job.recover(program, point))

    budget = replace(job.proving(solver.name), cutoff=job.incumbent.cutoff(), on_point=on_point)
    program = nlp.starting_at(job, program, job.best)
    outcome = job.solve(program, solver, budget.at_most(seconds))
    job.prove_from(outcome, solver.name)
    if outcome.point is not None:
        candidate = job.recover(program, outcome.point)
        job.offer(candidate)
        if not job.done:
            nlp.solve_for_cross_policy(job, candidate)
    return outcome.reason
