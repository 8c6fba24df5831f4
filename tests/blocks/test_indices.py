"""A model and its bounds are the same under any labels."""

import pickle

import pyomo.environ as pyo
import pytest

import pycal
from pycal.blocks import add_deviation
from tests import oracle
from tests.problems import random_problem

LABELS = {
    "grid": ([(0, 0), (0, 1), (1, 1)], ["stay", "go"], ["a", "b"]),
    "mixed lengths": ([(2,), (2, 2), (2, 2, 2)], [2, 3], [("a",), ("a", "b")]),
    "pairs collide": ([("x",), ("x", "y"), "z"], [("y", "go"), ("go",)], ["a", "b"]),
    "nested": ([5, (5,), ((5,),)], [(1, (2,)), ((1,), 2)], ["a", ("a",)]),
    "empty": ([(), (None,), "end"], [(), "end"], [(), "a"]),
    "punctuation": (["s[0]", "s,0", "'s'"], ['"', "]"], ["a.b", "*"]),
}


def problems(kind, **settings):
    states, actions, names = LABELS[kind]
    plain = random_problem(11, 0.05, **{"features": None} | settings)
    environments = dict(zip(names, plain.environments.values(), strict=True))
    return plain, plain.replace(states=states, actions=actions, environments=environments)


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("method", ["relaxation", "mccormick:bounds=tight", "auto"])
def test_labels_change_no_bound_and_no_objective(kind, method):
    plain, labelled = problems(kind)
    expected, result = (pycal.solve(each, method) for each in (plain, labelled))
    oracle.check_promises(result, labelled)
    assert expected.lower_bound > 0.01
    assert result.size == expected.size
    assert result.lower_bound == pytest.approx(expected.lower_bound)
    assert result.objective == pytest.approx(expected.objective)


def test_features_whose_labels_flatten_alike_keep_their_own_shortfalls():
    features = [[1, 0, 0], [2, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 3], [1, 0, 1]]
    plain, _ = problems("grid", features=features)
    named = plain.replace(features=features, feature_names=[("f", 1), (("f",), 1), ("f", (1,))])
    assert len(pycal.build_model(named).environment["site0"].mismatch.shortfall) == 3
    bounds = [pycal.solve(each, "relaxation").lower_bound for each in (plain, named)]
    assert bounds[1] == pytest.approx(bounds[0])


@pytest.mark.parametrize("kind", LABELS)
def test_labels_and_the_members_of_sets_find_the_same_entries(kind):
    _, problem = problems(kind)
    model = pickle.loads(pickle.dumps(pycal.build_model(problem)))
    for name, member in zip(problem.mdps, model.environments, strict=True):
        block = model.environment[name]
        assert block is model.environment[member]
        for family in (model.cross_policy, block.centrality.upper, block.centrality.deviation):
            found = [id(family[pair]) for pair in problem.first.pairs]
            assert found == [id(family[pair]) for pair in model.pairs]
            assert len(set(found)) == problem.available.sum()


@pytest.mark.parametrize("kind", ["grid", "mixed lengths", "nested"])
def test_a_slice_of_the_deviations_has_the_actions_of_its_state(kind):
    def counting(block, environment, cross_policy, epsilon):
        add_deviation(block, environment, cross_policy)
        block.counts = [len(list(block.deviation[s, :])) for s in environment.states]

    _, problem = problems(kind)
    for block in pycal.build_model(problem, centrality=counting).environment.values():
        assert block.centrality.counts == problem.available.sum(axis=1).tolist()


def test_tuples_that_stay_apart_are_flattened_as_pyomo_does():
    model = pycal.build_model(problems("grid")[1])
    model.rule = pyo.Constraint(model.pairs, rule=lambda m, x, y, a: m.cross_policy[x, y, a] <= 1)
    assert len(model.rule) == len(model.cross_policy)


def test_a_slice_with_a_wrong_label_or_too_few_colons_is_refused():
    problem = pycal.instances.replacement(levels=3, environments=2)
    model = pycal.build_model(problem).clone()
    assert len(list(model.environment[:].occupation[:, "replace"])) == 6
    with pytest.raises(pycal.InputError, match=r"occupation\[:, 'Replace'\] matches no state"):
        sum(model.environment[:].occupation[:, "Replace"])
    with pytest.raises(pycal.InputError, match="matches no state"):
        sum(model.cross_policy["replace", :])
    model = pycal.build_model(problem.replace(horizon=4))
    assert len(list(model.cross_policy[:, :, "replace"])) == 12
    with pytest.raises(pycal.InputError, match="a colon for each"):
        sum(model.cross_policy[:, "replace"])


def test_the_slice_of_an_unavailable_action_is_empty():
    plant = pycal.Environment([[[1], [0]]], [1], policy=[[1, 0]])
    labels = {"states": [(0, "a")], "actions": ["run", "fix"]}
    model = pycal.build_model(pycal.Problem({"p": plant}, 0.9, **labels))
    assert list(model.environment["p"].occupation[:, :, "fix"]) == []
    assert len(list(model.environment["p"].occupation[(0, "a"), :])) == 1
