import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pycal
from pycal.studies.policy_report import pictures
from pycal.studies.policy_report.build import _large_enough
from pycal.studies.policy_report.differences import compare_environments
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
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["What to do", "A simple rule"]
    assert page.count("<li>") == len(report.summary()) <= 5
    assert report.summary()[0] in {
        "Decide “Dose” by this rule: “$5$” if Pain is high; otherwise “none”.",
        "Decide “Dose” by this rule: “none” if Pain is low; otherwise “$5$”.",
    }
    rule = pycal.read_result(tmp_path / "rule").predict(pd.DataFrame({"Pain": ["high", "low"]}))
    assert rule["$5$"].tolist() == [1, 0]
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
    assert "ε = 1, as given" in report.advice()[0]
    assert pycal.read_result(tmp_path / "new-place").cross_policy.loc[0, 1] == pytest.approx(0.4)
    others = (shares.sum() - shares) / 2
    log_loss = -np.mean(shares * np.log(others) + (1 - shares) * np.log(1 - others))
    assert report.new.table["log_loss"].item() == pytest.approx(log_loss)
    assert report.new_spread.low.loc[0, 1] <= 0.4 + 1e-9 <= report.new_spread.high.loc[0, 1] + 1e-8
    assert report.rule is None  # These states have no columns.
    assert not (tmp_path / "rule").exists()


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
    assert 'alt="A new environment"' in page


