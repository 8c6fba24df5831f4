import pyomo.environ as pyo
import pytest
from hypothesis import given

import pycal
from pycal import blocks
from pycal.blocks import model as assembly
from pycal.solvers import Highs, compile_model
from tests import oracle
from tests.problems import SEEDS, opposites, random_problem


@given(SEEDS)
@pytest.mark.parametrize("cost_class", ["box", "simplex", "ball"])
def test_the_blocks_work_in_another_model(cost_class, seed):
    mdp = random_problem(seed, actions=3, cost_class=cost_class).first
    model = pyo.ConcreteModel()
    model.plant, model.fit, model.near = pyo.Block(), pyo.Block(), pyo.Block()
    blocks.add_occupation(model.plant, mdp)
    blocks.add_mismatch(model.fit, model.plant)
    blocks.add_policy(model, mdp, "rule")
    blocks.add_centrality(model.near, model.plant, model.rule, 0)
    model.goal = pyo.Objective(expr=model.fit.cost)
    pyo.TransformationFactory("pycal.fix_cross_policy").apply_to(model, cross_policy=mdp.uniform)
    outcome = Highs().solve(compile_model(model))
    assert outcome.bound == pytest.approx(oracle.mismatch(mdp, mdp.uniform), abs=1e-5)


def test_labels_index_the_model_even_if_they_are_tuples():
    model = pycal.build_model(opposites(states=[(0, 1)], actions=["a", "b"]))
    model.cap = pyo.Constraint(expr=model.environment["north"].occupation[(0, 1), "a"] <= 3)
    assert pycal.solve(model).objective == pytest.approx(14, abs=1e-5)
    assert model.clone().problem is model.problem


def test_the_mismatch_block_can_be_swapped():
    def squared(block, environment):
        expert = environment.mdp.table(environment.mdp.expert)
        block.cost = pyo.Expression(
            expr=sum(
                (mass - expert.loc[pair]) ** 2 for pair, mass in environment.occupation.items()
            )
        )

    model = pycal.build_model(opposites(0.2), mismatch=squared)
    assert pycal.solve(model).objective == pytest.approx(4 * 3**2, abs=1e-4)
    assert pycal.solve(model, "global").status == "optimal"
    with pytest.raises(pycal.InputError, match="objective is nonlinear"):
        pycal.solve(model, "mccormick")
    with pytest.raises(pycal.InputError, match="called cost"):
        pycal.build_model(opposites(), mismatch=lambda *_: None)


def test_a_model_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(assembly, "MAX_NONZEROS", 3)
    with pytest.raises(pycal.InputError, match="first-order"):
        pycal.build_model(opposites())
