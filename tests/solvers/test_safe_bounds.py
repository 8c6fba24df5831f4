import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from scipy.optimize import linprog

from pycal.solvers.certify.safe_bounds import Certificates, implied_box
from pycal.standard_form.program import Rows
from tests.problems import SEEDS


def random_lp(seed):
    """Feasible at a planted point, with some bounds and sides infinite."""
    rng = np.random.default_rng(seed)
    matrix, point = rng.normal(size=(7, 4)) * (rng.random((7, 4)) < 0.6), rng.normal(size=4)

    def around(values):
        room = rng.choice([0, 1, np.inf], (2, len(values)), p=[0.1, 0.5, 0.4])
        return values + room * [[-1], [1]]

    return rng.normal(size=4), Rows(sp.csr_array(matrix), *around(matrix @ point)), around(point)


def least(cost, rows, box):
    matrix, sides = sp.vstack([rows.matrix, -rows.matrix]), np.append(rows.upper, -rows.lower)
    finite = np.isfinite(sides)
    found = linprog(cost, matrix.tocsr()[finite], sides[finite], bounds=box.T)
    duals = np.zeros(len(sides))
    if found.status:
        return -np.inf, duals[:7]
    duals[finite] = found.ineqlin.marginals
    return found.fun, duals[:7] - duals[7:]


@settings(max_examples=100)
@given(SEEDS)
def test_any_duals_prove_a_true_bound_and_the_best_prove_the_optimum(seed):
    cost, rows, box = random_lp(seed)
    optimum, duals = least(cost, rows, box)
    certificates, rng = Certificates(cost, rows, box), np.random.default_rng(seed)
    for noise in (1e-9, 1e-3, 1):
        noisy = duals + noise * rng.normal(size=7)
        bound = certificates.bound(rows, box, noisy, rng.normal())
        assert bound is None or bound <= optimum + 1e-12
        assert not certificates.infeasible(rows, box, noisy)
    if np.isfinite(optimum):
        assert certificates.bound(rows, box, duals, optimum) == pytest.approx(optimum, abs=1e-9)


@given(SEEDS)
def test_implied_bounds_cut_off_no_point(seed):
    _, rows, box = random_lp(seed)
    lower, upper = implied_box(rows, box)
    for column, unit in enumerate(np.eye(4)):
        assert lower[column] <= least(unit, rows, box)[0] + 1e-9
        assert upper[column] >= -least(-unit, rows, box)[0] - 1e-9


def test_a_tiny_coefficient_on_an_unbounded_variable_is_no_infeasibility():
    rows = Rows(sp.csr_array([[1e-12]]), np.array([0.5]), np.array([np.inf]))
    for upper, infeasible in ((np.inf, False), (1e9, True)):
        box = np.array([[0], [upper]])
        assert Certificates(np.zeros(1), rows, box).infeasible(rows, box, np.ones(1)) == infeasible
