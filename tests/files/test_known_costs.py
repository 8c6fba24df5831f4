"""Known costs, objectives, horizons and guards in folders, in evaluation and in commands."""

import datetime
import json
import shutil
from dataclasses import dataclass, replace

import highspy
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from matplotlib.figure import Figure

import pycal
from pycal import Environment, InputError, Problem
from pycal.blocks.objectives import WeightedCost
from pycal.cli import main
from pycal.data import OBJECTIVES
from pycal.data.conflict import Conflict
from pycal.methods import METHODS
from pycal.simulation import Task
from tests.problems import ROOT

STORED = ROOT / "tests/files"
WEAR = [[[0, 1], [1, 0]], [[0, 1], [1, 0]]]  # Running wears the machine, and fixing renews it.
RUN = [[1, 0], [1, 0]]


def plants(horizon=3, states=("new", "worn"), **north):
    """Over three periods the least costs are 3 (run, fix, run) and 2 (always run)."""
    environments = {
        "north": Environment(WEAR, [1, 0], **{"cost": [[0, 3], [4, 3]]} | north),
        "south": Environment(WEAR, [1, 0], cost=[[0, 3], [1, 3]]),
    }
    settings = {"states": states, "actions": ["run", "fix"], "objective": "cost"}
    return Problem(environments, 1 if horizon else 0.5, horizon=horizon, **settings)


