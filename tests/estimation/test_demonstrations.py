import numpy as np
import pandas as pd
import pytest

import pycal
from pycal import Environment, InputError, Problem
from tests.problems import script

EPISODES = [(["s"], ["go"], True), (["s", "s"], ["stay", "go"], True)]
TABLE = pd.DataFrame(
    {"episode": [0, 1, 1], "step": [0, 0, 1], "state": "s", "action": ["go", "stay", "go"]}
)


def stay_or_go(logs, estimator="frequencies", others=None):
    environments = {
        name: Environment([[[1], [0]]], [1], demonstrations=each, terminated=[[0, 1]])
        for name, each in {"a": logs, **(others or {})}.items()
    }
    return Problem(
        environments, 0.9, states=["s"], actions=["stay", "go"], estimator=estimator
    ).first


@pytest.mark.parametrize(
    "logs",
    [
        EPISODES,
        TABLE,
        TABLE.iloc[::-1].assign(step=lambda t: t.step + 1),
        TABLE.rename(columns=str.title).assign(Terminated=["TRUE", "0", 1], weather="fine"),
        [(["s", "goal"], ["go"]), (np.array(["s", "s", "goal"]), ["stay", "go"])],
    ],
)
@pytest.mark.parametrize(
    ("estimator", "expected"),
    [("discounted-visits", [0.5, 0.95, 8.55]), ("frequencies", [10 / 21, 20 / 21, 60 / 7])],
)
def test_hand_worked_measures(logs, estimator, expected):
    mdp = stay_or_go(logs, estimator)
    assert mdp.target == pytest.approx(expected)
    assert (mdp.evidence.episodes, mdp.evidence.steps, mdp.evidence.tail_share) == (2, 3, 0)


def test_a_cut_off_episode_is_completed_and_not_terminated():
    mdp = stay_or_go([(["s", "s"], ["stay"])], "discounted-visits")
    assert mdp.target == pytest.approx([10, 0, 0])
    assert mdp.evidence.tail_share == pytest.approx(0.9)


def test_each_environment_is_a_mean_over_its_own_episodes():
    crowd = {"b": [(["s"], ["go"], True)] * 500}
    assert stay_or_go(EPISODES, "discounted-visits", crowd).target == pytest.approx(
        [0.5, 0.95, 8.55]
    )


def test_unseen_states_borrow_pooled_frequencies_then_uniform_ones():
    ring = np.eye(3)[[[1, 1], [2, 2], [0, 0]]]
    logs = {"a": [([0], [0])], "b": [([1], [1])] * 3 + [([1], [0])]}
    environments = {k: Environment(ring, [1, 0, 0], demonstrations=v) for k, v in logs.items()}
    mdp = Problem(environments, 0.5, estimator="frequencies").first
    policy = mdp.expert / mdp.expert.sum(axis=1, keepdims=True)
    assert policy == pytest.approx(np.array([[1, 0], [0.25, 0.75], [0.5, 0.5]]))
    assert mdp.evidence.borrowed_share == pytest.approx(3 / 7)


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        (TABLE.assign(action=["go", "stay", "fly"]), "episode 1, step 1: unknown action 'fly'"),
        (TABLE.assign(state=["s", "s", -1]), "episode 1, step 1: unknown state -1"),
        (TABLE.assign(next_state=["s", "t", "s"]), "episode 1, step 0: unknown next state 't'"),
        (TABLE.assign(step=0), "episode 1, step 0: this step is repeated"),
        (TABLE.assign(step=[0, 0, 0.5]), "whole number"),
        (TABLE.assign(step=[0, 0, 2]), "episode 1, step 2: the step before it is missing"),
        (TABLE.assign(terminated=True), "episode 1, step 0: .*goes on"),
        (TABLE.assign(terminated="maybe"), "'maybe'"),
        (TABLE.assign(done=True), "'done' may be meant as terminated"),
        (TABLE.assign(environment=list("abb")), "mixes environments"),
        (TABLE.drop(columns="step"), "step is missing"),
        ([(["s"], ["stay"], True)], "never terminates"),
        ([(["s"] * 3, ["go"])], "3 states and 1 actions"),
        ([[("s", "stay"), ("s", "stay"), ("s", "go")]], r"\(states, actions\)"),
        ([], "no steps"),
    ],
)
def test_bad_demonstrations_are_named(logs, message):
    with pytest.raises(InputError, match=message):
        stay_or_go(logs, "discounted-visits")


