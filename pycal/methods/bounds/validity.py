"""A test of a user's relaxation and cuts against policies that are known to be feasible.

It can show that a constraint is not valid. It cannot show that one is.
"""

from typing import Any

import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp
from scipy.optimize import linprog

from pycal.algorithms.branch_and_cut.separation import CutPool
from pycal.blocks.centrality import Coupling
from pycal.blocks.model import assembly_of
from pycal.data import Solution
from pycal.engine.job import Job
from pycal.standard_form.program import FEASIBLE, Program
from pycal.standard_form.scaling import Units
from pycal.transformations.lifted import Lifting

_SAMPLES = 12  # The number of random policies that are tried beside the incumbents.
_VIOLATED = 10 * FEASIBLE  # A feasible point may violate the model itself by a tenth of this.
_LP_SECONDS = 1  # The LP at one point gets this long once the time limit has passed.


class InvalidConstraint(Exception):
    """A constraint removes a feasible point. `source` says in a few words where it came from."""

    def __init__(self, source: str, constraint: str, objective: float) -> None:
        self.source = source
        super().__init__(
            f"{source} removes a feasible point, whose objective is {objective:.9g}: "
            f"{constraint[:300]}"
        )


class ValidityCheck:
    """Feasible points, each of which must satisfy a relaxed model and its cuts.

    The points are the incumbents and some random policies. A point gives values to the variables of
    the exact model and to the products. An LP looks for values of the relaxation's other variables.
    The methods raise `InvalidConstraint` if there are none.

    Args:
        job: The job, which verifies the points.
        program: The relaxed model, with a column for each variable and the constant 1 in column 0.
        relaxation: The name of the relaxation.
        pool: The cuts, if there are any.
    """

    def __init__(self, job: Job, program: Program, relaxation: str, pool: CutPool | None) -> None:
        self._job, self._program, self._relaxation, self._pool = job, program, relaxation, pool
        self._solutions, self._checked_cuts = self._random_solutions(), -1

    def new_incumbent(self) -> None:
        """Check the incumbent, unless it has been checked."""
        best = self._job.best
        if best is not None and all(best is not each for each in self._solutions):
            self._solutions.insert(0, best)
            self._check(best, self._program)

    def all_points(self) -> None:
        """Check the incumbent, and the other points too if there are new cuts."""
        self.new_incumbent()
        cuts = len(self._pool.cuts) if self._pool else 0
        if cuts > self._checked_cuts:
            for number, solution in enumerate(self._solutions):
                with_lp = number == 0 or not self._job.budget.spent
                self._check(solution, self._program, with_lp)
        self._checked_cuts = cuts

    def rebuilt(self, model: Any, box: np.ndarray) -> None:
        """Check the relaxation that was built for a node's box, at the points in that box."""

        def is_inside(solution: Solution) -> bool:
            boxed = self._point(solution, self._program)[: box.shape[1]]
            return not ((boxed < box[0]) | (boxed > box[1])).any()

        if inside := list(filter(is_inside, self._solutions)):
            program = self._job.compile(model, model.component_data_objects(pyo.Var))
            for solution in inside:
                self._check(solution, program)

    def _random_solutions(self) -> list[Solution]:
        """Those of some random policies that are feasible. Most lie on the boundary of that set."""
        job, rng = self._job, np.random.default_rng(self._job.budget.seed)
        (environments, *shape), found = job.instance.stack.shape, []
        for number in range(_SAMPLES):
            drawn = rng.normal(size=(environments + 1, *shape)) * (1, 100)[number % 2]
            if not job.budget.spent:
                cross = job.verifier.projected(drawn[1:], drawn[0])[1]
                found.append(job.verify(cross + drawn[1:], cross))
        return [each for each in found if each is not None]

    def _point(self, solution: Solution, program: Program) -> np.ndarray:
        """The scaled value of each column at a solution, or NaN if that does not determine it."""
        model, at = program.model, program.columns
        point = np.where(program.lower == program.upper, program.lower, np.nan)
        point[at(assembly_of(model).tracked)] = self._job.instance.values(solution)
        for each in Coupling.all_in(model):
            products = at(each.block.relaxation.product.values())
            point[products] = point[at(each.centre)] * point[at(each.visits)]
        for lifting in Lifting.all_in(model):
            coupling = lifting.coupling
            visits = point[at(coupling.visits)]
            measure = point[at(coupling.environment.occupation.values())]
            policy = measure / np.where(visits > 1e-6, visits, np.nan)
            point[at(lifting.block.policy.values())] = policy
        return point / program.units

    def _check(self, solution: Solution, program: Program, with_lp: bool = True) -> None:
        """Find the constraint that a solution violates the most, and raise if there is one."""
        scaled, point = Units.of(program).program(program), self._point(solution, program)
        is_root = program is self._program  # A relaxation that is built for a node has no cuts.
        known, (matrix, lower, upper) = ~np.isnan(point), scaled.linear_rows
        bounded = sp.diags_array(1.0 * known, format="csr")
        cuts = self._pool.rows if self._pool and is_root else matrix[:0]
        # Each row says body ≥ side. The constraints and the bounds have one row for each side.
        bodies = sp.vstack([cuts, matrix, -matrix, bounded, -bounded], "csr")
        ends = np.where(known, [scaled.lower, -scaled.upper], -np.inf)
        sides = np.concatenate([np.zeros(cuts.shape[0]), lower, -upper, *ends])
        values = np.nan_to_num(point)
        sizes = np.maximum(abs(bodies) @ np.abs(values), 1)
        lacking, free = (sides - bodies @ values) / sizes, bodies[:, ~known]
        settled = np.diff(free.indptr) == 0
        blame = np.where(settled & (lacking > _VIOLATED), lacking, 0)

        rows = np.flatnonzero(~settled & np.isfinite(sides))
        own = (rows < cuts.shape[0]).any() or not self._relaxation.startswith("pycal.")
        if with_lp and own and len(rows) and not blame.any():
            relative = sp.diags_array(1 / sizes[rows]) @ free[rows]
            slack = sp.hstack([relative, np.ones((len(rows), 1))])
            least = linprog(  # It minimises the largest violation, which is the last variable.
                np.append(np.zeros(free.shape[1]), 1),
                -slack,
                -lacking[rows],
                bounds=[*zip(scaled.lower[~known], scaled.upper[~known], strict=True), (0, None)],
                options={"time_limit": max(min(self._job.budget.seconds, 1e9), _LP_SECONDS)},
            )
            if least.success and least.fun > _VIOLATED:
                blame[rows] = -least.ineqlin.marginals
        if not blame.any():
            return
        if self._pool and (by_cut := blame[: cuts.shape[0]]).max(initial=0) > 1e-9:
            cut = self._pool.cuts[by_cut.argmax()]
            raise InvalidConstraint(f"a cut of {self._pool.name}", str(cut), solution.objective)
        owners = [*scaled.rows * 2, *scaled.variables * 2]
        name = owners[blame[cuts.shape[0] :].argmax()].name
        source = f"the relaxation {self._relaxation}"
        where = "" if is_root else ", as it is built for a node's bounds"
        raise InvalidConstraint(source, f"see {name}{where}", solution.objective)