def logged(**settings):
    rows = pd.DataFrame({"Wear": [0, 10, 0, 10, 20, 0] * 6, "episode": np.arange(36) // 6})
    rows["action"], rows["Spend"] = ["run", "fix", "run", "run", "fix", "run"] * 6, rows["Wear"]
    return pycal.from_logs(rows, 0.5, state="Wear", cost="Spend", **settings)


def stored(problem, folder):
    pycal.write_problem(problem, folder)
    return pycal.read_problem(folder)


def run(*arguments):
    return main(list(map(str, arguments)))


def test_a_horizon_does_not_repeat_the_transitions_or_the_costs(tmp_path):
    problem = stored(plants(50).replace(objective="worst-regret"), tmp_path)
    assert (problem.objective, problem.periods, problem.discount) == ("worst-regret", 50, 1)
    assert not problem.first.has_expert
    for name in ("transitions.csv", "costs.csv"):
        assert len(pd.read_csv(tmp_path / name)) == 8
    shorter = pycal.read_problem(tmp_path, horizon=3)
    assert [mdp.least_cost for mdp in shorter.mdps.values()] == [3, 2]


def test_costs_and_experts_that_change_with_the_period_are_stored(tmp_path):
    problem = plants(2, cost=np.arange(8.0).reshape(2, 2, 2), policy=[RUN, [[0, 1], [0, 1]]])
    north, south = stored(problem, tmp_path).mdps.values()
    assert north.costs.ravel().tolist() == list(range(8))
    assert north.expert.tolist() == [[1, 0], [0, 0], [0, 0], [0, 1]]
    assert (south.costs.tolist(), south.has_expert) == ([[0, 3], [1, 3]] * 2, False)
    with pytest.raises(InputError, match=r"expert\.csv, line 3 .*from 0 to 0; got '?1"):
        pycal.read_problem(tmp_path, horizon=1)
    with pytest.raises(InputError, match="has no horizon"):
        pycal.read_problem(tmp_path, horizon=None, discount=0.5)


def test_endings_and_features_of_one_period_are_stored_with_a_horizon(tmp_path):
    plant = Environment(np.multiply(WEAR, 0.5), [1, 0], policy=RUN, terminated=np.full((2, 2), 0.5))
    problem = Problem({"a": plant}, 1, horizon=3, features=[[1], [2], [3], [4]])
    copy = stored(problem, tmp_path)
    assert copy.first.target.tolist() == [1 + 3 / 2 + 3 / 4]
    log = pycal.simulate(RUN, copy, "a", episodes=50, steps=9)
    assert set(log.loc[log["terminated"], "next_state"]) == {"end"}
    assert set(log.loc[log["step"] == 2, "terminated"]) == {False, True}


@pytest.mark.parametrize(
    ("guard", "name"), [("auto", "well-logged"), (None, None), 2 * ["well-logged:steps=9"]]
)
def test_logged_costs_keep_their_guard_and_their_estimates(tmp_path, guard, name):
    problem = logged(objective="cost", horizon=2, guard=guard, estimator="frequencies")
    copy = stored(problem, tmp_path)
    assert (copy.guard, copy.notes) == (name, problem.notes)
    np.testing.assert_array_equal(copy.first.costs, problem.first.costs)
    assert not (tmp_path / "costs.csv").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("state,action,cost\nnew,run,lots\n", r"costs\.csv, line 2 .*must be a number"),
        ("state,action,cost\nnew,run,NA\n", r"costs\.csv, line 2 .*must be a number"),
        ("state,action,cost\nold,run,1\n", "line 2 .*unknown state"),
        ("state,action,cost\nnew,run,1\nnew,run,2\n", "line 3 .*repeats"),
        ("environment,state,action,cost\nnorth,new,run,1\n", "'south'.*no rows in costs.csv"),
    ],
)
def test_a_bad_table_of_costs_is_refused(tmp_path, text, cause):
    pycal.write_problem(plants(), tmp_path)
    (tmp_path / "costs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        pycal.read_problem(tmp_path)


def test_a_pair_without_a_row_is_refused_if_the_objective_needs_its_cost(tmp_path):
    assert stored(plants(), tmp_path).notes == ()
    (tmp_path / "costs.csv").write_text("State;Action;Cost\nworn;run;1,5 €\n", "utf-8")
    with pytest.raises(InputError, match="no row for 6 of the available pairs"):
        pycal.read_problem(tmp_path)
    with (tmp_path / "costs.csv").open("a") as file:
        file.writelines(
            f"{s};{a};0\n" for s, a in plants(None).first.pairs if (s, a) != ("worn", "run")
        )
    assert pycal.read_problem(tmp_path).first.costs[:2].tolist() == [[0, 0], [1.5, 0]]


@dataclass(frozen=True)
class Scaled(WeightedCost):
    factor: float = 1.0

    name = "scaled"

    def sums(self, problem):
        return self.factor * super().sums(problem)[0], np.zeros(1)


def test_a_users_objective_is_stored_by_its_name_and_settings(tmp_path, monkeypatch):
    pycal.write_problem(plants().replace(objective=Scaled(2.0)), tmp_path)
    with pytest.raises(InputError, match="scaled"):
        pycal.read_problem(tmp_path)
    monkeypatch.setitem(OBJECTIVES.classes, "scaled", Scaled)
    assert pycal.solve(pycal.read_problem(tmp_path), epsilon=1).objective == pytest.approx(10)
    unnamed = type("Unnamed", (WeightedCost,), {})()
    with pytest.raises(InputError, match="name of its own"):
        pycal.write_problem(plants().replace(objective=unnamed), tmp_path / "other")


def test_an_earlier_folder_ignores_costs_until_it_is_given_an_objective(tmp_path):
    shutil.copytree(STORED / "version3/problem", tmp_path, dirs_exist_ok=True)
    state, action = pycal.read_problem(tmp_path).first.pairs[0]
    (tmp_path / "costs.csv").write_text(f"state,action,cost\n{state},{action},7\n")
    assert pycal.read_problem(tmp_path).first.costs is None
    problem = pycal.read_problem(tmp_path, objective="mismatch")
    assert problem.first.costs.sum() == problem.first.costs[0, 0] == 7
    assert any("so they cost 0" in note for note in problem.notes)


def test_stored_folders_of_format_version_4_open_whole():
    problem = pycal.read_problem(STORED / "version4/costs/problem")
    assert (problem.objective, problem.periods, problem.guard) == ("worst-regret", 3, None)
    assert [mdp.least_cost for mdp in problem.mdps.values()] == [3, 2]
    result = pycal.read_result(STORED / "version4/costs/result")
    assert (result.costs, result.found_by is None) == ({"north": 3, "south": 2}, False)
    assert result.statistics.cpu_seconds > 0
    assert result.cross_policy.index[-1] == (2, "worn")
    from_logs = pycal.read_problem(STORED / "version4/problem")
    assert from_logs.guard == "well-logged"
    assert not any("afresh" in note for note in from_logs.notes)
    assert from_logs.first.costs[1].tolist() == [10, 10]


def test_a_result_keeps_its_costs_statistics_conflict_and_periods(tmp_path):
    days = [datetime.date(2020, 1, day) for day in (1, 2)]
    result = pycal.solve(plants(states=days), epsilon=1)
    replace(result, conflict=Conflict(["a", "b[1]"], False, True)).save(tmp_path)
    copy = pycal.read_result(tmp_path)
    assert (copy.costs, copy.found_by) == ({"north": 3, "south": 2}, result.found_by)
    assert dict(copy.statistics) == dict(result.statistics)
    conflict = copy.conflict
    assert (*conflict, conflict.minimal, conflict.larger_epsilon_helps) == (
        "a",
        "b[1]",
        False,
        True,
    )
    assert pycal.evaluate(copy, plants(states=days)).cost.loc["north", "north"] == 3


def test_evaluation_uses_the_problems_costs_and_only_the_experts_that_exist():
    scores = pycal.evaluate(RUN, plants().replace(objective="worst-regret"), goal="worn", cap=9)
    assert (scores.mismatch, scores.weighted) == (None, None)
    assert scores.cost.loc["policy"].tolist() == [8, 2]
    assert (scores.objective.tolist(), scores.steps.iloc[0, 0]) == ([5], 1)
    assert "Mismatch" not in repr(scores)
    assert pycal.evaluate(RUN, plants(1), goal="worn").arrival.iloc[0, 0] == 1
    some = pycal.evaluate(plants(None).first.table(np.array(RUN)), plants(policy=RUN))
    np.testing.assert_array_equal(some.mismatch, [[0, np.nan]])
    for other in (plants(2), plants(None)):
        with pytest.raises(InputError, match="for the horizon 3"):
            pycal.evaluate(pycal.solve(plants(), epsilon=1), other)


def test_a_result_with_periods_fits_its_stored_problem(tmp_path):
    result = pycal.solve(plants(states=None), epsilon=1)
    problem = stored(plants(states=None), tmp_path).replace(epsilon=1)
    log = pycal.simulate(result.policies["north"], problem, "north", episodes=1, steps=9)
    assert log[["state", "action", "next_state", "cost"]].to_numpy().tolist() == [
        ["0", "run", "1", 0],
        ["1", "fix", "0", 3],
        ["0", "run", "1", 0],
    ]
    assert not log["terminated"].any()
    model = pycal.build_model(problem)
    result.load_into(model)
    assert pyo.value(model.environment["north"].expected_cost) == pytest.approx(3)


def test_prediction_with_a_horizon_goes_by_the_period():
    result = pycal.solve(plants(2, cost=[[[0, 9], [0, 9]], [[0, 9], [9, 0]]]), epsilon=1)
    rows = pd.DataFrame({"Period": [1, 1, 0], "state": ["worn", None, "new"]})
    np.testing.assert_array_equal(result.predict(rows, "north")["fix"], [1, np.nan, 0])
    assert result.predict(pd.DataFrame({"state": [(1, "worn")]}), "north")["fix"][0] == 1
    with pytest.raises(InputError, match="column period"):
        result.predict(rows[["state"]])
    with pytest.raises(InputError, match="from 0 to 1; got 2"):
        result.predict(rows.assign(Period=2))


def test_a_new_number_takes_the_nearest_state_of_its_period():
    fresh = pycal.new_environment_policy(logged(horizon=2))
    found = fresh.predict(pd.DataFrame({"Wear": [19], "period": [1]}))
    assert found.iloc[0].tolist() == fresh.cross_policy.iloc[-1].tolist()


def test_a_sweep_of_costs_is_scored_and_labelled_by_them(tmp_path):
    sweep = pycal.sweep(plants(), [0, 1])
    assert sweep.table["objective"].tolist() == pytest.approx([6, 5])
    assert sweep.scores[1].loc["north"].tolist() == [3, 3]
    assert pycal.plots.tradeoff(sweep.table, Figure().subplots()).get_ylabel() == "total cost"
    sweep.save(tmp_path)
    assert pd.read_csv(tmp_path / "scores.csv").columns[-1] == "cost"
    assert "mismatch" not in (tmp_path / "report.html").read_text("utf-8")
    pycal.studies.sweeps.check_sweep_folder(tmp_path)


def test_the_policy_for_a_new_environment_minimises_the_cost():
    assert pycal.new_environment_policy(plants()).costs == pytest.approx({"north": 3, "south": 3})


def test_what_needs_an_expert_refuses_a_problem_without_one():
    with pytest.raises(InputError, match="no environment has one"):
        pycal.infer_cost(plants())
    (name, inferred), *others = pycal.infer_cost(plants(policy=RUN)).items()
    assert (name, inferred.objective, others) == ("north", pytest.approx(0), [])
    with pytest.raises(InputError, match="objective cost"):
        Task.of(plants(None), "north")
    with pytest.raises(InputError, match="horizon 2"):
        Task.of(logged(horizon=2, estimator="frequencies"))
    with pytest.raises(InputError, match="no expert"):
        Task(plants().environments["north"], 0.5)


def test_gymnasiums_rewards_become_costs_if_asked():
    gymnasium = pytest.importorskip("gymnasium")
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert pycal.from_gymnasium(lake).cost is None
    problem = Problem({"lake": pycal.from_gymnasium(lake, rewards=True)}, 0.5)
    assert problem.first.least_cost == pytest.approx(-(0.5**5))  # The goal is six steps away.
    with pytest.raises(InputError, match="TransformReward"):
        pycal.from_gymnasium(gymnasium.wrappers.TransformReward(lake, abs), rewards=True)


def test_the_command_line_sets_the_objective_and_the_horizon(tmp_path, capfd):
    folder, out, file = tmp_path / "problem", tmp_path / "result", tmp_path / "model.lp"
    pycal.write_problem(plants(None), folder)
    options = "--objective", "worst-cost", "--horizon", 3, "--epsilon", 1
    assert run("solve", folder, *options, "--out", out) == 0
    assert pycal.read_result(out).objective == pytest.approx(1.5)  # One fix, discounted once.
    assert "HiGHS" not in capfd.readouterr().out
    assert run("solve", folder, *options, "--method", "mccormick", "--tee") == 0
    assert "HiGHS" in capfd.readouterr().out
    assert run("evaluate", out, folder, "--horizon", 3) == 0
    (tmp_path / "rows.csv").write_text("period,state\n1,worn\n")
    assert run("predict", out, tmp_path / "rows.csv", "--environment", "north") == 0
    assert capfd.readouterr().out.endswith("run,fix\n0.0,1.0\n")
    assert run("export", folder, file, *options, "--transform", "pycal.mccormick") == 0
    highs = highspy.Highs()
    highs.readModel(str(file))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(1.5)


def test_the_command_line_reads_a_column_of_costs(tmp_path):
    rows = pd.DataFrame({"episode": 0, "state": 0, "action": ["a", "b", "b"], "Spend": [1, 4, 4]})
    rows.to_csv(tmp_path / "log.csv")
    options = "--column", "cost=Spend", "--objective", "cost", "--discount", 0.5, "--epsilon", 1
    options += ("--estimator", "frequencies", "--out", tmp_path)
    for guard, cost in (((), 6), (("--guard", "none"), 2)):
        assert run("solve", tmp_path / "log.csv", *options, *guard) == 0
        assert pycal.read_result(tmp_path).costs == pytest.approx({"all": cost})


def test_a_python_source_may_register_the_method_that_solves_it(tmp_path, monkeypatch):
    monkeypatch.setattr(METHODS, "classes", dict(METHODS.classes))
    (tmp_path / "own.py").write_text(
        "import pycal\n"
        "@pycal.methods.METHODS.register\n"
        "class Own:\n"
        "    name = 'own'\n"
        "    def run(self, job):\n"
        "        job.offer(job.problem.first.uniform[None], job.problem.first.uniform)\n"
        "def build():\n"
        "    plant = pycal.Environment([[[1], [1]]], [1], cost=[[1, 3]])\n"
        "    return pycal.Problem({'a': plant}, 0.5)\n"
    )
    options = "--method", "own", "--epsilon", 0, "--horizon", 2, "--out", tmp_path
    assert run("solve", tmp_path / "own.py", *options) == 0
    assert pycal.read_result(tmp_path).objective == pytest.approx(3)
    del METHODS.classes["own"]
    assert run("compare", tmp_path / "own.py", *options[:-1], tmp_path / "s", "--gap", 0.5) == 0
    assert pd.read_csv(tmp_path / "s/runs.csv")["objective"].tolist() == pytest.approx([3])
    assert json.loads((tmp_path / "s/study.json").read_bytes())["gap"] == 0.5
