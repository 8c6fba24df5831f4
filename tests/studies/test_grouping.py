"""Groups of environments, each with its own cross policy."""

from itertools import product

import numpy as np
import pytest

import pycal
from pycal.blocks.objectives import WorstCost
from pycal.studies import grouping as module
from tests import oracle

STAY = np.ones((1, 2, 1))


def on_a_line(points, **settings):
    """One state, and experts who take the first action with these probabilities."""
    plants = {i: pycal.Environment(STAY, [1], policy=[[p, 1 - p]]) for i, p in enumerate(points)}
    return pycal.Problem(plants, 0.9, **settings)


def partitions(size, groups):
    for labels in product(range(groups), repeat=size):
        if len(set(labels)) == groups:
            yield [np.flatnonzero(np.array(labels) == label) for label in range(groups)]


@pytest.fixture
def solved(monkeypatch):
    """The members and the method of each solve so far."""
    calls = []

    def recording(problem, method, **settings):
        calls.append((tuple(problem.mdps), method.name))
        return pycal.solve(problem, method, **settings)

    monkeypatch.setattr(module, "solve", recording)
    return calls


def test_two_groups_of_six_plants(solved):
    """Solving all 62 groups gives the same value; see benchmarks/groups.py."""
    problem = pycal.instances.replacement(levels=8, environments=6)
    found = pycal.group_environments(problem, groups=2, epsilon=0.1)
    assert found.objective == pytest.approx(20.389, abs=5e-4)
    assert found.objective == sum(each.objective for each in found.results)
    assert found.members == [["plant1", "plant3", "plant4", "plant5"], ["plant2", "plant6"]]
    for names, result in zip(found.members, found.results, strict=True):
        assert (result.epsilon, result.method) == (0.1, "auto")
        oracle.check_promises(result, problem.only(*names))
    assert len(set(solved)) == len(solved) < 31
    assert "Nothing is proved about the grouping" in repr(found)


@pytest.mark.parametrize(
    ("weights", "members", "objective"),
    [(None, [[0, 1], [2]], 8), ({0: 5, 1: 3}, [[0], [1, 2]], 12)],
)
def test_weights_decide_who_shares(weights, members, objective):
    found = pycal.group_environments(on_a_line([0, 0.4, 1], epsilon=0, weights=weights))
    assert (found.members, found.objective) == (members, pytest.approx(objective, abs=1e-3))


@pytest.mark.parametrize("objective", ["cost", "worst-cost", "worst-regret"])
def test_cost_objectives_with_a_horizon_agree_with_enumeration(objective):
    """With one state and two periods, a fine grid of one probability covers every policy."""
    costs, weights = np.random.default_rng(1).random((5, 2)), np.array([1, 3, 1, 0.5, 2])
    plants = {i: pycal.Environment(STAY, [1], cost=[cost]) for i, cost in enumerate(costs)}
    settings = {"objective": objective, "horizon": 2, "weights": dict(enumerate(weights))}
    found = pycal.group_environments(pycal.Problem(plants, 1, 0, **settings), method="mccormick")
    first = np.linspace(0, 1, 10_001)
    totals = 2 * costs @ [first, 1 - first]
    if objective == "cost":
        scores = [sum(min(weights[g] @ totals[g]) for g in each) for each in partitions(5, 2)]
    else:
        totals -= totals.min(axis=1, keepdims=True) * (objective == "worst-regret")
        scores = [sum(min(totals[g].max(axis=0)) for g in each) for each in partitions(5, 2)]
    assert found.objective == pytest.approx(min(scores), abs=2e-4)
    assert all(len(each.cross_policy) == 2 for each in found.results)


