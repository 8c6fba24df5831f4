"""A user's model is solved as it stands, or refused."""

import io

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings

import pycal
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, opposites, random_problem

METHODS = ["auto", "local", "global", "mccormick"]


def printed(model):
    model.pprint(text := io.StringIO())
    return text.getvalue()


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize("method", METHODS)
def test_constraints_hold_and_the_model_is_left_as_it_was(few_nodes, method):
    problem = machines()
    model = pycal.build_model(problem)
    model.cap = pyo.Constraint(
        expr=model.environment["coast"].occupation["wear4", "replace"] <= 0.5
    )
    model.rule = pyo.Constraint(expr=model.cross_policy["wear1", "replace"] >= 0.3)
    before = printed(model)
    result = pycal.solve(model, method, epsilon=0.25)
    assert printed(model) == before
    oracle.check_promises(result, problem)
    true = oracle.occupation(problem.first, result.policies["coast"].to_numpy())[4, 1]
    assert result.value(model.cap.body) == pytest.approx(true)
    assert true <= 0.5 + 1e-6
    assert result.cross_policy.loc["wear1", "replace"] >= 0.3 - 1e-6
    assert (result.value(model.objective), result.value(model.epsilon)) == pytest.approx(
        (result.objective, 0.25)
    )


@pytest.mark.usefixtures("few_stages")
@settings(max_examples=10)
@given(SEEDS, EPSILONS)
def test_bounds_hold_under_a_constraint_on_the_cross_policy(seed, epsilon):
    problem = random_problem(seed, epsilon, states=2)
    model, action = pycal.build_model(problem), int(problem.available[0].argmax())
    model.rule = pyo.Constraint(expr=model.cross_policy[0, action] >= 0.8)
    result = pycal.solve(model, "global")
    assert result.status == "optimal"
    assert (
        oracle.best_bound(result)
        <= oracle.grid_optimum(problem, 11, lambda c: c[0, action] >= 0.8) + 1e-6
    )


@pytest.mark.usefixtures("few_stages")
@pytest.mark.parametrize("method", METHODS)
def test_an_infeasible_model_is_a_status(method):
    model = pycal.build_model(opposites())
    model.cap = pyo.Constraint(expr=model.environment["north"].occupation[0, 0] >= 11)
    result = pycal.solve(model, method)
    assert (result.status, result.objective, result.gap, result.policies) == (
        "infeasible",
        None,
        None,
        {},
    )


@pytest.mark.parametrize("method", ["auto", "global"])
def test_infeasibility_that_only_centrality_causes_is_proved(method):
    model = pycal.build_model(opposites(0.1))
    north, south = (block.occupation[0, 0] for block in model.environment.values())
    model.apart = pyo.Constraint(expr=north**2 - south**2 >= 40)
    assert pycal.solve(model, method).status == "infeasible"


def test_binary_variables():
    model = pycal.build_model(opposites(0.2))
    model.first = pyo.Var(within=pyo.Binary)
    model.pure = pyo.Constraint(expr=model.cross_policy[0, 0] == model.first)
    model.objective.set_value(model.objective.expr - model.first)
    result = pycal.solve(model, "global")
    assert (result.status, result.value(model.first)) == ("optimal", 1)
    assert result.objective == pytest.approx(16 - 1, abs=1e-5)
    assert result.cross_policy.loc[0, 0] == pytest.approx(1)
    with pytest.raises(pycal.InputError, match="global"):
        pycal.solve(model, "local")


@pytest.mark.parametrize("method", ["auto", "local", "global"])
def test_a_nonlinear_constraint(method):
    model = pycal.build_model(opposites(1))
    model.cap = pyo.Constraint(expr=pyo.exp(model.environment["north"].occupation[0, 0] / 10) <= 2)
    assert pycal.solve(model, method).objective == pytest.approx(20 - 20 * np.log(2), abs=1e-3)


@pytest.mark.parametrize("method", ["auto", "local", "global"])
def test_fixed_variables_and_deactivated_rows(method):
    model = pycal.build_model(opposites(0.1))
    model.environment["north"].occupation[0, 0].fix(4)
    model.environment["south"].centrality.deactivate()
    result = pycal.solve(model, method)
    assert result.objective == pytest.approx(12, abs=1e-5)
    assert result.policies["south"].loc[0, 1] == pytest.approx(1)


def test_the_cross_policy_is_the_best_that_the_users_constraints_allow():
    problem = opposites(1)
    problem = problem.replace(environments={"a": problem.environments["north"]})
    model = pycal.build_model(problem)
    model.rule = pyo.Constraint(expr=model.cross_policy[0, 0] <= 3 * model.cross_policy[0, 1])
    result = pycal.solve(model)
    assert (result.objective, result.cross_objective) == pytest.approx((0, 5), abs=1e-5)


def north(model):
    return model.environment["north"]


def with_sos(model):
    model.one = pyo.SOSConstraint(var=model.cross_policy, sos=1)


@pytest.mark.parametrize(
    ("change", "method", "message"),
    [
        (lambda model: north(model).visits.setub(9), "consensus", "honour the bounds of"),
        (
            lambda model: north(model).mismatch.shortfall.setub(1),
            "first-order",
            "linear constraints",
        ),
        (
            lambda m: m.objective.set_value(-north(m).mismatch.cost),
            "first-order",
            "linear constraints",
        ),
        (lambda model: north(model).mismatch.cost.set_value(0), "consensus", "objective"),
        (lambda model: model.cross_policy[0, 0].fix(0.5), "inner", "cannot honour"),
        (lambda model: model.objective.set_sense(pyo.maximize), "auto", "minimises"),
        (lambda model: model.add_component("other", pyo.Objective(expr=1)), "auto", "one active"),
        (with_sos, "global", "SOSConstraint"),
        (lambda model: north(model).deactivate(), "auto", "deactivated"),
        (lambda model: north(model).flow.deactivate(), "auto", r"flow\[0\] is built in"),
        (lambda model: north(model).del_component("flow"), "local", "built in"),
        (lambda model: north(model).mismatch.residual[0].set_value(0), "global", "built in"),
        (
            lambda model: (
                north(model).centrality.upper[0, 0].set_value(north(model).visits[0] <= 20)
            ),
            "auto",
            "built in",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(change, method, message):
    model = pycal.build_model(opposites())
    change(model)
    with pytest.raises(pycal.InputError, match=message):
        pycal.solve(model, method)


def test_a_nonlinear_objective_has_the_trivial_bound_that_its_variables_allow():
    model = pycal.build_model(opposites(0.2))
    model.size = pyo.Var(model.environments, bounds=(2, None))
    model.rows = pyo.Constraint(
        model.environments, rule=lambda m, name: m.size[name] >= m.environment[name].mismatch.cost
    )
    model.objective.set_value(sum(each**2 for each in model.size.values()))
    result = pycal.solve(model)
    bounds = {each.source: each.value for each in result.bounds}
    assert (result.objective, bounds["the variables' ranges"]) == pytest.approx((72, 8), abs=1e-4)
    assert (result.status, result.bound_source) == ("optimal", "lifted MINLP")
