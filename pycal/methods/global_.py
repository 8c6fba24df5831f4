"""Global optimisation by spatial branch-and-bound."""

from dataclasses import dataclass

from pycal.algorithms.branch_and_cut.separation import Separator
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, one_of
from pycal.methods import auto
from pycal.methods.bounds import selection
from pycal.methods.bounds.own_search import OwnSearch
from pycal.methods.heuristics import nlp, tie_breaking
from pycal.methods.heuristics.improvement import Improvement
from pycal.solvers import Highs, Scip


@METHODS.register
@dataclass(frozen=True)
class Global:
    """The method `"global"`: spatial branch-and-bound, until the gap is closed or the time is up.

    It starts from the policies of `auto`, and heuristics take turns with the search. With no solver
    named, pycal's own branch-and-cut searches the lifted model. SCIP takes over for a model with
    nonlinear constraints or another centrality. A well-scaled model also goes to SCIP if it has
    integer variables, or for a few seconds first if it is tiny. With a cross policy of zeros and
    ones the problem is a MILP, which HiGHS or any named MILP solver takes.

    With a `relaxation` or `cuts` of your own, only pycal's branch-and-cut searches. If either is
    seen to remove a feasible point, the search stops with a `RuntimeWarning` that names the
    constraint, and its bounds are discarded.

    Attributes:
        formulation: `"lifted"`, or `"paper"` for the plain bilinear model (21), which SCIP solves.
        relaxation: The name of a registered relaxation, which takes the place of the lifted one at
            every node.
        cuts: A function that gets the relaxed Pyomo model, with the values of a node's LP loaded.
            It returns linear inequalities in that model's variables that hold for every feasible
            point, or `None`. An exception that it raises ends the solve.

    Raises:
        InputError: If the formulation is neither of these, if `relaxation` is no name, if `cuts`
            is no function, or if either is combined with the formulation `"paper"`.

    Examples:
        A measure is at most the visits of its state times the cross policy's share plus ε. The
        model says so already, so these cuts are valid and change nothing.

        >>> import numpy as np
        >>> import pycal
        >>> from pycal.methods import Global
        >>> def separate(relaxed):
        ...     for block in relaxed.environment.values():
        ...         yield block.centrality.deviation[0, 0] <= 0.2 * block.visits[0]
        >>> stay = np.ones((1, 2, 1))
        >>> north = pycal.Environment(stay, [1], policy=[[1, 0]])
        >>> south = pycal.Environment(stay, [1], policy=[[0, 1]])
        >>> problem = pycal.Problem({"north": north, "south": south}, discount=0.9, epsilon=0.2)
        >>> result = pycal.solve(problem, Global(relaxation="pycal.mccormick", cuts=separate))
        >>> result.status, result.bound_source
        ('optimal', 'branch-and-cut on pycal.mccormick with the cuts of separate')
    """

    formulation: str = "lifted"
    relaxation: str | None = None
    cuts: Separator | None = None

    name = "global"

    def __post_init__(self) -> None:
        one_of("formulation", self.formulation, ("lifted", "paper"))
        if not isinstance(self.relaxation, str | None):
            raise InputError(
                "relaxation must be the name under which a transformation is registered; got "
                f"{self.relaxation!r}"
            )
        if self.cuts is not None and not callable(self.cuts):
            raise InputError(f"cuts must be a function of the relaxed model; got {self.cuts!r}")
        if self._is_own and self.formulation == "paper":
            raise InputError(
                "the formulation paper goes to SCIP, so it takes no relaxation or cuts"
            )

    @property
    def _is_own(self) -> bool:
        return self.relaxation is not None or self.cuts is not None

    def run(self, job: Job) -> str | None:
        self._check_solver(job)
        relaxation = "pycal.lifted" if self.relaxation is None else self.relaxation
        own = OwnSearch(job, relaxation, self.cuts) if self._is_own else None
        gradient_run, integers, _ = auto.find_policies(job, None)
        tie_broken = None if integers else tie_breaking.choose_cross_policy(job)
        bounds, lifted = selection.Bounds(job, gradient_run), self.formulation == "lifted"
        if own is None and lifted:
            bounds.before_search()
        auto.begin_integer_search(job, integers)
        heuristics = Improvement(job, integers)
        if own is not None:
            reason = own.run(heuristics.take_turn)
        elif lifted:
            reason = bounds.by_search(heuristics)
        else:
            reason = selection.in_turns(job, job.program, job.solver or Scip(), heuristics)
        nlp.start_again(job)
        tie_breaking.choose_cross_policy(job, unless=tie_broken)
        return reason

    def _check_solver(self, job: Job) -> None:
        """Refuse a named solver that cannot do the search."""
        if (solver := job.solver) is None:
            return
        if self._is_own:
            if solver != Highs():
                raise InputError(
                    f"{solver.name} cannot be given a relaxation or cuts, which are for pycal's "
                    "own search with its own options for HiGHS; leave the solver out"
                )
            return
        takes_milp = self.formulation == "lifted" and "integer" in solver.kinds
        if not solver.is_global and not (takes_milp and selection.is_milp(job)):
            solver.check(job.program)
            raise InputError(f"{solver.name} finds local optima only; scip can search globally")
