"""The choice of bounds, by what each is expected to cost and to give. `auto` and `global` use it.

    the bound             what it gives                           what it costs
    aggregated            a bound at any size                     as long as the policies took
    multi-model           the tight McCormick bound, at ε = 0     a second, with no Pyomo model
    tight McCormick LP    with known costs, nearly the next       a quarter of the next
    lifted LP             the strongest bound on the mismatch     seconds, up to `max_lifted_size`
    MILP or MINLP         the effect of what the LPs leave out    the seconds that it is given
    search                a proof of optimality                   any time at all

The cheaper bounds come first, so a time limit cuts off the ones that cost the most.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from pycal.blocks.model import nonzeros
from pycal.engine.job import Job
from pycal.methods import tuning
from pycal.methods.bounds import branch_and_cut, lagrangian, multi_model, relaxations
from pycal.methods.heuristics.improvement import Improvement
from pycal.methods.heuristics.known_costs import is_multi_model
from pycal.methods.heuristics.policy_gradient import GradientRun
from pycal.methods.heuristics.rounding import Rules
from pycal.solvers import Highs, Program, Scip, Solver, StopReason
from pycal.solvers.certify.checking import is_well_scaled
from pycal.standard_form.scaling import Units
from pycal.transformations.lifted import Lifting, restore_products

_NAMES = {True: "lifted", False: "McCormick"}


def is_milp(job: Job) -> bool:
    """Whether the cross policy is binary, which makes the McCormick constraints exact."""
    integer = bool(job.additions.integers) and job.program.integer.any()
    return bool(integer and branch_and_cut.search_is_exact(job) and Rules(job).are_binary)


def has_multi_model_search(job: Job, brief: bool) -> bool:
    """Whether the search for multi-model MDPs takes the place of all solvers."""
    return job.solver is None and multi_model.applies(job, brief)


@dataclass
class Bounds:
    """The bounds of one solve. Each method proves those of its kind that are worth their cost.

    Attributes:
        job: The job that receives the bounds.
        run: How policy gradient ended. The aggregated bound starts from there.
    """

    job: Job
    run: GradientRun

    def before_solvers(self) -> None:
        """Prove the aggregated bound now, if the solvers might use up all the time."""
        if tuning.is_short_of_time(self.job):
            self._aggregated()

    def by_lp(self) -> None:
        """Prove the bound of the strongest LP that is cheap."""
        job = self.job
        if has_multi_model_search(job, brief=True):
            multi_model.search(job, brief=True)
        elif self.run.accepted and tuning.is_slow_to_refine(job):
            self._aggregated()
        elif self._lifted_is_cheap:
            branch_and_cut.branch_and_cut(job, brief=True)
        else:
            self._aggregated()
            if self._mccormick_is_cheap and not job.done:
                relaxations.bound_by_mccormick(job)

    def by_solver(self) -> None:
        """Give a solver some seconds on a relaxation that keeps what the LPs left out.

        That is the model's integer variables, and the constraints and objective that stay
        nonlinear when the products are replaced.
        """
        job, additions = self.job, self.job.additions
        nonlinear = bool(additions.nonlinear_rows) or additions.objective == "nonlinear"
        if job.done or not (additions.integers or nonlinear) or tuning.is_large(job):
            return
        lifted = self._lifted_is_cheap and not self._is_milp  # An exact MILP ends sooner if small.
        program, name = relaxations.whole_relaxation(job, lifted), _NAMES[lifted]
        seconds = min(job.budget.seconds / 2, tuning.CURRENT.milp_seconds)
        if program.nonconvex.any() and _is_well_scaled(program):  # Otherwise SCIP proves nothing.
            solver = Scip({"limits/totalnodes": tuning.CURRENT.relaxation_nodes})
            relaxations.bound_by_solver(job, program, solver, f"{name} MINLP", seconds)
        elif program.integer.any() and not program.nonlinear[0]:
            program = program.with_rows(~program.nonconvex)
            relaxations.bound_by_solver(job, program, self._milp_solver, f"{name} MILP", seconds)

    def before_search(self) -> None:
        """Prove the bounds that come much sooner than a search would prove as much."""
        job = self.job
        if has_multi_model_search(job, brief=False):
            multi_model.search(job, brief=False)
        if job.solver is None and (tuning.is_large(job) or not self._lifted_is_cheap):
            lagrangian.bound_by_pdhg(job, self.run, tolerance=job.budget.gap / 10)
        if job.done or self.too_large:
            return
        if self._is_tiny or not self._suits_own_search or self._is_milp:
            branch_and_cut.branch_and_cut(job, brief=True)

    @property
    def too_large(self) -> bool:
        """Whether not even the root LP of pycal's search would finish, and there are policies."""
        job, limit = self.job, tuning.CURRENT.max_search_size
        fits = tuning.lifted_size(job) <= limit or self._searches_mccormick
        return not fits and job.best is not None and job.solver is None

    def by_search(self, heuristics: Improvement) -> str | None:
        """Search until the gap is closed, in turns with the heuristics. Return why it stopped."""
        job, limits = self.job, tuning.CURRENT
        if job.done:
            return None
        if self.too_large:
            return "too large for a search"
        if self._is_milp:  # The McCormick MILP finishes sooner, and the lifted one is stronger.
            seconds = min(job.budget.seconds / 2, limits.mccormick_seconds)
            for lifted, most in ((False, seconds), (True, math.inf)):
                if job.done:
                    return None
                program = relaxations.whole_relaxation(job, lifted)
                source = f"{_NAMES[lifted]} MILP"
                reason = in_turns(job, program, self._milp_solver, heuristics, most, source)
            if job.solver is not None:
                return reason
        elif job.solver is None and not self._suits_own_search:
            self.by_solver()
        if not job.done and job.solver is None and self._is_tiny:
            seconds = min(job.budget.seconds / 2, limits.tiny_seconds)
            relaxations.bound_by_solver(job, job.program, Scip(), Scip.name, seconds)
        if job.done:
            return None
        if self._suits_own_search:
            lifted = not self._searches_mccormick
            branch_and_cut.branch_and_cut(job, lifted=lifted, turn=heuristics.take_turn)
            return "numerical limit"
        model = job.transformed("pycal.lifted")
        for lifting in Lifting.all_in(model):
            restore_products(lifting)
        return in_turns(job, job.compile(model), job.solver or Scip(), heuristics)

    def _aggregated(self) -> None:
        if all(each.source != lagrangian.SOURCE for each in self.job.incumbent.bounds()):
            lagrangian.bound_briefly(self.job, self.run)

    @property
    def _lifted_is_cheap(self) -> bool:
        """Whether the lifted LP takes only seconds, and no longer than the policies took."""
        fits = tuning.lifted_size(self.job) <= tuning.CURRENT.max_lifted_size
        return fits and not (tuning.is_large(self.job) and self.run.accepted)

    @property
    def _mccormick_is_cheap(self) -> bool:
        """Whether the McCormick LP is worth its time. With known costs it gives far more."""
        job = self.job
        fits = nonzeros(job.problem) <= tuning.CURRENT.max_cost_nonzeros
        by_costs = job.instance.minimises_costs and not is_multi_model(job)
        return not tuning.is_large(job) or (by_costs and fits)

    @property
    def _searches_mccormick(self) -> bool:
        """Whether the search does better to branch on the McCormick LP than on the lifted one."""
        by_costs = self.job.instance.minimises_costs and not self._lifted_is_cheap
        return by_costs and self._mccormick_is_cheap and self._suits_own_search

    @cached_property
    def _suits_own_search(self) -> bool:
        """Whether pycal's search can close the gap, and is expected to beat SCIP at that."""
        job = self.job
        exact = job.solver is None and branch_and_cut.search_is_exact(job)
        return exact and not (job.program.integer.any() and self._well_scaled)

    @cached_property
    def _well_scaled(self) -> bool:
        return _is_well_scaled(self.job.program)

    @property
    def _is_tiny(self) -> bool:
        few = len(self.job.program.variables) <= tuning.CURRENT.tiny_variables
        return few and self._well_scaled

    @cached_property
    def _is_milp(self) -> bool:
        return is_milp(self.job)

    @property
    def _milp_solver(self) -> Solver:
        named = self.job.solver
        return named if named and "integer" in named.kinds else Highs()


def _is_well_scaled(program: Program) -> bool:
    return is_well_scaled(Units.of(program).program(program))


def in_turns(
    job: Job,
    program: Program,
    solver: Solver,
    heuristics: Improvement,
    seconds: float = math.inf,
    source: str | None = None,
) -> str | None:
    """Let a solver search a program, with a turn for the heuristics, and return why it stopped.

    A solver cannot pause. So it first gets a short run, which settles an easy program. If that does
    not, the heuristics take their share of the time in advance, and the solver starts again.
    """
    limits, source = tuning.CURRENT, source or solver.name
    if job.done:
        return None
    if not heuristics.exhausted:
        first = min(seconds / 4, job.budget.seconds / 4, limits.trial_seconds)
        outcome = relaxations.bound_by_solver(job, program, solver, source, first)
        if job.done or outcome.stopped is not StopReason.TIME_LIMIT:
            return outcome.reason
        heuristics.take_turn(ahead=min(job.budget.seconds, limits.advance_seconds))
    if job.done:
        return None
    if seconds < math.inf:  # Another search follows this one, and keeps half of the time.
        seconds = min(seconds, job.budget.seconds / 2)
    return relaxations.bound_by_solver(job, program, solver, source, seconds).reason
