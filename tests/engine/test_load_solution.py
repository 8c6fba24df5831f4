"""Values and duals back in the user's model, solvers as Pyomo objects, and starts."""

import io
import pickle

import pyomo.environ as pyo
import pytest

import pycal
from pycal.methods.bounds import branch_and_cut
from pycal.solvers import find_solver
from tests import oracle
from tests.problems import machines, needs, opposites


def with_limit(row, limit, **settings):
    model = pycal.build_model(machines(0.3), **settings)
    model.limit = pyo.Param(mutable=True, initialize=limit)
    model.row = pyo.Constraint(expr=row(model))
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return model


def replacements(model):
    return sum(model.environment[:].occupation[:, "replace"])


def whole_centre(model):
    model.cross_policy.domain = pyo.Binary
    return replacements(model) <= model.limit


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        (lambda m: replacements(m) <= m.limit, 2.2),
        (lambda m: 1e-5 * replacements(m) >= m.limit, 5e-5),
        (lambda m: replacements(m) == m.limit, 2.2),
        (lambda m: m.cross_policy["wear1", "replace"] >= m.limit, 0.5),
        (lambda m: sum(m.deployed["coast"].occupation[:, "replace"]) <= m.limit, 0.5),
        (whole_centre, 2.2),
    ],
)
def test_a_dual_is_the_slope_of_whole_solves(row, limit):
    model = with_limit(row, limit, deployed=True)
    method = "auto" if row is whole_centre else "local"
    pycal.solve(model, method).load_into(model)
    near = (with_limit(row, limit * (1 + step), deployed=True) for step in (-1e-3, 1e-3))
    less, more = (pycal.solve(each, method).objective for each in near)
    assert abs(more - less) > 1e-4
    assert model.dual[model.row] == pytest.approx((more - less) / (2e-3 * limit), rel=5e-3)


def test_of_two_rows_with_one_body_the_binding_one_has_the_dual():
    model = with_limit(lambda m: replacements(m) <= m.limit, 3)
    model.tighter = pyo.Constraint(expr=replacements(model) <= 2.2)
    model.below = pyo.Constraint(expr=replacements(model) >= 1)
    pycal.solve(model, "local").load_into(model)
    assert (model.dual[model.row], model.dual[model.below]) == (0, 0)
    assert model.dual[model.tighter] < -1
    assert len(model.dual) == model.nconstraints()


def test_value_and_display_work_after_loading(tmp_path):
    model = pycal.build_model(machines(None))
    model.worst = pyo.Var()
    model.rows = pyo.Constraint(
        model.environments, rule=lambda m, n: m.environment[n].mismatch.cost <= m.worst
    )
    model.objective.expr = model.worst
    other, result = model.clone(), pycal.solve(model, "local", epsilon=0.2)
    result.save(tmp_path)
    for target, source in ((model, result), (other, pycal.read_result(tmp_path))):
        source.load_into(target)
        assert (target.objective(), target.epsilon()) == pytest.approx((result.objective, 0.2))
        assert min(row.slack() for row in target.component_data_objects(pyo.Constraint)) > -1e-7
        target.display(ostream=(text := io.StringIO()))
        assert "None :  None :  None" not in text.getvalue()


def test_what_cannot_be_loaded_is_said():
    model = with_limit(lambda m: replacements(m) <= m.limit, 2.2)
    with pytest.raises(pycal.InputError, match="other environments"):
        pycal.solve(opposites()).load_into(model)
    result = pycal.solve(model, "local")
    result.load_into(model)
    model.limit = 2
    with pytest.warns(UserWarning, match="breaks this model"):
        result.load_into(model)
    assert not model.dual
    model.limit = 2.205
    with pytest.warns(UserWarning, match="no local optimum"):
        result.load_into(model)
    model.objective.expr += 1000
    with pytest.warns(UserWarning, match="no local optimum"):
        pycal.solve(model, "mccormick").load_into(model)


def test_a_loop_keeps_its_search_and_gets_what_fresh_solves_get(monkeypatch):
    built, make = [], branch_and_cut.Search
    monkeypatch.setattr(branch_and_cut, "Search", lambda *a: built.append(a) or make(*a))
    model, results = with_limit(lambda m: replacements(m) <= m.limit, 0), {}
    for limit in (2.0, 1.5, 2.4, 2.2):
        model.limit = limit
        results[limit] = pycal.solve(model)
        results[limit].load_into(model)
    assert len(built) == 2
    model.objective.expr += model.cross_policy["wear9", "run"]
    pycal.solve(model)
    assert len(built) == 3
    model.unused = pyo.Var(initialize=1)
    pycal.solve(model)
    pickle.dumps(model)
    for limit, result in results.items():
        fresh = pycal.solve(with_limit(lambda m: replacements(m) <= m.limit, limit))
        oracle.check_promises(result, machines())
        assert result.objective == pytest.approx(fresh.objective, rel=1e-5)
        assert result.lower_bound == pytest.approx(fresh.lower_bound, rel=0.1)


@pytest.mark.parametrize("method", ["auto", "local", "first-order"])
def test_values_on_the_model_are_a_start(method):
    best, model = pycal.solve(machines()), pycal.build_model(machines())
    best.load_into(model)
    assert pycal.solve(model, method, time_limit=0).objective == pytest.approx(best.objective)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("highs", "simplex_iteration_limit"),
        ("appsi_highs", "simplex_iteration_limit"),
        ("pycal.ipopt", "max_iter"),
        ("ipopt", "max_iter"),
        pytest.param("gurobi", "IterationLimit", marks=needs("gurobi")),
    ],
)
def test_a_solver_object_brings_its_options(name, option):
    method = "local" if "ipopt" in name else "mccormick:bounds=tight"
    solver = pyo.SolverFactory(name)
    assert pycal.solve(machines(), method, solver).stopped in ("finished", "locally optimal")
    solver.options[option] = 1
    if name == "gurobi":
        solver.options["Method"] = 1
    assert "limit" in pycal.solve(machines(), method, solver, time_limit=1e6).stopped
    assert set(solver.options) <= {option, "Method"}


def test_a_name_takes_options_too():
    assert find_solver("highs:solver=ipm:threads=1").options == {"solver": "ipm", "threads": 1}
    with pytest.raises(pycal.InputError, match="SolverFactory"):
        find_solver(3)


@pytest.mark.parametrize("epsilon", [None, 0.5])
def test_a_load_that_fails_leaves_the_model_as_it_was(epsilon):
    model = pycal.build_model(opposites(0.1).replace(epsilon=epsilon))
    model.free = pyo.Var()
    model.objective.expr += model.free
    with pytest.raises(pycal.InputError, match="unbounded"):
        pycal.solve(opposites(0.1)).load_into(model)
    assert pyo.value(model.epsilon, exception=False) == epsilon
    assert all(each.value is None for each in model.component_data_objects(pyo.Var))
