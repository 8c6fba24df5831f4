"""No verdict depends on a problem's units, and awkward models get true ones."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from benchmarks import campaign
from tests.problems import machines, opposites


@pytest.mark.parametrize("seed", [*range(16), 1539, 1620, 1742])
def test_a_slice_of_the_campaign(seed, monkeypatch):
    """In seed 1539 a penalty magnifies a rounding error. On the last two Gurobi breaks down."""
    monkeypatch.setattr(campaign, "LATE", np.inf)  # time is for the benchmark
    assert [faults for *_, faults, _ in campaign.judge(seed, varied=False) if faults] == []


@pytest.mark.parametrize("seed", [*range(8), 61, 146, 2008])
def test_a_slice_of_the_varied_campaign(seed, monkeypatch):
    """Seed 61 names environments by tuples of one, and in seed 146 large terms nearly cancel."""
    monkeypatch.setattr(campaign, "LATE", np.inf)
    assert [faults for *_, faults, _ in campaign.judge(seed, varied=True) if faults] == []


@pytest.mark.parametrize("number", [8, 11, 48, 62])
def test_a_slice_of_the_campaign_with_costs_horizons_and_guards(number, monkeypatch):
    monkeypatch.setattr(campaign, "LATE", np.inf)
    rows = campaign.judge(campaign.FIRST_WITH_COSTS + number)
    assert [faults for *_, faults, _ in rows if faults] == []


def test_the_campaign_catches_a_false_bound(monkeypatch):
    class Boastful:
        name = "boastful"

        def run(self, job):
            job.prove(1e30)

    monkeypatch.setattr(campaign, "methods_for", lambda trial: [(Boastful(), None)])
    assert campaign.judge(0)[0][3][0].startswith("false bound")


@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
@pytest.mark.parametrize("extension", ["none", "worst", "penalty"])
def test_scaling_features_or_objective_scales_the_answer(cost_class, extension):
    wear, replacing = np.repeat(np.arange(4), 2), np.tile([0, 1], 4)
    features = np.column_stack([wear / 3 * (1 - replacing), 2.5 * replacing, wear == 1])
    plants = {
        name: pycal.Environment(moves, np.eye(4)[0], policy=np.eye(2)[1 * (np.arange(4) >= limit)])
        for name, rate, limit in (("a", 0.6, 1), ("b", 0.3, 3))
        for run in [(1 - rate) * np.eye(4) + rate * np.eye(4)[[1, 2, 3, 3]]]
        for moves in [np.stack([run, run[[0] * 4]], axis=1)]
    }

    def answer(unit, multiple):
        problem = pycal.Problem(plants, 0.9, 0.1, features=unit * features, cost_class=cost_class)
        model = pycal.build_model(problem)
        if extension == "worst":
            model.worst, model.rows = pyo.Var(), pyo.ConstraintList()
            for block in model.environment.values():
                model.rows.add(model.worst >= block.mismatch.cost)
            model.objective.expr = model.worst
        elif extension == "penalty":
            model.slack = pyo.Var(within=pyo.NonNegativeReals)
            model.soft = pyo.Constraint(expr=model.cross_policy[1, 1] <= 0.3 + model.slack)
            model.objective.expr += 1e6 * unit * model.slack
        model.objective.expr *= multiple
        result = pycal.solve(model)
        return result.status, np.array([result.objective, result.lower_bound]) / (unit * multiple)

    status, figures = answer(1, 1)
    for scaled in (answer(1e-8, 1), answer(1e8, 1), answer(1, 1e-8), answer(1, 1e8)):
        assert scaled == (status, pytest.approx(figures, rel=1e-4))


@pytest.mark.parametrize("limit", [0.1, 2])
def test_a_large_penalty_acts_as_the_constraint_that_it_softens(limit):
    def optimum(penalty=None):
        model, slack = pycal.build_model(machines()), 0
        if penalty:
            model.slack = slack = pyo.Var(within=pyo.NonNegativeReals)
            model.objective.expr += penalty * slack
        model.row = pyo.Constraint(expr=model.cross_policy["wear4", "replace"] <= limit + slack)
        return pycal.solve(model, "local").objective

    assert [optimum(1e6), optimum(1e9)] == pytest.approx([optimum()] * 2, rel=1e-4)


def test_a_row_in_tiny_units_still_binds():
    model = pycal.build_model(opposites(0.5))
    model.row = pyo.Constraint(expr=1e-9 * model.environment["north"].occupation[0, 0] <= 4e-9)
    assert pycal.solve(model).objective == pytest.approx(12, abs=1e-5)


@pytest.mark.parametrize("method", ["auto", "global", "mccormick"])
def test_a_variable_outside_its_bounds_is_infeasible(method):
    model = pycal.build_model(opposites())
    model.y = pyo.Var(bounds=(0, 1))
    model.y.fix(2, skip_validation=True)
    assert pycal.solve(model, method).status == "infeasible"


@pytest.mark.parametrize(
    ("term", "named"),
    [
        (lambda m, share: pyo.Expr_if(share >= 0.1, share, 0), "Expr_if"),
        (lambda m, share: m.unset * share, "unset has no value"),
        (lambda m, share: m.empty * share, "empty has no value"),
        (lambda m, share: share / m.zero, "row cannot be evaluated"),
        (lambda m, share: float("nan") * share, "row cannot be evaluated"),
    ],
)
def test_an_expression_that_cannot_be_solved_is_named(term, named):
    model = pycal.build_model(opposites())
    model.unset, model.zero = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=0)
    model.empty = pyo.Var()
    model.empty.fixed = "empty" in named
    model.row = pyo.Constraint(expr=term(model, model.cross_policy[0, 1]) <= 0.3)
    with pytest.raises(pycal.InputError, match=named):
        pycal.solve(model, "global")


@pytest.mark.parametrize("unit", [1e-8, 1e5, 1e8])
def test_a_users_variable_in_a_square_has_its_own_unit(unit):
    model = pycal.build_model(opposites(features=unit * np.eye(2)))
    model.size, model.rows = pyo.Var(model.environments, bounds=(0, None)), pyo.ConstraintList()
    for name, block in model.environment.items():
        model.rows.add(model.size[name] >= block.mismatch.cost)
    model.objective.expr = sum(each**2 for each in model.size.values())
    result = pycal.solve(model, "global")
    assert (result.status, result.objective / unit**2) == ("optimal", pytest.approx(72, rel=1e-4))


def test_a_dear_environment_does_not_make_the_others_negligible():
    model = pycal.build_model(opposites())
    north, south = (block.mismatch.cost for block in model.environment.values())
    model.objective.expr = 1e9 * north + south
    assert pycal.solve(model).resolution < 1e-3


def test_a_row_of_integers_is_checked_exactly():
    model = pycal.build_model(opposites())
    model.take = pyo.Var(range(2), within=pyo.Binary)
    model.room = pyo.Constraint(expr=1500000 * model.take[0] + 1500001 * model.take[1] <= 3000000)
    model.objective.expr -= 10 * sum(model.take.values())
    assert pycal.solve(model, "global").objective == pytest.approx(2)


def test_free_variables_that_drift_excuse_nothing():
    model = pycal.build_model(opposites())
    model.x, model.y = pyo.Var(), pyo.Var()
    used = model.environment["north"].occupation[0, 0]
    model.row = pyo.Constraint(expr=0.3 * model.x - 0.7 * model.y == used)
    model.objective.expr += 0.03 * model.x - 0.07 * model.y
    program = pycal.solvers.compile_model(model, first=[model.x, model.y])
    point = np.pad([7e17, 3e17], (0, len(program.variables) - 2))
    assert program.broken_rows(point)[[row is model.row for row in program.rows]].all()
