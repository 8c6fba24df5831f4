"""Deciding whether a model is feasible with only some of the user's constraints and bounds."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import identify_variables

from pycal._utils.deadline import check_deadline, until
from pycal.blocks.algebra import without_gc
from pycal.blocks.centrality import Coupling
from pycal.blocks.metadata import Metadata
from pycal.blocks.model import assembly_of
from pycal.data import Solution
from pycal.engine.contradiction import (
    farkas_certificate,
    linear_certificate,
    objective_parts,
    prove_contradiction,
)
from pycal.engine.extensions import mention_epsilon, rows_with_epsilon
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.method import find_method
from pycal.engine.monitor import Monitor
from pycal.errors import InputError
from pycal.solvers import Budget, Highs, Scip, StopReason, compile_model
from pycal.standard_form.compiler import the_objective

_SMALL = 5000  # A model with more variables than this is large.

# The methods that try in turn to settle a subset, the quickest first.
_METHODS = "local", "relaxation", "direct", "global"
_METHODS_IF_LARGE = "first-order", "global"


class Member(NamedTuple):
    """One of the user's constraints, or all that the user asks of one variable.

    Attributes:
        is_variable: Whether it stands for a variable's bounds, fixed value and integrality.
        position: Its position in `added_rows` or `tracked` of the model's `Assembly`.
        name: Its name in Pyomo.
        widest: The bounds that a variable has without it.
    """

    is_variable: bool
    position: int
    name: str
    widest: tuple[float, float] = (-math.inf, math.inf)

    def within(self, model: Any) -> Any:
        """Return the constraint or the variable in a copy of the job's model."""
        assembly = assembly_of(model)
        return (assembly.tracked if self.is_variable else assembly.added_rows)[self.position]


Subset = frozenset[Member]


def members_of(job: Job) -> Iterator[Member]:
    """Yield the constraints and the bounds that are the user's own.

    What pycal's `add_` functions made is built in, even in a block that the user added. So is a
    fixed variable that serves as the ε of such a block.
    """
    model, additions = job.model, job.additions
    metadata, couplings = Metadata.all_in(model), Coupling.all_in(model)
    built_in = objective_parts(model) - set(map(id, additions.bounds))
    built_in |= {id(row) for each in metadata for row, _ in (*each.rows, *each.optional_rows)}
    radii = {id(radius): radius for each in couplings for radius in each.radius or ()}
    built_in |= {id(each) for radius in radii.values() for each in identify_variables(radius)}
    added = assembly_of(model).added_rows
    yield from (Member(False, i, r.name) for i, r in enumerate(added) if id(r) not in built_in)

    original = {id(share): (0, 1) for each in couplings for share in each.centre}
    original |= {id(variable): bounds for each in metadata for variable, bounds in each.variables}
    used = {id(each) for row in added for each in identify_variables(row.expr)}
    used = used.union(map(id, (*additions.bounds, *additions.integers))) - built_in
    for position, variable in enumerate(job.instance.variables):
        if id(variable) in used:
            both = np.array([variable.bounds, original.get(id(variable), (None, None))], float)
            lower, upper = np.fmax(both[:, 0], -np.inf), np.fmin(both[:, 1], np.inf)
            narrower = lower[0] > lower[1] or upper[0] < upper[1]
            if narrower or variable.fixed or not variable.is_continuous():
                yield Member(True, position, variable.name, (lower.min(), upper.max()))


class _Trial(Job):
    """A job that leaves the enclosing `until` block at the first verified policies."""

    def offer(self, *arguments: Any, **settings: Any) -> Solution | None:
        solution = super().offer(*arguments, **settings)
        check_deadline()
        return solution


