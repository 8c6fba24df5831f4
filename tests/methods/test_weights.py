"""A weight of 2 is the environment listed twice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import pycal
from pycal.engine.instance import Instance
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, opposites, random_problem


def twice(problem, name):
    return problem.replace(
        environments={**problem.environments, "twin": problem.environments[name]}
    )


@pytest.mark.usefixtures("few_stages")
@settings(max_examples=8)
@given(SEEDS, EPSILONS)
def test_the_proved_optimum(seed, epsilon):
    problem = random_problem(seed, epsilon, states=2)
    weighted = problem.replace(weights={"site0": 2})
    one, other = (pycal.solve(p, "global") for p in (weighted, twice(problem, "site0")))
    oracle.check_promises(one, weighted)
    assert one.status == other.status == "optimal"
    assert one.objective == pytest.approx(other.objective, rel=2e-4, abs=2e-6)


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize("method", ["auto", "local", "first-order", "mccormick", "relaxation"])
def test_each_method(method):
    weighted = machines().replace(weights={"coast": 2})
    one, other = (pycal.solve(p, method) for p in (weighted, twice(machines(), "coast")))
    oracle.check_promises(one, weighted)
    if method in ("mccormick", "relaxation"):  # their policies depend on the LP's vertex
        assert one.lower_bound == pytest.approx(other.lower_bound, abs=1e-6)
    else:
        assert one.objective == pytest.approx(other.objective, rel=5e-3)


def test_weights_in_a_models_objective_are_the_problems():
    model = pycal.build_model(opposites(1))
    model.objective.expr += 99 * model.environment["south"].mismatch.cost
    assert not Instance(model).additions
    for source in (model, opposites(1, weights={"south": 100})):
        assert pycal.solve(source).cross_policy.loc[0, 1] == pytest.approx(1, abs=1e-6)


def test_they_are_kept_by_folders_and_changes(tmp_path):
    environments = dict(zip(['a "b".c', 7], opposites().environments.values(), strict=True))
    problem = pycal.Problem(environments, 0.9, weights=pd.Series({'a "b".c': 0.1, "7": 3}))
    pycal.write_problem(problem, tmp_path)
    assert pycal.read_problem(tmp_path).weights == {'a "b".c': 0.1, "7": 3}
    assert problem.replace(environments={7: environments[7]}).weights == {7: 3}
    assert problem.replace(weights=None).weights[7] == 1


def test_studies_score_by_them():
    problem = opposites(weights={"north": 3})
    assert pycal.evaluate([[1, 0]], problem).weighted.item() == pytest.approx(20 / 4)
    shares = {"a": 0.0, "b": 0.0, "c": 1.0}  # held out, a and b each score 0 or 20, and c scores 20
    environments = {
        name: pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1 - share, share]])
        for name, share in shares.items()
    }
    problem = pycal.Problem(environments, 0.9, weights={"a": 4, "b": 4, "c": 2})
    choice = pycal.choose_epsilon(problem, [0], "new")
    assert choice.table["mismatch"].item() == pytest.approx(20 * 2 / 10, abs=0.01)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"east": 2}, "north, south"),
        ({"north": 0}, "above 0"),
        ({"north": -1}, "weight of 'north'"),
        ({"north": np.nan}, "weight of 'north'"),
        ({"north": "2"}, "must be a number"),
        ([1, 2], "by environment"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(pycal.InputError, match=message):
        opposites(weights=weights)
