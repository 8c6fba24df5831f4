"""Bounds and policies from branch-and-cut on the lifted relaxation.

The search itself is in `pycal.algorithms.branch_and_cut`. This module connects it to a job.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from pycal.algorithms.branch_and_cut.products import Terms, is_bounded_integer
from pycal.algorithms.branch_and_cut.tree import Search
from pycal.blocks.model import assembly_of
from pycal.engine.extensions import is_linear
from pycal.engine.job import Job
from pycal.methods import subproblems, tuning
from pycal.methods.heuristics.nlp import polish
from pycal.solvers import Highs, Program
from pycal.standard_form.compiler import the_objective

_LIFTED = "pycal.lifted"

# The simplex iterations for each constraint that the root's cuts may take, in a brief search and in
# a full one. They were tuned for the time and the bounds of benchmarks/quality.py.
_BRIEF_EFFORT, _FULL_EFFORT = 0.4, 2


def unbounded_integers(job: Job) -> list[Any]:
    """Return the integer variables that branching cannot make integral."""
    return [each for each in job.additions.integers if not (each.fixed or is_bounded_integer(each))]


def search_is_exact(job: Job) -> bool:
    """Whether branch-and-cut can close the gap.

    It can if the model is linear or conic, apart from built-in centrality and bounded integers.
    """
    if unbounded_integers(job) or job.additions.objective == "nonlinear":
        return False
    couplings, program = job.instance.couplings, job.program
    built_in = {id(row) for coupling in couplings for row, _ in coupling.optional_rows}
    nonconvex = {id(program.rows[row]) for row in np.flatnonzero(program.nonconvex)}
    all_built_in = bool(couplings) and all(each.radius and each.policy for each in couplings)
    return all_built_in and nonconvex <= built_in


def branch_and_cut(
    job: Job, brief: bool = False, lifted: bool = True, turn: Callable[[], None] = lambda: None
) -> None:
    """Search the lifted or the tight McCormick relaxation.

    Args:
        job: The job that receives the bounds and the policies.
        brief: Whether to solve only the root, or a few nodes of a tiny model.
        lifted: Whether to take the lifted relaxation.
        turn: A function that is called at each node, in which heuristics may run.
    """
    job.watch.activity = source = "lifted bound" if brief else "branch-and-cut"
    if job.done or (search := _search_for(job, source, lifted)) is None:
        return
    solve_root(job, search, _BRIEF_EFFORT if brief else _FULL_EFFORT)
    job.watch.record(root_bound=search.root_bound)
    limits = tuning.CURRENT
    few = limits.brief_nodes if len(search.terms.policy_column) <= limits.brief_products else 0
    search_tree(job, search, few if brief else math.inf, turn)


def solve_root(job: Job, search: Search, effort: float = _FULL_EFFORT) -> None:
    """Solve the root of a search, with cuts."""
    with _counted(job, search):
        search.tighten_root(job.incumbent.cutoff(), effort)


def search_tree(job: Job, search: Search, nodes: float, turn: Callable[[], None]) -> None:
    """Visit at most so many nodes below a solved root, and call `turn` at each."""
    activity, numbers = job.watch.activity, count()

    def visit(point: np.ndarray) -> None:
        """Offer a node's policies now and then, and whenever its products are exact."""
        cutoff, number = job.incumbent.cutoff(), next(numbers)
        exact = search.terms.errors(point)[0].sum() <= 1e-4
        if exact or number % (50 if job.additions else 5) == 0:  # Extensions are slow to verify.
            candidate = job.recover(search.program, point)
            job.offer(candidate)
            if job.additions:
                subproblems.solve_for_cross_policy(job, candidate)
            if job.best is not None and job.best.objective < cutoff:
                polish(job)
            job.watch.activity = activity
        turn()

    with _counted(job, search):
        search.run(job.incumbent.cutoff, visit, nodes, tuning.CURRENT.node_bytes)


@contextmanager
def _counted(job: Job, search: Search) -> Iterator[None]:
    """Record the time, the nodes and the iterations of the search, however the block ends."""
    try:
        with job.watch.solving(Highs(), search.program):
            yield
    finally:
        nodes, iterations = search.take_counts()
        job.watch.record(nodes=nodes, iterations=iterations)


def _search_for(job: Job, source: str, lifted: bool) -> Search | None:
    """The search of an earlier solve if it can be reused, or else a new one.

    There is none for a model without centrality, or with an objective that stays nonlinear.
    """
    memory, additions = job.instance.memory, job.additions
    kept = memory.pop(_LIFTED, None) if lifted else None
    if kept and (changes := _changes(job, *kept)):
        search = kept[0]
        search.reopen(*changes, job.proving(source))
    else:
        if lifted:
            model = job.transformed(_LIFTED, lean=additions.need_no_products)
        else:
            model = job.transformed("pycal.mccormick", bounds="tight")
        linear = additions.objective != "nonlinear" or is_linear(the_objective(model).expr)
        if not (job.instance.couplings and linear):
            return None
        search = Search(Terms(model, job.compile), job.proving(source))
    if lifted:
        memory[_LIFTED] = search, job.program if additions else None
    return search


def _changes(job: Job, search: Search, before: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The constraints of an earlier search whose right-hand sides change, and their new values.

    It returns `None` if the model differs from the earlier one in any other way.
    """
    if not job.additions:
        if job.additions.uses_epsilon:  # The guard has ε in its coefficients.
            return None
        rows = np.flatnonzero(search.terms.centrality)  # Only |π − π_c| ≤ ε changes with ε.
        return rows, np.outer([-job.epsilon, job.epsilon], np.ones(len(rows)))
    now, added, rows = job.program, _added_rows(job.program), _added_rows(search.program)
    simple = job.additions.need_no_products and not job.additions.bounds
    in_place = np.array_equal(added, _added_rows(before)) and -1 not in np.append(added, rows)
    ours, theirs = (p.columns(assembly_of(p.model).tracked) for p in (now, before))
    in_place = in_place and np.array_equal(ours, theirs)
    if simple and in_place and now.differs_only_in_sides(before, added):
        return rows, now.rhs[:, added]
    return None


def _added_rows(program: Program) -> np.ndarray:
    """The row of each of the user's constraints in a program, or -1 if it is not there."""
    return program.row_numbers(assembly_of(program.model).added_rows)
