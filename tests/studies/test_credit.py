"""A study says who did the work, and credits a solver with nothing else."""

import shutil
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from matplotlib.figure import Figure

import pycal
from pycal.methods import Global
from pycal.solvers import Outcome, Scip
from pycal.studies.benchmark.credit import credit_notes
from pycal.studies.benchmark.fingerprints import fingerprint, settings_digest
from pycal.studies.benchmark.page import profiles
from tests.problems import ROOT, needs, opposites

pytestmark = pytest.mark.usefixtures("runs_in_this_process")

AMPLE = 3600  # a time limit that no run comes near
NEW = ["found_by", "proved_by", "nodes", "iterations", "root_bound", "cpu_seconds"]


class Fails(Scip):
    name = "fails"

    def run(self, program, budget):
        return Outcome("numerical failure")


@dataclass
class WarmStart:
    """A method that finds the optimum of `opposites` and a weak bound, and then calls a solver."""

    name = "warm"

    def run(self, job):
        job.watch.activity = "a heuristic"
        job.offer(np.array([[[0.7, 0.3]], [[0.3, 0.7]]]), np.full((1, 2), 0.5))
        job.prove(5, "a relaxation")
        job.watch.activity = job.solver.name
        outcome = job.solve(job.program, job.solver)
        job.prove_from(outcome, job.solver.name)


def test_a_solver_is_credited_with_its_own_work_alone(tmp_path):
    arms = {
        "cold": ("direct", "scip"),
        "warm": (WarmStart(), "scip"),
        "lp": ("mccormick", "highs"),
        "helped": (WarmStart(), Fails()),
        "idle": ("global", Fails()),
        "failed": ("direct", Fails()),
    }
    study = pycal.compare({"p": opposites()}, [0.2], arms=arms, out=tmp_path, time_limit=AMPLE)
    runs, summary = pd.read_csv(tmp_path / "runs.csv", index_col="arm"), study.summary
    assert runs["found_by"][:4].tolist() == ["scip", "a heuristic", "mccormick", "a heuristic"]
    assert runs["proved_by"][:4].tolist() == ["scip", "scip", "pycal.mccormick", "a relaxation"]
    assert runs.loc["cold", NEW].notna().all()
    assert runs.loc[["helped", "idle"], "objective"].tolist() == pytest.approx([12, 12], abs=1e-4)
    assert runs.loc["failed", "message"] == "no policies and no bound: numerical failure"
    assert summary["feasible"].tolist() == [1, 1, 1, 0, 0, 0]
    assert summary.loc[["cold", "warm"], ["solved", "proved"]].eq(1).all(axis=None)
    nothing = [1, 0, 0, 0, AMPLE, 1, AMPLE, AMPLE, 0]
    assert summary.loc[["helped", "failed"]].to_numpy() == pytest.approx(np.array([nothing] * 2))
    measured = study.measures.set_index("arm")
    assert measured.loc["lp", "lower_bound"] == pytest.approx(runs.loc["lp", "lower_bound"])
    assert measured[3:][["good_seconds", "proof_seconds", "lower_bound"]].isna().all(axis=None)
    assert "own in: helped; idle." in " ".join(repr(study).split())
    assert "{helped} & {unknown} & {} & {} & {} & {}" in (tmp_path / "instances.tex").read_text()


@dataclass
class Lazy:
    """A method that calls its solver only at an ε below 1."""

    name = "lazy"

    def run(self, job):
        if job.epsilon < 1:
            WarmStart().run(job)
            return
        job.offer(np.array([[[1.0, 0]], [[0, 1]]]), np.full((1, 2), 0.5), source="a heuristic")
        job.prove(0, "a relaxation")


