"""The families and suites that ship with pycal."""

import zlib

import numpy as np
import pytest

import pycal
from pycal import instances
from pycal.files import read_source
from pycal.instances.suites import SUITES
from tests import oracle
from tests.problems import ROOT

FAMILIES = [instances.windy, instances.random_sparse, instances.replacement, instances.inventory]


def mark(problem):
    """One number that every transition, start, expert's measure and feature enters."""
    parts = [
        part
        for mdp in problem.mdps.values()
        for part in (mdp.transitions.toarray(), mdp.initial, mdp.expert, mdp.target)
    ]
    numbers = np.concatenate([part.ravel() for part in parts])
    return float(numbers @ np.cos(np.arange(len(numbers))))


PINNED = [
    (instances.windy, {}, 22.599027687),
    (instances.windy, {"episodes": 3}, 24.241271284),
    (instances.random_sparse, {}, 11.24646344),
    (instances.random_sparse, {"episodes": 3}, 11.327689907),
    (instances.replacement, {}, -5.447024845),
    (instances.replacement, {"episodes": 3}, -4.868967356),
    (instances.inventory, {}, 6.380393353),
    (instances.inventory, {"episodes": 3}, 6.380393353),
    (instances.random_sparse, {"features": 4}, 16.142605519),
]


@pytest.mark.parametrize(("family", "settings", "expected"), PINNED)
def test_a_seed_gives_the_same_problem_in_every_release(family, settings, expected):
    """Never change these numbers. Others' published studies rest on them."""
    assert mark(family(seed=3, **settings)) == pytest.approx(expected, abs=1e-7)
    assert mark(family(seed=4, **settings)) != pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "expected"),
    list(zip(FAMILIES, [1494005893, 3450137498, 2468966469, 2757363817], strict=True)),
)
def test_a_seed_gives_the_same_logs_in_every_release(family, expected):
    """Other logs can give the same estimate of a deterministic expert, so logs are pinned too."""
    problem = family(seed=3, episodes=3)
    logs = [each.demonstrations.table() for each in problem.environments.values()]
    decisions = [f"{row.state} {row.action}" for log in logs for row in log.itertuples()]
    assert zlib.crc32(" ".join(decisions).encode()) == expected


def test_a_suite_is_the_same_in_every_release():
    totals = [sum(map(mark, instances.suite(name).values())) for name in ("small", "medium")]
    assert totals == pytest.approx([40.3082616, 24.3325763], abs=1e-6)
    assert all(len(suite) == 6 for suite in SUITES.values())


def test_known_costs_are_the_same_in_every_release():
    def cost_mark(problem):
        parts = [(mdp.kernel.toarray(), mdp.initial, mdp.costs) for mdp in problem.mdps.values()]
        numbers = np.concatenate([part.ravel() for each in parts for part in each])
        return numbers @ np.cos(np.arange(len(numbers)))

    assert cost_mark(instances.fishery(seed=3)) == pytest.approx(-0.683472033, abs=1e-7)
    assert sum(map(cost_mark, instances.suite("costs").values())) == pytest.approx(27.2895843)


def test_a_fishery_grows_by_the_stated_law():
    growth, capacity, effort = np.random.default_rng(0).random(3) * [1.4, 0.6, 0.2] + [1.1, 0.4, 0]
    mdp, stock = instances.fishery(levels=20, environments=1).first, np.arange(1, 21) / 20
    left, row = 0.5 * (1 - 0.4), 9 * 4 + 2  # The stock is 0.5, and the harvest takes 0.4 of it.
    expected = growth * left / (1 + (growth - 1) * left / capacity)
    assert (mdp.transitions @ stock)[row] == pytest.approx(expected)
    assert mdp.costs.flat[row] == pytest.approx(0.4 * effort - 0.4 * 0.5)


@pytest.mark.parametrize("family", FAMILIES)
def test_logs_come_from_the_exact_experts(family):
    exact, logged = family(), family(episodes=200, steps=60)
    assert not exact.evidence
    for name, mdp in logged.mdps.items():
        assert mdp.evidence.steps == 200 * 60
        assert np.abs(mdp.expert - exact.mdps[name].expert).sum() < 0.05 * mdp.horizon


def test_windy_experts_take_the_shortest_path():
    for mdp in instances.windy(4, 5, 3, seed=1).mdps.values():
        cost = np.outer(np.array(mdp.states) != "r2c3", np.ones(4))
        best = oracle.occupation(mdp, pycal.evaluation.optimal_policy(mdp, cost)[0])
        assert (mdp.expert * cost).sum() == pytest.approx((best * cost).sum())


def test_the_models_that_call_a_family_are_as_they_were():
    names = "windy_gridworld", "windy_unseen", "inventory"
    marks = [mark(read_source(ROOT / f"models/{name}.py")) for name in names]
    assert marks == pytest.approx([23.671444066, 7.796302234, 12.785491058], abs=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: instances.suite("tiny"), "small, medium, large"),
        (lambda: instances.fishery(harvests=1), "harvests must be"),
        (lambda: instances.fishery(horizon=0), "horizon must be"),
        (lambda: instances.fishery(objective="mismatch"), "expert"),
        (lambda: instances.windy(rows=0), "rows must be"),
        (lambda: instances.windy(goal=(9, 9)), "in the grid"),
        (lambda: instances.windy(10**5, 10**5), "past the limit"),
        (lambda: instances.inventory(1000), "past the limit"),
        (lambda: instances.replacement(seed=-1), "seed"),
        (lambda: instances.random_sparse(episodes=0), "episodes"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(pycal.InputError, match=message):
        make()
