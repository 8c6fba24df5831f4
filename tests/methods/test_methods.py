import signal
import time
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import assume, given, settings

import pycal
from pycal.engine import instance
from pycal.methods import Global, Job, McCormick, Relaxation, auto, tuning
from pycal.solvers import Scip
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, opposites, random_problem, small_windy

METHODS = [
    "auto",
    "mccormick",
    "mccormick:centre=cross:bounds=tight",
    "local",
    "global",
    "first-order",
]


@pytest.mark.parametrize("epsilon", [0, 0.2, 0.5, 1])
@pytest.mark.parametrize("method", ["auto", "local", "first-order", "global", Global("paper")])
def test_the_hand_worked_optimum(method, epsilon, capfd):
    result = pycal.solve(opposites(epsilon), method)
    assert result.objective == pytest.approx(20 * max(0, 1 - 2 * epsilon), abs=1e-5)
    proves = method not in ("local", "first-order") or (method == "first-order" and epsilon >= 0.5)
    assert result.status == ("optimal" if proves else "feasible")
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("brief_tie_breaking")
@settings(max_examples=8)
@given(SEEDS, EPSILONS)
@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_every_method_keeps_the_promises(few_nodes, cost_class, seed, epsilon):
    problem = random_problem(seed, epsilon, actions=3, cost_class=cost_class)
    results = [pycal.solve(problem, method) for method in METHODS]
    for result in results:
        oracle.check_promises(result, problem)
        assert oracle.best_bound(result) <= min(each.objective for each in results) + 1e-6


@pytest.mark.usefixtures("few_stages")
@settings(max_examples=12)
@given(SEEDS, EPSILONS)
@pytest.mark.parametrize("cost_class", ["box", "simplex"])
def test_no_bound_exceeds_a_fine_grid_of_exact_lps(cost_class, seed, epsilon):
    problem = random_problem(seed, epsilon, states=2, cost_class=cost_class)
    feasible = oracle.grid_optimum(problem, points=13)
    for method in ("mccormick", "relaxation", "auto", "global"):
        result = pycal.solve(problem, method)
        assert oracle.best_bound(result) <= feasible + 1e-6
    assert result.status == "optimal"


@pytest.mark.usefixtures("few_stages")
@settings(max_examples=10)
@given(SEEDS, EPSILONS)
def test_the_search_alone_finds_and_proves_what_scip_does(seed, epsilon):
    """Without auto's start, a cut that is not valid could not hide behind a good incumbent."""
    problem = random_problem(seed, epsilon, environments=3)
    scip = pycal.solve(problem, Global("paper"), Scip({"limits/totalnodes": 500}))
    assume(abs(scip.objective) > 1e-4)  # at 0 the gap is absolute, and only polishing closes it
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "CURRENT", replace(tuning.CURRENT, tiny_variables=0))
        patch.setattr(auto, "find_policies", lambda job, solver: (None, None, None))
        patch.setattr("pycal.methods.bounds.branch_and_cut.polish", lambda job: None)
        ours = pycal.solve(problem, "global", gap=0.05)
    assert ours.status == "optimal"
    assert oracle.best_bound(ours) <= scip.objective + 1e-6
    assert oracle.best_bound(scip) <= ours.objective + 1e-5


@pytest.mark.usefixtures("few_stages")
@settings(max_examples=8)
@given(SEEDS)
def test_propositions_5_and_7_and_that_the_optimum_never_rises(seed):
    problem = random_problem(seed, environments=3)
    results = [pycal.solve(problem, "global", epsilon=epsilon) for epsilon in (0, 0.1, 0.3, 1)]
    assert {result.status for result in results} == {"optimal"}
    slack = 1e-4 * results[0].objective + 1e-6
    assert (np.diff([result.objective for result in results]) <= slack).all()
    tables = [pycal.evaluate(result, problem).mismatch.to_numpy() for result in results]
    for table in tables:
        assert (tables[-1].diagonal() <= table.diagonal() + slack).all()
        assert (table.diagonal() <= table + slack).all()
        assert (results[0].objective <= table.sum(axis=1) + slack).all()


@pytest.mark.usefixtures("brief_tie_breaking")
def test_the_search_goes_on_when_nodes_no_longer_fit_in_memory(tune):
    tune(node_bytes=0, tiny_variables=0)
    cold = pycal.solve(machines(), "global", gap=0.05)
    assert cold.status == "optimal"
    assert oracle.best_bound(cold) <= pycal.solve(machines(), "local").objective


