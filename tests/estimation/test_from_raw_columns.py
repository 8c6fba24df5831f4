"""Policies from raw columns: automatic bins, classifiers, possible actions and prediction."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import pycal
from pycal import InputError
from pycal.cli import main
from pycal.estimation.time_limit import fitting_within
from pycal.evaluation.transfer import fit_policy
from pycal.logs.binning import roundest
from tests.estimation.logs import chance, from_rows, pumps

pytestmark = pytest.mark.usefixtures("brief_tie_breaking")

STATE = ["hours", "load"]
LOG, UNSEEN = pumps(), pumps(seed=1)


def solved(log=LOG, state=STATE, **settings):
    problem = pycal.from_logs(log, 0.9, state=state, **settings)
    return pycal.solve(problem, "first-order", epsilon=1)


def error(result, rows=UNSEEN):
    """Return the mean error, as a multiple of that of the true model fitted to the raw rows."""

    def inputs(log):
        return np.column_stack([log["hours"] / 250, log["load"] == "high"])

    model = LogisticRegression(C=1e4).fit(inputs(LOG), LOG["action"] == "overhaul")
    least = np.abs(model.predict_proba(inputs(rows))[:, 1] - chance(rows)).mean()
    return (result.predict(rows)["overhaul"] - chance(rows)).abs().mean() / least


@pytest.fixture(scope="module")
def result():
    return solved()


def test_raw_readings_give_nearly_the_true_policy(result):
    assert error(result) < 1.5
    assert error(result) < 0.6 * error(solved(estimator="frequencies"))
    edges = result.layout.bins["hours"].edges
    assert all(edge % 1 == 0 for edge in edges)
    assert ", ".join(f"{edge:g}" for edge in edges) in result.notes[0]


def test_a_column_that_says_nothing_gets_few_bins_and_does_little_harm():
    result = solved(state=[*STATE, "noise"])
    assert 3 * len(result.layout.bins["noise"].edges) < len(result.layout.bins["hours"].edges)
    assert error(result) < 2


def test_which_columns_are_binned():
    def binned(state, **settings):
        problem = pycal.from_logs(log, 0.9, state=state, estimator="frequencies", **settings)
        return set(problem.layout.bins)

    rng = np.random.default_rng(0)
    log = LOG.assign(cell=rng.integers(60, size=len(LOG)), row=rng.integers(5, size=len(LOG)))
    log["tenth"] = rng.integers(40, size=len(LOG)) / 10
    assert binned("cell") == binned("tenth") == binned(["row", "load"]) == set()
    assert binned(["row", "hours"]) == {"hours"}
    assert binned("hours", bins={"hours": None}) == set()
    assert binned(["hours", "noise"], bins={"hours": 200}) == {"hours", "noise"}


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e9))
def test_a_round_edge_lies_between_the_readings(low, distance):
    assert low < roundest(low, low + distance) <= low + distance


def test_round_edges_by_hand():
    assert [roundest(*each) for each in [(1234, 2100), (0.31, 0.37), (-7, 3), (-88, -61)]] == [
        2000,
        0.35,
        0,
        -70,
    ]


def test_the_order_of_rows_changes_nothing(result):
    shuffled = solved(LOG.sample(frac=1, random_state=0)).predict(UNSEEN)
    expected = result.predict(UNSEEN)
    assert shuffled[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)


def test_a_new_number_or_combination_takes_the_nearest_state():
    actions = {(0, "am"): "a", (0, "pm"): "a", (1, "am"): "a", (1, "pm"): "a", (5, "am"): "b"}
    log = pd.DataFrame([(*state, action) for state, action in actions.items()] * 4)
    log.columns = ["level", "shift", "action"]
    result = solved(log, ["level", "shift"], episode=None, estimator="frequencies")
    rows = pd.DataFrame({"level": [5, 90, 1.5, None], "shift": ["pm", "am", "am", "am"]})
    assert result.predict(rows)["b"].tolist() == pytest.approx([1, 1, 0, np.nan], nan_ok=True)
    with pytest.raises(InputError, match="no state 'level 1, shift night'"):
        result.predict(pd.DataFrame({"level": [1], "shift": ["night"]}))


def test_each_row_gets_its_own_environment(result, tmp_path, capsys):
    rows = UNSEEN.iloc[[700, 300]]
    own = [result.predict(rows, name).iloc[i] for i, name in enumerate(["west", "east"])]
    assert result.predict(rows).to_numpy().tolist() == [each.tolist() for each in own]
    cross = result.predict(rows[STATE])
    assert result.predict(rows, cross=True).equals(cross)
    assert not result.predict(rows).equals(cross)
    with pytest.raises(InputError, match=r"'north'.*new_environment_policy"):
        result.predict(rows.assign(environment="north"))

    result.save(tmp_path / "result")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for flags, expected in (([], result.predict(rows)), (["--cross"], cross)):
        assert main(["predict", str(tmp_path / "result"), str(tmp_path / "rows.csv"), *flags]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert printed.to_numpy() == pytest.approx(expected.to_numpy())


def test_the_policy_for_a_new_environment_serves_any_also_from_a_folder(tmp_path):
    pycal.write_problem(pycal.from_logs(LOG, 0.9, state=STATE), tmp_path / "problem")
    problem = pycal.read_problem(tmp_path / "problem")
    assert not any("afresh" in note for note in problem.notes)
    fresh = pycal.new_environment_policy(problem)
    scores = [mdp.mismatch(fresh.cross_policy.to_numpy()) for mdp in problem.mdps.values()]
    assert (fresh.epsilon, fresh.objective) == (0, pytest.approx(sum(scores)))
    fresh.save(tmp_path / "result")
    assert error(pycal.read_result(tmp_path / "result"), UNSEEN.assign(environment="north")) < 1.5


def test_experts_count_by_the_root_of_their_visits():
    log = from_rows([(0, "s", "p")] * 36 + [(0, "s", "q")] * 4)
    log["environment"] = log["action"]
    fresh = pycal.new_environment_policy(pycal.from_logs(log, 0.9, estimator="frequencies"))
    assert fresh.cross_policy.loc["s", "q"] == pytest.approx(2 / (6 + 2), abs=0.005)


def test_one_environment_keeps_a_clear_habit():
    rng, sites = np.random.default_rng(0), 12
    log = pd.DataFrame({"environment": np.arange(4800) % sites, "episode": np.arange(4800) // 480})
    log["state"] = rng.integers(15, size=len(log))
    habit = (log["environment"] == 3) & (log["state"] == 6)
    log["action"] = rng.random(len(log)) < np.where(habit, 0.9, 0.1)
    policies = solved(log, "state").policies
    assert policies[3].loc[6, True] > 0.7
    assert policies[3].loc[7, True] < 0.25 > policies[4].loc[6, True]


def test_a_classifier_takes_the_estimators_place(tmp_path):
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    problem = pycal.from_logs(LOG, 0.9, state=STATE, estimator=classifier)
    assert not hasattr(classifier[-1], "coef_")
    assert error(pycal.solve(problem, "first-order", epsilon=1)) < 1.25
    pycal.write_problem(problem, tmp_path)
    assert pycal.read_problem(tmp_path).first.expert == pytest.approx(problem.first.expert)
    forests = [problem.replace(estimator=RandomForestClassifier(3)).first.expert for _ in "ab"]
    assert (forests[0] == forests[1]).all()
    assert np.abs(forests[0] - problem.first.expert).sum() > 0.1


@pytest.mark.parametrize(
    ("estimator", "message"),
    [(LinearSVC(), "LinearSVC.*no probabilities"), (LogisticRegression, r"LogisticRegression\(\)")],
)
def test_a_classifier_that_cannot_serve_is_named(estimator, message):
    with pytest.raises(InputError, match=message):
        solved(estimator=estimator)


@pytest.mark.parametrize("estimator", ["shared-cost", RandomForestClassifier(3)], ids=str)
def test_an_action_that_is_ruled_out_gets_no_probability(estimator, tmp_path):
    def possible(state):
        return ["run"] if state["hours"] < 333 and state["load"] == "low" else None

    barred = (LOG["hours"] < 333) & (LOG["load"] == "low")
    log = LOG.assign(action=LOG["action"].mask(barred, "run"))
    problem = pycal.from_logs(log, 0.9, state=STATE, available=possible, estimator=estimator)
    pycal.write_problem(problem, tmp_path)
    assert (pycal.read_problem(tmp_path, estimator="logistic-regression").available).sum() == (
        problem.available.sum()
    )
    result = pycal.solve(problem.replace(estimator="logistic-regression"), epsilon=1)
    assert ((result.predict(log)["overhaul"] == 0) == barred).all()
    assert not problem.first.expert_policy[~problem.available].any()
    with pytest.raises(InputError, match=r"row \d+.*available rules out the action 'overhaul'"):
        pycal.from_logs(LOG, 0.9, state=STATE, available=possible)
    with pytest.raises(InputError, match=r"available failed.*KeyError\('age'\)"):
        pycal.from_logs(LOG, 0.9, state=STATE, available=lambda state: state["age"])


def test_groups_are_stored_and_must_hold_whole_episodes(tmp_path):
    problem = pycal.from_logs(LOG.assign(crew=LOG["episode"] // 3), 0.9, state="load", group="crew")
    pycal.write_problem(problem, tmp_path)
    again = pycal.read_problem(tmp_path)
    assert again.notes == problem.notes
    assert again.first.demonstrations.table()["episode_group"].nunique() == 4
    with pytest.raises(InputError, match="the group changes within an episode"):
        pycal.from_logs(LOG.assign(crew=LOG["step"] // 3), 0.9, state="load", group="crew")


def test_a_fit_that_is_out_of_time_gives_its_best_so_far(tmp_path, capsys):
    with fitting_within(0):
        hurried = solved()
    assert error(hurried) < 2
    assert "blend" not in " ".join(hurried.notes)

    LOG.to_csv(tmp_path / "log.csv", index=False)
    flags = ["--column=state=hours", "--discount=0.9", "--epsilon=1", "--time-limit=1e-6"]
    main(["solve", str(tmp_path / "log.csv"), *flags])
    assert "The time limit cut the fit short" in capsys.readouterr().out
    main(["solve", str(tmp_path / "log.csv"), *flags, "--estimator=frequencies"])
    assert "cut the fit short" not in capsys.readouterr().out


def test_labels_that_say_nothing_do_not_crowd_out_a_number():
    rng = np.random.default_rng(0)
    logs = [
        each.assign(tag=rng.integers(80, size=len(each)).astype(str) + "t")
        for each in (LOG, UNSEEN)
    ]
    assert error(solved(logs[0], [*STATE, "tag"]), logs[1]) < 3


def test_a_new_combination_keeps_to_the_possible_actions():
    barred = LOG["hours"] < 410
    log = LOG.assign(action=LOG["action"].mask(barred, "run"))
    result = solved(
        log, [*STATE, "noise"], available=lambda state: "run" if state["hours"] < 410 else None
    )
    rows = UNSEEN[(UNSEEN["hours"] - 410).abs() > 5]
    assert ((result.predict(rows)["overhaul"] == 0) == (rows["hours"] < 410)).all()


def test_a_pipeline_may_name_text_columns_and_actions():
    encoder = make_column_transformer((OneHotEncoder(), ["load"]))
    eager = make_pipeline(encoder, LogisticRegression(class_weight={"overhaul": 1e3, "run": 1}))
    assert solved(estimator=eager).predict(UNSEEN)["overhaul"].min() > 0.95


def test_a_policy_carries_over_to_readings_below_its_range(result):
    lower = pycal.from_logs(UNSEEN.assign(hours=UNSEEN["hours"] - 300), 0.9, state=STATE)
    policy, _ = fit_policy(lower.first, result.cross_policy, (result.layout, lower.layout))
    row = pd.DataFrame({"hours": [0], "load": [lower.layout.states[lower.states[0]][1]]})
    assert lower.first.table(policy).iloc[0].to_dict() == pytest.approx(
        result.predict(row).iloc[0].to_dict()
    )


def test_boosted_trees_can_split_a_tiny_table():
    log = from_rows(
        [
            (e, s, "p" if s == 0 or i == 0 else "q")
            for e in range(30)
            for s in (0, 1)
            for i in range(10)
        ]
    )
    policy = pycal.from_logs(log, 0.9, estimator="gradient-boosting").first.expert_policy
    assert policy[:, 0] == pytest.approx([1, 0.1], abs=0.03)


def test_a_threshold_in_the_tail_gets_an_edge():
    noise = np.random.default_rng(0).normal(size=len(LOG))
    log = LOG.assign(action=LOG["action"].mask(LOG["noise"] > 2, "stop"), more=noise)
    problem = pycal.from_logs(log, 0.9, state=["hours", "noise", "more"], estimator="frequencies")
    assert 2 in problem.layout.bins["noise"].edges


def test_an_action_that_never_has_a_state_is_refused():
    log = LOG.assign(hours=LOG["hours"].mask(LOG["action"] == "overhaul"))
    with pytest.raises(InputError, match="every row with the action 'overhaul' lacks a state"):
        pycal.from_logs(log, 0.9, state=STATE)
