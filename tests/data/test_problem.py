import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import pycal
from pycal import Environment, InputError, Problem
from tests import oracle
from tests.problems import opposites

MOVES = np.array([[[0.5, 0.5], [1, 0], [0, 1]], [[0, 1], [1, 0], [0.2, 0.8]]])
POLICY = np.array([[1, 0, 0], [0, 0.5, 0.5]])


def problem(discount=0.9, epsilon=0.1, features=None, **changes):
    given = {"transitions": MOVES, "initial": [1, 0], "policy": POLICY} | changes
    labels = {"states": ["low", "high"], "actions": ["a", "b", "c"]}
    return Problem({"north": Environment(**given)}, discount, epsilon, features=features, **labels)


def changed(array, index, value):
    array = np.array(array, dtype=float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(MOVES, (1, 2, 0), 0.275)}, "'north'.*'high'.*'c'.*1.075"),
        ({"transitions": changed(MOVES, (0, 1), [1.2, -0.2])}, "'north'.*'low'.*'b'.*-0.2"),
        ({"transitions": changed(MOVES, (0, 1, 0), np.nan)}, "'north'.*'low'.*'b'.*nan"),
        ({"transitions": MOVES.transpose(1, 0, 2)}, r"\[state, action, next_state\]"),
        ({"transitions": MOVES.reshape(6, 2)}, "sparse matrix"),
        ({"transitions": changed(MOVES, 1, 0)}, "'high'.*no action"),
        ({"discount": 1}, "every policy must end"),
        ({"discount": 1.5}, "at most 1"),
        ({"discount": -0.1}, "at least 0"),
        ({"discount": np.nan}, "at least 0"),
        ({"epsilon": -1}, "at least 0"),
        ({"epsilon": np.nan}, "at least 0"),
        ({"epsilon": "0.2"}, "must be a number"),
        ({"initial": [0.5, 0.4]}, "sum to 0.9"),
        ({"initial": [1, 0, 0]}, "shape"),
        ({"policy": changed(POLICY, 1, 0)}, "'high'.*sum to 0"),
        ({"policy": None}, "has no expert"),
        ({"policy": None, "expert": POLICY / 2}, "mass 1, .* 10 is expected.*divide"),
        ({"policy": None, "expert": POLICY * 4.9}, "mass 9.8.*cut-off"),
        ({"transitions": changed(MOVES, (0, 0), 0)}, "'low'.*'a'.*unavailable"),
        ({"features": np.ones((5, 2))}, "6 rows"),
        ({"features": np.full((6, 1), np.inf)}, "feature is inf"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        problem(**changes)


@pytest.mark.parametrize(
    ("setting", "valid"), [("cost_class", "simplex"), ("estimator", "discounted-visits")]
)
def test_unknown_names_list_the_valid_ones(setting, valid):
    with pytest.raises(InputError, match=valid):
        opposites(**{setting: "other"})


def test_environments_must_agree_on_available_pairs():
    fewer = Environment(changed(MOVES, (0, 1), 0), [1, 0], policy=POLICY)
    with pytest.raises(InputError, match=r"'b': state 0, action 1.*'a'"):
        Problem({"a": Environment(MOVES, [1, 0], policy=POLICY), "b": fewer}, 0.9)


def test_rounded_rows_are_renormalised():
    thirds = Environment(
        np.full((3, 1, 3), 0.3333, "float32"), [0.3333] * 3, policy=np.ones((3, 1))
    )
    assert Problem({"a": thirds}, 0.9).first.expert == pytest.approx(np.full((3, 1), 10 / 3))


def test_the_callers_arrays_are_neither_changed_nor_kept():
    moves, policy = sp.csr_array(MOVES.reshape(6, 2) * 0.9995), POLICY.copy()
    made = problem(transitions=moves, policy=policy)
    assert moves.sum() == pytest.approx(6 * 0.9995)
    moves.data[:], policy[:] = 0, 0
    assert made.replace(discount=0.9).first.expert == pytest.approx(
        oracle.occupation(made.first, POLICY)
    )
    with pytest.raises(ValueError, match="read-only"):
        made.first.expert[0, 0] = 1
    with pytest.raises(FrozenInstanceError):
        made.epsilon = 1
    assert pickle.loads(pickle.dumps(made)).states == ("low", "high")


def test_pandas_is_aligned_by_label():
    table = pd.DataFrame(POLICY, ["low", "high"], list("abc")).iloc[::-1, ::-1]
    features = pd.DataFrame({"fuel": [2.0]}, pd.MultiIndex.from_tuples([("high", "b")]))
    made = problem(policy=table, initial=pd.Series({"low": 1}), features=features).first
    assert made.expert == pytest.approx(problem().first.expert)
    assert made.feature_names == ("fuel",)
    assert made.target == pytest.approx([2 * made.expert[1, 1]])


def test_a_state_without_actions_is_accepted_if_nothing_leads_there():
    moves = np.zeros((2, 2, 2))
    moves[0, 0, 0] = 1
    environment = Environment(
        moves, [1, 0], policy=[[0.5, 0.5], [0, 0]], terminated=[[0, 1], [0, 0]]
    )
    made = Problem({"a": environment}, 0.9, 0.1)
    for method in ("auto", "first-order", "mccormick", "local"):
        result = pycal.solve(made, method)
        oracle.check_promises(result, made)
        assert result.objective == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("reach", [3, 50_000], ids=["local", "anywhere"])
def test_large_sparse_dynamics_stay_sparse(reach):
    size, rng = 50_000, np.random.default_rng(0)
    rows = np.repeat(np.arange(2 * size), 3)
    after = (rows // 2 + rng.integers(reach, size=len(rows))) % size
    moves = sp.csr_array((np.full(len(rows), 1 / 3), (rows, after)))
    environment = Environment(moves, np.full(size, 1 / size), policy=np.full((size, 2), 0.5))
    mdp = Problem({"a": environment}, 0.99).first
    assert mdp.flow.iterative == (reach == size)
    flow = mdp.expert.sum(axis=1) - 0.99 * (moves.T @ mdp.expert.ravel())
    assert flow == pytest.approx(mdp.initial, abs=1e-12)


def test_a_problem_past_the_limit_is_refused():
    unique = np.arange(5000)
    logs = pd.DataFrame({"episode": 0, "step": unique, "state": unique, "action": unique})
    with pytest.raises(InputError, match="past the limit"):
        Problem({"a": Environment(demonstrations=logs)}, 0.9)