def test_a_solver_that_was_not_run_has_neither_solved_nor_failed(tmp_path):
    arms = {"warm": (Lazy(), "scip"), "fails": (Lazy(), Fails()), "lp": ("direct", "highs")}
    study = pycal.compare({"p": opposites()}, [0.2, 1], arms=arms, out=tmp_path, time_limit=AMPLE)
    warm, ran = study.summary.loc["warm"], study.measures.iloc[0]
    assert warm[["runs", "solved", "proved", "not_run"]].tolist() == [2, 1, 1, 1]
    means = ["seconds", "gap", "primal_integral", "primal_dual_integral"]
    assert warm[means].tolist() == pytest.approx(ran[means].tolist())
    assert "{Not run}" in (tmp_path / "summary.tex").read_text()
    for name in ("summary.tex", "instances.tex", "report.html"):
        text = (tmp_path / name).read_text("utf-8")
        assert "the work, in: warm (1 of 2 runs); fails (1 of 2 runs)." in text
        assert "optimal in: fails (1 of 2 runs)." in text
        assert "as refused: lp (2 of 2 runs)." in text
    ax = profiles(study.measures)["Time to a proof"](ax=Figure().subplots())
    assert ax.get_legend().get_texts()[0].get_text() == "warm (1 of 2 runs)"
    assert ax.lines[0].get_ydata()[-1] == 1


def test_a_search_that_reports_only_at_its_end_is_named():
    arms = ["scip:limits/nodes=9", "gurobi", "highs"]
    runs = pd.DataFrame({"arm": arms, "solver": arms, "solver_status": "optimal", "objective": 1})
    runs = runs.assign(solver_objective=1, solver_nodes=pd.array([9, 9, None], "Int64"))
    assert credit_notes(runs)[-1].endswith("good objective in: gurobi (1 of 1 runs).")


@needs("gurobi")
def test_gurobi_gets_no_credit_for_a_model_that_it_never_solved(tmp_path):
    """At ε = 1 pycal's own steps close the gap, and the free licence refuses this model."""
    problem = pycal.instances.random_sparse(states=25, actions=3)
    study = pycal.compare(
        {"p": problem}, [1], ["global"], ["gurobi"], out=tmp_path, time_limit=AMPLE
    )
    assert study.table["status"].tolist() == ["optimal"]
    assert study.table["solver_status"].tolist() == ["not run"]
    assert study.summary[["feasible", "solved", "proved"]].eq(0).all(axis=None)
    assert study.summary[["seconds", "gap"]].isna().all(axis=None)


@dataclass
class Calls:
    callback: object
    name = "calls"

    def run(self, job):
        return self.callback(job.budget.gap)


def test_an_error_costs_one_run_and_the_gap_and_callbacks_are_remembered(tmp_path):
    def fail(gap):
        raise KeyError("mine")

    def study(callback, gap=0.01):
        arms = [Calls(fail), Calls(callback)]
        return pycal.compare({"p": opposites()}, [0.2], arms=arms, out=tmp_path, gap=gap).table

    def saying(word):
        return lambda gap: f"{word} {gap}"

    for _ in range(2):
        failed, said = study(saying("gap")).itertuples()
        assert (failed.arm, failed.status) == ("calls:callback=fail", "crashed")
        assert (failed.message, said.stopped) == ("KeyError: 'mine'", "gap 0.01")
    with pytest.raises(pycal.InputError, match="the gap has changed"):
        study(saying("gap"), gap=0.02)
    with pytest.raises(pycal.InputError, match="the arm calls:callback=<lambda> has changed"):
        study(saying("another"))


def test_a_search_with_a_relaxation_and_cuts_of_its_own_is_an_arm(tmp_path):
    def separate(relaxed):
        return []

    def faulty(relaxed):
        raise KeyError("mine")

    def wrong(relaxed):
        return relaxed.cross_policy[0, 0] >= 2

    arms = [Global(relaxation="pycal.mccormick", cuts=each) for each in (faulty, separate, wrong)]
    table = pycal.compare(
        {"p": opposites()}, [0.2], arms=arms, out=tmp_path, time_limit=AMPLE
    ).table
    assert table["status"].tolist() == ["crashed", "optimal", "feasible"]
    assert table["message"][2].startswith("false bound struck out")
    assert "a cut of wrong removes" in table["message"][2]
    assert "cross_policy[0,0]" in table["message"][2]
    assert table["message"][0] == "KeyError: 'mine'"
    assert table["arm"][1] == "global:relaxation=pycal.mccormick:cuts=separate"
    assert "with the cuts of separate" in table["proved_by"][1]
    with pytest.raises(pycal.InputError, match="unknown transformation"):
        pycal.compare({"p": opposites()}, [0.2], [Global(relaxation="none")], out=tmp_path)


