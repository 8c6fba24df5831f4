import os
import signal
import threading

import pandas as pd
import pytest

import pycal
from pycal.cli import main
from pycal.studies.benchmark import comparison
from tests.problems import machines, opposites

AMPLE = 3600  # a time limit that no run comes near, however busy the machine is


class Dies:
    name = "dies"

    def run(self, job):
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs:
    name = "hangs"

    def run(self, job):
        threading.Event().wait()


def test_a_study_survives_a_killed_run_and_yields_its_report(tmp_path):
    files = [tmp_path / "p.py", tmp_path / "q.py"]
    for file in files:
        file.write_text("from tests.problems import opposites as build")
    out, methods = tmp_path / "study", ["mccormick", "local", "global"]
    pycal.compare(files[:1], [0.3], [Dies()], out=out, time_limit=AMPLE)
    pycal.compare(files, [0.3], methods[:1], out=out, time_limit=AMPLE, jobs=2)
    study = pycal.compare(files[1:], [0.3], methods, out=out, time_limit=AMPLE, jobs=2)
    runs = study.table
    assert runs["arm"].tolist() == ["dies", "mccormick", *methods]
    assert study.summary["feasible"].to_dict() == {
        "dies": 0,
        "mccormick": 2,
        "local": 1,
        "global": 1,
    }
    assert runs.loc[0, ["status", "message"]].tolist() == ["crashed", "killed by signal 9."]
    assert (
        runs.loc[1:, ["objective", "peak_mb", "build_seconds", "solve_seconds", "nonzeros"]]
        .gt(0)
        .all(axis=None)
    )
    assert len(pd.read_csv(out / "runs.csv")) == 5
    assert (out / "report.html").read_text().count("<img") >= 3 + 2


def test_a_hang_costs_one_row(tmp_path):
    study = pycal.compare(
        {"<i>": opposites()}, [0.1], [Hangs()], out=tmp_path, time_limit=1, grace=1
    )
    assert study.table["status"].tolist() == ["hung"]
    assert (tmp_path / study.table["log"][0]).exists()
    assert "&lt;i&gt;" in (tmp_path / "report.html").read_text()


def test_a_stopped_study_resumes(tmp_path, monkeypatch):
    calls, run_apart = [], comparison.run_apart

    def interrupted_once(run, *limits):
        calls.append(run.solver)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return run_apart(run, *limits)

    monkeypatch.setattr(comparison, "run_apart", interrupted_once)
    arguments = {"a": opposites()}, [0.1], ["local"], ["highs", "pycal.ipopt"]
    with pytest.raises(KeyboardInterrupt):
        pycal.compare(*arguments, out=tmp_path, time_limit=AMPLE)
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 1
    refused, solved = pycal.compare(*arguments, out=tmp_path, time_limit=AMPLE).table.itertuples()
    assert calls == ["highs", "pycal.ipopt", "pycal.ipopt"]
    assert (refused.status, refused.message[:18]) == ("refused", "highs cannot solve")
    assert solved.objective == pytest.approx(16, abs=1e-5)
    with pytest.raises(pycal.InputError, match="a has changed"):
        pycal.compare({"a": machines()}, *arguments[1:], out=tmp_path, time_limit=AMPLE)


class Telling:
    name = "telling"

    def run(self, job):
        return f"seed {job.budget.seed}, threads {os.environ['OMP_NUM_THREADS']}"


def test_arms_with_repeats(tmp_path):
    arms = {"told": Telling(), "ipm": ("mccormick", "highs:solver=ipm")}
    arguments = {"p": opposites()}, [0.1]
    settings = {"out": tmp_path, "jobs": 2, "time_limit": AMPLE}
    pycal.compare(*arguments, arms=arms, **settings)
    study = pycal.compare(*arguments, arms=arms, repeats=2, **settings)
    told, ipm = (rows for _, rows in study.table.groupby("arm", sort=False))
    assert told["stopped"].tolist() == ["seed 0, threads 1", "seed 1, threads 1"]
    assert ipm["solver"].tolist() == ["highs:solver=ipm"] * 2
    saved = pd.read_csv(tmp_path / "summary.csv", index_col="arm")
    assert saved.to_numpy() == pytest.approx(study.summary.to_numpy())
    assert "Model status" in (tmp_path / ipm["log"].iloc[0]).read_text("utf-8")
    assert study.table["processor"][0] in (tmp_path / "report.html").read_text()
    with pytest.raises(pycal.InputError, match="the arm ipm has changed"):
        pycal.compare(*arguments, arms={"ipm": "mccormick"}, **settings)
    arms["told"].depth = 2
    with pytest.raises(pycal.InputError, match="the arm told has changed"):
        pycal.compare(*arguments, arms=arms, **settings)
    with pytest.raises(pycal.InputError, match="two different arms"):
        pycal.compare(*arguments, arms=[arms["told"], Telling()], **settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["suite:tiny", "--arm", "auto"], "unknown suite"),
        (["suite:small", "--arm", "ours=best"], "unknown method"),
        (["suite:small", "--arm", "global:formulation=x"], "unknown formulation"),
        (["suite:small", "--arm", "relaxation:transformation=x"], "unknown transformation"),
        (["suite:small", "--arm", "a=mccormick,highs:sovler=ipm"], "sovler"),
        (["suite:small", "--arm", "global,scip:limits/node=1"], "SCIP does not accept"),
        (["suite:small", "--method", "local", "--solver", "pycal.ipopt:tool=1"], "Ipopt refuses"),
        (["suite:small", "--arm", "mccormick,cplx"], "not installed solver"),
        (["suite:small", "--arm", "first-order,highs"], "no solver"),
        (["suite:small", "--arm", "mccormick,highs:threads=4"], "one thread"),
        (["suite:small", "--arm", "a=auto", "--arm", "a=local"], "same name"),
        (["suite:small", "--arm", "auto", "--method", "auto"], "either arms"),
        (["suite:small", "--arm", "auto", "--jobs", "0"], "jobs must be"),
    ],
)
def test_what_is_unknown_is_refused_before_any_run(tmp_path, capfd, arguments, message):
    assert main(["compare", *arguments, "--epsilon", "0.2", "--out", str(tmp_path / "out")]) == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out").exists()
