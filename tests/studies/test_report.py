import numpy as np
import pandas as pd
import pytest

import pycal
from pycal.logs.state_columns import state_columns
from pycal.studies.policy_report import pictures
from tests.problems import machines


def wards(count):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"<Ward>": np.arange(240) % count, "Bed": np.arange(240) // 40})
    log["Pain"] = rng.choice(["low", "high"], 240)
    log["Dose"] = np.where(rng.random(240) < 0.1 + 0.8 * (log["Pain"] == "high"), "$5$", "none")
    roles = {"environment": "<Ward>", "episode": "Bed", "state": "Pain", "action": "Dose"}
    return pycal.from_logs(log, 0.9, **roles, estimator="frequencies")


def test_a_report_is_a_result_with_a_page_in_the_users_words(tmp_path):
    report = pycal.report(wards(2), tmp_path, samples=3)
    assert pycal.read_result(tmp_path).epsilon == report.home.epsilon
    choice = pycal.choose_epsilon(report.problem)
    assert report.home.epsilon == choice.epsilon
    pd.testing.assert_frame_equal(report.home.table, choice.table)
    assert choice.verdict in report.advice()[0]
    new = pycal.read_result(tmp_path / "new-place").predict(pd.DataFrame({"Pain": ["high"]}))
    assert new["$5$"][0] == pytest.approx(0.9, abs=0.1)
    page = (tmp_path / "report.html").read_text()
    assert "In each known &lt;Ward&gt;" in page
    assert "<Ward>" not in page
    assert page.count("<img") == 3
    assert "http" not in "".join(part.partition('">')[2] for part in page.split("base64"))
    report.for_new.save(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_the_policy_for_a_new_environment_is_the_one_that_was_tested(tmp_path):
    """The shares of action 1 have the mean 0.4 and the median 0.2, which ε = 0 would choose."""
    shares = np.array([0.1, 0.2, 0.9])
    environments = {
        name: pycal.Environment(demonstrations=[([0] * 10, 1 * (np.arange(10) < 10 * share))] * 3)
        for name, share in enumerate(shares)
    }
    problem = pycal.Problem(environments, 0.9, estimator="frequencies")
    report = pycal.report(problem, tmp_path, epsilon=1, samples=2)
    assert pycal.read_result(tmp_path / "new-place").cross_policy.loc[0, 1] == pytest.approx(0.4)
    others = (shares.sum() - shares) / 2
    log_loss = -np.mean(shares * np.log(others) + (1 - shares) * np.log(1 - others))
    assert report.new.table["log_loss"].item() == pytest.approx(log_loss)
    assert report.new_spread.low.loc[0, 1] <= 0.4 + 1e-9 <= report.new_spread.high.loc[0, 1] + 1e-8


def readings(rows=1200):
    """Return a log whose action depends on the temperature, and not on the shift."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"environment": np.arange(rows) % 6, "episode": np.arange(rows) // 60})
    log["Shift"], log["Heat"] = rng.choice(["day", "night"], rows), 100 * rng.random(rows)
    return log.assign(action=np.where(100 * rng.random(rows) < log["Heat"], "cool", "wait"))


def test_the_report_says_when_a_baseline_does_better(tmp_path):
    problem = pycal.from_logs(readings(), 0.9, state=["Shift", "Heat"], estimator="frequencies")
    report = pycal.report(problem, tmp_path, epsilon=1, samples=2)
    assert "On these logs, logistic regression is the better choice" in report.advice()[-1]
    page = (tmp_path / "report.html").read_text()
    assert "have no outer end" in page
    assert "A new environment, by Shift" in page
    assert page.count(", by Heat") == 7


def test_a_picture_averages_the_states_that_share_a_value():
    log = readings()
    settings = {"bins": {"Heat": [20, 50, 90]}, "estimator": "frequencies", "environment": None}
    problem = pycal.from_logs(log, 0.9, state=["Shift", "Heat"], **settings)
    counts, action = problem.observations.counts()["all"], problem.actions.index("cool")
    shown = pictures.Shown(problem.first.table(problem.first.expert_policy), None, counts)
    column = state_columns(problem.states, problem.layout)[1]
    curve, _, dots = pictures.picture(shown, column, action, "cool", counts.sum(axis=1)).args
    logged = (log["action"] == "cool").groupby(np.digitize(log["Heat"], [20, 50, 90])).mean()
    assert curve.index.tolist() == [5, 35, 70, 110]
    assert curve.tolist() == pytest.approx(logged.tolist())
    assert dots["share"].tolist() == pytest.approx(logged.tolist())


def test_one_environment_and_a_given_epsilon(tmp_path):
    said = " ".join(repr(pycal.report(wards(1), tmp_path, epsilon=0.5, samples=2)).split())
    assert "ε = 0.5, as given" in said
    assert "It takes a second <Ward>" in said


def test_refusals_come_before_any_work(tmp_path):
    with pytest.raises(pycal.InputError, match="two or more episodes"):
        pycal.report(machines(), tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(pycal.InputError, match=r"report\.html"):
        pycal.report(wards(1), tmp_path)
    pycal.solve(wards(1), epsilon=1).save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
