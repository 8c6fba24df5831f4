"""The interior-point solver Ipopt, as the casadi wheel ships it."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
import threadpoolctl

from pycal.errors import InputError, literal
from pycal.solvers.base import SOLVERS, BundledSolver
from pycal.solvers.expressions import translate
from pycal.standard_form.outcome import Budget, Outcome, StopReason
from pycal.standard_form.program import Program

_DEFAULTS = {
    "print_level": 0,
    "sb": "yes",
    "honor_original_bounds": "yes",
    "constr_viol_tol": 1e-7,
    "option_file_name": "",  # or Ipopt would obey any ipopt.opt in the working folder
}
_CONE_SHIFT = 2e-8  # Ipopt lets a cone's factor go 1e-8 below its bound of 0
_LARGEST_COST = 1e4  # Ipopt scales by the largest cost, so one above this hides the others
_CONVERGED = ("Solve_Succeeded", "Solved_To_Acceptable_Level")
_STOPPED = {
    "Infeasible_Problem_Detected": StopReason.LOCALLY_INFEASIBLE,
    "Maximum_Iterations_Exceeded": StopReason.ITERATION_LIMIT,
    "Maximum_CpuTime_Exceeded": StopReason.TIME_LIMIT,
    "Maximum_WallTime_Exceeded": StopReason.TIME_LIMIT,
}


@SOLVERS.register
class Ipopt(BundledSolver):
    """The interior-point solver Ipopt with MUMPS, which finds local optima of continuous programs.

    Attributes:
        options: Ipopt's own options, such as `{"tol": 1e-6}`.
    """

    name = "pycal.ipopt"
    kinds = frozenset({"linear", "conic", "nonlinear"})

    @classmethod
    def warm(cls) -> "Ipopt":
        """Return an Ipopt whose options keep it near a good starting point."""
        return cls({"mu_init": 1e-5, "bound_push": 1e-7, "bound_frac": 1e-7, "max_iter": 200})

    @classmethod
    def resuming(cls) -> "Ipopt":
        """Return an Ipopt for a start that was optimal before the model changed a little."""
        near = {"mu_init": 1e-3, "bound_push": 1e-4, "bound_frac": 1e-4}
        return cls(near | {"bound_mult_init_method": "mu-based", "max_iter": 300})

    @classmethod
    def exact(cls) -> "Ipopt":
        """Return an Ipopt with tight tolerances, for an objective that is to be reported."""
        return cls({"tol": 1e-15, "acceptable_tol": 1e-9, "bound_relax_factor": 1e-16})

    def version(self) -> str:
        return f"casadi {_casadi().__version__}"

    def run(self, program: Program, budget: Budget) -> Outcome:
        """Run Ipopt, at first with any very large cost coefficients capped.

        Such a coefficient is a penalty. If the solution does not pay the capped penalty, it would
        not pay a larger one either. Otherwise Ipopt is run again with the true costs.

        Args:
            program: A program without integers.
            budget: The limits at which to stop.

        Returns:
            Why Ipopt stopped, with its last iterate and multipliers.
        """
        cost, earlier = program.cost, 0
        cheapest = np.where(cost > 0, program.lower, program.upper)
        penalties = (np.abs(cost) > _LARGEST_COST) & np.isfinite(cheapest)
        if penalties.any():
            capped = program.with_cost(np.where(penalties, np.sign(cost) * _LARGEST_COST, cost))
            outcome, _ = call_ipopt(capped, budget, self.options)
            assert outcome.point is not None
            if budget.spent or np.abs(outcome.point - cheapest)[penalties].max() < 1e-7:
                return outcome
            earlier = outcome.iterations or 0
        outcome, _ = call_ipopt(program, budget, self.options)
        return replace(outcome, iterations=earlier + (outcome.iterations or 0))


def call_ipopt(program: Program, budget: Budget, options: dict) -> tuple[Outcome, np.ndarray]:
    """Run Ipopt on the program as it is. Return the outcome and the multipliers of the bounds."""
    casadi = _casadi()
    x = casadi.MX.sym("x", len(program.variables))
    rows, callback = _rows(casadi, program, x), _stop_callback(casadi, budget)
    defaults = _DEFAULTS | ({"print_level": 5} if budget.tee else {})
    settings = {
        "ipopt": defaults | {name: literal(value) for name, value in options.items()},
        "iteration_callback": callback,
        "print_time": False,
        "show_eval_warnings": False,
        "calc_lam_p": False,
        "inputs_check": False,  # this check prints warnings
    }
    try:
        solver = casadi.nlpsol("pycal", "ipopt", {"x": x, "f": rows[0], "g": rows[1:, 0]}, settings)
        bounds = {"lbx": program.lower, "ubx": program.upper}
        bounds |= {"lbg": program.row_lower[1:], "ubg": program.row_upper[1:]}
        # More threads are hardly quicker, even on large models, and they change the rounding.
        with threadpoolctl.get_cached_controller().limit(limits=1, user_api="blas"):
            found = solver(x0=program.values(), **bounds)
    except RuntimeError as error:
        raise InputError(f"Ipopt refuses: {str(error).splitlines()[-1]}") from error

    status, point = solver.stats()["return_status"], found["x"].full().ravel()
    duals = np.append(0, -found["lam_g"].full())  # casadi's have the opposite sign
    duals[program.cones.row] /= point[program.cones.first] + _CONE_SHIFT
    stopped = budget.spent or _STOPPED.get(status, StopReason(status.replace("_", " ").lower()))
    if status in _CONVERGED:
        stopped = StopReason.LOCALLY_OPTIMAL if program.nonlinear.any() else StopReason.OPTIMAL
    outcome = Outcome(stopped, point, duals=duals, iterations=solver.stats().get("iter_count"))
    return outcome, -found["lam_x"].full().ravel()


class _CasadiBlas(threadpoolctl.OpenBLASController):
    """The copy of OpenBLAS that casadi ships, under a name that threadpoolctl does not know."""

    filename_prefixes = ("libcasadi-tp-openblas",)


@cache
def _casadi() -> Any:
    """Import casadi, which is slow to load, and have it load Ipopt."""
    import casadi

    casadi.has_nlpsol("ipopt")
    threadpoolctl.register(_CasadiBlas)
    return casadi


def _rows(casadi: Any, program: Program, x: Any) -> Any:
    """Return the objective and the constraints as one casadi vector."""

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
        # x²/t − u is convex where x² − t·u is not.
        slack = at(cones.side) ** 2 / (at(cones.first) + _CONE_SHIFT) - at(cones.second)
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


def _stop_callback(casadi: Any, budget: Budget) -> Any:
    """Return a callback that stops Ipopt when the budget is spent."""

    class StopCallback(casadi.Callback):
        def get_n_in(self) -> int:
            return casadi.nlpsol_n_out()

        def get_sparsity_in(self, _: int) -> Any:
            return casadi.Sparsity(0, 0)  # the callback does not read the iterate

        def eval(self, _: Any) -> list[bool]:
            return [budget.spent is not None]

    callback = StopCallback()
    callback.construct("stop")
    return callback
