"""The bound for large problems, against the lifted LP and against enumeration."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings, strategies

import pycal
from pycal.algorithms.aggregated_lp.matrices import saddle_problem
from pycal.algorithms.aggregated_lp.relaxation import AggregatedLp
from pycal.algorithms.pdhg import iterate
from pycal.files import read_source
from pycal.mdp.stacked import StackedMdp
from pycal.methods import tuning
from tests import oracle
from tests.problems import EPSILONS, ROOT, SEEDS, machines, opposites, random_problem, small_windy


def run_pdhg(problem, rounds):
    stack, uniform = StackedMdp(list(problem.mdps.values())), problem.first.uniform
    lp = AggregatedLp(
        stack, problem.epsilon, stack.weights, np.zeros(stack.expert.size + uniform.size)
    )
    saddle = saddle_problem(lp, np.broadcast_to(uniform, stack.shape), uniform)
    return lp, [duals for _, duals in islice(iterate(saddle, lambda: False), rounds)]


@settings(max_examples=25)
@given(SEEDS, EPSILONS, strategies.sampled_from(["box", "box", "simplex"]))
def test_no_duals_prove_more_than_enumeration_finds(seed, epsilon, cost_class):
    """The problems have endings, unavailable actions and features by chance."""
    settings = {"cost_class": cost_class, "weights": {"site0": 1 + seed % 3}}
    problem, rng = random_problem(seed, epsilon, states=2, **settings), np.random.default_rng(seed)
    lp, iterates = run_pdhg(problem, 20)
    noisy = [iterates[-1] + rng.normal(0, 10.0**-n, len(iterates[0])) for n in range(-1, 6)]
    assert max(map(lp.bound, iterates + noisy)) <= oracle.grid_optimum(problem, 6) + 1e-8


@pytest.mark.parametrize(
    "problem",
    [
        small_windy(0.1),
        small_windy(0.3).replace(weights={"a": 5}),
        machines(0.1),
        read_source(ROOT / "models/inventory.py").replace(epsilon=0.2),
        read_source(ROOT / "models/treatment.py").replace(epsilon=0.1),
    ],
    ids=["windy", "weights", "machines", "unavailable", "endings"],
)
def test_it_comes_close_to_the_lifted_lp_from_below(problem):
    lp, iterates = run_pdhg(problem, 100)
    lifted = pycal.solve(problem, "relaxation").lower_bound
    assert 0.8 * lifted <= max(map(lp.bound, iterates)) <= lifted * (1 + 1e-7)


@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_first_order_reports_it(monkeypatch, cost_class):
    monkeypatch.setattr(tuning, "CURRENT", tuning.Tuning(min_bound_seconds=np.inf))
    result = pycal.solve(opposites(0.2, cost_class=cost_class), "first-order")
    assert result.bound_source == "aggregated bound"
    assert 0 < oracle.best_bound(result) <= result.objective
