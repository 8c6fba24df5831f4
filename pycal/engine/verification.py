"""From proposed policies to feasible ones with their true score. Nothing else makes a score."""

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
from pycal.mdp.projection import Leeway, project, within
from pycal.solvers import Program, StopReason, compile_model
from pycal.standard_form.program import FEASIBLE
from pycal.standard_form.substitution import substitute


class Verifier:
    """The exact problem at one ε, as the judge of candidates.

    Args:
        instance: What is to be solved.
        epsilon: ε.
        solve: Solves the program in the user's own variables that is left once policies are given.
    """

    def __init__(self, instance: Instance, epsilon: float, solve: Callable) -> None:
        self._instance, self._epsilon, self._solve = instance, epsilon, solve

    @cached_property
    def _compiled(self) -> Program:
        """At ε = 0 centrality becomes equations. Those that the others imply are left out, as a
        solver does badly with equations that depend on each other."""
        instance, model = self._instance, self._instance.model_at(self._epsilon)
        implied = [row for coupling in instance.couplings for row in coupling.implied_rows()]
        program = compile_model(model, without=implied)
        without_value = any(np.isnan(idle_value(each)) for each in instance.additions.bounds)
        return replace(program, contradiction=True) if without_value else program

    @cached_property
    def scale(self) -> Scale:
        """What tolerances are relative to."""
        problem, additions = self._instance.problem, self._instance.additions
        if additions:
            return measure_scale(problem, self._compiled)
        return Scale.of(problem, objective_unit(problem))

    @cached_property
    def program(self) -> Program:
        """The exact model, compiled."""
        return self.scale.applied(self._compiled)

    @cached_property
    def leeway(self) -> Leeway:
        """How far the built-in centrality rows that are active let policies be from the centre."""
        instance = self._instance
        if not instance.additions.changed:
            return Leeway(self._epsilon, self._epsilon)
        model, limits = instance.model_at(self._epsilon), np.ones((2, *instance.stack.shape))
        places = {id(block): i for i, block in enumerate(model.environment.values())}
        for coupling in instance.couplings:
            if coupling.cross_policy is model.cross_policy and id(coupling.environment) in places:
                cells = slice(None), places[id(coupling.environment)], instance.problem.available
                limits[cells] = np.minimum(limits[cells], coupling.leeway())
        return Leeway(*limits)

    def verify(self, candidate: Candidate) -> Solution | None:
        """Make policies exactly feasible, score them from the dynamics, and check the model.

        The centre is projected onto the distributions, and the policies to within ε of it. Solvers'
        points break rows by up to 10⁻⁶, which dividing by a small y(s) magnifies, so this is done
        for every candidate.

        Returns:
            `None` if what the user added then fails.
        """
        available, stack = self._instance.problem.available, self._instance.stack
        if candidate.policies.shape != stack.shape:
            raise InputError(f"policies must be [environment, state, action], {stack.shape}")
        centre = project(candidate.centre, 0.0, 1.0 * available)
        policies = within(candidate.filled(), centre, self.leeway, available)
        measures = stack.occupations(policies)
        unvisited = measures.sum(axis=2, keepdims=True) <= UNVISITED
        if unvisited.any():
            policies = np.where(unvisited, centre, policies)
            measures = stack.occupations(policies)
        if not self._instance.additions:
            return Solution(policies, centre, objective=stack.mismatch(stack.residual(measures)))
        return self._in_model(Candidate(policies, centre, candidate.values), measures)

    @without_gc
    def _in_model(self, candidate: Candidate, measures: np.ndarray) -> Solution | None:
        """The model's own objective at these measures, with the user's variables at their best."""
        instance, whole = self._instance, self.program
        rest = substitute(whole, *instance.determined(candidate.centre, measures))
        if rest.contradiction:
            return None
        if candidate.values is not None:
            rest = rest.starting_at(instance.variables, candidate.values)
        points = [rest.values()]
        if rest.variables:
            outcome = self._solve(rest)
            if outcome.stopped is StopReason.UNBOUNDED:
                raise InputError("the model's objective is unbounded below")
            points = points if outcome.point is None else [outcome.point, *points]
        solutions = []
        for point in map(rest.snapped, points):
            objective = whole.objective_at(rest.read(point, whole.variables))
            if objective is not None:
                policies = (
                    candidate.policies,
                    candidate.centre,
                    rest.read(point, instance.variables),
                )
                solutions.append(Solution(*policies, objective=objective))
        # The guess may break rows within their tolerance, so it must gain more than that explains.
        if len(solutions) == 2:
            solved, guessed = (each.objective for each in solutions)
            margin = 10 * FEASIBLE * max(abs(solved), self.scale.objective)
            return solutions[1] if guessed < solved - margin else solutions[0]
        return next(iter(solutions), None)
