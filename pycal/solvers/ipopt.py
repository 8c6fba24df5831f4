"""Ipopt, from the casadi wheel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from pycal.data.mdp import magnitude
from pycal.errors import InputError
from pycal.solvers.base import SOLVERS, Budget, Outcome, Solver
from pycal.solvers.duality import dual_bound
from pycal.solvers.expressions import translate
from pycal.solvers.program import Program

_DEFAULTS = {"print_level": 0, "sb": "yes", "honor_original_bounds": "yes", "constr_viol_tol": 1e-7}
_CONVERGED = ("Solve_Succeeded", "Solved_To_Acceptable_Level")
_STOPPED = {
    "Infeasible_Problem_Detected": "locally infeasible",
    "Maximum_Iterations_Exceeded": "iteration limit",
}


@SOLVERS.register
@dataclass
class Ipopt(Solver):
    """Ipopt with MUMPS. `options` are its own, such as `{"tol": 1e-6}`."""

    options: dict[str, Any] = field(default_factory=dict)

    name = "pycal.ipopt"
    kinds = frozenset({"linear", "conic", "nonlinear"})

    @classmethod
    def warm(cls) -> "Ipopt":
        """With settings that stay near a good starting point."""
        return cls({"mu_init": 1e-5, "bound_push": 1e-7, "bound_frac": 1e-7, "max_iter": 200})

    def version(self) -> str:
        import casadi

        return f"casadi {casadi.__version__}"

    def run(self, program: Program, budget: Budget) -> Outcome:
        import casadi

        x = casadi.MX.sym("x", len(program.variables))
        rows = _rows(casadi, program, x)
        unit = 1.0 if program.nonlinear[0] else magnitude(program.cost)
        watchman = _watchman(casadi, budget)
        settings = {
            "ipopt": _DEFAULTS | self.options,
            "iteration_callback": watchman,
            "print_time": False,
            "show_eval_warnings": False,
            "calc_lam_p": False,
            "inputs_check": False,  # it prints
        }
        try:
            problem = {"x": x, "f": rows[0] / unit, "g": rows[1:, 0]}
            solver = casadi.nlpsol("pycal", "ipopt", problem, settings)
            bounds = {"lbx": program.lower, "ubx": program.upper}
            bounds |= {"lbg": program.row_lower[1:], "ubg": program.row_upper[1:]}
            found = solver(x0=program.values(), **bounds)
        except RuntimeError as error:
            raise InputError(f"Ipopt refuses: {str(error).splitlines()[-1]}") from error

        status = solver.stats()["return_status"]
        point = found["x"].full().ravel()
        duals = np.append(0, -unit * found["lam_g"].full())  # casadi's have the opposite sign
        if status not in _CONVERGED:
            failure = _STOPPED.get(status, status.replace("_", " ").lower())
            return Outcome(budget.spent or failure, point)
        if program.nonlinear.any():
            return Outcome("locally optimal", point, duals=duals)
        sides, columns = (program.row_lower, program.row_upper), (program.lower, program.upper)
        bound = dual_bound(program.cost, program.matrix, sides, columns, duals, point)
        bound = None if bound is None else bound + program.offset
        return Outcome("optimal", point, None, bound, duals)


def _rows(casadi: Any, program: Program, x: Any) -> Any:
    """All rows as one casadi expression."""

    def times(matrix: sp.sparray, vector: Any) -> Any:
        matrix = sp.csc_matrix(matrix)
        matrix.sum_duplicates()  # casadi aborts the process on unsorted indices
        return casadi.mtimes(casadi.DM(matrix), vector)

    def gathered(row: np.ndarray, weight: np.ndarray, terms: Any) -> Any:
        cells = row, np.arange(len(row))
        return times(sp.csr_array((weight, cells), (len(program.rows), len(row))), terms)

    def at(columns: np.ndarray) -> Any:
        return x[columns.tolist()]

    total, cones = times(program.matrix, x), program.cones
    others = ~np.isin(program.products.row, cones.row)
    row, left, right, weight = (part[others] for part in program.products)
    if len(row):
        total += gathered(row, weight, at(left) * at(right))
    if len(cones.row):
        # x²/t − u is convex where x² − t·u is not. Ipopt lets t go 1e-8 below its bound of 0.
        slack = at(cones.side) ** 2 / (at(cones.first) + 2e-8) - at(cones.second)
        total += gathered(cones.row, np.ones(len(cones.row)), slack)
    if program.general:
        scalars = casadi.SX.sym("x", len(program.variables))
        column = {id(variable): j for j, variable in enumerate(program.variables)}
        terms = [
            translate(expression, lambda variable: scalars[column[id(variable)]], casadi)
            for expression in program.general.values()
        ]
        general = casadi.Function("general", [scalars], [casadi.vertcat(*terms)])
        total += gathered(np.array(list(program.general)), np.ones(len(terms)), general(x))
    return casadi.densify(total)


def _watchman(casadi: Any, budget: Budget) -> Any:
    """A callback that stops Ipopt when the budget is spent."""

    class Watchman(casadi.Callback):
        def get_n_in(self) -> int:
            return casadi.nlpsol_n_out()

        def get_sparsity_in(self, _: int) -> Any:
            return casadi.Sparsity(0, 0)  # it needs none of the iterate

        def eval(self, _: Any) -> list[bool]:
            return [budget.spent is not None]

    watchman = Watchman()
    watchman.construct("watchman")
    return watchman
