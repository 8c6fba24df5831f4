"""The method `direct`, the solvers' logs, and what a result says about who did the work.

The optimum of `opposites` is 20 − 40ε.
"""

import gc
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.solvers import Budget, Outcome, Scip, compile_model, find_solver
from tests.problems import machines, needs, opposites, small_windy
from tests.solvers.test_contract import market_split, solvers


@solvers("scip", "gurobi", "pycal.ipopt", "ipopt")
def test_one_solver_does_all_the_work(name):
    result = pycal.solve(opposites(), "direct", name)
    assert result.objective == pytest.approx(12, abs=1e-4)
    assert (result.found_by, list(result.solvers)) == (name, [name])
    assert [each.source for each in result.bounds] == ([] if "ipopt" in name else [name])
    assert (result.status == "optimal") == ("ipopt" not in name)
    assert result.statistics.iterations >= ("ipopt" in name)
    assert (result.statistics.nodes is None) == ("ipopt" in name)
    assert result.statistics["cpu_seconds"] > 0
    assert f"found by         {name}" in repr(result)


class Answers(Scip):
    """A solver that gives a set answer, and remembers what it was asked."""

    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def run(self, program, budget):
        self.start, self.cutoff = program.start, budget.cutoff
        return self.answer(program)


def test_the_start_is_cold_and_a_failure_is_reported():
    model = pycal.build_model(opposites())
    pycal.solve(model, "local").load_into(model)
    solver = Answers(lambda program: Outcome("out of memory", np.ones(len(program.variables))))
    result = pycal.solve(model, "direct", solver)
    assert np.isnan(solver.start).all()
    assert solver.cutoff == np.inf
    assert (result.status, result.stopped, result.found_by) == ("unknown", "out of memory", None)
    assert result.lower_bound is None


def test_the_check_of_a_milp_does_not_solve_it_for_the_solver():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(within=pyo.Integers, bounds=(0.5, 4))
    model.cost = pyo.Objective(expr=model.x)
    program, budget = compile_model(model), Budget(unaided=True)
    assert Answers(lambda _: Outcome("crashed")).solve(program).objective == 1
    assert Answers(lambda _: Outcome("crashed")).solve(program, budget) == Outcome("crashed")
    for claim, kept in {0.7: 0.7, 3: 1}.items():
        answer = Outcome("node limit", bound=claim)
        outcome = Answers(lambda _, answer=answer: answer).solve(program, budget)
        assert (outcome.point, outcome.bound) == (None, pytest.approx(kept))


@needs("gurobi")
def test_a_model_that_the_licence_refuses_gets_no_answer():
    problem = pycal.instances.random_sparse(states=25, actions=3)
    try:
        result = pycal.solve(problem, "direct", "gurobi:NodeLimit=1", epsilon=0.2)
    except pycal.InputError as error:
        result = str(error)
    if not isinstance(result, str):
        pytest.skip("this Gurobi has a full licence")
    assert "gurobi could not solve the model: Model too large" in result


@solvers("highs", "scip", "cbc", "gurobi")
def test_a_search_reports_its_nodes_and_its_root_bound(name):
    """The LP relaxation of a market split has the value 0, and cuts do not raise it."""
    limit = {"highs": "mip_max_nodes", "scip": "limits/nodes", "cbc": "maxNodes"}
    model = market_split()
    model.cost.expr += 7
    solver = find_solver(f"{name}:{limit.get(name, 'NodeLimit')}=20")
    outcome = solver.run(compile_model(model), Budget())
    assert 20 <= outcome.nodes <= 200
    assert outcome.iterations > outcome.nodes
    assert outcome.root_bound == pytest.approx(7, abs=0.01)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        pytest.param(name, words, marks=needs(name))
        for name, words in {
            "highs": "Model status",
            "pycal.ipopt": "Number of Iterations",
            "scip": "SCIP Status",
            "cbc": "CBC MILP Solver",
            "glpk": "GLPK Simplex Optimizer",
            "gurobi": "Gurobi Optimizer",
            "ipopt": "Number of Iterations",
        }.items()
    ],
)
def test_tee_prints_the_log_of_every_solver(name, words, capfd):
    result = pycal.solve(machines(), "mccormick", name, tee=True)
    printed = capfd.readouterr().out
    assert printed.index(f"{name} gets") < printed.index(words) < printed.index("from mccormick")
    assert result.statistics.iterations > 0


def test_scip_announces_no_bound_as_it_discards_its_tree():
    bounds, program = [], compile_model(pycal.build_model(small_windy(0.05)))
    outcome = Scip({"limits/solutions": 1}).solve(program, Budget(on_bound=bounds.append))
    gc.collect()
    assert max(bounds) <= outcome.bound + 1e-9 < outcome.objective - 1


def test_an_error_in_a_callback_ends_a_search_with_that_error(capfd):
    def fail(_):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        Scip().solve(compile_model(market_split()), replace(Budget(), on_point=fail))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("gain", "credited"), [(1e-9, "first"), (0.01, "second")])
def test_the_credit_goes_to_the_first_step_that_reaches_the_objective(gain, credited):
    class TwoSteps:
        name = "first"

        def run(self, job):
            for source, shift in {None: 0.1, "second": 0.1 + gain, "worse": 0}.items():
                policies = 0.5 + shift * np.array([[[1, -1]], [[-1, 1]]])
                job.offer(policies, np.full((1, 2), 0.5), source=source)
                job.watch.record(nodes=2, root_bound=100)
            job.prove(3)

    result = pycal.solve(opposites(), TwoSteps())
    assert result.found_by == credited
    assert list(result.statistics.values())[:3] == [6, None, 3]


def test_a_result_with_costs_prints_them_and_a_bound_of_zero():
    stay = np.ones((1, 2, 1))
    costs = {"north": [[-1, 0]], "south": [[0, -1]]}
    places = {name: pycal.Environment(stay, [1], cost=cost) for name, cost in costs.items()}
    result = pycal.solve(pycal.Problem(places, 0.9, 0, objective="worst-regret"), "direct")
    assert "expected costs   north: -5; south: -5" in repr(result)
    assert "lower bound      0\n" in repr(replace(result, lower_bound=0.0))
