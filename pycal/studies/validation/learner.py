"""How the problem of one fold or one bootstrap sample is solved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pycal.blocks.model import BlockData, build_model
from pycal.data import Problem, Result
from pycal.engine.job import Job
from pycal.engine.solve import solve_for_each
from pycal.errors import InputError
from pycal.methods import Method
from pycal.methods.bounds.relaxations import prove_trivial_bound
from pycal.methods.heuristics.nlp import offer_experts
from pycal.methods.heuristics.policy_gradient import TOLERANCE, improve_by_policy_gradient
from pycal.methods.heuristics.tie_breaking import follow_experts


class PoliciesOnly:
    """Projected policy gradient alone, for folds and samples that need no lower bound.

    Unlike `first-order`, it does not go on to choose the best of the feasible cross policies.
    """

    name = "policy gradient"

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        experts = offer_experts(job)
        improve_by_policy_gradient(job, job.best or experts, 10 * TOLERANCE)
        follow_experts(job)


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
        method = self.method or ("first-order" if self.extend is None else "auto")
        _, results = solve_for_each(source, epsilons, method, None, self.time_limit, 1e-4, False)
        for result in results.values():
            if result.stopped == "interrupted":
                raise KeyboardInterrupt
            if result.cross_policy is None:
                where = f"at epsilon {result.epsilon:g} ({result.status}, {result.stopped})"
                raise InputError(f"{result.method} found no policies {where}")
        return results
