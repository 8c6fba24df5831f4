"""Costs, objectives and finite horizons, as a problem states them."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pycal
from pycal import Environment, InputError, Problem
from pycal.blocks import CostObjective, add_centrality
from pycal.data import Objective

STAY = np.ones((1, 2, 1))
MOVES = np.array([[[0.7, 0.3], [1, 0]], [[0, 1], [0.9, 0.1]]])
COST = np.array([[0, 3], [2, 4.0]])


def opposed(objective=None, **settings):
    """One state and ten discounted steps. With π = (p, 1 − p) the costs are 10 p and 50 − 30 p."""
    north, south = (Environment(STAY, [1], cost=[cost]) for cost in ([1, 0], [2, 5]))
    return Problem({"north": north, "south": south}, 0.9, objective=objective, **settings)


@pytest.mark.parametrize("as_model", [False, True])
@pytest.mark.parametrize(
    ("objective", "epsilon", "expected"),
    [
        ("cost", 0, 30),  # p = 1
        ("cost", 0.25, 25),  # p = 0.5 and 1
        ("worst-cost", 0, 20),  # p = 1
        ("worst-regret", 0, 7.5),  # 10 p = 30 − 30 p
        ("worst-regret", 0.25, 3.75),  # 10 p = 30 − 30 (p + 0.5)
    ],
)
def test_each_objective_has_its_hand_worked_optimum(objective, epsilon, expected, as_model):
    problem = opposed(objective, epsilon=epsilon)
    model = pycal.build_model(problem)
    result = pycal.solve(model if as_model else problem)
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected, rel=1e-4))
    north, south = (each.iloc[0, 0] for each in result.policies.values())
    assert dict(result.costs) == pytest.approx({"north": 10 * north, "south": 50 - 30 * south})
    result.load_into(model)
    assert model.objective() == pytest.approx(result.objective)
    assert model.environment["south"].expected_cost() == pytest.approx(result.costs["south"])


def test_the_default_objective_follows_the_data():
    both = Environment(STAY, [1], policy=[[1, 0]], cost=[[1, 0]])
    assert opposed().objective == "cost"
    problem = Problem({"a": both}, 0.9)
    assert (problem.objective, pycal.solve(problem).costs["a"]) == ("mismatch", pytest.approx(10))
    model = pycal.build_model(problem.replace(objective="cost"))
    result = pycal.solve(model)
    assert result.objective == pytest.approx(0, abs=1e-9)
    assert result.value(model.environment["a"].mismatch.cost) == pytest.approx(20)


def test_a_model_may_replace_a_cost_objective_by_the_mismatch():
    both = Environment(STAY, [1], policy=[[1, 0]], cost=[[1, 0]])
    model = pycal.build_model(Problem({"a": both}, 0.9, 0, objective="cost"))
    model.objective.set_value(model.environment["a"].mismatch.cost)
    assert pycal.solve(model).costs["a"] == pytest.approx(10)


def test_a_constraint_joins_the_worst_regret():
    model = pycal.build_model(opposed("worst-regret", epsilon=0))
    model.limit = pyo.Constraint(expr=model.environment["north"].expected_cost <= 5)
    assert pycal.solve(model).objective == pytest.approx(15, rel=1e-4)


class SumOfSquares(Objective):
    name, needs = "squares", ("cost",)

    def score(self, problem, measures):
        pairs = zip(problem.mdps.values(), measures, strict=True)
        return sum(np.vdot(mdp.costs, measure) ** 2 for mdp, measure in pairs)

    def state(self, block, model):
        return sum(each.expected_cost**2 for each in model.environment.values())


class Tilted(CostObjective):
    name, weights = "tilted", ((5, 0), (0, 1))

    def sums(self, problem):
        return np.array(self.weights), np.zeros(2)


def test_objectives_of_ones_own():
    result = pycal.solve(opposed(SumOfSquares(), epsilon=0))
    assert [result.objective, result.cross_objective] == pytest.approx([500, 500], rel=1e-5)
    # 50 p = 50 − 30 p
    assert pycal.solve(opposed(Tilted(), epsilon=0)).objective == pytest.approx(31.25, rel=1e-4)
    rewarding = Tilted()
    rewarding.weights = ((-1, 0), (0, 1))
    with pytest.raises(InputError, match="tilted must give finite weights"):
        pycal.solve(opposed(rewarding, epsilon=0))


def test_a_method_for_the_plain_mismatch_refuses_another_objective_by_name():
    class Plain:
        name = "plain"

        def run(self, job):
            assert job.extended
            job.require_plain(self.name)

    with pytest.raises(InputError, match="plain cannot honour the objective worst-cost"):
        pycal.solve(opposed("worst-cost", epsilon=0), Plain())


def test_epsilon_is_needed_only_where_it_is_used():
    with pytest.raises(InputError, match="epsilon is not set"):
        pycal.solve(opposed())
    assert pycal.solve(opposed().only("south")).objective == pytest.approx(20)
    model = pycal.build_model(opposed(), centrality=lambda *parts: add_centrality(*parts[:3], 0.25))
    assert pycal.solve(model).objective == pytest.approx(25, rel=1e-4)
    model.limit = pyo.Constraint(expr=model.cross_policy[0, 0] <= model.epsilon)
    with pytest.raises(InputError, match="epsilon is not set"):
        pycal.solve(model)


@pytest.mark.parametrize(
    ("environment", "settings", "message"),
    [
        ({"cost": [[1, 2, 3]] * 2}, {}, r"'a': cost must be \[state, action\]"),
        ({"cost": [[1, np.nan], [0, 0]]}, {}, "state 0, action 1: cost is nan"),
        ({"cost": np.zeros((3, 2, 2))}, {"horizon": 4}, "cost must be"),
        ({"cost": [["x", 1]] * 2}, {}, "cost must be a rectangular array"),
        ({"policy": np.eye(2)}, {"objective": "worst-cost"}, "no cost, which the objective worst"),
        ({"cost": COST}, {"objective": "mismatch"}, "'a' has no expert"),
        ({"cost": COST}, {"objective": "costs"}, "unknown objective"),
        ({"cost": COST}, {"guard": "within-experts"}, "but there are none"),
        *[({"cost": COST}, {"horizon": bad}, "horizon must be") for bad in (0, -1, 2.5, "3", True)],
        ({"cost": COST}, {"horizon": 10**9}, "past the limit"),
    ],
)
def test_bad_input_is_refused(environment, settings, message):
    with pytest.raises(InputError, match=message):
        Problem({"a": Environment(MOVES, [1, 0], **environment)}, 0.9, **settings)


@pytest.mark.parametrize("discount", [0.8, 1])
def test_a_horizon_is_the_problem_with_the_period_in_the_state(discount):
    rng, periods = np.random.default_rng(0), 3
    ends = np.array([[0, 0], [0, 0.25]])
    moves, policy = MOVES * (1 - ends)[..., None], rng.dirichlet([1, 1], (periods, 2))
    stated = Environment(moves, [0.5, 0.5], policy=policy, cost=COST, terminated=ends)
    problem = Problem({"a": stated}, discount, horizon=periods, states=["new", "worn"])
    whole = np.einsum("pq,sat->psaqt", np.eye(periods, k=1), moves).reshape(6, 2, 6)
    written_out = Environment(
        whole, [0.5, 0.5, 0, 0, 0, 0], None, policy.reshape(6, 2), None, 1 - whole.sum(axis=2)
    )
    ours, theirs = problem.first, Problem({"a": written_out}, discount).first
    assert (problem.horizon, problem.states) == (3, tuple(product(range(3), ["new", "worn"])))
    other = rng.dirichlet([1, 1], 6)
    assert ours.mismatch(other) == pytest.approx(theirs.mismatch(other))
    assert ours.plan(ours.costs)[1] == pytest.approx(theirs.plan(np.tile(COST, (3, 1)))[1])
    columns = rng.random((6, 2))
    assert ours.flow.under(other).values(columns) == pytest.approx(
        theirs.flow.under(other).values(columns)
    )
    assert ours.transitions.toarray() == pytest.approx(theirs.transitions.toarray())


def test_a_long_horizon_does_not_repeat_the_transitions():
    moves = np.random.default_rng(0).dirichlet(np.ones(60), (60, 2))
    problem = Problem({"a": Environment(moves, np.eye(60)[0], cost=moves[..., 0])}, 1, horizon=200)
    assert pycal.solve(problem, epsilon=0).status == "optimal"
    assert len(pickle.dumps(problem)) < 8 * moves.size * 200 / 4


def test_costs_by_period_and_by_label():
    late = np.array([[[1, 2]], [[7, 3]]])
    result = pycal.solve(Problem({"a": Environment(STAY, [1], cost=late)}, 1, horizon=2))
    assert (result.objective, result.policies["a"].to_numpy().tolist()) == (4, [[1, 0], [0, 1]])
    table = pd.DataFrame(COST, ["new", "worn"], ["run", "fix"]).iloc[::-1, ::-1]
    labels = {"states": ["new", "worn"], "actions": ["run", "fix"]}
    problem = Problem({"a": Environment(MOVES, [1, 0], cost=table)}, 0.9, horizon=2, **labels)
    assert problem.first.costs.tolist() == [*COST.tolist()] * 2
    assert problem.replace(horizon=None).states == ("new", "worn")


def test_an_expert_from_logs_acts_alike_in_every_period():
    logs = [([0, 1, 0, 0], [0, 1, 0])] * 4
    logged = {"a": Environment(MOVES, demonstrations=logs)}
    problem = Problem(logged, 1, horizon=3, estimator="frequencies")
    assert problem.first.expert_policy.tolist() == [[1, 0], [0, 1]] * 3
    assert problem.first.expert.sum() == pytest.approx(3)
    assert "alike in every period" in problem.notes[-1]


@pytest.mark.parametrize("unit", [1e-12, 1])
def test_the_least_cost_does_not_depend_on_units_or_on_a_penalty_out_of_reach(unit):
    moves = np.zeros((3, 2, 3))
    moves[:2, :, :2], moves[2, :, 2] = MOVES, 1
    cost = unit * np.vstack([COST, [1e8, 1e8]])
    mdp = Problem({"a": Environment(moves, [1, 0, 0], cost=cost)}, 0.99).first
    policies = (np.eye(2)[[*choice, 0]] for choice in product(range(2), repeat=2))
    least = min(np.vdot(cost, mdp.occupation(policy)) for policy in policies)
    assert mdp.least_cost == pytest.approx(least, rel=1e-9, abs=0)


def test_a_table_of_costs_may_not_leave_a_pair_out():
    plant = Environment(MOVES, [1, 0], cost=pd.DataFrame({"run": [1, 5]}))
    with pytest.raises(InputError, match="action 'fix': the table of costs leaves it out"):
        Problem({"a": plant}, 0.9, actions=["run", "fix"])


def test_the_worst_cost_leaves_no_other_environment_dearer_than_it_need_be():
    result = pycal.solve(opposed("worst-cost", epsilon=0.25))
    shared = result.cross_policy.iloc[0, 0]
    assert dict(result.costs) == pytest.approx({"north": 10 * (shared - 0.25), "south": 20})


def test_a_limit_below_every_cost_is_proved_infeasible_at_once():
    plant = Environment(MOVES, [1, 0], cost=COST + 1)
    model = pycal.build_model(Problem({"a": plant, "b": plant}, 0.9, 0))
    model.limit = pyo.Constraint(expr=model.environment["a"].expected_cost <= -1)
    result = pycal.solve(model, "first-order")
    assert (result.status, result.conflict) == ("infeasible", ("limit",))