def test_an_unavailable_action_is_refused():
    with pytest.raises(InputError, match="episode 0, step 1: the action 1 is unavailable"):
        Problem({"a": Environment([[[1], [0]]], [1], demonstrations=[([0, 0], [0, 1])])}, 0.9)


def from_logs(**logs):
    environments = {name: Environment(demonstrations=each) for name, each in logs.items()}
    return Problem(environments, 0.9, estimator="frequencies")


def test_logs_alone_give_counts_and_borrow_missing_pairs():
    problem = from_logs(a=[(list("xxyx"), list("ppp"))], b=[(list("yyx"), list("qp"))])
    a, b = problem.mdps.values()
    assert (problem.states, problem.actions) == (("x", "y"), ("p", "q"))
    assert a.available.tolist() == [[True, False], [True, True]]
    assert a.transitions.toarray().tolist() == [[0.5, 0.5], [0, 0], [1, 0], [0, 1]]
    assert (b.transitions != a.transitions).nnz == 0
    assert (a.initial.tolist(), b.initial.tolist()) == ([1, 0], [0, 1])
    assert (a.evidence.borrowed_pairs, b.evidence.borrowed_pairs) == (1, 1)


def test_a_dead_end_is_no_free_exit_and_loses_no_decision():
    logs = [(list("xxxuvw"), list("ppppp")), (list("xz"), list("q"), True)]
    mdp = Problem({"a": Environment(demonstrations=logs)}, 0.9, estimator="frequencies").first
    assert (mdp.states, mdp.evidence.steps) == (("x", "u", "v"), 6)
    assert mdp.terminated.tolist() == [[0, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ([(["a", "a", "a"], ["Run", "run"])], "'Run' and 'run' differ only in letter case"),
        (TABLE.assign(step=[0, 0, 7]), "episode 1, step 0: the spacing is irregular"),
        (TABLE.assign(next_state="t"), "step 0: its next_state 't' is not"),
        ([([0, 1, 0, 1, -1], [0, 1, 0, -1])], "padding"),
        ([([0, 0, -1, -1], [0, 0, -1, -1])], "padding"),
    ],
)
def test_logs_that_give_no_dynamics_are_refused(logs, message):
    with pytest.raises(InputError, match=message):
        from_logs(a=logs)


@pytest.mark.usefixtures("brief_tie_breaking", "no_lifted_bound")
@pytest.mark.parametrize("estimator", ["shared-cost", "frequencies", "discounted-visits"])
def test_ten_demonstrations_are_enough_beside_plenty_elsewhere(estimator):
    worlds, logged = script("models/windy_gridworld.py")["build"](), {}
    for name, world in worlds.environments.items():
        episodes = 10 if name == "world3" else 1000
        logs = pycal.simulate(world.policy, worlds, name, episodes=episodes, steps=40)
        logged[name] = Environment(world.transitions, world.initial, demonstrations=logs)
    problem = worlds.replace(environments=logged, estimator=estimator)
    result = pycal.solve(problem, epsilon=0.4)
    assert pycal.evaluate(result, worlds, goal="r3c7").steps.loc["world3", "world3"] < 10


def test_steps_that_the_dynamics_cannot_make_are_counted_up_to_a_fifth():
    def problem(states):
        ring = np.eye(2)[[[1], [0]]]
        logs = [(states, [0] * (len(states) - 1))]
        return Problem({"a": Environment(ring, [1, 0], demonstrations=logs)}, 0.9)

    assert problem([0, 1, 0, 0, 1, 0]).evidence["a"].impossible_steps == 1
    with pytest.raises(InputError, match=r"step 2: .* to 0, and 1 of 4 steps"):
        problem([0, 1, 0, 0, 1])


def test_features_follow_their_labels_when_logs_change():
    features = pd.DataFrame({"cost": [1, 2, 3]}, pd.MultiIndex.from_product([list("xyz"), ["p"]]))
    logs = {"a": [(list("yxyz"), list("ppp"))], "b": [(list("xxx"), list("pp"))]}
    environments = {name: Environment(demonstrations=each) for name, each in logs.items()}
    problem = Problem(environments, 0.9, features=features)
    assert problem.first.features.toarray().ravel().tolist() == [2, 1]
    alone = problem.replace(environments={"b": environments["b"]})
    assert alone.first.features.toarray().tolist() == [[1]]