def test_every_change_to_a_setting_changes_its_digest():
    class Plain:
        def __init__(self, value):
            self.value, self._cache = value, object()

    def defined(text):
        exec(f"{text}\ndef cut(model): return cut and helper(model, LIMIT)", names := {})
        return names["cut"]

    def digests():
        settings = [[1, 2], [1, 3], [[1], 2], {"a": 1}, {"a": 2}, {1, 2}, Plain(1), Plain(2)]
        settings += [np.arange(2000), np.arange(2000) % 1999, partial(max, 1), partial(max, 2)]
        settings += [lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, lambda x, y=1: x + y]
        settings += [lambda x, y=2: x + y, defined("LIMIT = 1"), defined("LIMIT = 2")]
        settings += [defined(f"def helper(a, b): return {each}") for each in "ab"]
        return [settings_digest(Plain(each)) for each in settings]

    assert digests() == digests()
    assert len(set(digests())) == len(digests())


def priced(north=-1, objective="cost", **settings):
    """Each environment earns 1 a step by the action that the other does not like."""
    places = {
        name: pycal.Environment(np.ones((1, 2, 1)), [1], policy=[policy], cost=[cost])
        for name, policy, cost in [("north", [0.6, 0.4], [north, 0]), ("south", [0, 1], [0, -1])]
    }
    return pycal.Problem(places, 0.9, objective=objective, **settings)


def test_costs_objectives_horizons_and_guards_change_the_fingerprint():
    changes = [{"north": -2}, {"horizon": 2}, {"horizon": 3}, {"guard": "within-experts"}]
    changes += [{"objective": name} for name in ("worst-cost", "worst-regret", "mismatch")]
    changes += [{"objective": "mismatch", "north": -2}]
    marks = {fingerprint(priced(**each)) for each in [{}, {}, *changes]}
    assert len(marks) == 1 + len(changes)


@dataclass
class Uniform:
    """A method that offers the uniform policies, and claims a bound."""

    bound: float
    name = "uniform"

    def run(self, job):
        job.offer(np.full(job.instance.stack.shape, 0.5), job.problem.first.uniform)
        job.prove(self.bound)


def test_a_study_of_negative_costs_over_a_horizon(tmp_path):
    """Two periods count 1.9. The optimum is −1.9 (1 + 2ε), and uniform policies score −1.9."""
    arms = {"exact": "direct", "true": Uniform(-3.8), "false": Uniform(-2)}
    settings = {"arms": arms, "out": tmp_path, "time_limit": AMPLE}
    study = pycal.compare({"p": priced(horizon=2)}, [0.25], **settings)
    assert study.table["objective"].tolist() == pytest.approx([-2.85, -1.9, -1.9], abs=1e-4)
    assert study.table["message"].str.startswith("false bound").tolist() == [False, False, True]
    assert study.summary["solved"].tolist() == [1, 0, 0]
    assert study.summary["gap"].tolist() == pytest.approx([0, 0.5, 1], abs=1e-4)
    assert study.measures["bound_gap"].tolist() == pytest.approx([0, 0.25, 1], abs=1e-4)
    assert (study.summary["primal_integral"] / AMPLE).tolist() == pytest.approx(
        [0, 1 / 3, 1 / 3], abs=0.01
    )
    legend = pycal.plots.profiles(study.measures, "good_seconds").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["exact"]


def test_a_study_from_before_credit_was_recorded_opens_and_resumes(tmp_path):
    shutil.copytree(ROOT / "tests/files/version3/study_with_a_solver", tmp_path, dirs_exist_ok=True)
    before = pd.read_csv(tmp_path / "runs.csv")
    model = pycal.build_model(opposites())
    model.cap = pyo.Constraint(expr=model.cross_policy[0, 0] <= 0.1)
    arms = {"scip": ("global", "scip"), "cold": ("direct", "scip")}
    study = pycal.compare({"m": model}, [0.2], arms=arms, out=tmp_path)
    after = pd.read_csv(tmp_path / "runs.csv")
    pd.testing.assert_frame_equal(after.loc[:0, before.columns], before)
    assert after[NEW].notna().to_numpy().tolist() == [[False] * 6, [True] * 6]
    assert study.summary["proved"].tolist() == [1, 1]
    assert "an earlier release stored may credit" in (tmp_path / "summary.tex").read_text()
    with pytest.raises(pycal.InputError, match="the gap has changed"):
        pycal.compare({"m": model}, [0.2], arms=arms, out=tmp_path, gap=0.01)
