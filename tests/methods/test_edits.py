"""The edits that the manual allows, on problems whose optimum is known by hand."""

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import brentq

import pycal
from pycal.blocks import add_centrality, add_deviation, add_mismatch
from tests import oracle
from tests.problems import machines, opposites


@pytest.mark.parametrize("method", ["auto", "global", "relaxation", "mccormick", "local"])
@pytest.mark.parametrize(("actions", "optimum"), [([0], 12), ([0, 1], 0)])
def test_both_constraints_of_a_pair_may_be_deactivated(method, actions, optimum):
    """With two actions, the constraints of either one imply those of the other."""
    model = pycal.build_model(opposites(0.2))
    centrality = model.environment["south"].centrality
    for action in actions:
        centrality.lower[0, action].deactivate()
        centrality.upper[0, action].deactivate()
    result = pycal.solve(model, method)
    assert oracle.best_bound(result) <= optimum + 1e-7 <= result.objective + 1e-6
    if method not in ("relaxation", "mccormick"):
        assert result.objective == pytest.approx(optimum, abs=1e-4)


def limiting(distance):
    """A centrality in which `distance(measures, products, visits)` is at most 0 in each state."""

    def fill(block, environment, cross_policy, epsilon):
        add_deviation(block, environment, cross_policy)

        @block.Constraint(environment.states)
        def near(block, s):
            pairs = zip(environment.occupation[s, :], block.product[s, :], strict=True)
            return distance(list(pairs), environment.visits[s]) <= 0

    return fill


def squares(pairs, visits):
    return sum((measure - product) ** 2 for measure, product in pairs) - 0.08 * visits**2


def entropy(pairs, visits):
    return sum(measure * pyo.log(measure / product) for measure, product in pairs) - 0.1 * visits


@pytest.mark.parametrize("method", ["auto", "local"])
def test_nonlinear_centralities(method):
    """By symmetry the cross policy is uniform, and each policy leans as far as it may."""
    leaning = brentq(lambda p: p * np.log(2 * p) + (1 - p) * np.log(2 - 2 * p) - 0.1, 0.5, 0.99)
    for distance, optimum in ((squares, 12), (entropy, 40 * (1 - leaning))):
        result = pycal.solve(pycal.build_model(opposites(), centrality=limiting(distance)), method)
        assert result.objective == pytest.approx(optimum, rel=1e-4)


def test_a_cross_policy_with_zeros_leaves_a_constraint_that_solvers_can_take():
    model = pycal.build_model(machines(), centrality=limiting(squares))
    model.cross_policy["wear0", "replace"].fix(0)
    result = pycal.solve(model)
    for policy in result.policies.values():
        assert policy.loc["wear0", "replace"] <= 0.2 + 1e-5


def test_a_cross_policy_at_which_the_centrality_is_undefined_is_passed_over():
    model = pycal.build_model(opposites(), centrality=limiting(entropy))
    model.cross_policy.set_values({(0, 0): 1, (0, 1): 0})
    assert pycal.solve(model).cross_policy.to_numpy() == pytest.approx(0.5, abs=1e-3)


def test_one_policy_for_all_is_the_answer_if_the_solver_finds_nothing():
    model = pycal.build_model(opposites(), centrality=limiting(entropy))
    result = pycal.solve(model, "local", "pycal.ipopt:max_iter=0")
    assert result.objective <= 20 + 1e-9


def test_a_centre_that_is_no_distribution_does_not_limit_a_state_that_is_avoided():
    """No policy is near the centre in state 1, so the only feasible ones never go there."""

    def centrality(block, environment, cross_policy, epsilon):
        block.centre = pyo.Var(environment.pairs)
        block.centre[1, :].fix(0.9)
        add_centrality(block, environment, block.centre, epsilon)

    plant = pycal.Environment([np.eye(2), np.eye(2)], [1, 0], policy=[[1, 0], [1, 0]])
    model = pycal.build_model(pycal.Problem({"plant": plant}, 0.9, 0.1), centrality=centrality)
    assert oracle.best_bound(pycal.solve(model, "relaxation")) == pytest.approx(0, abs=1e-7)


def test_a_centre_must_be_a_variable():
    def centrality(block, environment, cross_policy, epsilon):
        add_centrality(block, environment, dict.fromkeys(environment.pairs, 0.5), epsilon)

    with pytest.raises(pycal.InputError, match="must be a Pyomo variable"):
        pycal.build_model(opposites(), centrality=centrality)


def test_policy_gradient_takes_a_known_cost_in_place_of_a_mismatch():
    """The south matches its expert. The north is then as far from it as 2ε allows."""
    model = pycal.build_model(opposites(0.2))
    north, south = model.environment.values()
    north.mismatch.deactivate()
    model.objective.set_value(north.occupation[0, 1] + south.mismatch.cost)
    result = pycal.solve(model, "first-order")
    assert result.objective == pytest.approx(6, rel=1e-2)
    assert oracle.best_bound(result) <= 6 + 1e-7


def own_mismatch(block, environment):
    block.cost = pyo.Expression(expr=environment.occupation[0, 0])


@pytest.mark.parametrize(
    ("mismatch", "change", "words"),
    [
        (own_mismatch, lambda block: None, r"the changes to environment\[north\].mismatch"),
        (add_mismatch, lambda block: block.centrality.deactivate(), r"north\].centrality"),
        (add_mismatch, lambda block: block.mismatch.shortfall.setub(9), "bounds of .*shortfall"),
        (
            add_mismatch,
            lambda b: b.add_component("floor", pyo.Constraint(expr=b.mismatch.cost >= 1)),
            "floor, which gains from a larger mismatch",
        ),
        (
            add_mismatch,
            lambda b: b.add_component("disc", pyo.Constraint(expr=b.visits[0] ** 2 <= 200)),
            "nonlinear constraint .*disc",
        ),
    ],
)
def test_policy_gradient_names_what_it_refuses(mismatch, change, words):
    model = pycal.build_model(opposites(), mismatch=mismatch)
    change(model.environment["north"])
    with pytest.raises(pycal.InputError, match=words):
        pycal.solve(model, "first-order")
