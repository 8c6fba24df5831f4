"""The job, through which a method reads a problem and hands in policies and bounds."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.algorithms.policy_gradient.augmented_lagrangian import LinearConstraints
from pycal.blocks.algebra import without_gc
from pycal.blocks.model import assembly_of
from pycal.data import Bound, Candidate, Conflict, Solution
from pycal.engine.credit import SolverCredit
from pycal.engine.incumbent import Incumbent
from pycal.engine.instance import Instance
from pycal.engine.linear_form import linear_form, plain_form
from pycal.engine.monitor import Monitor
from pycal.engine.verification import Verifier
from pycal.errors import InputError, number
from pycal.solvers import Budget, Ipopt, Outcome, Program, Solver, compile_model, find_solver
from pycal.solvers.certify.refinement import refined
from pycal.standard_form.scaling import Units
from pycal.transformations import Reformulation, transformation

# The least and the most time for verifying a candidate. Verification needs a little time even
# after the time limit, or there would be no answer.
_SECONDS_TO_VERIFY = 0.25, 10


class Job:
    """One solve of a problem at one ε, which `pycal.solve` passes to `Method.run`.

    A method hands in policies with `offer`, and lower bounds with `prove`. The job keeps the best
    of each, and the result's status follows from them. Policies are verified, so a method cannot
    report a wrong objective. Bounds are trusted, so a method must only hand in true ones.

    The objective is minimised. For a plain problem it is the sum of each environment's mismatch
    times its weight. If `extended` is true, the problem or the user's model has other constraints
    or another objective, and a bound must hold for those. A relaxation made with `transformed`
    includes them. A method that works from `problem` alone should first call `require_plain`.
    pycal makes the job, so you never call its constructor.

    Attributes:
        problem: The data. `problem.mdps` holds each environment's dynamics, features and expert.
        additions: What the user's model adds to the problem.
        extended: Whether the model adds anything, or the problem has a guard or an objective other
            than the mismatch. The method must then honour that.
        epsilon: The largest allowed difference between a probability of an environment's policy and
            that of the cross policy.
        solver: The solver that the user chose, or `None`. Pass it to `solve` for your main program.
        budget: The limits at which to stop. A long loop should check `done`.
        watch: The monitor of the solve. Set `watch.activity` to a few words for the progress line
            and for `result.found_by`. Report your own nodes and iterations to `watch.record`.

    Examples:
        This method solves a relaxation, proves its bound, and offers the policies at its optimum.

        >>> import numpy as np
        >>> import pycal
        >>> class LiftedBound:
        ...     name = "lifted-bound"
        ...
        ...     def run(self, job):
        ...         program = job.compile(job.transformed("pycal.lifted"))
        ...         outcome = job.solve(program, job.solver)
        ...         job.prove_from(outcome)
        ...         if outcome.point is not None:
        ...             job.offer(job.recover(program, outcome.point))
        ...         return outcome.reason
        >>> stay = np.ones((1, 2, 1))
        >>> north = pycal.Environment(stay, [1], policy=[[1, 0]])
        >>> south = pycal.Environment(stay, [1], policy=[[0, 1]])
        >>> problem = pycal.Problem({"north": north, "south": south}, discount=0.9, epsilon=0.2)
        >>> result = pycal.solve(problem, LiftedBound())
        >>> result.status, round(result.lower_bound, 3), result.bound_source
        ('optimal', 12.0, 'lifted-bound')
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
        self.budget, self.extended = self.watch.budget, self._extension() is not None
        epsilon = instance.stated_epsilon if epsilon is None else epsilon
        unused = epsilon is None and not instance.needs_epsilon
        self.epsilon = 1.0 if unused else required_epsilon(epsilon)
        self.solver = None if solver is None else find_solver(solver)
        self.verifier = Verifier(instance, self.epsilon, self.solve_remaining)
        self.conflict: Conflict | None = None
        self.credit = SolverCredit()
        self.incumbent = Incumbent(self.budget.gap, self.verifier.scale.resolution)

    @property
    def best(self) -> Solution | None:
        """The incumbent, which is the best verified solution so far, or `None`."""
        return self.incumbent.best

    @property
    def done(self) -> bool:
        """Whether to stop, because the problem is settled or the budget is spent."""
        return self.incumbent.settled or self.budget.spent is not None

    @property
    def model(self) -> pyo.ConcreteModel:
        """A private copy of the exact model. Do not change it; use `transformed` for that."""
        return self.instance.model_at(self.epsilon)

    @property
    def program(self) -> Program:
        """The exact model, compiled for the solvers."""
        return self.verifier.program

    @cached_property
    def linear_form(self) -> LinearConstraints | str:
        """The same as `linear_rows`, or else words that name the addition that prevents it."""
        if self.additions:
            return linear_form(self.instance, self.program)
        return plain_form(self.instance)

    @property
    def linear_rows(self) -> LinearConstraints | None:
        """The objective and the user's constraints in the form that the policy gradient takes.

        It is `None` if they do not have that linear form.
        """
        return None if isinstance(self.linear_form, str) else self.linear_form

    @without_gc
    def transformed(self, name: str, **options: Any) -> pyo.ConcreteModel:
        """Apply a transformation to a new copy of the exact model, with the user's additions.

        Args:
            name: The name of a transformation in Pyomo's `TransformationFactory`, such as
                `pycal.mccormick` or `pycal.lifted`. The prefix `pycal.` may be left out.
            **options: The options of the transformation.

        Returns:
            The transformed copy. You may add to it, for example valid inequalities, before you
            `compile` it.

        Raises:
            InputError: If the name or an option is unknown, or the transformation refuses the
                model.
        """
        chosen, model = transformation(name), self.instance.copy_at(self.epsilon)
        chosen.apply_to(model, **options)
        assembly_of(model).transformation = chosen
        return model

    def compile(self, model: pyo.ConcreteModel, first: Iterable[pyo.Var] = ()) -> Program:
        """Compile a model for `solve`, with tolerances in the problem's own scale.

        Args:
            model: A model that `transformed` returned. For a model that you built yourself, use
                `pycal.solvers.compile_model`.
            first: Variables that are to be the first columns, in this order.

        Returns:
            The program.

        Raises:
            InputError: If the model has an expression or a component that cannot be compiled.
        """
        return self.verifier.scale.applied(compile_model(model, first))

    def require_plain(self, method: str) -> None:
        """Refuse an `extended` job. Call it in a method that minimises the plain mismatch alone.

        Args:
            method: The name of the method, for the message.

        Raises:
            InputError: If the user's model adds anything to the problem, or if the problem has a
                guard or another objective.
        """
        if added := self._extension():
            raise InputError(f"{method} cannot honour {added}; use auto, local or global")

    def _extension(self) -> str | None:
        """Name one thing that sets the job apart from minimising the plain mismatch."""
        if not self.problem.matches_experts:
            return f"the objective {self.problem.objective}"
        guard = self.problem.guard and f"the guard {self.problem.guard}"
        return self.additions.example() or guard

    def solve(
        self, program: Program, solver: Solver | None = None, budget: Budget | None = None
    ) -> Outcome:
        """Solve a program, and record the solver, its time and its counts for the result.

        This neither offers the point nor proves the bound; use `offer` and `prove_from` for that.

        Args:
            program: The exact `program`, or one from `compile` or `compile_model`.
            solver: The solver to use. By default it is the first of HiGHS, Ipopt and SCIP that can
                take the program. Pass `job.solver` to respect the user's choice.
            budget: The limits at which to stop, by default the job's own.

        Returns:
            The outcome. Its bound has been checked, and holds for `program`.

        Raises:
            InputError: If the solver cannot take the program.
        """
        named = solver is not None and solver is self.solver
        if solver is not None and named:
            self.credit.sources |= {solver.name} | ({self.method} & {self.watch.activity})
        outcome = self._solve(program, solver, budget or self.budget)
        if named:
            self.credit.solved(outcome)
        self.watch.record(nodes=outcome.nodes, iterations=outcome.iterations)
        return outcome

    def _solve(self, program: Program, solver: Solver | None, budget: Budget) -> Outcome:
        """Solve without counting nodes and iterations, as verification is no part of a search."""
        if solver is None:
            candidates = map(find_solver, ("highs", "pycal.ipopt", "scip"))
            solver = next(each for each in candidates if program.kinds <= each.kinds)
        if budget.tee:
            size = ", ".join(f"{count} {name}" for name, count in program.size.items())
            unit = Units.of(program).rows[0] if solver.takes_scaled else 1
            scaled = "" if unit == 1 else f"; its log has the objective in units of {unit:.6g}"
            self.watch.log(f"{solver.name} gets {size}{scaled}")
        with self.watch.solving(solver, program):
            return solver.solve(program, budget)

    def recover(self, program: Program, point: np.ndarray) -> Candidate:
        """Read the policies at a point of a program.

        Args:
            program: The exact `program`, or a compiled model from `transformed`.
            point: A value for each column of the program, such as `Outcome.point`.

        Returns:
            The policies, the cross policy and the values of the user's variables, ready for
            `offer`.
        """
        assembly, read = assembly_of(program.model), partial(program.read, point)
        applied = assembly.transformation
        reformulation = applied if isinstance(applied, Reformulation) else Reformulation()
        return replace(reformulation.recover(program.model, read), values=read(assembly.tracked))

    def offer(
        self,
        policies: Candidate | np.ndarray,
        centre: np.ndarray | None = None,
        values: np.ndarray | None = None,
        source: str | None = None,
    ) -> Solution | None:
        """Make policies exactly feasible, score them, and keep them if they are the best so far.

        Args:
            policies: An array `[environment, state, action]`, which is projected to within ε of the
                cross policy. It may instead be a `Candidate`, which holds all three arguments.
            centre: The cross policy `[state, action]`, which is projected onto the distributions.
            values: A guess at each variable of `model`, in Pyomo's order, with NaN for no guess.
                The user's own variables are optimised for the policies, starting from this guess.
            source: The name that the result gives for what found the policies. By default it is
                `watch.activity`, which is the method's name until a step changes it.

        Returns:
            The verified solution, even if it is not the best. It is `None` if the projected
            policies violate the user's own constraints.

        Raises:
            InputError: If the arrays have the wrong shape or are not finite, or if the objective of
                the user's model is unbounded.
        """
        if not isinstance(policies, Candidate):
            policies = Candidate(policies, np.asarray(centre), values)
        if solution := self.verifier.verify(policies):
            self.incumbent.keep(solution, source or self.watch.activity)
            if self.best is solution:
                self.watch.log(f"objective {solution.objective:.6g} from {self.incumbent.found_by}")
        return solution

    def verify(
        self, policies: np.ndarray, centre: np.ndarray, values: np.ndarray | None = None
    ) -> Solution | None:
        """Make policies exactly feasible and score them as `offer` does, but do not keep them.

        Args:
            policies: An array `[environment, state, action]`.
            centre: The cross policy `[state, action]`.
            values: A guess at each variable of `model`, as for `offer`.

        Returns:
            The verified solution, or `None` if it violates the user's own constraints.

        Raises:
            InputError: In the same cases as `offer`.
        """
        return self.verifier.verify(Candidate(policies, centre, values))

    def prove(self, bound: float | Bound | None, source: str | None = None) -> None:
        """Record a lower bound on the optimum of the exact model.

        The bound is not checked. If verified policies contradict it, it is discarded, with a
        `RuntimeWarning` that names its source. A sweep also uses it for each smaller ε, unless the
        user's additions mention ε.

        Args:
            bound: A number that no feasible policies can beat at this ε. `math.inf` says that there
                are no feasible policies, and `None` is ignored. A `Bound` states its own source and
                the largest ε for which it holds, and is ignored if that is below the job's.
            source: The name that the result gives for what proved the bound, by default the
                method's.
        """
        if bound is not None and not isinstance(bound, Bound):
            bound = Bound(float(bound), source or self.method, self.epsilon)
        if bound is not None and bound.up_to_epsilon >= self.epsilon:
            self.incumbent.prove(bound)
            if self.incumbent.bound is bound:
                self.watch.log(f"bound {bound.value:.4g} from {bound.source}")

    def prove_from(self, outcome: Outcome, source: str | None = None) -> None:
        """Record the bound or the infeasibility that a solver proved, if any.

        Args:
            outcome: The outcome of solving the exact model or a relaxation of it. The outcome of a
                restriction, such as a model with a fixed cross policy, would give a false bound.
            source: The name that the result gives for what proved the bound, by default the
                method's.
        """
        self.prove(outcome.proved_bound, source)
        self.watch.record(root_bound=outcome.root_bound)
        self.credit.proved(outcome, source or self.method)

    def proving(self, source: str) -> Budget:
        """Make a budget that records a solver's bounds while it is still running.

        Args:
            source: The name that the result gives for what proved those bounds.

        Returns:
            A budget to pass to `solve`, only with the exact model or a relaxation of it.
        """
        return replace(self.budget, on_bound=lambda bound: self.prove(bound, source))

    def solve_remaining(self, program: Program) -> Outcome:
        """Solve briefly and precisely for the variables that are left once the policies are fixed.

        Args:
            program: The exact `program`, with values substituted for the occupation measures.

        Returns:
            The outcome, whose bound is not proved.
        """
        seconds = float(np.clip(self.budget.seconds, *_SECONDS_TO_VERIFY))
        budget = Budget(gap=self.budget.gap / 10, needs_proof=False).at_most(seconds)
        smooth = program.nonconvex.any() and not program.integer.any()
        outcome = self._solve(program, Ipopt.exact() if smooth else None, budget)
        if program.kinds == {"linear"} and outcome.point is not None:
            outcome = refined(program, outcome, lambda finer: self._solve(finer, None, budget))
        return outcome


def required_epsilon(epsilon: float | None) -> float:
    """Check ε and return it. It has no default, so `None` is refused."""
    if epsilon is None:
        raise InputError(
            "epsilon is not set: give epsilon=, --epsilon, or a line in problem.toml. At 0 all "
            "environments share one policy, and at 1 each has its own"
        )
    return number("epsilon", epsilon)
