import numpy as np
import pytest
from hypothesis import given

from pycal.algorithms.policy_gradient.feasible_sets import FreeCrossPolicy, Gradient
from pycal.mdp.projection import project
from tests.problems import EPSILONS, SEEDS


@given(SEEDS, EPSILONS)
def test_projection_agrees_with_bisection(seed, epsilon):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(50, 5)) * 10.0 ** rng.integers(-2, 3, (50, 1))
    centre = rng.dirichlet(np.full(5, 0.5), 50)
    lower, upper = (centre - epsilon).clip(0), (centre + epsilon).clip(max=1)
    low, high = np.full((2, 50, 1), [[[-1e4]], [[1e4]]])
    for _ in range(70):
        middle = (low + high) / 2
        over = (rows - middle).clip(lower, upper).sum(axis=1, keepdims=True) > 1
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    assert project(rows, lower, upper) == pytest.approx((rows - low).clip(lower, upper), abs=1e-9)


@given(SEEDS, EPSILONS)
def test_every_move_ends_feasible(seed, epsilon):
    rng = np.random.default_rng(seed)
    available = np.column_stack([np.ones(6, bool), rng.random((6, 3)) < 0.7])
    region, share = FreeCrossPolicy(available, epsilon, 3), rng.dirichlet(np.ones(3), 6).T
    slope = Gradient(100 * rng.normal(size=(3, 6, 4)), share, rng.normal(size=(6, 4)), np.zeros(6))
    point = region.move(rng.random((4, 6, 4)), slope, rng.random(6), slice(None))
    assert point.sum(axis=2) == pytest.approx(1, abs=1e-10)
    assert point.min() >= 0
    assert not point[:, ~available].any()
    assert np.abs(point - point[-1]).max() <= epsilon + 1e-12
