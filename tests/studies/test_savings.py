"""Savings, against costs that can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pycal
from pycal.studies.savings import compare_costs, estimate_savings, has_logged_costs

SETTINGS = {"cost": "cost", "objective": "cost", "estimator": "frequencies", "guard": None}


def one_state(seed, costs, episodes=30, steps=10, environment="A"):
    """Every step is alike, and the expert draws an action at random."""
    rng, size = np.random.default_rng(seed), episodes * steps
    action = rng.integers(len(costs), size=size)
    log = {"environment": environment, "episode": np.arange(size) // steps, "state": 0}
    return pd.DataFrame(log | {"action": action, "cost": rng.normal(np.array(costs)[action])})


def compared(log, learn=lambda problem: pycal.simple_rule(problem).result, **settings):
    problem = pycal.from_logs(log, 0.9, **SETTINGS | settings)
    return estimate_savings(problem, lambda part: {"rule": learn(part)}, folds=3)


def test_a_clear_saving_is_the_difference_of_the_means():
    log = one_state(0, [5, 7])
    savings, cheap = compared(log), log.cost[log.action == 0]
    logged, rule = (savings.table.loc["A", name] for name in ("logged", "rule"))
    assert logged.cost == pytest.approx(log.cost.mean()) == savings.plain_means["A"]
    assert rule.cost == pytest.approx(cheap.mean())
    assert rule.saving == pytest.approx(log.cost.mean() - cheap.mean())
    assert rule.cost_high - rule.cost == pytest.approx(1.7 * stats.sem(cheap), rel=0.25)
    # The noise and the expert's coin each add a variance of 1 to a step's saving.
    assert rule.saving - rule.saving_low == pytest.approx(1.7 * np.sqrt(2 / len(log)), rel=0.25)
    assert savings.overall.loc["rule"].tolist() == pytest.approx(rule.tolist())


def test_the_luckiest_of_equal_actions_saves_nothing():
    promised, scored = [], []
    for seed in range(8):
        log = one_state(seed, [5] * 20)
        promised.append(log.cost.mean() - log.groupby("action").cost.mean().min())
        scored.append(compared(log).overall.loc["rule"])
    scored = pd.DataFrame(scored)
    assert np.mean(promised) > 0.35
    assert abs(scored.saving.mean()) < 0.2
    assert ((scored.saving_low < 0) & (scored.saving_high > 0)).sum() >= 6


def test_the_logged_cost_is_discounted_from_the_start_like_a_policy():
    log = pd.DataFrame({"episode": np.arange(60) // 10, "state": np.tile([0, 1] + [2] * 8, 6)})
    savings = compared(log.assign(action="wait", cost=10.0 * (log.state == 2)))
    assert savings.overall.cost.tolist() == pytest.approx([10 * 0.9**2] * 2)
    assert savings.overall.loc["rule", "saving":"saving_high"].tolist() == pytest.approx([0] * 3)
    assert savings.plain_means.tolist() == [8]


def test_a_group_counts_once_in_the_interval():
    log = one_state(0, [5, 5])
    log["season"] = log.episode // 5
    log["cost"] += 3 * (log.season % 2)
    by_episode, by_group = (compared(log, group=each).overall for each in (None, "season"))
    widths = [(each.cost_high - each.cost_low)["logged"] for each in (by_episode, by_group)]
    assert widths[1] > 2 * widths[0]


def test_there_is_no_figure_where_the_logs_say_nothing():
    a, b = one_state(0, [5, 3]), one_state(1, [5], environment="B")
    savings = compared(pd.concat([a, b, one_state(2, [5, 3], episodes=1, environment="C")]))
    rule = savings.table.xs("rule", level="policy")
    assert rule.saving.isna().to_dict() == {"A": False, "B": True, "C": True}
    assert rule.unlogged_share["B"] == pytest.approx(1)
    assert np.isnan(savings.overall.saving["rule"])
    assert savings.table.loc["B", "logged"].cost == pytest.approx(b.cost.mean())
    assert "no figure" in savings.notes[-2]
    assert savings.notes[-1].endswith("C.")


def test_bad_input_is_refused():
    log = one_state(0, [5, 7])
    plain = pycal.from_logs(log.drop(columns="cost"), 0.9, estimator="frequencies")
    assert not has_logged_costs(plain)
    with pytest.raises(pycal.InputError, match="logs have costs"):
        compare_costs(plain, [])
    with pytest.raises(pycal.InputError, match="held out once"):
        compare_costs(pycal.from_logs(log, 0.9, **SETTINGS), [])
    with pytest.raises(pycal.InputError, match="no policy for the environment 'A'"):
        compared(log, lambda problem: replace(pycal.simple_rule(problem).result, policies={}))
    with pytest.raises(pycal.InputError, match="results by name"):
        compared(log, pycal.simple_rule)
