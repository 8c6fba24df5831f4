"""Guards, which every method and the Pyomo model must honour alike."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycal
from pycal import Environment, InputError, Problem
from pycal.mdp.limits import Limits
from pycal.mdp.projection import Leeway

COST = [[5, 1, 0]]


def logged(*counts, **options):
    """One state and ten discounted steps. Each environment took each action so many times."""
    actions = [np.repeat(range(3), each).tolist() for each in counts]
    environments = {
        name: Environment(demonstrations=[([0] * (len(each) + 1), each)], cost=COST)
        for name, each in enumerate(actions)
    }
    labels = {"states": [0], "actions": range(3), "estimator": "frequencies"}
    return Problem(environments, 0.9, objective="cost", **labels, **options)


@pytest.mark.parametrize("method", ["auto", "first-order", "local", "global", "mccormick"])
def test_only_well_logged_actions_depart_from_the_expert(method):
    problem = logged([10, 8, 2], [4, 14, 2])
    lenient = problem.replace(guard="well-logged:may_fall=True")
    second = pycal.solve(lenient, method, epsilon=1).policies[1]  # The dear action may fall.
    assert second.iloc[0].tolist() == pytest.approx([0, 0.9, 0.1], abs=1e-6)
    first, second = pycal.solve(problem, method, epsilon=1).policies.values()
    assert first.iloc[0].tolist() == pytest.approx([0, 0.9, 0.1], abs=1e-6)
    assert second.iloc[0].tolist() == pytest.approx([0.2, 0.7, 0.1], abs=1e-6)
    assert "at least 5 times" in problem.notes[-1]


def test_the_guard_can_be_changed_or_lifted():
    problem = logged([10, 8, 2], epsilon=1)
    guards = None, "well-logged:steps=2", "auto", "well-logged:steps=9"
    found = [pycal.solve(problem.replace(guard=each)).objective for each in guards]
    assert found == pytest.approx([0, 0, 9, 29], abs=1e-9)
    assert problem.replace(objective="mismatch").guard is None
    model = pycal.build_model(problem)
    model.guard.deactivate()
    with pytest.raises(InputError, match="guard=None"):
        pycal.solve(model)


def test_held_probabilities_that_differ_move_together_as_epsilon_requires():
    problem = logged([10, 9, 1], [8, 9, 3])  # The last action has 0.05 and 0.15.
    results = pycal.sweep(problem, [0, 0.025, 1]).results
    held = [[each.iloc[0, 2] for each in result.policies.values()] for result in results.values()]
    assert np.array(held) == pytest.approx(np.array([[0.1, 0.1], [0.075, 0.125], [0.05, 0.15]]))
    assert {result.status for result in results.values()} == {"optimal"}


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize(
    ("method", "epsilon"), [("first-order", 0.05), ("local", 0.05), ("auto", 0)]
)
def test_every_probability_stays_within_the_experts(method, epsilon):
    rng = np.random.default_rng(1)
    experts = rng.dirichlet([3, 3, 3], (2, 4))
    moves = rng.dirichlet(np.full(4, 0.2), (2, 4, 3))
    environments = {i: Environment(moves[i], np.eye(4)[0], policy=experts[i]) for i in range(2)}
    problem, outside = Problem(environments, 0.9, epsilon), []
    for guard in (None, "within-experts"):
        result = pycal.solve(problem.replace(guard=guard), method)
        policies = np.array([*result.policies.values(), result.cross_policy])
        outside.append(np.abs(policies - policies.clip(experts.min(0), experts.max(0))).max())
    assert outside[0] > 0.01
    assert outside[1] < 1e-12


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0, 1e-9, 0.02, 0.1, 1]))
def test_any_policies_are_moved_to_feasible_ones(seed, epsilon):
    rng = np.random.default_rng(seed)
    experts, held = rng.dirichlet(np.ones(6), (3, 20)), rng.random((3, 20, 6)) < 0.4
    limits = Limits(np.zeros((20, 6)), np.ones((20, 6)), held, experts, experts.mean(axis=0))
    bounds, wild = limits.at(epsilon), rng.normal(size=(4, 20, 6))
    policies, cross = bounds.nearest(wild[:3], wild[3], Leeway(epsilon, epsilon))
    every = np.vstack([policies, [cross]])
    assert every.sum(axis=2) == pytest.approx(1, abs=1e-10)
    assert every.min() >= -1e-15
    assert np.abs(policies - cross).max() <= epsilon + 1e-10
    near = held & (limits.distances <= epsilon)[..., None]
    assert policies[near] == pytest.approx(experts[near])
