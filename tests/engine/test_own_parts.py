"""A user's own policy variables and cost subclasses give true results or a clear refusal."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.blocks import add_centrality
from pycal.blocks.cost_classes import Box
from pycal.studies.benchmark.fingerprints import fingerprint


def rivals(**settings):
    stay = np.ones((1, 2, 1))
    experts = {"n": [[1, 0]], "s": [[0, 1]]}
    environments = {name: pycal.Environment(stay, [1], policy=p) for name, p in experts.items()}
    return pycal.Problem(environments, 0.9, 0.2, **settings)


def untie(model, name):
    model.environment[name].centrality.deactivate()


def test_a_policy_variable_that_may_be_negative_is_refused():
    model = pycal.build_model(rivals())
    model.own, model.near = pyo.Var(model.pairs), pyo.Block()
    add_centrality(model.near, model.environment["n"], model.own, 0.2)
    model.own.setlb(-1)
    with pytest.raises(pycal.InputError, match=r"own\[0,0\] is a probability"):
        pycal.solve(model, "relaxation")


def test_environments_that_are_far_from_the_cross_policy_are_named():
    model = pycal.build_model(rivals())
    untie(model, "s")
    result = pycal.solve(model)
    assert result.objective == pytest.approx(0, abs=1e-5)
    assert result.notes == ("The model lets these be further than ε from the cross policy: s.",)


class Careless(Box):
    """Its worst case is half the box's, but it inherits the box's variables and their values."""

    def worst_weights(self, residual):
        return super().worst_weights(residual) / 2


def test_a_cost_subclass_whose_methods_disagree_is_refused():
    model = pycal.build_model(rivals(cost_class=Careless()))
    model.limit = pyo.Constraint(expr=model.environment["n"].occupation[0, 0] <= 6)
    with pytest.raises(pycal.InputError, match="assign of Careless does not fit"):
        pycal.solve(model)
    assert fingerprint(rivals(cost_class=Careless())) != fingerprint(rivals())