def at_the_first_bound(monkeypatch, source, action):
    """Have `action()` happen once, when that source first proves a bound."""
    prove, pending = Job.prove, [action]

    def proving(job, bound, name=None):
        prove(job, bound, name)
        if name == source and pending:
            pending.pop()()

    monkeypatch.setattr(Job, "prove", proving)


def check_stopped_search(solver, reason):
    problem = small_windy(0.05)
    result = pycal.solve(problem, "global", solver, time_limit=1e6)
    oracle.check_promises(result, problem)
    assert (result.status, result.stopped) == ("feasible", reason)
    assert result.lower_bound > 0


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize(("solver", "source"), [(None, "branch-and-cut"), ("scip", "scip")])
def test_an_interrupted_search_returns_its_policies_and_bound(monkeypatch, solver, source):
    at_the_first_bound(monkeypatch, source, lambda: signal.raise_signal(signal.SIGINT))
    check_stopped_search(solver, "interrupted")


@pytest.mark.usefixtures("brief_tie_breaking")
def test_a_search_out_of_time_returns_its_policies_and_bound(monkeypatch, skip_time):
    at_the_first_bound(monkeypatch, "branch-and-cut", lambda: skip_time(1e6))
    check_stopped_search(None, "time limit")


@pytest.mark.usefixtures("brief_tie_breaking")
def test_scip_out_of_time_returns_its_policies_and_bound(monkeypatch, skip_time):
    """SCIP has a clock of its own, so the time runs out just as it starts."""
    run = Scip.run

    def run_late(scip, program, budget):
        skip_time(budget.seconds - 0.2)
        return run(scip, program, budget)

    monkeypatch.setattr(Scip, "run", run_late)
    check_stopped_search("scip", "time limit")


@pytest.mark.parametrize("epsilon", [0.2, 1])
def test_a_generous_time_limit_chooses_the_same_algorithms_as_none(monkeypatch, epsilon):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    limited, free = (pycal.solve(machines(epsilon), time_limit=limit) for limit in (599, None))
    assert (limited.objective, limited.bounds) == (free.objective, free.bounds)
    assert "aggregated bound" not in [bound.source for bound in limited.bounds]


def test_with_little_time_left_a_bound_comes_before_the_solvers(monkeypatch, skip_time):
    """Policy gradient takes a tenth of the time, and the solvers take all the rest."""
    run = auto.run_policy_gradient
    monkeypatch.setattr(auto, "run_policy_gradient", lambda job: (run(job), skip_time(1e5))[0])
    monkeypatch.setattr(auto, "_solve_locally", lambda *_: skip_time(1e6))
    result = pycal.solve(machines(), time_limit=1e6)
    assert (result.stopped, result.bound_source) == ("time limit", "aggregated bound")
    assert 0 < oracle.best_bound(result) <= result.objective


@pytest.mark.parametrize("method", ["auto", "local", "global", "first-order"])
def test_there_are_policies_even_with_no_time(method):
    result = pycal.solve(machines(), method, time_limit=0)
    oracle.check_promises(result, machines())
    assert result.stopped == "time limit"


@given(SEEDS)
def test_one_environment_is_matched_at_once(seed):
    problem = random_problem(seed, 0, environments=1, features=None)
    result, mdp = pycal.solve(problem), problem.first
    visited = mdp.expert.sum(axis=1) > 1e-9
    policy = result.policies["site0"].to_numpy()
    assert (result.status, result.solvers) == ("optimal", {})
    assert policy[visited] == pytest.approx(problem.environments["site0"].policy[visited])


@pytest.mark.parametrize("method", METHODS)
def test_an_unvisited_state_copies_the_cross_policy(method):
    stay = np.eye(2)[[[0, 0], [1, 1]]]
    environments = {
        i: pycal.Environment(stay, np.eye(2)[i], policy=np.eye(2)[[i, i]]) for i in (0, 1)
    }
    result = pycal.solve(pycal.Problem(environments, 0.9, 0.1), method)
    assert result.policies[0].loc[1].tolist() == result.cross_policy.loc[1].tolist()