def test_a_guard_refers_to_the_experts_of_each_group():
    plants = {
        i: pycal.Environment(STAY, [1], policy=[[p, 1 - p]], cost=[[1, 0]])
        for i, p in enumerate([0.2, 0.5, 0.9])
    }
    problem = pycal.Problem(plants, 0.9, 0, objective="cost", guard="within-experts")
    found = pycal.group_environments(problem)
    assert (found.members, found.objective) == ([[0, 2], [1]], pytest.approx(2 + 2 + 5))
    plants[3] = pycal.Environment(STAY, [1], cost=[[1, 0]])
    with pytest.raises(pycal.InputError, match="guard within-experts: environment 3 has no expert"):
        pycal.group_environments(problem.replace(environments=plants))


@pytest.mark.parametrize(("groups", "epsilon"), [(1, 0), (3, 0), (4, None)])
def test_no_group_is_empty_even_if_all_environments_are_alike(groups, epsilon):
    found = pycal.group_environments(on_a_line([0.5] * 4), groups, epsilon)
    assert len(found.members) == groups
    assert all(found.members)
    assert sorted(name for names in found.members for name in names) == [0, 1, 2, 3]


def test_the_seed_decides_the_starts(solved):
    runs = []
    for seed in (0, 0, 1):
        pycal.group_environments(on_a_line([0.5] * 6), 2, 0, starts=1, seed=seed)
        runs.append(solved.copy())
        solved.clear()
    assert runs[0] == runs[1] != runs[2]


def test_without_time_there_are_still_truly_scored_groups():
    problem = on_a_line([0, 1, 0.1, 0.9])
    found = pycal.group_environments(problem, 2, 0, time_limit=0)
    assert (found.stopped, found.members) == ("time limit", [[0, 1], [2, 3]])
    assert "ended early: time limit" in repr(found)
    for names, result in zip(found.members, found.results, strict=True):
        oracle.check_promises(result, problem.only(*names))


def test_ctrl_c_returns_the_best_grouping_so_far(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module._Search, "_moves", interrupt)
    found = pycal.group_environments(on_a_line([0, 1, 0.1, 0.9]), 2, 0)
    assert (found.stopped, found.members) == ("interrupted", [[0, 2], [1, 3]])
    assert found.objective == pytest.approx(4, abs=0.05)


def test_a_method_that_finds_nothing_leaves_the_policies_of_the_search():
    class Idle:
        name = "idle"

        def run(self, job):
            pass

    found = pycal.group_environments(on_a_line([0, 0.4, 1]), 2, 0, method=Idle())
    assert found.objective == pytest.approx(8, abs=0.05)


def test_names_stay_text_in_a_notebook():
    plant = pycal.Environment(STAY, [1], cost=[[1, 0]])
    page = pycal.group_environments(pycal.Problem({"<b>": plant}, 0.9), 1)._repr_html_()
    assert "&lt;b&gt;" in page
    assert "Nothing is proved about the grouping" in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": 0}, "groups must be a whole number"),
        ({"groups": 1.5}, "groups must be a whole number"),
        ({"groups": 4}, "at most the 3 environments"),
        ({"epsilon": None}, "epsilon is not set"),
        ({"epsilon": -1}, "epsilon must be"),
        ({"starts": 0}, "starts must be"),
        ({"seed": -1}, "seed must be"),
        ({"time_limit": "soon"}, "time_limit must be"),
        ({"method": "best"}, "unknown method"),
        ({"method": "scip"}, "scip is a solver"),
        ({"method": 0.1}, "did you mean epsilon=0.1"),
        ({"problem": "plants"}, "needs a pycal.Problem"),
    ],
)
def test_bad_arguments_are_named(settings, message):
    with pytest.raises(pycal.InputError, match=message):
        pycal.group_environments(**{"problem": on_a_line([0, 0.4, 1]), "epsilon": 0} | settings)


def test_another_objective_is_refused_by_name():
    class Mine(WorstCost):
        name = "mine"

    with pytest.raises(pycal.InputError, match="cannot honour the objective mine"):
        pycal.group_environments(pycal.instances.fishery(objective=Mine()), 2, 0)
