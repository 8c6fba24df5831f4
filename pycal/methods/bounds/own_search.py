"""Branch-and-cut on a user's own relaxation, or with a user's own cuts.

A node is a box around the cross policy. The constraints of the relaxation hold at every node, and
the search adds the McCormick envelope of each product for the node's box. That envelope is exact
in the limit, so the search converges however weak the relaxation is.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.algorithms.branch_and_cut.products import Terms
from pycal.algorithms.branch_and_cut.separation import CutPool, Separator
from pycal.algorithms.branch_and_cut.tree import Search
from pycal.blocks.model import assembly_of
from pycal.engine.extensions import is_linear
from pycal.engine.job import Job
from pycal.errors import InputError
from pycal.methods.bounds import branch_and_cut
from pycal.methods.bounds.validity import InvalidConstraint, ValidityCheck
from pycal.solvers import Highs, Program, compile_model
from pycal.standard_form.compiler import the_objective
from pycal.transformations import transformation
from pycal.transformations.base import require_relaxed
from pycal.transformations.mccormick import Envelope


class OwnSearch:
    """A search with a user's relaxation and cuts, whose bounds stand only while those look valid.

    Args:
        job: The job that receives the bounds and the policies.
        relaxation: The name of a registered relaxation.
        cuts: A function that separates cuts, or `None`.

    Raises:
        InputError: If the transformation is no relaxation, or the search cannot take its model.
    """

    def __init__(self, job: Job, relaxation: str, cuts: Separator | None) -> None:
        self._job, self._name = job, relaxation
        model = job.transformed(relaxation)
        require_relaxed(model, relaxation)
        self._left_out = _what_is_left_out(job, model, relaxation)
        if self._left_out and cuts is None:
            raise InputError(
                f"a search on {relaxation} leaves out {self._left_out}, so it could not close the "
                "gap. Enforce that with cuts=, or use global with no relaxation"
            )

        def with_every_variable(model: Any, first: list[Any]) -> Program:
            return job.compile(model, [*first, *model.component_data_objects(pyo.Var)])

        self._terms = Terms(model, with_every_variable, not branch_and_cut.search_is_exact(job))
        self._pool = None if cuts is None else CutPool(cuts, self._terms.program)
        self._source = f"branch-and-cut on {relaxation}"
        self._source += f" with the cuts of {self._pool.name}" if self._pool else ""

    def run(self, turn: Callable[[], None]) -> str | None:
        """Search, with a call of `turn` at each node, and return why the search stopped."""
        job, source = self._job, self._source
        if job.done:
            return None
        job.watch.activity = source
        search = Search(self._terms, job.proving(source), self._pool)
        try:
            self._search_and_check(search, turn)
        except InvalidConstraint as fault:
            job.incumbent.withdraw(source)
            message = f"{fault}. The bounds of {source} are discarded"
            warnings.warn(message, RuntimeWarning, stacklevel=6)
            return f"{fault.source} removes a feasible point"
        job.watch.record(root_bound=search.root_bound)
        if job.done:
            return None
        return f"the search leaves out {self._left_out}" if self._left_out else "numerical limit"

    def _search_and_check(self, search: Search, turn: Callable[[], None]) -> None:
        """Search, and raise `InvalidConstraint` if a feasible point is seen to be removed."""
        job = self._job
        check = ValidityCheck(job, search.program, self._name, self._pool)

        def turn_and_check() -> None:
            turn()
            check.new_incumbent()

        try:
            branch_and_cut.solve_root(job, search)
            check.all_points()
            if not job.done and search.root.point is not None and self._reads_bounds(search):
                search.bound_box = partial(self._bound_by_rebuilding, check)
            branch_and_cut.search_tree(job, search, math.inf, turn_and_check)
        except BaseException as error:
            if not isinstance(error, Exception):  # The time limit or Ctrl-C leaves a result.
                check.all_points()
            raise
        check.all_points()

    def _rebuilt(self, box: np.ndarray) -> Any:
        """Apply the relaxation to a copy of the exact model, whose bounds are those of a box."""
        model = self._job.instance.copy_at(self._job.epsilon)
        self._set_bounds(model, box)
        transformation(self._name).apply_to(model)
        return model

    def _set_bounds(self, model: Any, box: np.ndarray) -> None:
        program = self._terms.program
        columns = program.columns(assembly_of(program.model).tracked)
        for variable, column in zip(assembly_of(model).tracked, columns, strict=True):
            if 0 <= column < self._terms.boxed and not variable.fixed:
                variable.bounds = tuple(box[:, column].tolist())

    def _bound_by_rebuilding(self, check: ValidityCheck, box: np.ndarray) -> float:
        """The bound of the relaxation that is built for a box, with its own integer variables."""
        job = self._job
        if job.budget.spent:
            return -math.inf
        model = self._rebuilt(box)
        check.rebuilt(model, box)
        program = job.compile(model)
        budget = replace(job.budget, cutoff=job.incumbent.cutoff())
        with job.watch.solving():
            bound = Highs().solve(program.with_rows(~program.nonconvex), budget).proved_bound
        return -math.inf if bound is None else bound

    def _reads_bounds(self, search: Search) -> bool:
        """Whether a smaller box changes the relaxation, apart from the envelopes of the search."""
        root, integer = search.root, self._terms.integer
        assert root.point is not None
        middle = root.point[: len(integer)].clip(*root.box)
        narrow = np.where(integer, middle.round(), 0.37 * root.box + 0.63 * middle)
        models = [self._rebuilt(root.box), self._rebuilt(narrow)]
        self._set_bounds(models[1], root.box)
        (first, second), visit_bounds = zip(*map(_apart_from_envelopes, models), strict=True)
        same = first.differs_only_in_sides(second, np.zeros(0, int))
        return not (same and np.array_equal(*visit_bounds))


def _apart_from_envelopes(model: Any) -> tuple[Program, list]:
    """A relaxed model without its McCormick envelopes, and the bounds on the visits in those."""
    envelopes = Envelope.all_in(model)
    rows = [row for each in envelopes for row in each.block.envelope.values()]
    program = compile_model(model, without=rows)
    return program.with_rows(~program.nonconvex), [each.visit_bounds for each in envelopes]


def _what_is_left_out(job: Job, model: Any, relaxation: str) -> str | None:
    """Name a part of the exact model that the search must relax, or refuse the relaxed model."""
    if not job.instance.couplings:
        raise InputError(f"the model has no centrality, so {relaxation} has nothing to relax")
    if not is_linear(the_objective(model).expr):
        raise InputError(f"a search on {relaxation} needs a linear objective")
    program, exact = compile_model(model), job.program
    known = {row.name for row in exact.rows}
    names = [program.rows[row].name for row in np.flatnonzero(program.nonconvex)]
    for name in (name for name in names if name not in known):
        raise InputError(
            f"{relaxation} adds the nonlinear constraint {name}, and the search solves LPs. Return "
            "its tangents from a function that you give as cuts="
        )
    unbounded = branch_and_cut.unbounded_integers(job)
    found = [f"the nonlinear constraint {name}" for name in names]
    found += [f"the integrality of {each.name}, which has no bounds" for each in unbounded]
    return next(iter(found), None)
