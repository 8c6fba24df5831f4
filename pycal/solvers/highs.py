"""HiGHS, for linear and mixed-integer programs, and for cones through tangent cuts."""

from dataclasses import dataclass, field
from typing import Any

from pycal.solvers.base import SOLVERS, Budget, Outcome, Solver
from pycal.solvers.program import Program
from pycal.solvers.warm_lp import WarmLp, quiet_highs

_INTERIOR_POINT_FROM = 20_000  # nonzeros; simplex is slow on the lifted LP of stochastic experts


@SOLVERS.register
@dataclass
class Highs(Solver):
    """HiGHS. `options` are its own, such as `{"solver": "simplex"}`."""

    options: dict[str, Any] = field(default_factory=dict)

    name = "highs"
    kinds = frozenset({"linear", "integer", "conic"})

    def version(self) -> str:
        return quiet_highs().version()

    def run(self, program: Program, budget: Budget) -> Outcome:
        large = program.matrix.nnz > _INTERIOR_POINT_FROM and not program.integer.any()
        options = ({"solver": "ipx"} if large else {}) | self.options
        return WarmLp(program, budget, options).run_with_cones()
