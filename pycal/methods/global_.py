"""Global optimisation by spatial branch-and-bound."""

from dataclasses import dataclass, replace

import numpy as np

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, one_of
from pycal.methods import auto, tuning
from pycal.methods.bounds import branch_and_cut, lagrangian, relaxations
from pycal.methods.heuristics import nlp, rounding, tie_breaking
from pycal.methods.subproblems import solve_and_offer, solve_for_cross_policy, starting_at
from pycal.solvers import Highs, Program, Scip, Solver
from pycal.solvers.certify.checking import is_well_scaled
from pycal.standard_form.scaling import Units
from pycal.transformations.lifted import Lifting, restore_products


@METHODS.register
@dataclass(frozen=True)
class Global:
    """The method `"global"`: spatial branch-and-bound, until the gap is closed or the time is up.

    It starts from the policies of `auto`. With no solver named, pycal's own branch-and-cut searches
    the lifted model. SCIP takes over for a model with nonlinear constraints or another centrality.
    A well-scaled model also goes to SCIP if it has integer variables, or for a few seconds first if
    it is tiny. With a cross policy of zeros and ones the problem is a MILP, which HiGHS or any
    named MILP solver takes.

    Attributes:
        formulation: `"lifted"`, or `"paper"` for the plain bilinear model (21), which SCIP solves.

    Raises:
        InputError: If the formulation is neither of these.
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
        gradient_run, _ = auto.find_policies(job, None)
        tie_broken = tie_breaking.choose_cross_policy(job)
        if solver is None and lifted:
            if tuning.lifted_size(job) > tuning.CURRENT.max_lifted_size or tuning.is_large(job):
                lagrangian.bound_by_pdhg(job, gradient_run, tolerance=job.budget.gap / 10)
            if job.best is not None and tuning.lifted_size(job) > tuning.CURRENT.max_search_size:
                return "too large for a search"
        if lifted:
            reason = _search_milp(job) if _is_milp(job) else _search_lifted(job)
        else:
            reason = _run_solver(job, job.program, solver or Scip())
        nlp.start_again(job)
        tie_breaking.choose_cross_policy(job, unless=tie_broken)
        return reason


def _is_milp(job: Job) -> bool:
    """Whether the cross policy is binary, which makes the McCormick constraints exact."""
    integer = bool(job.program.integer.any()) and not job.program.contradiction
    return integer and branch_and_cut.search_is_exact(job) and rounding.Rules(job).are_binary


def _search_milp(job: Job) -> str | None:
    """Solve the McCormick MILP, which finishes sooner, and then the stronger lifted MILP."""
    if not job.done:
        branch_and_cut.branch_and_cut(job, brief=True)
    solver = job.solver or Highs()
    seconds = min(job.budget.seconds / 2, tuning.CURRENT.mccormick_seconds)
    relaxations.bound_by_milp(job, solver, seconds=seconds)
    reason = relaxations.bound_by_milp(job, solver, lifted=True)
    return _search_lifted(job) if job.solver is None else reason


def _search_lifted(job: Job) -> str | None:
    """Search the lifted model, with pycal's branch-and-cut where that suits and else a solver."""
    if job.done:
        return None
    well_scaled = is_well_scaled(Units.of(job.program).program(job.program))
    own_search = job.solver is None and branch_and_cut.search_is_exact(job)
    own_search &= not (well_scaled and job.program.integer.any())
    tiny = well_scaled and len(job.program.variables) <= tuning.CURRENT.tiny_variables
    if tiny or not own_search:
        branch_and_cut.branch_and_cut(job, brief=True)
    if tiny and job.solver is None:
        seconds = min(job.budget.seconds / 2, tuning.CURRENT.tiny_seconds)
        _run_solver(job, job.program, Scip(), seconds)
    if job.done:
        return None
    if own_search:
        branch_and_cut.branch_and_cut(job)
        return "numerical limit"
    model = job.transformed("pycal.lifted")
    for lifting in Lifting.all_in(model):
        restore_products(lifting)
    return _run_solver(job, job.compile(model), job.solver or Scip())


def _run_solver(job: Job, program: Program, solver: Solver, seconds: float = np.inf) -> str | None:
    """Let a global solver search an exact program, and return why it stopped."""
    if job.done:
        return None
    job.watch.activity = "branch-and-bound"

    def on_point(point: np.ndarray) -> None:
        job.offer(job.recover(program, point))

    budget = replace(job.proving(solver.name), cutoff=job.incumbent.cutoff(), on_point=on_point)
    program, budget = starting_at(job, program, job.best), budget.at_most(seconds)
    return solve_and_offer(job, program, solver, budget, solver.name, _offer_and_improve).reason


def _offer_and_improve(job: Job, candidate: Candidate) -> None:
    """Offer the solver's last policies, and then the best policies for their cross policy."""
    job.offer(candidate)
    if not job.done:
        solve_for_cross_policy(job, candidate)
