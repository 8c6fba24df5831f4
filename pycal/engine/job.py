"""One solve, as a method sees it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.blocks.algebra import present_values, without_gc
from pycal.blocks.metadata import find_metadata
from pycal.blocks.model import Assembly
from pycal.data import Bound, Candidate, Solution
from pycal.engine.incumbent import Incumbent
from pycal.engine.instance import Instance
from pycal.engine.linear_form import linear_form
from pycal.engine.monitor import Monitor
from pycal.engine.verification import Verifier
from pycal.errors import InputError, number
from pycal.solvers import Budget, Ipopt, Outcome, Program, Solver, compile_model, find_solver
from pycal.solvers.certify.refinement import refined
from pycal.transformations import Reformulation, transformation
from pycal.transformations.base import Reader

_SECONDS_TO_VERIFY = 0.25, 10  # least and most; without some after a time limit, there is no answer


class Job:
    """A problem at one ε. Hand it policies with `offer`, and bounds with `prove`.

    Attributes:
        problem: The data.
        additions: What the user's model adds to the problem.
        extended: Whether it adds anything, which must then be honoured.
        epsilon: ε.
        solver: The user's choice of solver, or `None`.
        budget: When to stop.
    """

    def __init__(
        self,
        instance: Instance,
        epsilon: float | None = None,
        solver: Solver | str | None = None,
        watch: Monitor | None = None,
        method: str = "the method",
    ) -> None:
        self.watch, self.method = watch or Monitor(), method
        self.instance, self.problem, self.additions = instance, instance.problem, instance.additions
        self.budget, self.extended = self.watch.budget, bool(instance.additions)
        self.epsilon = required_epsilon(instance.stated_epsilon if epsilon is None else epsilon)
        self.solver = None if solver is None else find_solver(solver)
        self.verifier = Verifier(instance, self.epsilon, self._solve_rest)
        self.incumbent = Incumbent(self.budget.gap, self.verifier.scale.resolution)

    @property
    def best(self) -> Solution | None:
        """The best solution so far."""
        return self.incumbent.best

    @property
    def done(self) -> bool:
        """Whether the problem is settled or the budget is spent."""
        return self.incumbent.settled or self.budget.spent is not None

    @property
    def model(self) -> Any:
        """A private copy of the exact model. Do not change it, but a `transformed` one."""
        return self.instance.model_at(self.epsilon)

    @property
    def program(self) -> Program:
        """The exact model, compiled."""
        return self.verifier.program

    @cached_property
    def linear_rows(self) -> LinearConstraints | None:
        """The objective and what the model adds, in the form that descent takes, if it can."""
        if self.additions:
            return linear_form(self.instance, self.program)
        return LinearConstraints.weighted_sum(
            self.instance.stack.weights, self.problem.available.size
        )

    @without_gc
    def transformed(self, name: str, **options: Any) -> Any:
        """A clone of the exact model, after the registered transformation of that name."""
        chosen, model = transformation(name), self.instance.copy_at(self.epsilon)
        chosen.apply_to(model, **options)
        find_metadata(model, Assembly)[0].transformation = chosen
        return model

    def compile(self, model: Any, first: Iterable[Any] = ()) -> Program:
        """A `transformed` model as a program, with tolerances in the problem's own scale."""
        return self.verifier.scale.applied(compile_model(model, first))

    def require_plain(self, method: str) -> None:
        """Refuse a model that adds anything, for a method that works from the problem alone."""
        if added := self.additions.example():
            raise InputError(f"{method} cannot honour {added}; use auto, local or global")

    def solve(
        self, program: Program, solver: Solver | None = None, budget: Budget | None = None
    ) -> Outcome:
        """Solve a program. The default solver is the first that can take it."""
        if solver is None:
            candidates = map(find_solver, ("highs", "pycal.ipopt", "scip"))
            solver = next(each for each in candidates if program.kinds <= each.kinds)
        with self.watch.solving(solver, program):
            return solver.solve(program, budget or self.budget)

    def run(self, program: Program, *arguments: Any, **settings: Any) -> Outcome:
        """As `solve`, and load the point into the program's model, to be read as in Pyomo."""
        outcome = self.solve(program, *arguments, **settings)
        if outcome.point is not None:
            program.load(outcome.point)
        return outcome

    def recover(self, program: Program, point: np.ndarray) -> Candidate:
        """The policies at a point of the exact model, or of a `transformed` one."""
        return _candidate(program.model, lambda variables: program.read(point, variables))

    def offer(self, policies: Any, centre: Any = None, values: Any = None) -> Solution | None:
        """Make policies exactly feasible, score them, and keep them if they are the best so far.

        Args:
            policies: `[environment, state, action]`; they are projected to within ε of `centre`.
                Or a `Candidate`, which holds all three arguments.
            centre: The cross policy, which is projected onto the distributions.
            values: A guess at all variables of an extended model.

        Returns:
            `None` if the user's own constraints then fail.
        """
        whole = policies if isinstance(policies, Candidate) else Candidate(policies, centre, values)
        if solution := self.verifier.verify(whole):
            self.incumbent.keep(solution)
        return solution

    def verify(self, policies: np.ndarray, centre: Any, values: Any = None) -> Solution | None:
        """As `offer`, but the solution is not kept."""
        return self.verifier.verify(Candidate(policies, centre, values))

    def offer_model(self, model: Any) -> Solution | None:
        """Offer the policies that the variables of a `transformed` model hold."""
        return self.offer(_candidate(model, present_values))

    def prove(self, bound: float | Bound | None, source: str | None = None) -> None:
        """Record a lower bound on the exact problem. A number is taken to hold up to this ε.

        Args:
            bound: `math.inf` says that there are no feasible policies, and `None` says nothing.
            source: What proved it, for the result; by default the method.
        """
        if bound is not None and not isinstance(bound, Bound):
            bound = Bound(float(bound), source or self.method, self.epsilon)
        if bound is not None and bound.up_to_epsilon >= self.epsilon:
            self.incumbent.prove(bound)

    def prove_from(self, outcome: Outcome, source: str | None = None) -> None:
        """Record what solving the exact model, or a relaxation of it, has proved."""
        self.prove(outcome.proved_bound, source)

    def proving(self, source: str) -> Budget:
        """The budget for a solver whose bounds hold for the exact problem, as they come."""
        return replace(self.budget, on_bound=lambda bound: self.prove(bound, source))

    def _solve_rest(self, program: Program) -> Outcome:
        seconds = float(np.clip(self.budget.seconds, *_SECONDS_TO_VERIFY))
        budget = Budget(gap=self.budget.gap / 10, needs_proof=False).at_most(seconds)
        smooth = program.nonconvex.any() and not program.integer.any()
        outcome = self.solve(program, Ipopt.exact() if smooth else None, budget)
        if program.kinds == {"linear"} and outcome.point is not None:
            outcome = refined(program, outcome, lambda finer: self.solve(finer, budget=budget))
        return outcome


def _candidate(model: Any, read: Reader) -> Candidate:
    assembly = find_metadata(model, Assembly)[0]
    applied = assembly.transformation
    way_back = applied if isinstance(applied, Reformulation) else Reformulation()
    return replace(way_back.recover(model, read), values=read(assembly.tracked))


def required_epsilon(epsilon: float | None) -> float:
    """A checked ε. It has no default."""
    if epsilon is None:
        raise InputError(
            "epsilon is not set: give epsilon=, --epsilon, or a line in problem.toml. At 0 all "
            "environments share one policy, and at 1 each has its own"
        )
    return number("epsilon", epsilon)
