"""A subclass of a built-in cost class is treated by what it does, whatever its name."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.data import COST_CLASSES
from pycal.methods import tuning
from tests import oracle
from tests.problems import machines, opposites


@pytest.fixture(autouse=True)
def untimed_bound(monkeypatch):
    monkeypatch.setattr(tuning, "CURRENT", tuning.Tuning(min_bound_seconds=math.inf))


def quartered(name):
    """The built-in class of this name with a quarter of its weights, under the same name."""

    class Quartered(COST_CLASSES.classes[name]):
        def worst_weights(self, residual):
            return super().worst_weights(residual) / 4

        def project(self, weights):
            return super().project(4 * weights) / 4

        def state(self, block, mdp):
            return super().state(block, mdp) / 4

    return Quartered()


@pytest.mark.parametrize("name", ["box", "simplex", "ball"])
@pytest.mark.parametrize("method", ["first-order", "auto"])
def test_a_subclass_with_smaller_weights_has_a_smaller_optimum(name, method):
    """Each policy takes its expert's action 7 times in 10, so the residual is (3, −3)."""
    optimum = 2 * oracle.WORST[name](np.array([3, -3])) / 4
    model = pycal.build_model(opposites(0.2, cost_class=quartered(name)))
    model.loose = pyo.Constraint(expr=model.cross_policy[0, 0] <= 0.9)
    result = pycal.solve(model, method)
    assert result.objective == pytest.approx(optimum, rel=1e-2)
    assert 0 < oracle.best_bound(result) <= optimum + 1e-7


def test_the_aggregated_bound_follows_the_set_of_weights_and_not_the_name():
    class Renamed(COST_CLASSES.classes["box"]):
        name = "cube"

    usual, renamed, smaller = (
        pycal.solve(machines(0.1).replace(cost_class=each), "first-order")
        for each in ("box", Renamed(), quartered("box"))
    )
    assert renamed.bounds == usual.bounds
    assert oracle.best_bound(smaller) <= usual.objective / 4


def test_a_subclass_of_the_box_need_not_have_its_shortfalls():
    class Absolute(COST_CLASSES.classes["box"]):
        def state(self, block, mdp):
            block.size, block.rows = pyo.Var(block.features), pyo.ConstraintList()
            for j in block.features:
                block.rows.add(block.size[j] >= block.scaled[j])
                block.rows.add(block.size[j] >= -block.scaled[j])
            return sum(block.size.values())

        def assign(self, block, residual):
            return zip(block.size.values(), np.abs(residual), strict=True)

    result = pycal.solve(opposites(0.2, cost_class=Absolute()), "relaxation")
    assert result.lower_bound == pytest.approx(12)
