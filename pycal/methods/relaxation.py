"""The route of Aravind et al.: solve a relaxation, then project its policies."""

from dataclasses import dataclass
from typing import ClassVar

from pycal.data import Candidate
from pycal.engine.job import Job
from pycal.engine.method import METHODS
from pycal.errors import one_of
from pycal.methods.subproblems import offer_or_repair, solve_and_offer, solve_for_cross_policy
from pycal.solvers import Highs
from pycal.transformations.base import require_relaxed


@METHODS.register
@dataclass(frozen=True)
class Relaxation:
    """The method `"relaxation"`, which solves a relaxation and then projects its policies.

    The value of the relaxation is the bound. The default solver is HiGHS.

    Attributes:
        transformation: The name of a registered relaxation. It must keep every feasible point, or
            its value would be no bound.
        centre: The cross policy around which the policies are projected: `"mean"` for the mean of
            the relaxation's policies, or `"cross"` for the relaxation's own cross policy.

    Raises:
        InputError: If `centre` is neither of these.
    """

    transformation: str = "pycal.lifted"
    centre: str = "mean"

    name = "relaxation"

    def __post_init__(self) -> None:
        one_of("centre", self.centre, ("mean", "cross"))

    def run(self, job: Job) -> str | None:
        model = job.transformed(source := self.transformation, **self._options())
        require_relaxed(model, source)
        program, solver = job.compile(model), job.solver or Highs()
        offer = _offer_around_mean if self.centre == "mean" else offer_or_repair
        return solve_and_offer(job, program, solver, job.proving(source), source, offer).reason

    def _options(self) -> dict[str, str]:
        """The options that the transformation is given."""
        return {}


@METHODS.register
@dataclass(frozen=True)
class McCormick(Relaxation):
    """The method `"mccormick"`: `Relaxation` with the paper's McCormick relaxation, the LP (24).

    Attributes:
        centre: The cross policy around which the policies are projected: `"mean"` for the mean of
            the LP's policies, or `"cross"` for the LP's own cross policy.
        bounds: The bounds on the visits from which the envelopes are built: `"paper"` or `"tight"`,
            as for the transformation `pycal.mccormick`.

    Raises:
        InputError: If a setting has none of these values.

    Examples:
        >>> from pycal.methods import McCormick
        >>> McCormick(centre="cross")
        McCormick(centre='cross', bounds='paper')
    """

    transformation: ClassVar[str] = "pycal.mccormick"  # type: ignore[misc]  # It is no setting here.
    bounds: str = "paper"

    name = "mccormick"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("bounds", self.bounds, ("paper", "tight"))

    def _options(self) -> dict[str, str]:
        return {"bounds": self.bounds}


def _offer_around_mean(job: Job, relaxed: Candidate) -> None:
    """Project around the mean policy, or if that fails, use the relaxation's own cross policy."""
    if offer_or_repair(job, relaxed.around_mean(job.instance.stack.weights)) is None:
        solve_for_cross_policy(job, relaxed)
