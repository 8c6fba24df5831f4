"""Projected policy gradient on extended models, against Ipopt and against proved optima."""

from itertools import pairwise

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings, strategies

import pycal
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, opposites, random_problem

pytestmark = pytest.mark.usefixtures("brief_tie_breaking")


def costs(model):
    return [block.mismatch.cost for block in model.environment.values()]


def replacements(block):
    return sum(block.occupation[:, "replace"])


def budget(model):
    return [replacements(block) <= 0.7 for block in model.environment.values()]


def equation(model):
    return [sum(map(replacements, model.environment.values())) == 2]


def worst(model):
    model.worst = pyo.Var()
    model.objective.expr = model.worst
    return [cost <= model.worst for cost in costs(model)]


def tail(model):
    model.level, model.above = pyo.Var(), pyo.Var(range(len(costs(model))), bounds=(0, None))
    model.objective.expr = model.level + sum(model.above.values()) / 1.5
    return [cost - model.level <= model.above[i] for i, cost in enumerate(costs(model))]


def linear(model):
    model.objective.expr = 3 + sum(map(replacements, model.environment.values()))
    return [cost <= 6 for cost in costs(model)]


def monotone(model):
    chances = list(model.cross_policy[:, "replace"])
    return [chances[2] >= 0.1, *(less <= more for less, more in pairwise(chances))]


def through_a_variable(model):
    model.used = pyo.Var()
    return [model.used == replacements(model.environment["coast"]), model.used <= 0.7]


def bounds(model):
    model.cross_policy["wear1", "replace"].fix(0.3)
    model.environment["coast"].visits["wear3"].setub(1)
    return []


def extended(problem, extension):
    model = pycal.build_model(problem)
    model.rows = pyo.ConstraintList()
    for row in extension(model):
        model.rows.add(row)
    return model


@pytest.mark.parametrize(
    "extension", [budget, equation, worst, tail, linear, monotone, through_a_variable, bounds]
)
def test_a_large_model_needs_no_ipopt(tune, extension):
    model = extended(machines(), extension)
    local = pycal.solve(model, "local")
    tune(max_pairs=10)
    result = pycal.solve(model)
    oracle.check_promises(result, machines(), objective=False)
    assert "pycal.ipopt" not in result.solvers
    assert result.objective <= 1.03 * local.objective
    assert 0 < oracle.best_bound(result) <= local.objective
    result.load_into(model)
    assert min((row.slack() for row in model.rows.values()), default=0) >= -1e-6


def floor_on_a_pair(model):
    mdp, pair = model.problem.first, model.problem.first.pairs[0]
    least = float(oracle.occupation(mdp, mdp.uniform)[pair])
    model.objective.expr += 0.5 * model.cross_policy[pair]
    return [model.environment["site0"].occupation[pair] >= least - 1e-9]


@settings(max_examples=12)
@given(SEEDS, EPSILONS, strategies.sampled_from([worst, tail, floor_on_a_pair]))
def test_the_bound_holds_with_the_constraints_multipliers(seed, epsilon, extension):
    cost_class = ["box", "simplex"][seed % 2]
    model = extended(random_problem(seed, epsilon, states=2, cost_class=cost_class), extension)
    best = pycal.solve(model, "global").objective
    assert oracle.best_bound(pycal.solve(model, "first-order")) <= best + 1e-6 * (1 + abs(best))


def test_a_changed_cost_and_a_tiny_coefficient_give_no_false_bound():
    model = pycal.build_model(random_problem(0, 0.1, features=None))
    first = model.environment["site0"]
    first.mismatch.cost.expr = 0.5 * first.mismatch.cost.expr - 1
    model.spare = pyo.Var(bounds=(0, 1e14))
    model.row = pyo.Constraint(expr=first.occupation[0, 1] <= 0.5 + 1e-14 * model.spare)
    best, result = (pycal.solve(model, method) for method in ("global", "first-order"))
    assert oracle.best_bound(result) <= best.objective <= result.objective + 1e-6


def test_the_objectives_unit_changes_nothing():
    results = []
    for unit in (1, 1e-10):
        model = extended(machines(), worst)
        model.objective.expr *= unit
        result = pycal.solve(model, "first-order")
        results.append([result.objective / unit, result.lower_bound / unit])
    assert results[1] == pytest.approx(results[0], rel=1e-3)


def test_an_infeasible_budget_gives_no_policies():
    """The constraints clash only through centrality, so no check finds that in advance."""
    model = pycal.build_model(opposites(0.1))
    north, south = (block.occupation[0, 0] for block in model.environment.values())
    model.apart = pyo.Constraint(expr=north - south >= 5)
    result = pycal.solve(model, "first-order")
    assert (result.status, result.stopped) == (
        "unknown",
        "policy gradient did not meet the constraints",
    )


def test_auto_passes_through_first_orders_answer():
    first, auto = (pycal.solve(machines(), method) for method in ("first-order", "auto"))
    assert np.isclose(auto.history["objective"], first.objective, rtol=1e-9).any()
    assert auto.objective <= first.objective
