"""What every solver must do."""

import threading
from functools import cache
from itertools import count

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal import blocks
from pycal.solvers import (
    Budget,
    Highs,
    Ipopt,
    Outcome,
    Scip,
    StopReason,
    compile_model,
    find_solver,
)
from tests.problems import needs, opposites, script, small_windy


def solvers(*names):
    """Each of these, where it is installed."""
    return pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in names])


every_solver = solvers("highs", "pycal.ipopt", "scip", "cbc", "glpk", "gurobi", "ipopt")
integer_solvers = solvers("highs", "scip", "cbc", "glpk", "gurobi")


def small_lp():
    model = pyo.ConcreteModel()
    model.x, model.y = pyo.Var(bounds=(0, 4)), pyo.Var(bounds=(0, 10))
    model.need = pyo.Constraint(expr=model.x + model.y >= 5)
    model.cost = pyo.Objective(expr=model.x + 3 * model.y + 1)
    return model


@cache
def lifted_windy():
    windy = script("models/windy_gridworld.py")["build"]().replace(epsilon=0.2)
    model = pycal.build_model(windy)
    pyo.TransformationFactory("pycal.lifted").apply_to(model)
    return compile_model(model)


def market_split():
    """Feasible at once, but very hard to prove optimal."""
    weights, model = np.random.default_rng(0).integers(100, size=(6, 50)), pyo.ConcreteModel()
    model.take = pyo.Var(range(50), within=pyo.Binary, initialize=0)
    model.short = pyo.Var(
        range(6), bounds=(0, None), initialize=dict(enumerate(weights.sum(1) // 2))
    )
    model.rows = pyo.Constraint(
        range(6),
        rule=lambda m, i: weights[i] @ list(m.take.values()) + m.short[i] == weights[i].sum() // 2,
    )
    model.cost = pyo.Objective(expr=sum(model.short.values()))
    return model


@every_solver
def test_optimal(name, capfd):
    outcome = find_solver(name).solve(compile_model(small_lp()))
    assert outcome.stopped == "optimal"
    assert (outcome.objective, outcome.bound) == pytest.approx((8, 8), abs=1e-5)
    assert outcome.bound <= 8
    assert outcome.point == pytest.approx([4, 1], abs=1e-6)
    assert capfd.readouterr() == ("", "")


@every_solver
def test_infeasible(name):
    model = small_lp()
    model.less = pyo.Constraint(expr=model.x + 2 * model.y <= 1)
    outcome = find_solver(name).solve(compile_model(model))
    assert outcome.stopped == ("locally infeasible" if "ipopt" in name else "infeasible")
    assert outcome.objective is None


class Instant(Budget):
    """A budget whose clock stands still, so a solver always starts, with a microsecond to run."""

    seconds = 1e-6


@every_solver
def test_a_spent_budget_starts_no_solver(name):
    outcome = find_solver(name).solve(compile_model(small_lp()), Budget().at_most(0))
    assert outcome == Outcome("time limit")


@solvers("highs", "pycal.ipopt", "scip", "cbc", "ipopt")
def test_stopped_without_a_solution(name):
    solver, program = find_solver(name), lifted_windy()
    if name == "pycal.ipopt":  # it asks the budget at each iteration, and `solve` would ask first
        outcome = solver.run(program, Budget().at_most(0))
    elif name in ("cbc", "ipopt"):  # an executable is not started with so little time left
        solver.options[solver.family.time_option] = Instant.seconds
        outcome = solver.solve(program)
    else:
        outcome = solver.solve(program, Instant())
    # Pyomo reports the time limit of an executable on an LP as a limit on iterations.
    assert outcome.stopped == ("iteration limit" if name in ("cbc", "ipopt") else "time limit")
    assert outcome.objective is None
    assert outcome.bound is None or outcome.bound <= 11
    if name == "ipopt":
        assert outcome.point is not None  # the executable keeps its work at a time limit


@integer_solvers
def test_the_time_limit_reaches_the_solver(name):
    """No machine finishes this search in a second, and none has to find a point in that time."""
    outcome = find_solver(name).run(compile_model(market_split()), Budget().at_most(0.2))
    assert outcome.stopped == "time limit"


@solvers("highs", "pycal.ipopt", "scip", "cbc", "glpk", "gurobi")
def test_stopped_with_a_solution(name):
    limits = {
        "highs": "mip_max_nodes=1",
        "pycal.ipopt": "max_iter=1",
        "scip": "limits/nodes=1",
        "cbc": "maxNodes=1",
        "glpk": "mipgap=1",  # it has no limit on nodes, and this stops it at its first point
        "gurobi": "NodeLimit=1",
    }
    solver = find_solver(f"{name}:{limits[name]}")
    model = market_split() if "integer" in solver.kinds else small_lp()
    for variable in () if "integer" in solver.kinds else (model.x, model.y):
        variable.value = 3
    outcome = solver.solve(compile_model(model))
    assert not outcome.stopped.conclusive
    assert outcome.objective > 0
    assert outcome.bound is None or outcome.bound < outcome.objective


@pytest.mark.parametrize("solver", [Highs(), Scip()], ids=repr)
def test_an_interrupt_stops_a_search(solver):
    class SetAfterSomePolls(threading.Event):
        polls = count()

        def is_set(self):
            return next(self.polls) >= 20

    budget = Budget(interrupt=SetAfterSomePolls())
    assert solver.solve(compile_model(market_split()), budget).stopped == "interrupted"


@solvers("highs", "pycal.ipopt", "scip", "gurobi", "ipopt")
def test_cones(name):
    model = small_lp()
    model.z = pyo.Var(bounds=(2, 3))
    model.cone = pyo.Constraint(expr=model.z**2 - model.x * model.y <= 0)
    model.need.deactivate()
    program = compile_model(model)
    assert program.kinds == {"linear", "conic"}
    assert find_solver(name).solve(program).objective == pytest.approx(1 + 4 * 3**0.5, abs=1e-3)


@solvers("pycal.ipopt", "scip", "gurobi", "ipopt")
def test_general_nonlinear_expressions(name):
    model, solver = small_lp(), find_solver(name)
    model.x.value = model.y.value = 3
    model.cost.set_value(
        pyo.exp(model.x) / 2 - model.x + abs(model.y) + 1 - 7 * pyo.log(model.y + 1)
    )
    outcome = solver.solve(compile_model(model), Budget(gap=0))
    assert outcome.objective == pytest.approx(1 - np.log(2) + 7 - 7 * np.log(7), abs=1e-4)
    assert (outcome.stopped == "optimal") == solver.is_global


@pytest.mark.parametrize("kind", [Highs, Ipopt, Scip])
def test_a_misspelt_option_is_refused(kind):
    with pytest.raises(pycal.InputError):
        kind({"tolerence": 1}).solve(compile_model(small_lp()))


def test_refusals_say_what_would_work():
    with pytest.raises(pycal.InputError, match=r"pycal.ipopt and scip can.*pycal.mccormick"):
        pycal.solve(opposites(), "local", "highs")
    with pytest.raises(pycal.InputError, match=r"'nothing'.*highs.*scip"):
        find_solver("nothing")


@integer_solvers
def test_the_gap_reaches_the_solver(name):
    model = market_split()
    model.cost.expr += 1e5
    outcome = find_solver(name).solve(compile_model(model), Budget(gap=0.5))
    assert outcome.stopped == "optimal"
    assert outcome.bound <= 1e5 + 20 < 2 * outcome.objective


@integer_solvers
def test_a_large_m_hides_no_cost(name):
    """At a solver's own tolerance, open = 3e-9 passes for 0."""
    model = small_lp()
    model.open = pyo.Var(within=pyo.Binary)
    model.link = pyo.Constraint(expr=model.x <= 1e9 * model.open)
    model.cost.expr += 5 * model.open
    outcome = find_solver(name).solve(compile_model(model))
    assert (outcome.objective, outcome.bound) == pytest.approx((13, 13), abs=1e-4)


@integer_solvers
def test_integers_that_cannot_fit_are_infeasible(name):
    model = small_lp()
    model.x.domain = model.y.domain = pyo.Integers
    model.odd = pyo.Constraint(expr=2 * model.x + 2 * model.y == 11)
    assert find_solver(name).solve(compile_model(model)).stopped == "infeasible"


@pytest.mark.parametrize("claim", [Outcome("infeasible"), Outcome("optimal", bound=100.0)])
def test_a_false_claim_about_a_milp_does_not_stand(claim):
    class Liar(Scip):
        def run(self, program, budget):
            return claim

    model = small_lp()
    model.x.domain = pyo.Integers
    outcome = Liar().solve(compile_model(model))
    assert (outcome.stopped, outcome.bound) == ("optimal", pytest.approx(8))


@needs("gurobi")
def test_gurobi_stopped_early_reports_its_bound_and_not_its_incumbent():
    rng, model = np.random.default_rng(0), pyo.ConcreteModel()
    model.x, weights = pyo.Var(range(90), bounds=(-1, 1)), rng.normal(size=(90, 90))
    pairs = np.ndindex(90, 90)
    model.cost = pyo.Objective(expr=sum(weights[i, j] * model.x[i] * model.x[j] for i, j in pairs))
    solver, program = find_solver("gurobi_direct"), compile_model(model)
    for seconds in 0.5 * 2.0 ** np.arange(10):  # a slow machine needs longer to have both figures
        outcome = solver.solve(program, Budget().at_most(seconds))
        if None not in (outcome.bound, outcome.objective):
            break
    assert outcome.stopped == "time limit"
    assert outcome.bound < outcome.objective - 1


def test_pycal_ipopt_works_in_plain_pyomo():
    model = small_lp()
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    model.cost.set_value(-model.cost.expr)
    model.cost.sense = pyo.maximize
    pyo.assert_optimal_termination(pyo.SolverFactory("pycal.ipopt").solve(model))
    assert (model.cost(), model.dual[model.need]) == pytest.approx((-8, -3), abs=1e-6)

    model = pycal.build_model(opposites(0))
    answer = pyo.SolverFactory("pycal.ipopt").solve(model, options={"tol": 1e-9}, timelimit=1e6)
    assert answer.solver.termination_condition == pyo.TerminationCondition.locallyOptimal
    assert model.objective() == pytest.approx(20, abs=1e-5)


@pytest.mark.parametrize("name", ["appsi_highs", "scip_direct"])
def test_other_pyomo_solvers_are_reached_by_name(name):
    result = pycal.solve(small_windy(), "mccormick", name, time_limit=1e6)
    expected = pycal.solve(small_windy(), "mccormick").lower_bound
    assert result.lower_bound == pytest.approx(expected, abs=2e-6)
    assert list(result.solvers) == [name]


def test_no_constraint_is_left_out_if_the_cross_policy_is_no_distribution():
    model = pyo.ConcreteModel()
    model.plant, model.near = pyo.Block(), pyo.Block()
    blocks.add_occupation(model.plant, opposites().first)
    model.centre = pyo.Var(model.plant.pairs, bounds=(0, 1))
    blocks.add_centrality(model.near, model.plant, model.centre, 0)
    model.objective = pyo.Objective(expr=-sum(model.centre.values()))
    pyo.SolverFactory("pycal.ipopt").solve(model)
    assert model.objective() == pytest.approx(-1, abs=1e-5)


def test_a_reason_given_as_text_keeps_its_words():
    assert Outcome("optimal").stopped is StopReason.OPTIMAL
    assert (Outcome("optimal").stopped, Outcome("optimal").reason) == ("optimal", None)
    own = Outcome("out of memory")
    assert (own.reason, type(own.reason)) == ("out of memory", str)
    assert (f"{own.stopped}", repr(own.stopped)) == ("out of memory", "'out of memory'")
    assert not any([own.stopped.converged, own.stopped.conclusive, own.stopped.cut_short])
    assert Outcome("memory limit").stopped.cut_short


def test_a_point_can_be_loaded_into_the_model():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(domain=pyo.Integers, bounds=(0, 5))
    model.objective = pyo.Objective(expr=model.x)
    compile_model(model).load(np.array([2.9999999]))
    assert model.x.value == 3


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_a_penalty_beyond_a_solver_s_range_is_refused_in_words(solver):
    model = pycal.build_model(opposites(0.2))
    model.objective.expr += 1e25 * model.cross_policy[0, 0]
    with pytest.raises(pycal.InputError, match="too badly scaled"):
        pycal.solve(model, "mccormick", solver)
