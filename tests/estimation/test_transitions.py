"""Dynamics from logs alone: no decision is lost, and what no log shows is borrowed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.naive_bayes import GaussianNB

import pycal
from pycal import Environment, Problem
from pycal.estimation import neighbours, transitions
from pycal.logs.state_columns import StateColumn
from tests.estimation.logs import from_rows
from tests.problems import SEEDS

ESTIMATORS = ["shared-cost", "frequencies", "discounted-visits", GaussianNB()]


def moves(problem, state, action, name="all"):
    mdp = problem.mdps[name]
    pair = mdp.states.index(state) * len(mdp.actions) + mdp.actions.index(action)
    return mdp.transitions.toarray()[pair]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_an_action_that_always_comes_last_ends_its_episode(estimator):
    rows = [(e, s, "hold") for e in range(12) for s in (0, 0, 1, 1)]
    log = from_rows([*rows, *((e, 1, "sell") for e in range(8))])
    problem = pycal.from_logs(log, 0.9, estimator=estimator)
    assert problem.first.terminated[1].tolist() == [0, 1]
    assert problem.evidence["all"].steps == len(log)
    assert problem.first.expert_policy[1, 1] > 0.2
    assert "'sell' comes last in its episode 8 times in 8" in " ".join(problem.notes)


def test_a_rare_action_on_a_cut_off_row_ends_nothing():
    log = from_rows([*((e, s, "hold") for e in range(5) for s in (0, 1, 0, 1)), (0, 0, "sell")])
    problem = pycal.from_logs(log, 0.9, estimator="frequencies")
    assert not problem.first.terminated.any()
    assert problem.first.expert_policy[0, 1] == pytest.approx(1 / 11)
    assert moves(problem, 0, "sell").sum() == pytest.approx(1)
    assert "taken to lead where the others do: sell" in " ".join(problem.notes)


def test_only_an_action_that_is_always_followed_by_a_gap_crosses_it():
    log = from_rows([(0, s, a) for s, a in zip("aabaabaa", "rrfrrfrr", strict=True)])
    log["step"] = [0, 1, 2, 5, 6, 7, 9, 12]
    problem = pycal.from_logs(log, 0.9, estimator="frequencies")
    assert moves(problem, "b", "f").tolist() == [1, 0]
    assert moves(problem, "a", "r").tolist() == [0.5, 0.5]
    assert [note for note in problem.notes if "gap" in note] == [
        "The action 'f' is followed by a gap 2 times in 2, so it is taken to lead to the next "
        "state that was logged."
    ]


def test_wear_carries_over_to_an_unseen_pair_and_a_renewal_resets():
    cycles = [wear for top in (3, 4, 5, 8) for wear in range(top + 1)]
    actions = np.where(np.roll(cycles, -1) == 0, "renew", "run")
    problem = pycal.from_logs(from_rows(zip([0] * 24, cycles, actions, strict=True)), 0.9)
    assert problem.available.all()
    assert moves(problem, 1, "renew")[0] == moves(problem, 7, "renew")[0] == pytest.approx(1)
    assert moves(problem, 7, "run")[8] == moves(problem, 8, "run")[8] == pytest.approx(1)


def test_an_environment_adds_two_steps_of_everyone_to_its_own():
    logs = {"busy": [([0, 1] * 19 + [0], [0] * 38)], "quiet": [([0, 0], [0])]}
    problem = Problem({n: Environment(demonstrations=each) for n, each in logs.items()}, 0.9)
    assert moves(problem, 0, 0, "quiet") == pytest.approx([(1 + 2 / 20) / 3, 2 * 19 / 20 / 3])


def test_borrowed_steps_make_no_endless_policy_without_a_discount():
    logs = [([0, 1, 2, "out"], ["on", "on", "off"], True), ([0, 1, "out"], ["on", "off"], True)]
    problem = Problem({"a": Environment(demonstrations=logs)}, 1)
    assert problem.available.all()
    assert (problem.first.expert * problem.first.terminated).sum() == pytest.approx(1)


@pytest.mark.parametrize("epsilon", [1, 0.1])
def test_an_environment_follows_its_expert_in_a_state_that_it_never_reaches(epsilon):
    stay, experts = np.repeat(np.eye(2)[:, None], 2, axis=1), {"a": 0, "b": 1}
    environments = {
        name: Environment(stay, [1, 0], demonstrations=[([0], [0]), ([1], [action])])
        for name, action in experts.items()
    }
    result = pycal.solve(Problem(environments, 0.9, estimator="frequencies"), epsilon=epsilon)
    apart = result.policies["a"].loc[1, 0] - result.policies["b"].loc[1, 0]
    assert apart == pytest.approx(min(2 * epsilon, 1))


@pytest.mark.usefixtures("brief_tie_breaking")
@settings(max_examples=25)
@given(SEEDS)
def test_any_scrap_of_a_log_keeps_all_its_decisions(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 25)
    log = pd.DataFrame({"environment": rng.integers(2, size=size), "kind": "x"})
    for name, values in {"episode": 8, "state": 9, "action": 3}.items():
        log[name] = rng.integers(rng.integers(1, values + 1), size=size)
    log.loc[rng.random(size) < 0.3, "kind"] = "y"
    estimator = ["shared-cost", "frequencies", "logistic-regression", "gradient-boosting"][seed % 4]
    problem = pycal.from_logs(log, 0.9, state=["state", "kind"], estimator=estimator)
    assert sum(each.steps for each in problem.evidence.values()) == size
    chances = pycal.solve(problem, "first-order", epsilon=1).predict(log)
    assert chances.sum(axis=1).to_numpy() == pytest.approx(1)
    assert all(chances.loc[row, action] > 0 for row, action in log["action"].items())


def test_several_actions_can_end_episodes_and_one_of_them_only_at_times():
    finals = ["sell"] * 60 + ["scrap"] * 6 + ["lend"] * 30
    rows = [(e, 0, a) for e, last in enumerate(finals) for a in ["hold", "lend", "hold", last]]
    problem = pycal.from_logs(from_rows(rows), 0.9, estimator="frequencies")
    assert problem.actions == ("hold", "lend", "sell", "scrap")
    assert problem.first.terminated[0] == pytest.approx([0, 30 / 126, 1, 1])


def test_one_stray_row_does_not_stop_gaps_from_being_bridged():
    log = from_rows([(0, "new", "run"), (0, "new", "run"), (0, "old", "fix")] * 20)
    log["step"] = np.arange(60) + np.arange(60) // 3
    log = pd.concat([log, from_rows([(1, "old", "fix")] * 2).assign(step=[0, 1])])
    problem = pycal.from_logs(log, 0.9, estimator="frequencies")
    assert moves(problem, "old", "fix") == pytest.approx([19 / 20, 1 / 20])


def test_too_many_borrowed_transitions_are_refused(monkeypatch):
    monkeypatch.setattr(transitions, "MAX_ENTRIES", 20)
    log = from_rows([(e, s, "hold") for e in range(2) for s in range(5)])
    with pytest.raises(pycal.InputError, match="past the limit of 20"):
        pycal.from_logs(log, 0.9)


def test_among_many_categories_each_state_finds_its_own_steps_or_near_ones():
    """There are enough states for the search to be approximate."""
    codes = np.indices((70, 70)).reshape(2, -1)
    columns = [StateColumn(str(j), np.arange(70).astype(str), own) for j, own in enumerate(codes)]
    counts = np.tile([12, 0], 2450)
    found = neighbours.nearest_logged_states(columns, counts, np.arange(4900))
    assert (found[::2] == np.arange(0, 4900, 2)[:, None]).all()
    assert counts[found].all()
    assert (codes[:, found[:, 0]] == codes).any(axis=0).mean() > 0.9
