"""A model is its problem plus what the user added."""

import pickle

import pyomo.environ as pyo
import pytest

import pycal
from pycal import blocks
from pycal.engine.extensions import Additions
from pycal.engine.instance import Instance
from tests.problems import machines, opposites


def north(model):
    return model.environment["north"]


def with_row(rule):
    return lambda model: model.add_component("row", pyo.Constraint(expr=rule(model)))


def second_centrality(model):
    model.tighter = pyo.Block()
    blocks.add_centrality(model.tighter, north(model), model.cross_policy, 0.1)


def restated(model):
    model.objective.deactivate()
    model.again = pyo.Objective(expr=sum(b.mismatch.cost for b in model.environment.values()))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda model: None, set()),
        (restated, set()),
        (lambda model: model.add_component("spare", pyo.Var(bounds=(2, 3))), set()),
        (with_row(lambda model: north(model).visits[0] <= 11), {"idle_rows"}),
        (with_row(lambda model: north(model).visits[0] <= 9), {"linear_rows"}),
        (with_row(lambda model: north(model).visits[0] ** 2 <= 9), {"nonlinear_rows"}),
        (with_row(lambda m: m.cross_policy[0, 0] >= m.epsilon), {"linear_rows", "uses_epsilon"}),
        (lambda m: m.cross_policy[0, 0].setlb(m.epsilon), {"bounds", "uses_epsilon"}),
        (lambda model: model.cross_policy[0, 0].fix(0.5), {"bounds"}),
        (lambda model: north(model).mismatch.shortfall.setub(1), {"bounds"}),
        (lambda model: model.add_component("none", pyo.Var(bounds=(3, 2))), {"bounds"}),
        (lambda model: setattr(model.cross_policy, "domain", pyo.Binary), {"integers"}),
        (lambda model: north(model).centrality.upper[0, 1].deactivate(), {"changed"}),
        (lambda model: north(model).mismatch.deactivate(), {"changed", "objective"}),
        (lambda model: north(model).mismatch.cost.set_value(0), {"objective"}),
        (lambda model: model.objective.set_value(model.objective.expr + 1), {"objective"}),
        (lambda model: model.objective.set_value(1e-8 * model.objective.expr), {"weights"}),
        (second_centrality, {"nonlinear_rows"}),
    ],
)
def test_each_change_is_read_as_what_it_is(change, expected):
    model = pycal.build_model(opposites())
    change(model)
    additions = Instance(model).additions
    usual = Additions()
    found = {name for name, v in vars(additions).items() if v != getattr(usual, name)}
    assert found == expected | ({"new_objective"} if "objective" in expected else set())
    assert bool(additions) == bool(expected - {"idle_rows", "weights"})


@pytest.mark.parametrize("method", ["auto", "local", "mccormick", "first-order"])
def test_a_model_that_adds_nothing_gets_the_very_answer_of_its_problem(method):
    model = pycal.build_model(machines())
    model.idle = pyo.Constraint(expr=model.cross_policy["wear0", "run"] >= 0)
    plain, result = pycal.solve(machines(), method), pycal.solve(model, method)
    assert (result.objective, result.bounds) == (plain.objective, plain.bounds)
    assert all(result.policies[name].equals(policy) for name, policy in plain.policies.items())
    assert result.value(model.idle) == result.cross_policy.loc["wear0", "run"]
    assert result.value(model.objective) == pytest.approx(plain.objective)


def test_a_row_that_happens_not_to_bind_costs_next_to_nothing():
    model = pycal.build_model(machines())
    model.cap = pyo.Constraint(expr=sum(model.environment["coast"].occupation[:, "replace"]) <= 15)
    plain, result = pycal.solve(machines()), pycal.solve(model)
    assert result.objective == pytest.approx(plain.objective, rel=1e-6)
    assert result.lower_bound >= 0.98 * plain.lower_bound


def test_a_second_centrality_is_honoured():
    model = pycal.build_model(opposites(0.3))
    second_centrality(model)
    result = pycal.solve(model, "global")
    assert (result.status, result.objective) == ("optimal", pytest.approx(12, abs=1e-4))


@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
@pytest.mark.parametrize("transformation", [None, "pycal.mccormick", "pycal.lifted", "pycal.inner"])
def test_models_pickle(cost_class, transformation):
    model = pycal.build_model(opposites(cost_class=cost_class))
    if transformation is None:
        copy = pickle.loads(pickle.dumps(model))
        assert not Instance(copy).additions
        assert pycal.solve(copy).objective == pycal.solve(model).objective
    else:
        pyo.TransformationFactory(transformation).apply_to(model)
        copy = pickle.loads(pickle.dumps(model))
        assert copy.nconstraints() == model.nconstraints()
        with pytest.raises(pycal.InputError, match="already transformed"):
            pycal.solve(copy)


def test_a_sweep_with_a_fixed_share_proves_no_false_bound():
    model = pycal.build_model(machines())
    model.cross_policy["wear3", "replace"].fix(0.5)
    swept = pycal.sweep(model, [0.05, 0.1]).results[0.1]
    assert swept.lower_bound == pytest.approx(pycal.solve(model, epsilon=0.1).lower_bound, rel=0.05)


def test_a_second_centrality_around_a_fixed_policy():
    model = pycal.build_model(opposites(0.5))
    model.safe = pyo.Block()
    pycal.blocks.add_policy(model.safe, model.problem.first, "old")
    model.safe.old.fix(0.5)
    model.safe.near = pyo.Block()
    pycal.blocks.add_centrality(model.safe.near, model.environment["north"], model.safe.old, 0.3)
    assert pycal.solve(model).objective == pytest.approx(4, abs=1e-6)


def test_a_row_may_divide_by_epsilon():
    model = pycal.build_model(opposites(None))
    model.row = pyo.Constraint(
        expr=model.environment["north"].occupation[0, 0] / model.epsilon <= 8
    )
    assert pycal.solve(model, epsilon=0.5).objective == pytest.approx(12, abs=1e-6)


def test_a_mismatch_that_wraps_the_usual_one_is_read_in_full():
    def doubled(block, environment):
        block.usual = pyo.Block()
        blocks.add_mismatch(block.usual, environment)
        block.cost = pyo.Expression(expr=2 * block.usual.cost)

    result = pycal.solve(pycal.build_model(opposites(0.2), mismatch=doubled))
    assert result.objective == pytest.approx(2 * pycal.solve(opposites(0.2)).objective)
