"""`SolverFactory("pycal.ipopt")` beside the Ipopt executable."""

import pyomo.environ as pyo
import pytest

from tests.problems import needs

SUFFIXES = ("dual", "ipopt_zL_out", "ipopt_zU_out")


def base():
    model = pyo.ConcreteModel()
    model.x, model.y = pyo.Var(initialize=1), pyo.Var(initialize=1, bounds=(0, 5))
    model.aim = pyo.Objective(expr=(model.x - 3) ** 2 + (model.y - 2) ** 2)
    model.rows = pyo.ConstraintList()
    for name in SUFFIXES:
        model.add_component(name, pyo.Suffix(direction=pyo.Suffix.IMPORT))
    return model


def twins(model):
    model.rows.add(model.x + model.y >= 0)
    model.rows.add(model.x + model.y <= 2)


def bounds(model):
    model.x.setub(2)
    model.y.setlb(4)


def maximum(model):
    model.aim.expr, model.aim.sense = -model.aim.expr, pyo.maximize
    model.x.setub(2)
    model.rows.add((3, 1000 * model.y, 500))


def cone(model):
    model.t = pyo.Var(bounds=(0, 4), initialize=1)
    model.aim.expr = model.y - model.x
    model.rows.add(model.x**2 - model.t * model.y <= 0)


def general(model):
    model.rows.add(pyo.exp(model.x) + pyo.sqrt(model.y + 1) == 4)


def no_objective(model):
    model.aim.deactivate()
    model.rows.add(model.x**2 + model.y == 6)
    model.rows.add(model.x == model.y)


def infeasible(model):
    model.rows.add(model.x**2 + model.y**2 <= -1)


def unbounded(model):
    model.aim.expr = -(model.x**2) + model.y


def solved(name, change, **settings):
    model = base()
    change(model)
    answer = pyo.SolverFactory(name).solve(model, **settings)
    if not settings.get("load_solutions", True):
        model.solutions.load_from(answer)
    condition = f"{answer.solver.termination_condition} {answer.solver.status}"
    figures = {each.name: each.value for each in model.component_data_objects(pyo.Var)}
    for suffix in SUFFIXES:
        figures |= {(suffix, key.name): value for key, value in model.component(suffix).items()}
    return str(condition).replace("locallyOptimal", "optimal"), figures


@needs("ipopt")
@pytest.mark.parametrize("change", [twins, bounds, maximum, cone, general, no_objective])
@pytest.mark.parametrize("at_once", [True, False])
def test_values_duals_and_multipliers(change, at_once):
    condition, ours = solved("pycal.ipopt", change, load_solutions=at_once)
    _, theirs = solved("ipopt", change, load_solutions=at_once)
    assert condition == "optimal ok"
    assert {key: ours.get(key, 0) for key in ours | theirs} == pytest.approx(
        {key: theirs.get(key, 0) for key in ours | theirs}, abs=1e-5
    )


@needs("ipopt")
@pytest.mark.parametrize(
    ("change", "settings"),
    [
        (infeasible, {}),
        (unbounded, {}),
        (general, {"options": {"max_iter": "1", "tol": "1e-9"}}),
        (general, {"options_string": "max_iter=1 halt_on_ampl_error=yes"}),
    ],
)
def test_statuses(change, settings):
    ours, theirs = (solved(name, change, **settings)[0] for name in ("pycal.ipopt", "ipopt"))
    assert ours == theirs != "optimal ok"


def test_a_dual_is_on_the_row_that_binds():
    _, figures = solved("pycal.ipopt", twins)
    assert [figures["dual", f"rows[{n}]"] for n in (1, 2)] == pytest.approx([0, -3], abs=1e-5)


def test_the_options_of_one_call_do_not_stay():
    solver, model = pyo.SolverFactory("pycal.ipopt"), base()
    general(model)
    solver.set_options("tol=1e-9")
    assert not pyo.check_optimal_termination(solver.solve(model, options={"max_iter": 1}))
    assert pyo.check_optimal_termination(solver.solve(model))
    assert dict(solver.options) == {"tol": "1e-9"}
