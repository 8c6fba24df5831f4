import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pycal
from pycal.evaluation.episodes import RowSampler
from tests import oracle
from tests.problems import SEEDS, opposites, random_problem

WAIT, WALK = [[1, 0], [1, 0]], [[0, 1], [1, 0]]


def corridor():
    """Walking arrives with probability 1/4."""
    moves = [[[1, 0], [0.75, 0.25]], [[0, 1], [0, 1]]]
    environment = pycal.Environment(moves, [1, 0], policy=WALK)
    return pycal.Problem({"a": environment}, 0.5, states=["start", "goal"])


def test_hand_worked_scores():
    scores = pycal.evaluate({"p": [[0.8, 0.2]]}, opposites(), weights=[3, 1], cost=[[1, 5]])
    assert scores.mismatch.loc["p"].tolist() == pytest.approx([4, 16])
    assert scores.weighted["p"] == pytest.approx(7)
    assert scores.cost.loc["p", "south"] == pytest.approx(18)
    assert "Expected discounted cost" in repr(scores)


@pytest.mark.parametrize(
    ("policy", "cap", "steps", "arrival"),
    [(WALK, 2000, 4, 1), (WALK, 2, 1.75, 7 / 16), (WAIT, 100_000, 100_000, 0)],
)
def test_steps_to_the_goal(policy, cap, steps, arrival):
    scores = pycal.evaluate(policy, corridor(), goal="goal", cap=cap)
    assert (scores.steps.iloc[0, 0], scores.arrival.iloc[0, 0]) == pytest.approx((steps, arrival))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"goal": "home"}, "unknown goal 'home'"),
        ({"weights": [-1]}, "at least 0"),
        ({"cost": [1, 2]}, "shape"),
        ({"policies": pd.DataFrame([[0, 2]], ["start"])}, "'start'.*sum is 2"),
    ],
)
def test_bad_requests_are_named(settings, message):
    with pytest.raises(pycal.InputError, match=message):
        pycal.evaluate(**{"policies": WALK, "problem": corridor()} | settings)


@given(SEEDS)
def test_simulated_visits_match_the_exact_ones(seed):
    problem = random_problem(seed).replace(discount=0.5)
    mdp = problem.first
    logs = pycal.simulate(mdp.uniform, problem, "site0", episodes=4000, steps=15, seed=seed)
    visits = np.zeros(mdp.shape)
    np.add.at(visits, (logs.state, logs.action), 0.5**logs.step / 4000)
    assert visits == pytest.approx(oracle.occupation(mdp, mdp.uniform), abs=0.05)
    once, again = (
        pycal.simulate(mdp.uniform, problem, "site0", episodes=20, steps=15, seed=seed)
        for _ in range(2)
    )
    assert once.equals(again)


def test_the_guide_table_draws_what_plain_inversion_does():
    rng = np.random.default_rng(0)
    weights = (
        rng.random((20, 30)) ** 8 * (rng.random((20, 30)) < 0.5) * 10.0 ** rng.normal(size=(20, 1))
    )
    weights[3] = 0
    rows = rng.choice(np.flatnonzero(weights.any(axis=1)), 5000)
    cumulative = weights[rows].cumsum(axis=1)
    targets = np.random.default_rng(1).random((5000, 1)) * cumulative[:, -1:]
    drawn = RowSampler(weights).draw(rows, np.random.default_rng(1))
    assert (drawn == (cumulative <= targets).sum(axis=1)).all()


def test_a_state_that_looks_like_a_period_and_a_state_is_not_taken_for_one():
    stay = np.repeat(np.eye(2)[:, None], 2, axis=1)
    place = pycal.Environment(stay, [0.5, 0.5], cost=[[0, 1], [1, 0]])
    problem = pycal.Problem({"a": place}, 1, states=[0, (0, 0)], horizon=2, objective="cost")
    scores = pycal.evaluate(pycal.solve(problem), problem)
    assert scores.cost.to_numpy() == pytest.approx(0)
