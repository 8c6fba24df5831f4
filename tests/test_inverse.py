import numpy as np
import pytest
from hypothesis import given, settings

import pycal
from tests import oracle
from tests.problems import SEEDS, opposites, random_problem


def value_iteration(mdp, weights):
    cost, values = (mdp.features @ weights).reshape(mdp.shape), np.zeros(mdp.shape[0])
    for _ in range(600):
        q = cost + mdp.discount * (mdp.transitions @ values).reshape(mdp.shape)
        q[~mdp.available] = np.inf
        values = q.min(axis=1)
    return values, q - values[:, None]


def with_expert(seed, choose, cost_class="simplex"):
    """One environment with four features, and the expert that `choose` makes from it."""
    features = np.random.default_rng(seed).uniform(-1, 1, (15, 4))
    problem = random_problem(seed, 1, 5, 3, 1, features=features, cost_class=cost_class)
    given = problem.environments["site0"]
    expert = pycal.Environment(
        given.transitions, given.initial, terminated=given.terminated, **choose(problem.first)
    )
    return problem.replace(environments={"a": expert})


@pytest.mark.usefixtures("brief_tie_breaking")
@given(SEEDS)
@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_primal_and_dual_agree(cost_class, seed):
    def unreachable(mdp):
        measure = np.random.default_rng(seed).random(mdp.shape) * mdp.available
        return {
            "expert": measure / (1 - mdp.discount) / (measure.sum() + mdp.end_occupation(measure))
        }

    problem = with_expert(seed, unreachable, cost_class)
    primal = pycal.solve(problem, gap=0).objective
    assert pycal.infer_cost(problem)["a"].objective == pytest.approx(primal, abs=1e-7)


@pytest.mark.usefixtures("brief_tie_breaking")
@given(SEEDS)
def test_proposition_2_an_optimal_expert(seed):
    true = np.random.default_rng(seed).dirichlet(np.ones(4))
    problem = with_expert(
        seed, lambda mdp: {"policy": np.eye(3)[value_iteration(mdp, true)[1].argmin(axis=1)]}
    )
    cost = pycal.infer_cost(problem)["a"]
    values, advantage = value_iteration(problem.first, cost.weights.to_numpy())
    assert cost.objective == pytest.approx(0, abs=1e-7)
    assert cost.values.to_numpy() == pytest.approx(values)
    assert advantage[problem.first.expert > 1e-9].max() < 1e-6
    assert (cost.ranges["lower"] - 1e-7 <= true).all()
    assert (true <= cost.ranges["upper"] + 1e-7).all()


@pytest.mark.usefixtures("brief_tie_breaking")
@settings(max_examples=10)
@given(SEEDS)
def test_proposition_3_an_expert_who_can_be_beaten(seed):
    rng = np.random.default_rng(seed)
    features = 0.2 * rng.random((12, 3)) + np.tile([0, 0.4, 0.8], 4)[:, None]
    environment = pycal.Environment(
        rng.dirichlet(np.ones(4), (4, 3)), np.eye(4)[0], policy=np.full((4, 3), 1 / 3)
    )
    problem = pycal.Problem({"a": environment}, 0.9, 1, features=features, cost_class="simplex")
    result, cost = pycal.solve(problem), pycal.infer_cost(problem)["a"]
    assert result.objective == pytest.approx(cost.objective, abs=1e-7)
    assert result.objective < -1
    used = oracle.occupation(problem.first, result.policies["a"].to_numpy()) > 1e-7
    assert value_iteration(problem.first, cost.weights.to_numpy())[1][used].max() < 1e-6


def test_hand_worked_ranges():
    cost = pycal.infer_cost(opposites(cost_class="simplex"))["north"]
    assert cost.ranges.to_numpy() == pytest.approx(np.array([[0, 0.5], [0.5, 1]]), abs=1e-6)


@pytest.mark.parametrize("cost_class", ["box", "ball"])
def test_an_empty_answer_says_so(cost_class):
    assert "weights of 0" in pycal.infer_cost(opposites(cost_class=cost_class))["north"].note
