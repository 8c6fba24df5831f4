"""A sweep or a study keeps to its own files, and notices what has changed."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyomo.environ as pyo
import pytest

import pycal
from pycal.studies.benchmark.fingerprints import fingerprint
from tests.problems import opposites

STORED = Path(__file__).parents[1] / "files"


@pytest.mark.parametrize("name", ["scores.csv", "sweep.csv", "report.html"])
def test_a_sweep_replaces_only_a_sweep(tmp_path, name):
    sweep = pycal.sweep(opposites(), [0.2], "mccormick")
    (tmp_path / name).write_text("mine")
    with pytest.raises(pycal.InputError, match=name):
        sweep.save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize("name", ["runs.csv", "study.json", "summary.csv", "report.html"])
def test_a_study_refuses_another_programs_files(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(pycal.InputError, match=name):
        pycal.compare({"p": opposites()}, [0.2], ["mccormick"], out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.usefixtures("runs_in_this_process")
@pytest.mark.parametrize("version", ["version1", "version2", "version3", "version4"])
def test_a_stored_study_resumes_around_a_users_own_result(tmp_path, version):
    folder, problem = tmp_path / "study", STORED / "version1/problem"
    shutil.copytree(STORED / version / "study", folder)
    pycal.solve(opposites(), "mccormick").save(folder / "results/2")
    source = {"problem": pycal.read_problem(problem, estimator="frequencies")}
    before = json.loads((folder / "study.json").read_text())["rows"][0]
    table = pycal.compare(source, [0.2, 0.3], ["mccormick"], out=folder).table
    assert table["seconds"][0] == before["seconds"]
    assert list(table["result"]) == ["results/1", "results/3"]
    assert list(pycal.read_result(folder / "results/2").policies) == ["north", "south"]
    with pytest.raises(pycal.InputError, match="changed"):
        pycal.compare({"problem": opposites()}, [0.2], ["mccormick"], out=folder)


@pytest.mark.usefixtures("runs_in_this_process")
def test_a_stored_arm_resumes_although_its_setting_is_now_the_usual_one(tmp_path):
    folder, method = tmp_path / "study", "first-order:tolerance=0.001"
    shutil.copytree(STORED / "version2/study", folder)
    state = json.loads((folder / "study.json").read_text())
    state["rows"][0] |= {"arm": "quick", "method": method}
    (folder / "study.json").write_text(json.dumps(state))
    source = {"problem": pycal.read_problem(STORED / "version1/problem", estimator="frequencies")}
    table = pycal.compare(source, [0.2, 0.3], arms={"quick": method}, out=folder).table
    assert list(table["method"]) == [method, method]
    assert table["seconds"][0] == state["rows"][0]["seconds"]


def test_every_change_to_a_model_changes_its_fingerprint():
    def model(limit=0.5, scale=1e-9, domain=pyo.Reals, power=3, weight=1, fixed=None, radius=0):
        made = pycal.build_model(opposites(features=scale * np.eye(2)))
        made.z, made.p = pyo.Var(bounds=(0, 1), within=domain), pyo.Param(mutable=True)
        made.p.value = limit
        share = made.cross_policy[0, 0]
        made.row = pyo.Constraint(
            expr=share**power <= pyo.log(made.p + made.z) + radius * made.epsilon
        )
        made.objective.expr += weight * made.z
        if fixed is not None:
            share.fix(fixed)
        return made

    changes = {"limit": 0.5000001, "scale": 2e-9, "domain": pyo.Binary, "power": 4, "weight": 2}
    changes |= {"fixed": 0.5, "radius": 1}
    marks = [fingerprint(model(**{name: value})) for name, value in changes.items()]
    assert len({fingerprint(model()), fingerprint(model()), *marks}) == 1 + len(changes)


@pytest.mark.usefixtures("runs_in_this_process")
def test_one_study_holds_a_folder_and_its_runs_die_with_it(tmp_path):
    script = f"""
import pathlib, time, pycal
from tests.problems import opposites
class Endless:
    name = "endless"
    def run(self, job):
        pathlib.Path({str(tmp_path / "started")!r}).touch()
        time.sleep(600)
pycal.compare({{"p": opposites()}}, [0.2], [Endless()], out={str(tmp_path / "out")!r})
"""

    def study():
        return pycal.compare({"p": opposites()}, [0.2], ["mccormick"], out=tmp_path / "out")

    with subprocess.Popen([sys.executable, "-c", script], cwd=STORED.parents[1]) as first:
        try:
            while not (tmp_path / "started").exists() and first.poll() is None:
                time.sleep(0.05)
            with pytest.raises(pycal.InputError, match="another study"):
                study()
            (run,) = psutil.Process(first.pid).children()
        finally:
            first.kill()
    assert list(study().table["status"]) == ["feasible"]
    assert not run.is_running() or run.status() == psutil.STATUS_ZOMBIE


def test_a_sweep_without_policies_does_not_replace_one_with_them(tmp_path):
    pycal.sweep(opposites(), [0.2], "mccormick").save(tmp_path)
    model = pycal.build_model(opposites())
    model.impossible = pyo.Constraint(expr=model.cross_policy[0, 0] >= 2)
    with pytest.raises(pycal.InputError, match="no policies"):
        pycal.sweep(model, [0.2], "mccormick").save(tmp_path)
    pycal.sweep(opposites(), [0.3], "mccormick").save(tmp_path)


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_study_whose_experts_are_estimated_anew_opens_and_takes_no_new_runs(tmp_path, version):
    shutil.copytree(STORED / version / "study", tmp_path, dirs_exist_ok=True)
    source = {"problem": pycal.read_problem(STORED / "version1/problem", estimator="shared-cost")}
    for _ in range(2):  # opening it rewrites its files
        assert len(pycal.compare(source, [0.2], ["mccormick"], out=tmp_path).table) == 1
        with pytest.raises(pycal.InputError, match="estimates experts from logs in another way"):
            pycal.compare(source, [0.2, 0.3], ["mccormick"], out=tmp_path)
