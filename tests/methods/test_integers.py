"""Models with integer variables, against enumeration."""

from itertools import pairwise, product

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings

import pycal
from pycal.methods import auto
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, needs, opposites, random_problem, shared


def value_at(problem, cross):
    return sum(
        m.weight * oracle.best_near(m, cross, problem.epsilon) for m in problem.mdps.values()
    )


def enumerated(problem):
    rows = [np.eye(len(row))[row] for row in problem.available]
    return min(value_at(problem, np.array(cross)) for cross in product(*rows))


def binary(problem):
    model = pycal.build_model(problem)
    model.cross_policy.domain = pyo.Binary
    return model


def threshold_model(problem, linked=False):
    model = pycal.build_model(problem) if linked else binary(problem)
    chances = [model.cross_policy[state, "replace"] for state in problem.states]
    if linked:
        model.on = pyo.Var(range(len(chances)), within=pyo.Binary)
        model.link = pyo.Constraint(range(len(chances)), rule=lambda m, i: m.on[i] == chances[i])
    model.monotone = pyo.ConstraintList()
    for less, more in pairwise(chances):
        model.monotone.add(less <= more)
    return model


def best_threshold(problem):
    levels = np.arange(len(problem.states))
    return min(value_at(problem, np.eye(2)[1 * (levels >= k)]) for k in range(len(levels) + 1))


@settings(max_examples=12)
@given(SEEDS, EPSILONS)
def test_a_binary_cross_policy(seed, epsilon):
    problem = random_problem(seed, epsilon, states=3, actions=2 + seed % 2)
    best = enumerated(problem)
    for method in ("auto", "global"):
        result = pycal.solve(binary(problem), method)
        oracle.check_promises(result, problem)
        assert (result.status, result.objective) == ("optimal", pytest.approx(best, 2e-4, 1e-6))
        assert oracle.best_bound(result) <= best + 1e-6


@pytest.mark.usefixtures("no_lifted_bound")
@pytest.mark.parametrize("linked", [False, True])
def test_the_search_finds_the_best_threshold_without_the_milp(monkeypatch, linked):
    monkeypatch.setattr(auto.Bounds, "by_solver", lambda _: None)
    result = pycal.solve(threshold_model(machines(), linked))
    assert result.objective == pytest.approx(best_threshold(machines()), abs=1e-6)


@pytest.mark.usefixtures("no_lifted_bound")
def test_the_bus_records_get_their_best_threshold(tune):
    tune(milp_seconds=0)
    result = pycal.solve(threshold_model(pycal.read_problem(shared("bus-engines"), 0.05)))
    assert result.objective == pytest.approx(10.9576, abs=1e-4)


@pytest.mark.usefixtures("no_lifted_bound")
@pytest.mark.parametrize("solver", ["highs", "scip", pytest.param("cbc", marks=needs("cbc"))])
def test_a_milp_solver_proves_it(solver):
    result = pycal.solve(threshold_model(machines()), "global", solver)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best_threshold(machines()), abs=1e-6)
    assert solver in result.solvers


def test_chances_in_quarters():
    """The north, which weighs 3, is matched from 0.8 on. At 3/4 the two lose 3 · 1 and 11."""
    model = pycal.build_model(opposites(0.2, weights={"north": 3}))
    model.quarters = pyo.Var(within=pyo.NonNegativeIntegers, bounds=(0, 4))
    model.link = pyo.Constraint(expr=4 * model.cross_policy[0, 0] == model.quarters)
    result = pycal.solve(model)
    assert (result.value(model.quarters), result.objective) == pytest.approx((3, 14))


def test_the_users_values_are_the_first_trial():
    model, problem = threshold_model(machines(), linked=True), machines()
    model.on.set_values({level: int(level >= 8) for level in range(10)})
    given = value_at(problem, np.eye(2)[1 * (np.arange(10) >= 8)])
    objectives = pycal.solve(model).history["objective"].dropna()
    assert np.isclose(objectives, given).any()
    assert objectives.iloc[-1] < given
