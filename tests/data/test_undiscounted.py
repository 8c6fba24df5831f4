"""A discount of 1."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings

import pycal
from pycal import Environment, InputError, Problem
from pycal.files import read_source
from tests import oracle
from tests.problems import EPSILONS, ROOT, SEEDS


def treatment():
    return read_source(ROOT / "models/treatment.py")


def may_end(seed, states=3):
    """Moves to one or two states, and an ending from about half of the pairs."""
    rng = np.random.default_rng(seed)
    ends = rng.choice([0, 0, 0, 0.2, 0.5, 1], (states, 2))
    moves = np.eye(states)[rng.integers(states, size=(2, states, 2))].mean(axis=0)
    policy = rng.dirichlet([1, 1], states)
    moves *= 1 - ends[..., None]
    return moves, Environment(moves, np.full(states, 1 / states), policy=policy, terminated=ends)


@settings(max_examples=60)
@given(SEEDS)
def test_it_is_accepted_just_where_every_policy_ends(seed):
    moves, environment = may_end(seed, 4)
    chains = [moves[range(4), choice] for choice in product(range(2), repeat=4)]
    returns = [
        np.linalg.matrix_power((chain + np.eye(4)) / 2, 2**20).diagonal() for chain in chains
    ]
    on_a_loop = np.flatnonzero(np.max(returns, axis=0) > 1e-9)
    if len(on_a_loop):
        with pytest.raises(
            InputError, match=f"return to the state [{''.join(map(str, on_a_loop))}]"
        ):
            Problem({"a": environment}, 1)
    else:
        longest = max(np.linalg.solve(np.eye(4) - chain, np.ones(4)).max() for chain in chains)
        assert longest <= Problem({"a": environment}, 1).horizon <= longest * (1 + 1e-6)


@pytest.mark.usefixtures("brief_tie_breaking")
@settings(max_examples=8)
@given(SEEDS, EPSILONS)
def test_optima_and_bounds(seed, epsilon):
    environments = {}
    while len(environments) < 2:
        moves, environment = may_end(seed := seed + 1, 2)
        if (moves.sum(axis=2) < 1).all():
            environments[seed] = environment
    problem = Problem(environments, 1, epsilon)
    best = oracle.grid_optimum(problem)
    for method in ("mccormick", "relaxation", "first-order", "global"):
        result = pycal.solve(problem, method)
        oracle.check_promises(result, problem)
        assert oracle.best_bound(result) <= best + 1e-7
    assert result.status == "optimal"


def test_a_given_measure_must_end_once_and_the_end_has_no_feature(tmp_path):
    problem = treatment()
    assert problem.first.features.shape == (36, 36)
    pycal.write_problem(problem, tmp_path)
    assert pycal.read_problem(tmp_path).first.expert == pytest.approx(problem.first.expert)
    city = problem.environments["city"]
    half = Environment(
        city.transitions, city.initial, problem.first.expert / 2, None, None, city.terminated
    )
    with pytest.raises(InputError, match=r"ends 0\.5 times"):
        Problem({"city": half}, 1)


@pytest.mark.parametrize("estimator", ["shared-cost", "frequencies", "discounted-visits"])
def test_logs_alone(estimator):
    truth, environments = treatment(), {}
    for name, each in truth.environments.items():
        logs = pycal.simulate(each.policy, truth, name, episodes=300, steps=6)
        environments[name] = Environment(demonstrations=logs)
    problem = Problem(environments, 1, estimator=estimator)
    assert problem.first.expert.sum() == pytest.approx(truth.first.expert.sum(), rel=0.05)
    assert (problem.first.expert * problem.first.terminated).sum() == pytest.approx(1)
    assert pycal.choose_epsilon(problem, [0, 1], folds=2).epsilon == 1
