"""Infeasible models: finding them before any search, and naming the members that clash."""

import pickle
import signal
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.blocks import add_centrality, add_policy
from pycal.data import Conflict
from pycal.engine import contradiction, subsets
from tests.conflicts import KINDS, Planted, used
from tests.problems import opposites, random_problem

pytestmark = pytest.mark.usefixtures("few_stages", "brief_tie_breaking")


class Idle:
    """A method that does nothing, so any proof comes from the check before it."""

    name = "idle"

    def run(self, job):
        return "the method ran"


def measures(model):
    return (block.occupation[0, 0] for block in model.environment.values())


def apart(epsilon=0.1):
    """A conflict between `high` and `low`, for ε below 0.2."""
    model = pycal.build_model(opposites(epsilon))
    north, south = measures(model)
    model.harmless = pyo.Constraint(expr=north + south <= 19)
    model.high, model.low = pyo.Constraint(expr=north >= 7), pyo.Constraint(expr=south <= 3)
    return model


@pytest.fixture
def trials(monkeypatch):
    """The subsets that get solved. A test may set `before` to a function to call ahead of each."""

    class Trials(list):
        before = staticmethod(lambda: None)

    def is_feasible(self, subset, *rest):
        seen.append(subset)
        seen.before()
        return original(self, subset, *rest)

    seen, original = Trials(), subsets.Subsets.is_feasible
    monkeypatch.setattr(subsets.Subsets, "is_feasible", is_feasible)
    return seen


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_a_planted_conflict_is_infeasible_alone_and_minimal(seed, kind):
    planted = Planted(kind, seed, harmless=4)
    conflict = pycal.solve(planted.build()).conflict
    assert planted.faults(conflict) == []
    assert set(conflict) == planted.conflict


@pytest.mark.parametrize("kind", ["chain", "bounds", "flow"])
def test_a_linear_contradiction_is_proved_before_the_method_runs(kind, trials):
    planted = Planted(kind, seed=9, harmless=30)
    result = pycal.solve(planted.build(), Idle())
    assert (result.status, result.stopped) == ("infeasible", "finished")
    assert max(map(len, trials)) == len(planted.conflict)  # The certificate left no other member.
    assert (
        pycal.solve(planted.build(set(planted.members) - {min(planted.conflict)}), Idle()).stopped
        == "the method ran"
    )


@pytest.mark.parametrize("seed", range(4))
def test_decomposition_proves_just_the_budgets_that_no_policy_meets(seed, monkeypatch):
    monkeypatch.setattr(contradiction, "_FEW_STATES", 0)
    monkeypatch.setattr(contradiction, "_MOST_STATES", 0)
    monkeypatch.setattr("pycal.engine.solve.find_conflict", lambda job: None)
    settings = {"horizon": 3, "features": None} if seed == 3 else {}
    model = pycal.build_model(random_problem(seed, 1, states=5, **settings))
    weights = np.random.default_rng(seed)
    model.most, model.budget = pyo.Var(), pyo.ConstraintList()
    for _ in range(3):
        terms = (
            *(b.occupation for b in model.environment.values()),
            model.environment["site0"].visits,
        )
        spent = sum(weights.random() * each for family in terms for each in family.values())
        model.budget.add(spent <= model.most)
    linear = model.clone()
    for block in linear.environment.values():
        block.centrality.deactivate()
    linear.objective.set_value(linear.most)
    pyo.SolverFactory("highs").solve(linear)
    for factor, status in ((0.999, "infeasible"), (1, "unknown")):
        model.most.setub(factor * linear.most.value)
        assert pycal.solve(model, Idle()).status == status


