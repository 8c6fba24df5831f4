import os
import signal
import time

import pandas as pd
import pytest

import pycal
from pycal.studies import comparison
from tests.problems import machines, opposites, shared


class Dies:
    name = "dies"

    def run(self, job):
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs:
    name = "hangs"

    def run(self, job):
        time.sleep(1000)


def test_a_study_survives_a_killed_run_and_yields_its_report(tmp_path):
    folders = [shared(name) for name in ("windy-12", "windy-20", "garnet-30")]
    pycal.compare(folders[:1], [0.3], [Dies()], out=tmp_path, time_limit=2)
    runs = pycal.compare(
        folders, [0.3], ["mccormick", "local", "global"], out=tmp_path, time_limit=2
    ).table
    assert runs.loc[0, ["status", "message"]].tolist() == ["crashed", "killed by signal 9."]
    assert (
        runs.loc[1:, ["objective", "peak_mb", "build_seconds", "solve_seconds", "nonzeros"]]
        .gt(0)
        .all(axis=None)
    )
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 10
    assert (tmp_path / "report.html").read_text().count("<img") == 2 + 3


def test_a_hang_costs_one_row(tmp_path):
    study = pycal.compare(
        {"<i>": opposites()}, [0.1], [Hangs()], out=tmp_path, time_limit=1, grace=1
    )
    assert study.table["status"].tolist() == ["hung"]
    assert "&lt;i&gt;" in (tmp_path / "report.html").read_text()


def test_a_stopped_study_resumes(tmp_path, monkeypatch):
    calls, run_apart = [], comparison.run_apart

    def interrupted_once(run, patience):
        calls.append(run.solver)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return run_apart(run, patience)

    monkeypatch.setattr(comparison, "run_apart", interrupted_once)
    arguments = {"a": opposites()}, [0.1], ["local"], ["highs", "pycal.ipopt"]
    with pytest.raises(KeyboardInterrupt):
        pycal.compare(*arguments, out=tmp_path)
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 1
    refused, solved = pycal.compare(*arguments, out=tmp_path).table.itertuples()
    assert calls == ["highs", "pycal.ipopt", "pycal.ipopt"]
    assert (refused.status, refused.message[:18]) == ("refused", "highs cannot solve")
    assert solved.objective == pytest.approx(16, abs=1e-5)
    with pytest.raises(pycal.InputError, match="a has changed"):
        pycal.compare({"a": machines()}, *arguments[1:], out=tmp_path)
