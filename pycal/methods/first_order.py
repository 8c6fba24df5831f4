"""First-order algorithms alone, for models that are too large for a general solver."""

from dataclasses import dataclass

from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import InputError, number
from pycal.methods.bounds import lagrangian, relaxations
from pycal.methods.heuristics import nlp, policy_gradient, tie_breaking
from pycal.methods.heuristics.policy_gradient import TOLERANCE, GradientRun


@METHODS.register
@dataclass(frozen=True)
class FirstOrder:
    """The method `"first-order"`, for thousands of states or many environments.

    Projected policy gradient finds the policies. The primal-dual hybrid gradient method (PDHG) on
    the aggregated relaxation then proves a bound, in about as much time again. An extended model
    may add continuous variables, linear constraints and a linear objective. It takes no solver.

    Attributes:
        tolerance: Policy gradient stops once its progress and the error of smoothing are both
            below this share of the objective. `None` means the share that `auto` uses, 0.001.

    Raises:
        InputError: If the tolerance is negative or is not a number.
    """

    tolerance: float | None = None

    name = "first-order"

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            number("tolerance", self.tolerance)

    def check_solver(self, solver: object) -> None:
        """Check that no solver was named, as this method uses none.

        Args:
            solver: The user's choice of solver, or `None`.

        Raises:
            InputError: If there is a solver.
        """
        if solver is not None:
            raise InputError(f"{self.name} takes no solver; leave the solver out")

    def run(self, job: Job) -> str | None:
        if isinstance(obstacle := job.linear_form, str):
            raise InputError(
                f"{self.name} cannot honour {obstacle}. It takes continuous variables and linear "
                "constraints on the measures, mismatches and cross policy; use auto or global"
            )
        self.check_solver(job.solver)
        tolerance = TOLERANCE if self.tolerance is None else self.tolerance
        gradient_run = run_policy_gradient(job, tolerance)
        tie_breaking.choose_cross_policy(job)
        lagrangian.bound_briefly(job, gradient_run)
        return gradient_run.reason


def run_policy_gradient(job: Job, tolerance: float = TOLERANCE) -> GradientRun:
    """Run projected policy gradient from the best start. No route to good policies is cheaper."""
    relaxations.prove_trivial_bound(job)
    inherited = job.best  # A sweep hands on the solution for a smaller ε.
    start = nlp.offer_starts(job)
    warm_start = job.instance.resumes or start is inherited
    return policy_gradient.improve_by_policy_gradient(job, start, tolerance, warm_start)