def test_a_large_model_is_explained_without_an_lp_of_its_flows(monkeypatch):
    for module, name in (
        (contradiction, "_FEW_STATES"),
        (contradiction, "_MOST_STATES"),
        (subsets, "_SMALL"),
    ):
        monkeypatch.setattr(module, name, 0)
    planted = Planted("flow", seed=1, harmless=0)
    model = planted.build()
    model.harmless = pyo.Constraint(expr=used(model, "site2", np.eye(3, 2)) <= 4)
    conflict = pycal.solve(model, "first-order").conflict
    assert (set(conflict), conflict.minimal) == (planted.conflict, True)


def test_a_contradiction_within_the_tolerance_is_none():
    model = pycal.build_model(opposites())
    model.first = pyo.Constraint(expr=model.cross_policy[0, 0] >= 0.6666667)
    model.second = pyo.Constraint(expr=model.cross_policy[0, 1] >= 0.3333334)
    assert pycal.solve(model, Idle()).status == "unknown"


def test_nothing_is_built_for_a_plain_problem(monkeypatch):
    monkeypatch.setattr("pycal.engine.instance.build_model", None)
    result = pycal.solve(opposites(), Idle())
    assert (result.stopped, result.conflict) == ("the method ran", None)


def test_the_guard_and_the_objective_are_never_named():
    base = opposites(0.5)
    sites = {name: replace(each, cost=[[1, 2]]) for name, each in base.environments.items()}
    sites = {n: replace(e, expert=[[6, 4] if n == "north" else [4, 6]]) for n, e in sites.items()}
    problem = pycal.Problem(sites, 0.9, 0.5, objective="worst-cost", guard="within-experts")
    model = pycal.build_model(problem)
    north, south = measures(model)
    model.harmless, model.high = pyo.Constraint(expr=south >= 1), pyo.Constraint(expr=north >= 7)
    conflict = pycal.solve(model).conflict
    assert (conflict, conflict.minimal, conflict.larger_epsilon_helps) == (("high",), True, False)


def test_blocks_that_the_user_adds_are_never_named():
    model = pycal.build_model(opposites(1))
    model.group, model.radius = pyo.Block(), pyo.Var(initialize=0.1)
    model.radius.fix()
    model.group.near, north = pyo.Block(), model.environment["north"]
    add_policy(model.group, north.mdp, "policy")
    add_centrality(model.group.near, north, model.group.policy, model.radius)
    model.group.policy[0, 0].fix(0.2)
    model.high = pyo.Constraint(expr=north.occupation[0, 0] >= 7)
    conflict = pycal.solve(model).conflict
    assert (conflict, conflict.minimal) == (("high", "group.policy[0,0]"), True)


@pytest.mark.parametrize(
    ("rule", "helps"),
    [(lambda epsilon: 0.5 - epsilon, True), (lambda epsilon: 0.5 + epsilon, None)],
)
def test_a_constraint_that_mentions_epsilon(rule, helps):
    model = pycal.build_model(opposites(0.1))
    model.least = pyo.Constraint(expr=model.cross_policy[0, 0] >= rule(model.epsilon))
    model.cross_policy[0, 0].setub(0.3)
    conflict = pycal.solve(model).conflict
    assert (conflict, conflict.larger_epsilon_helps) == (("least", "cross_policy[0,0]"), helps)


def test_a_bound_that_mentions_epsilon():
    model = pycal.build_model(opposites(0.1))
    model.least = pyo.Constraint(expr=model.cross_policy[0, 0] >= 0.5)
    model.cross_policy[0, 0].setub(model.epsilon)
    conflict = pycal.solve(model).conflict
    assert (conflict, conflict.larger_epsilon_helps) == (("least", "cross_policy[0,0]"), True)


def test_a_larger_epsilon_does_not_help_if_another_conflict_remains():
    model = apart()
    model.whole = pyo.Var(within=pyo.Integers)
    model.odd = pyo.Constraint(expr=2 * model.whole == 1)
    conflict = pycal.solve(model).conflict
    assert conflict in [("high", "low"), ("odd", "whole")]
    assert conflict.larger_epsilon_helps is False