def test_a_picture_has_a_line_for_each_value_of_a_second_column():
    log = readings().assign(Day=np.arange(1200) // 6 % 2)
    settings = {"bins": {"Heat": [20, 50, 90]}, "estimator": "frequencies", "environment": None}
    log.loc[(log["Shift"] == "night") & (log["Heat"] > 90), "action"] = "wait"
    problem = pycal.from_logs(log, 0.9, state=["Day", "Shift", "Heat"], **settings)
    policy = problem.first.table(problem.first.expert_policy)
    view = pictures.View(problem, policy)
    shown = pictures.Shown(policy, None, problem.observations.counts()["all"])
    lines = view.lines(shown, problem.actions.index("cool"))
    assert (view.axis.name, [*lines], view.averaged) == ("Heat", ["day", "night"], ["Day"])
    for shift, rows in log.groupby("Shift"):
        logged = (rows["action"] == "cool").groupby(np.digitize(rows["Heat"], [20, 50, 90])).mean()
        assert lines[shift].curve.index.tolist() == pytest.approx([5, 35, 70, 110])
        assert lines[shift].curve["chance"].tolist() == pytest.approx(logged.tolist())
        assert lines[shift].dots.tolist() == pytest.approx(logged.tolist())


def plants(chances, rates=(0.3, 0.6, 0.9), episodes=30, steps=30):
    """Return a log of machines that wear at each plant's rate, and cost more to run as they do.

    `chances[plant][wear]` is the chance of a fix.
    """
    rng, parts = np.random.default_rng(0), []
    plant, machine = np.indices((len(rates), episodes)).reshape(2, -1)
    wear = 0 * plant
    for step in range(steps):
        fix = rng.random(len(wear)) < np.array(chances)[plant, wear]
        row = {"environment": plant, "episode": machine, "step": step, "Wear": wear}
        row |= {"action": np.where(fix, "fix", "run"), "Spend": np.where(fix, 4, wear**2)}
        parts.append(pd.DataFrame(row))
        wear = np.minimum(wear + (rng.random(len(wear)) < np.take(rates, plant)), 4) * ~fix
    return pd.concat(parts, ignore_index=True)


USUAL = [0.05, 0.1, 0.15, 0.2, 0.4]


def read(log, **settings):
    return pycal.from_logs(log, 0.9, state="Wear", estimator="frequencies", **settings)


def test_other_dynamics_alone_set_no_environment_apart():
    log = plants([USUAL] * 3)
    fixes = (log["action"] == "fix").groupby(log["environment"]).mean()
    assert fixes[2] > 1.4 * fixes[0]
    assert not compare_environments(read(log))["apart"].any()


def test_an_environment_that_differs_is_flagged_alone_and_with_its_states():
    log = plants([USUAL, USUAL, [0.05, 0.1, 0.6, 0.7, 0.4]])
    table = compare_environments(read(log)).set_index("environment")
    assert table["apart"].tolist() == [False, False, True]
    assert table.at[2, "where"] == "Wear is 2 to 3"
    own, others = (
        (rows["action"] == "fix").groupby(rows["Wear"]).agg(["mean", "size"])
        for rows in (log[log["environment"] == 2], log[log["environment"] < 2])
    )
    weights = np.minimum(own["size"], others["size"])
    expected = [np.average(each["mean"], weights=weights) for each in (own, others)]
    assert table.loc[2, ["logged", "others"]].tolist() == pytest.approx(expected)


def test_copies_of_an_episode_in_one_group_are_no_further_evidence():
    log = plants([USUAL] * 3, episodes=10).eval("day = episode")
    copies = pd.concat([log.assign(episode=log["episode"] + 10 * each) for each in range(25)])
    assert compare_environments(read(copies))["apart"].any()
    assert not compare_environments(read(copies, group="day"))["apart"].any()


def test_the_policies_have_no_holes(tmp_path):
    problem = read(plants([USUAL, np.multiply(USUAL, 2)], rates=(0.3, 0.9), episodes=10))
    experts = np.array([mdp.expert_policy for mdp in problem.mdps.values()])

    def outside(policy):
        return np.abs(policy - policy.clip(experts.min(axis=0), experts.max(axis=0))).max(axis=None)

    assert outside(pycal.solve(problem, "first-order", epsilon=0).cross_policy) > 0.005
    report = pycal.report(problem, tmp_path, epsilon=0)
    assert max(outside(each.cross_policy) for each in (report.result, report.for_new)) < 1e-9
    assert report.spread.level == 0.9
    printed = (tmp_path / "report.html").read_text().partition("standard in figures")[2]
    row = re.findall("<td[^>]*>([^<]*)</td>", printed)[6:9]
    visits = sum(each[2].sum() for each in problem.observations.counts().values())
    assert row == ["2", f"{visits:.0f}", f"{report.result.cross_policy.at[2, 'fix']:.0%}"]
    assert (report.spread.low < report.result.cross_policy + 1e-9).all(axis=None)
    assert (report.spread.high > report.spread.low).all(axis=None)


def test_a_report_on_costs_leads_with_the_cheaper_rule_and_its_saving(tmp_path):
    log = plants([USUAL] * 2, rates=(0.5, 0.9))
    report = pycal.report(read(log, cost="Spend", objective="cost"), tmp_path)
    assert report.problem.guard == "well-logged"
    assert str(report.rule) == "Wear below 2: run. Otherwise: fix."
    same = ((log["Wear"] >= 2) == (log["action"] == "fix")).mean()
    assert f"agrees with {same:.0%} of the logged decisions" in report.summary()[1]
    assert "would cut Spend by about" in report.summary()[1]
    # The bands are those of the policy that is saved, and no other policy's test is reported.
    assert report.new is None
    assert (report.new_spread.high - report.new_spread.low).loc[[0], "fix"].item() < 1e-6
    assert "imitate" not in (page := (tmp_path / "report.html").read_text())
    assert page.count("holds all that the experts went by") == 1


def test_a_report_that_only_prices_its_rule_says_how_to_look_for_the_cheapest(tmp_path):
    report = pycal.report(read(plants([USUAL], rates=[0.5]), cost="Spend"), tmp_path)
    assert "least Spend instead" in (tmp_path / "report.html").read_text()
    assert "--objective cost" in " ".join(str(report).split())


def test_a_ruinous_rule_with_one_leaf_hides_no_gain_of_a_longer_rule():
    problem = read(plants([USUAL], rates=[0.5], episodes=5), cost="Spend", objective="cost")
    today = np.vdot(problem.first.costs, problem.first.expert)
    rules = [SimpleNamespace(cautious_objective=each * today) for each in (5, 0.95, 0.7, 0.69)]
    assert _large_enough(problem, rules) is rules[2]


def test_one_environment_and_a_given_epsilon(tmp_path):
    said = " ".join(repr(pycal.report(wards(1), tmp_path, epsilon=0.5, samples=2)).split())
    assert "count as one environment" in said
    assert pycal.read_result(tmp_path).epsilon == 0.5
    assert "It takes a second <Ward>" in said
    assert said.startswith("- Take all of this as a first guess, as the logs have only 6 episodes.")


def test_refusals_come_before_any_work(tmp_path):
    with pytest.raises(pycal.InputError, match="two or more episodes"):
        pycal.report(machines(), tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(pycal.InputError, match=r"report\.html"):
        pycal.report(wards(1), tmp_path)
    pycal.solve(wards(1), epsilon=1).save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
