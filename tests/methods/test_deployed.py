"""Constraints and objectives on the cross policy's own measure."""

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings

import pycal
from pycal.engine.instance import Instance
from tests import oracle
from tests.problems import EPSILONS, SEEDS, machines, opposites, random_problem


@pytest.mark.parametrize("method", ["auto", "local", "global"])
def test_a_budget_holds_when_it_is_recomputed(few_nodes, method):
    problem = machines(0.3)
    model = pycal.build_model(problem, deployed=True)
    model.budget = pyo.Constraint(
        model.environments, rule=lambda m, n: sum(m.deployed[n].occupation[:, "replace"]) <= 0.3
    )
    result = pycal.solve(model, method)
    oracle.check_promises(result, problem)
    cross = result.cross_policy.to_numpy()
    used = {name: oracle.occupation(mdp, cross)[:, 1].sum() for name, mdp in problem.mdps.items()}
    assert max(used.values()) == pytest.approx(0.3, abs=1e-6)
    assert result.value(model.budget) == pytest.approx(used)


@pytest.mark.usefixtures("brief_tie_breaking")
@settings(max_examples=8)
@given(SEEDS, EPSILONS)
def test_every_relaxation_bounds_a_budget(seed, epsilon):
    problem = random_problem(seed, epsilon, states=2)
    mdp, pair = problem.first, problem.first.pairs[0]
    limit = float(oracle.occupation(mdp, mdp.uniform)[pair]) + 1e-9
    model = pycal.build_model(problem, deployed=True)
    model.budget = pyo.Constraint(expr=model.deployed["site0"].occupation[pair] <= limit)
    best = oracle.grid_optimum(problem, 11, lambda c: oracle.occupation(mdp, c)[pair] <= limit)
    for method in ("mccormick", "mccormick:bounds=tight", "relaxation", "global"):
        result = pycal.solve(model, method)
        assert -np.inf < oracle.best_bound(result) <= best + 1e-6
    assert result.status == "optimal"
    assert oracle.occupation(mdp, result.cross_policy.to_numpy())[pair] <= limit + 2e-6 * (
        1 + limit
    )


def test_an_objective_on_the_deployed_mismatch():
    """Deployed in the south, a chance p of the north's action costs 20 p, which weighs 2."""
    model = pycal.build_model(opposites(0.2), deployed=True)
    model.objective.expr += 2 * model.deployed["south"].mismatch.cost
    result = pycal.solve(model, "global")
    assert (result.status, result.objective) == ("optimal", pytest.approx(16, abs=1e-4))
    assert result.value(model.deployed["north"].mismatch.cost) == pytest.approx(20, abs=1e-4)


def test_what_is_not_used_costs_nothing():
    model = pycal.build_model(machines(), deployed=True)
    plain, result = pycal.solve(machines()), pycal.solve(model)
    assert (result.objective, result.bounds) == (plain.objective, plain.bounds)
    everywhere = sum(result.value(block.mismatch.cost) for block in model.deployed.values())
    assert everywhere == pytest.approx(result.cross_objective)
    model.deployed["coast"].rule = pyo.Constraint(expr=model.cross_policy["wear1", "run"] <= 0.5)
    assert len(Instance(model).additions.idle_blocks) == 5
    assert pycal.solve(model, "local").cross_policy.loc["wear1", "run"] <= 0.5 + 1e-6
    with pytest.raises(pycal.InputError, match="deployed"):
        pycal.solve(model, "inner")
    model.deployed["coast"].centrality.deactivate()
    with pytest.raises(pycal.InputError, match="must stay active"):
        pycal.solve(model)