@pytest.mark.usefixtures("brief_tie_breaking")
def test_one_policy_for_many_environments_is_not_too_many_equations(capfd):
    environments = machines().environments
    problem = machines(0).replace(
        environments={(name, i): environments[name] for name in environments for i in range(3)}
    )
    result = pycal.solve(problem, "local")
    assert result.stopped == "locally optimal"
    assert result.objective == pytest.approx(
        3 * pycal.solve(machines(0), "global").objective, rel=0.05
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize("scale", [1e-3, 1e4, 1e9])
@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_the_size_of_the_features_does_not_matter(cost_class, scale, capfd):
    features = np.diag(np.random.default_rng(7).uniform(0.5, 1, 6))
    plain, scaled = (
        random_problem(7, 0.05, features=s * features, cost_class=cost_class) for s in (1, scale)
    )
    expected, result = pycal.solve(plain), pycal.solve(pycal.build_model(scaled))
    assert result.objective / scale == pytest.approx(expected.objective, rel=1e-3)
    assert result.lower_bound / scale == pytest.approx(expected.lower_bound, rel=0.1)
    assert pycal.infer_cost(scaled)["site0"].objective / scale == pytest.approx(0, abs=1e-6)
    assert capfd.readouterr() == ("", "")


def test_the_papers_two_cross_policies():
    mean, cross = (pycal.solve(machines(), McCormick(centre)) for centre in ("mean", "cross"))
    assert mean.lower_bound == pytest.approx(cross.lower_bound, abs=1e-9)
    assert not np.allclose(mean.cross_policy, cross.cross_policy)
    assert cross.method == "mccormick:centre=cross"


def test_mccormick_is_a_preset_of_relaxation():
    preset, spelt_out = (
        pycal.solve(machines(), method) for method in (McCormick(), Relaxation("pycal.mccormick"))
    )
    assert (preset.objective, preset.bounds) == (spelt_out.objective, spelt_out.bounds)
    assert preset.method == "mccormick"
    assert spelt_out.method == "relaxation:transformation=pycal.mccormick"


def test_inner_is_feasible_or_proves_nothing():
    result = pycal.solve(opposites(0.2), "inner")
    oracle.check_promises(result, opposites())
    assert (result.objective, result.lower_bound) == (pytest.approx(20 - 4 * 0.2 / 4), None)
    assert pycal.solve(machines(), "inner").status == "unknown"


@given(SEEDS)
@settings(max_examples=8)
def test_the_cross_policy_is_as_good_as_any_on_a_grid_that_fits(seed):
    problem = random_problem(seed, 0.6, states=2)
    result = pycal.solve(problem, "local")
    first = np.array([policy[0] for policy in result.policies.values()])
    ranges = [np.linspace(max(p.max() - 0.6, 0), min(p.min() + 0.6, 1), 9) for p in first.T]
    crosses = [np.array([[a, 1 - a], [b, 1 - b]]) for a in ranges[0] for b in ranges[1]]
    scores = [
        sum(oracle.mismatch(m, c) for m in problem.mdps.values())
        for c in crosses
        if not c[~problem.available].any()
    ]
    assert result.cross_objective <= 1.02 * min(scores) + 1e-4


@pytest.mark.usefixtures("brief_tie_breaking")
def test_auto_leaves_large_problems_to_policy_gradient_without_a_model(monkeypatch, tune):
    tune(max_pairs=10)
    model = pycal.build_model(machines())
    assert not pycal.solve(model).solvers
    model.rule = pyo.Constraint(expr=model.cross_policy["wear1", "replace"] ** 2 >= 0.9)
    assert "pycal.ipopt" in pycal.solve(model).solvers
    best = pycal.solve(machines(), "local").objective
    monkeypatch.delattr(instance, "build_model")
    result = pycal.solve(machines())
    assert (result.solvers, result.stopped) == ({}, "converged")
    assert result.objective <= 1.005 * best


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": opposites(None)}, "epsilon is not set"),
        ({"source": pycal.build_model(opposites(None))}, "epsilon is not set"),
        ({"source": "folder"}, "expected a Problem"),
        ({"method": "best"}, "auto, consensus, direct, first-order"),
        ({"method": "mccormick:center=cross"}, "centre, bounds"),
        ({"method": "global", "solver": "pycal.ipopt"}, "scip"),
        ({"method": "relaxation:transformation=pycal.inner"}, "no relaxation"),
        ({"method": "first-order", "solver": "highs"}, "no solver"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_requests_are_named(settings, message):
    with pytest.raises(pycal.InputError, match=message):
        pycal.solve(**{"source": opposites()} | settings)
