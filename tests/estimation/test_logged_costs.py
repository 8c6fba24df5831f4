"""Costs from logs: how they are read, estimated, kept and guarded."""

import numpy as np
import pandas as pd
import pytest

import pycal
from pycal import InputError
from pycal.estimation.outcomes import known_outcomes

QUICK = {"estimator": "frequencies"}


def log(states, actions, costs, **others):
    columns = {"episode": 0, "step": range(len(states)), "state": states, "action": actions}
    return pd.DataFrame(columns | {"cost": costs} | others)


def costs_of(problem):
    return {name: mdp.costs for name, mdp in problem.mdps.items()}


def test_own_means_are_shrunk_toward_the_pooled_mean():
    rows = log([0] * 6, "go", [1, 3, np.nan, 8, 8, 10], environment=list("aaabbb"))
    problem = pycal.from_logs(rows, 0.5, cost="cost", objective="cost", **QUICK)
    # The pooled mean is 6, and it counts as two steps.
    assert costs_of(problem) == {"a": (4 + 12) / 4, "b": (26 + 12) / 5}
    assert pycal.solve(problem, epsilon=1).costs == pytest.approx({"a": 8, "b": 15.2})
    assert any("1 of 6 steps have no cost" in note for note in problem.notes)


def test_a_pair_with_no_logged_cost_is_never_the_cheapest():
    rows = log([0, 0, 1, 2, 2], ["run", "fix", "fix", "run", "wait"], [1, 9, 7, 5, np.nan])
    moves = np.full((3, 3, 3), 1 / 3)
    environments = {"a": pycal.Environment(moves, demonstrations=rows)}
    problem = pycal.Problem(environments, 0.5, actions=["run", "fix", "wait"], **QUICK)
    # Running in state 1 would borrow 3, but the only cost that is logged there is 7.
    assert problem.first.costs.tolist() == [[1, 9, 9], [7, 7, 9], [5, 8, 9]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,50 €", "12,5 €", "", "-3 €"], [1234.5, 12.5, np.nan, -3]),
        (["$1,234.50", "($12.00)", " $ -  ", "-$3"], [1234.5, -12, 0, -3]),
        (["EUR 1 200", "7-", "NA", "EUR (2)"], [1200, -7, np.nan, -2]),
    ],
)
def test_costs_are_read_as_people_save_them(tmp_path, cells, expected):
    rows = log([0] * 4, "go", cells)
    rows.rename(columns={"cost": "Spend"}).to_csv(tmp_path / "log.csv", sep=";", index=False)
    problem = pycal.from_logs(tmp_path / "log.csv", 0.5, cost="Spend", **QUICK)
    np.testing.assert_array_equal(problem.first.demonstrations.cost, expected)
    np.testing.assert_array_equal(
        pycal.Environment(demonstrations=rows).demonstrations.cost, expected
    )


@pytest.mark.parametrize("cell", ["about 5", "12k", "€5", "1,234", "inf"])
def test_an_unclear_cost_is_refused_with_its_line(tmp_path, cell):
    log([0] * 3, "go", ["$2", cell, "$4"]).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=r"log\.csv, line 3"):
        pycal.from_logs(tmp_path / "log.csv", 0.5, cost="cost")


def test_a_log_without_costs_says_how_to_give_them():
    with pytest.raises(InputError, match="the column cost is empty"):
        pycal.from_logs(log([0, 0], "go", np.nan), 0.5, cost="cost")
    with pytest.raises(InputError, match="--column cost=NAME"):
        pycal.from_logs(log([0, 0], "go", 1), 0.5, objective="cost", **QUICK)


def test_costs_stay_with_their_steps():
    rows = log(["a", "NaN", "b", "a", "dead"], ["x", "x", "x", "x", None], [1, 2, 3, 4, 50])
    problem = pycal.from_logs(rows[::-1], 0.5, cost="cost", ends="dead", **QUICK)
    logs = problem.first.demonstrations
    assert logs.cost.tolist() == [1, 3, 54]  # The ending's cost goes to the step that led to it.
    assert logs.respelt({"b": None}, {}).table()["cost"].tolist() == [1, 54]


def test_a_cost_column_changes_the_fingerprint_but_not_the_experts(tmp_path):
    rng = np.random.default_rng(0)
    rows = log(rng.integers(3, size=40), rng.integers(2, size=40), rng.normal(size=40))
    plain, priced = pycal.from_logs(rows, 0.5), pycal.from_logs(rows, 0.5, cost="cost")
    assert plain.first.costs is None
    assert (priced.objective, priced.guard) == ("mismatch", None)
    np.testing.assert_array_equal(plain.first.expert, priced.first.expert)
    assert plain.estimates.fingerprint != priced.estimates.fingerprint
    pycal.write_problem(priced, tmp_path)
    stored = pycal.read_problem(tmp_path)
    assert stored.estimates.fingerprint == priced.estimates.fingerprint
    np.testing.assert_array_equal(stored.first.costs, priced.first.costs)


def test_the_usual_action_ends_nothing_if_a_rare_one_merely_never_comes_last():
    """Chance puts no service last in 1.4% of such logs, which is (26/30) to the power 30."""
    rows = log([0] * 900, (["service"] * 4 + ["run"] * 26) * 30, 1.0, episode=np.arange(900) // 30)
    problem = pycal.from_logs(rows, 0.9, cost="cost", **QUICK)
    assert not problem.first.terminated.any()
    assert known_outcomes(problem.observations)["all"].tolist() == [[120, 750]]


def test_steps_without_a_cost_are_not_well_logged():
    rows = log([0] * 13, ["dear"] * 6 + ["cheap"] * 7, [9] * 6 + [1] * 4 + [np.nan] * 3)
    problem = pycal.from_logs(rows, 0.5, cost="cost", objective="cost", **QUICK)
    assert known_outcomes(problem.observations)["all"].tolist() == [[6, 4]]
    policy = pycal.solve(problem, epsilon=1).policies["all"]
    assert policy.loc[0, "cheap"] == pytest.approx(7 / 13)
    free = pycal.from_logs(rows, 0.5, cost="cost", objective="cost", guard=None, **QUICK)
    assert pycal.solve(free, epsilon=1).policies["all"].loc[0, "cheap"] == pytest.approx(1)
    given = {"a": pycal.Environment(demonstrations=rows, cost=[[9, 1]])}
    observations = pycal.Problem(given, 0.5, **QUICK).observations
    assert known_outcomes(observations)["a"].tolist() == [[6, 6]]


@pytest.mark.parametrize(("logged", "share"), [(False, 0.25), (True, 1)])
def test_an_ending_that_is_only_inferred_keeps_the_experts_probability(logged, share):
    actions = ["run", "idle", "run", "sell"] * 20
    rows = log([0] * 80, actions, 1.0, episode=np.arange(80) // 4)
    rows["terminated"] = logged & (rows["action"] == "sell")
    problem = pycal.from_logs(rows, 0.9, cost="cost", objective="cost", **QUICK)
    assert pycal.solve(problem, epsilon=1).policies["all"].loc[0, "sell"] == pytest.approx(share)
