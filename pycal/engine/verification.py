"""Verification, which makes proposed policies feasible and is the only source of their scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pycal.blocks.algebra import without_gc
from pycal.data import Candidate, Solution
from pycal.engine.extensions import idle_value
from pycal.engine.instance import Instance
from pycal.engine.scale import Scale, measure_scale, objective_unit
from pycal.errors import InputError
from pycal.mdp.dynamics import UNVISITED
from pycal.mdp.limits import PolicyBounds
from pycal.mdp.projection import Leeway, project, within
from pycal.solvers import Program, StopReason, compile_model
from pycal.standard_form.program import FEASIBLE
from pycal.standard_form.substitution import substitute


class Verifier:
    """Checks and scores candidates against the exact problem at one ε.

    Args:
        instance: The problem, and what the user's model adds to it.
        epsilon: The ε at which candidates must be feasible.
        solve: A function that solves the program that remains in the user's own variables, once the
            policies are fixed.
    """

    def __init__(self, instance: Instance, epsilon: float, solve: Callable) -> None:
        self._instance, self._epsilon, self._solve = instance, epsilon, solve

    @cached_property
    def _compiled(self) -> Program:
        """The exact model, compiled without its redundant centrality constraints.

        At ε = 0 centrality becomes equations, and a solver does badly with equations that depend on
        each other.
        """
        instance, model = self._instance, self._instance.model_at(self._epsilon)
        implied = [row for coupling in instance.couplings for row in coupling.implied_rows()]
        program = compile_model(model, without=implied)
        without_value = any(np.isnan(idle_value(each)) for each in instance.additions.bounds)
        return replace(program, contradiction=True) if without_value else program

    @cached_property
    def scale(self) -> Scale:
        """The scale that tolerances are relative to."""
        problem, additions = self._instance.problem, self._instance.additions
        if additions:
            return measure_scale(problem, self._compiled)
        return Scale.of(problem, objective_unit(problem))

    @cached_property
    def program(self) -> Program:
        """The exact model, compiled and given that scale."""
        return self.scale.applied(self._compiled)

    @cached_property
    def leeway(self) -> Leeway:
        """How far the active built-in constraints let each policy be from the cross policy."""
        instance = self._instance
        if not instance.additions.changed:
            return Leeway(self._epsilon, self._epsilon)
        model, limits = instance.model_at(self._epsilon), np.ones((2, *instance.stack.shape))
        indices = {id(block): i for i, block in enumerate(model.environment.values())}
        for coupling in instance.couplings:
            if coupling.cross_policy is model.cross_policy and id(coupling.environment) in indices:
                cells = slice(None), indices[id(coupling.environment)], instance.problem.available
                limits[cells] = np.minimum(limits[cells], coupling.leeway())
        return Leeway(*limits)

    @cached_property
    def bounds(self) -> PolicyBounds | None:
        """The bounds that the problem's guard sets on the probabilities, if it has one."""
        limits = self._instance.problem.limits
        return None if limits is None else limits.at(self._epsilon)

    @cached_property
    def widest(self) -> PolicyBounds:
        """The same as `bounds`, or without a guard, the bounds of any policy."""
        first = self._instance.problem.first
        upper = np.broadcast_to(1.0 * first.available, (2, *first.shape))
        return self.bounds or PolicyBounds(0 * upper, upper, first.uniform)

    def projected(self, policies: np.ndarray, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return nearby policies and a nearby cross policy that obey centrality and the guard."""
        if self.bounds is not None:
            return self.bounds.nearest(policies, cross, self.leeway)
        available = self._instance.problem.available
        cross = project(cross, 0.0, 1.0 * available)
        return within(policies, cross, self.leeway, available), cross

    def verify(self, candidate: Candidate) -> Solution | None:
        """Make policies exactly feasible, score them from the dynamics, and check the model.

        The cross policy is projected onto the distributions, and the policies to within ε of it.
        This is done for every candidate, because solvers' points violate constraints by up to 10⁻⁶,
        and dividing by a small y(s) magnifies that.

        Returns:
            The solution, or `None` if it violates what the user added.
        """
        stack = self._instance.stack
        if candidate.policies.shape != stack.shape:
            raise InputError(f"policies must be [environment, state, action], {stack.shape}")
        policies, cross_policy = self.projected(candidate.filled(), candidate.centre)
        measures = stack.occupations(policies)
        unvisited = measures.sum(axis=2, keepdims=True) <= UNVISITED
        if unvisited.any():
            policies = np.where(unvisited, self._where_unvisited(cross_policy), policies)
            measures = stack.occupations(policies)
        if not self._instance.additions:
            return Solution(policies, cross_policy, objective=self._instance.score(measures))
        return self._in_model(Candidate(policies, cross_policy, candidate.values), measures)

    def _where_unvisited(self, cross_policy: np.ndarray) -> np.ndarray:
        """Return what each environment does in a state that it never reaches.

        It follows an estimated expert as far as ε allows. A given expert may say nothing about such
        a state, so that environment follows the cross policy.
        """
        problem = self._instance.problem
        aims = [m.expert_policy if m.evidence else cross_policy for m in problem.mdps.values()]
        estimated = np.array([mdp.evidence is not None for mdp in problem.mdps.values()])
        if self.bounds is not None:
            return project(np.array(aims), *self.bounds.around(cross_policy, self.leeway))
        if not estimated.any():
            return cross_policy
        own = within(np.array(aims), cross_policy, self.leeway, problem.available)
        return np.where(estimated[:, None, None], own, cross_policy)

    @without_gc
    def _in_model(self, candidate: Candidate, measures: np.ndarray) -> Solution | None:
        """Evaluate the model's own objective at these measures, optimising the user's variables."""
        instance, whole = self._instance, self.program
        rest = substitute(whole, *instance.determined(candidate.centre, measures))
        if rest.contradiction:
            return None
        if candidate.values is not None:
            rest = rest.starting_at(instance.variables, candidate.values)
        points, size = [rest.values()], self.scale.objective
        if rest.variables:
            outcome = self._solve(rest)
            if outcome.stopped is StopReason.UNBOUNDED:
                raise InputError("the model's objective is unbounded below")
            # If the guess uses much of the tolerance, that can explain a share of every term of
            # the objective, even where those terms nearly cancel.
            strict = replace(rest, spans=rest.spans / 100)
            if outcome.stopped is StopReason.OPTIMAL and strict.broken_rows(points[0]).any():
                size = max(size, np.abs(rest.cost) @ rest.units)
            points = points if outcome.point is None else [outcome.point, *points]
        tables, solutions = (candidate.policies, candidate.centre), []
        for point in map(rest.snapped, points):
            objective = whole.objective_at(rest.read(point, whole.variables))
            if objective is not None:
                values = rest.read(point, instance.variables)
                solutions.append(Solution(*tables, values, objective=objective))
        # The guess may violate constraints within their tolerance, so it is preferred to the
        # solver's point only if it gains more than that tolerance explains.
        if len(solutions) == 2:
            solved, guessed = (each.objective for each in solutions)
            margin = 10 * FEASIBLE * max(abs(solved), size)
            return solutions[1] if guessed < solved - margin else solutions[0]
        return next(iter(solutions), None)
