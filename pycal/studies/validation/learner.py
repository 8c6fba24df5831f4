"""How the problem of one fold or one bootstrap sample is solved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pycal.blocks.model import BlockData, build_model
from pycal.blocks.objectives import CostObjective
from pycal.data import Problem, Result
from pycal.engine.job import Job
from pycal.engine.solve import solve_for_each
from pycal.errors import InputError
from pycal.methods import Method
from pycal.methods.bounds.lagrangian import bound_briefly
from pycal.methods.bounds.relaxations import prove_trivial_bound
from pycal.methods.heuristics.nlp import offer_starts
from pycal.methods.heuristics.policy_gradient import TOLERANCE, improve_by_policy_gradient
from pycal.methods.heuristics.tie_breaking import follow_experts

_BRIEF_STEPS = 40  # On real logs, so many steps end within about 1% of the converged objective.


@dataclass(frozen=True)
class PoliciesOnly:
    """Projected policy gradient alone, for folds and samples that need no lower bound.

    Unlike `first-order`, it does not go on to choose the best of the feasible cross policies. Where
    it matches experts in dynamics that were estimated, it stops early, because further steps only
    fit the noise in those dynamics and predict held-out decisions no better.

    Attributes:
        bound: Whether to prove a lower bound afterwards. The policies are the same either way.
    """

    bound: bool = False

    name = "policy gradient"

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        brief = job.problem.matches_experts and not job.problem.observations.dynamics
        steps = _BRIEF_STEPS if brief else None
        run = improve_by_policy_gradient(job, offer_starts(job), 10 * TOLERANCE, brief, steps)
        follow_experts(job)
        if self.bound and not job.done:
            bound_briefly(job, run)


def suits_policy_gradient(problem: Problem) -> bool:
    """Whether policy gradient can follow the problem's objective without a Pyomo model."""
    return problem.matches_experts or isinstance(problem.criterion, CostObjective)


class Learner(NamedTuple):
    """How to solve the problem of each fold or sample. `choose_epsilon` describes the fields."""

    method: Method | str | None
    extend: Callable[[BlockData], object] | None
    time_limit: float | None

    def solve(self, problem: Problem, epsilons: Sequence[float]) -> dict[float, Result]:
        """Solve the problem for each ε, and raise InputError if any solve finds no policies."""
        source = problem
        if self.extend is not None:
            source = build_model(problem.replace(epsilon=epsilons[0]))
            try:
                self.extend(source)
            except KeyError as error:
                raise InputError(
                    f"extend needs what this part of the logs lacks: {error}. Use the model's "
                    "own sets of environments and state-action pairs"
                ) from error
        plain = self.extend is None and suits_policy_gradient(problem)
        method = self.method or ("first-order" if plain else "auto")
        _, results = solve_for_each(source, epsilons, method, None, self.time_limit, 1e-4, False)
        for result in results.values():
            if result.stopped == "interrupted":
                raise KeyboardInterrupt
            if result.cross_policy is None:
                where = f"at epsilon {result.epsilon:g} ({result.status}, {result.stopped})"
                raise InputError(f"{result.method} found no policies {where}")
        return results