class Subsets:
    """The models that keep a subset of the members of an infeasible job's model.

    Each has the built-in constraints and no objective. It is solved as a job of its own, so the
    result of the infeasible job does not change.

    Attributes:
        members: All the members.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.members = job, frozenset(members_of(job))
        self._latest: list[Solution] = []
        self._copy_seconds = 0.0

    def is_feasible(self, subset: Subset, epsilon: float, budget: Budget) -> bool | None:
        """Return true if policies were verified, false if infeasibility was proved, or `None`."""
        if (trial := self._trial(subset, epsilon, budget)) is None:
            return None

        def overdue() -> bool:
            return trial.best is not None or trial.done

        if not prove_contradiction(trial):
            with until(overdue):
                for solution in self._latest:
                    trial.offer(solution)
        methods = _METHODS if len(trial.instance.variables) <= _SMALL else _METHODS_IF_LARGE
        for done, name in enumerate(methods):
            trial.budget = budget.at_most(budget.seconds / (len(methods) - done))
            if not overdue():
                with until(overdue), suppress(InputError):  # A method may refuse the model.
                    find_method(name).run(trial)
        if trial.best is not None:
            self._latest = [trial.best, *self._latest[:1]]
            return True
        return False if trial.incumbent.status == "infeasible" else None

    def never_holds(self, subset: Subset, budget: Budget) -> bool:
        """Return whether a subset was proved infeasible without the constraints that mention ε."""
        trial = self._trial(subset, self.job.epsilon, budget)
        if trial is None or _bounds_mention_epsilon(trial):
            return False
        program = compile_model(trial.model, without=rows_with_epsilon(trial.model))
        solver = Scip() if program.nonconvex.any() else Highs()
        outcome = solver.solve(trial.verifier.scale.applied(program), budget)
        return outcome.stopped is StopReason.INFEASIBLE

    def suspects(self, budget: Budget) -> Iterator[tuple[Subset, bool]]:
        """Yield the members that a Farkas certificate uses, and whether it holds at every ε.

        The linear constraints that do not mention ε are tried first. Then comes the lifted
        relaxation, or for a large model all its linear constraints. A certificate leaves out the
        bounds from which a relaxation was made, so each subset is only a guess.
        """
        job, small = self.job, len(self.job.instance.variables) <= _SMALL
        for with_epsilon in (False, True):
            if budget.spent:
                return
            lifted = with_epsilon and small
            model = job.transformed("pycal.lifted") if lifted else job.model.clone()
            parts = {member: member.within(model) for member in self.members}
            variables = [part for member, part in parts.items() if member.is_variable]
            for variable in variables:
                if variable.fixed:  # As a column, it shows in the certificate.
                    variable.bounds = variable.value, variable.value
                    variable.unfix()
            without = () if with_epsilon else rows_with_epsilon(model)
            program = job.verifier.scale.applied(compile_model(model, (), without, merge=False))
            if lifted:
                used = farkas_certificate(program, ~program.nonlinear, budget)
            else:
                used = linear_certificate(program, variables, budget)
            if used is not None:
                found = set(map(id, used))
                always = not (with_epsilon or _bounds_mention_epsilon(job))
                subset = frozenset(member for member in parts if id(parts[member]) in found)
                yield subset, always
                yield subset.union(member for member in parts if member.is_variable), always

    @without_gc
    def _trial(self, subset: Subset, epsilon: float, budget: Budget) -> _Trial | None:
        """Make the job of a subset, unless there is no time for that or its model is refused."""
        started = time.monotonic()
        if budget.spent or budget.seconds < self._copy_seconds:  # Cloning cannot be interrupted.
            return None
        model = self.job.model.clone()
        the_objective(model).set_value(0)
        for member in self.members - subset:
            part = member.within(model)
            if member.is_variable:
                part.unfix()
                part.domain, part.bounds = pyo.Reals, tuple(map(float, member.widest))
            else:
                part.deactivate()
        watch = Monitor()
        watch.budget = replace(budget, tee=False)
        try:
            trial = _Trial(Instance(model), epsilon, watch=watch)
        except InputError:  # A constraint may be undefined at another ε.
            return None
        self._copy_seconds = time.monotonic() - started
        return trial


def _bounds_mention_epsilon(job: Job) -> bool:
    return any(mention_epsilon(job.model, each.lower, each.upper) for each in job.additions.bounds)
