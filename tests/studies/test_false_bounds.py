"""A study strikes out the bounds that any run's policies refute.

The optimum of `opposites` is 20 − 40ε.
"""

import json
import math
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import pycal
from pycal.studies.benchmark.false_bounds import refuted
from tests.problems import ROOT, opposites

pytestmark = pytest.mark.usefixtures("runs_in_this_process")

AMPLE = 3600  # a time limit that no run comes near


@dataclass
class Claims:
    """A method that claims a bound, and may offer the uniform policies, which score 20."""

    bound: float
    offers: bool = True
    name = "claims"

    def run(self, job):
        if self.offers:
            job.offer(np.full((2, 1, 2), 0.5), np.full((1, 2), 0.5))
        job.prove(self.bound)


def test_false_bounds_are_struck_out_everywhere_and_for_good(tmp_path):
    def study(epsilon, **arms):
        sources = {"p": opposites()}
        return pycal.compare(sources, [epsilon], arms=arms, out=tmp_path, time_limit=AMPLE)

    false = {"high": Claims(20), "none": Claims(math.inf, offers=False), "own": Claims(25)}
    first = study(0.2, **false, true=Claims(11))
    assert first.table["status"].tolist() == ["optimal", "unknown", "feasible", "feasible"]
    found = study(0.1, honest="local")  # its policies score 16, and are feasible at 0.2 too
    assert "high: false bound struck out: this run claimed 20" in repr(found)
    assert pycal.read_result(tmp_path / "results/1").lower_bound is None
    assert pycal.read_result(tmp_path / "results/2").status == "unknown"
    assert found.summary["proved"].sum() == 0
    assert found.summary.loc["high", "primal_dual_integral"] == pytest.approx(AMPLE)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h2>False bounds" in page
    assert "Runs without a result" not in page
    assert "struck out: high, none, own." in (tmp_path / "summary.tex").read_text("utf-8")

    shutil.rmtree(tmp_path / "results")
    for table in (found.table, study(0.2, **false).table, pd.read_csv(tmp_path / "runs.csv")):
        assert table["status"].tolist() == ["feasible", "unknown", *["feasible"] * 3]
        assert table["lower_bound"].dropna().tolist() == [11]
        assert table["gap"].count() == 1
        struck_out = table["message"].fillna("").str.startswith("false bound struck out")
        assert struck_out.tolist() == [True, True, True, False, False]


def test_a_model_that_tightens_with_epsilon_keeps_its_true_bounds(tmp_path):
    model = pycal.build_model(opposites())
    model.fee = pyo.Var(bounds=(0, 100))
    model.rising = pyo.Constraint(expr=model.fee >= 100 * model.epsilon)
    model.objective.expr += model.fee
    table = pycal.compare({"m": model}, [0.1, 0.3], ["auto"], out=tmp_path, time_limit=AMPLE).table
    assert table["lower_bound"].tolist() == pytest.approx([26, 38], rel=1e-3)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("change", "false"),
    [
        ({}, True),
        ({"epsilon": 0.1}, True),
        ({"epsilon": 0.3}, False),
        ({"problem": "q"}, False),
        ({"objective": 5 - 1e-6}, False),
    ],
)
def test_which_policies_refute_a_bound(scale, change, false):
    run = {"problem": "p", "epsilon": 0.2, "arm": "a", "resolution": 1e-6 * scale}
    rival = run | {"status": "feasible", "objective": 4.99} | change
    rival["objective"] *= scale
    rows = [run | {"status": "unknown", "lower_bound": 5 * scale}, rival]
    assert [row for row, _ in refuted(rows, {"p", "q"})] == rows[:false]


@pytest.mark.parametrize("version", ["version1", "version2", "version3", "version4"])
def test_a_stored_study_is_checked_when_it_is_opened(tmp_path, version):
    stored = ROOT / "tests/files"
    shutil.copytree(stored / version / "study", tmp_path, dirs_exist_ok=True)
    state = json.loads((tmp_path / "study.json").read_text())
    (true,) = state["rows"]
    false = {"epsilon": 0.5, "lower_bound": true["objective"] + 1, "objective": None, "result": ""}
    state["rows"].append(true | false)
    (tmp_path / "study.json").write_text(json.dumps(state))
    source = {"problem": pycal.read_problem(stored / "version1/problem", estimator="frequencies")}
    table = pycal.compare(source, [0.2], ["mccormick"], out=tmp_path).table
    assert table["lower_bound"].dropna().tolist() == [true["lower_bound"]]