def test_a_variable_can_clash_with_itself():
    model = apart(0.5)
    model.whole = pyo.Var(within=pyo.Integers, bounds=(0.2, 0.8))
    conflict = pycal.solve(model).conflict
    assert (conflict, conflict.variables, conflict.minimal) == (("whole",), ("whole",), True)


def test_no_constraint_is_blamed_for_an_objective_that_is_never_defined():
    model = pycal.build_model(opposites(0.2))
    model.x = pyo.Var(bounds=(-2, -1))
    model.harmless = pyo.Constraint(expr=model.x + model.cross_policy[0, 0] <= -1)
    model.objective.expr += pyo.log(model.x)
    result = pycal.solve(model, "direct")
    assert (result.status, result.conflict) == ("infeasible", None)
    model.x.bounds = 1, 2
    assert pycal.solve(model).conflict == ("harmless", "x")


def test_the_explanation_changes_nothing_else(monkeypatch):
    model = apart()
    result = pycal.solve(model, "relaxation")
    assert model.high.active
    assert "constraints high and low. Without any one of these" in " ".join(str(result).split())
    assert vars(pickle.loads(pickle.dumps(result)).conflict) == vars(result.conflict)
    monkeypatch.setattr("pycal.engine.solve.find_conflict", lambda job: None)
    without = pycal.solve(model, "relaxation")
    for name in ("status", "stopped", "found_by", "bounds", "solvers", "size", "policies"):
        assert getattr(result, name) == getattr(without, name)
    assert result.statistics.iterations == without.statistics.iterations


def test_without_time_the_conflict_is_not_called_minimal():
    model = apart()
    model.impossible = pyo.Var(bounds=(1, 0))
    result = pycal.solve(model, time_limit=0)
    assert (result.status, result.conflict.minimal) == ("infeasible", False)
    assert result.conflict == ("harmless", "high", "low", "impossible")
    assert "may not be minimal. Whether a larger ε would help is not known" in str(result.conflict)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_ends_the_explanation(trials, presses):
    trials.before = lambda: [signal.raise_signal(signal.SIGINT) for _ in range(presses)]
    result = pycal.solve(apart(), "relaxation")
    assert (result.status, result.stopped, len(trials)) == ("infeasible", "interrupted", 1)
    assert {"high", "low"} <= set(result.conflict)
    assert not result.conflict.minimal


def test_a_subset_that_is_not_settled_leaves_the_conflict_in_doubt(monkeypatch):
    monkeypatch.setattr(subsets, "_METHODS", ())
    planted = Planted("chain", seed=0, harmless=2)
    conflict = pycal.solve(planted.build()).conflict
    assert (set(conflict), conflict.minimal) == (planted.conflict, False)


def test_a_sweep_finds_its_conflict_once(trials):
    pycal.solve(apart(0), "relaxation")
    once = len(trials)
    results = pycal.sweep(apart(), [0, 0.05, 0.1, 0.3], "relaxation").results
    assert [each.conflict for each in results.values()] == [("high", "low")] * 3 + [None]
    assert results[0.1].conflict.minimal
    assert results[0.1].conflict.larger_epsilon_helps
    assert len(trials) <= 2 * once + 2  # Each later ε needs just the proof that it still clashes.


def test_a_sweep_passes_a_conflict_on_to_an_epsilon_that_was_not_settled():
    class Late(pycal.methods.Relaxation):
        def run(self, job):
            return super().run(job) if job.epsilon else None

    smaller, larger = pycal.sweep(apart(), [0, 0.1], Late()).results.values()
    assert smaller.conflict == larger.conflict == ("high", "low")
    assert (smaller.conflict.minimal, larger.conflict.minimal) == (False, True)


def test_a_long_conflict_is_printed_in_part():
    conflict = Conflict([*(f"cap[{i}]" for i in range(40)), "x"], False, True, ["x"])
    assert "cap[11] and 28 more together with the bounds or domain of x." in str(conflict)
