import os
import pty
import re
import subprocess
import sys

import highspy
import pandas as pd
import pytest

import pycal
from pycal.cli import main
from tests.problems import ROOT, small_windy

MACHINES = ROOT / "models/machine_replacement.py"


def run(*arguments):
    return main(list(map(str, arguments)))


def only_progress(err):
    return all(re.match(r"pycal: \d\d:\d\d ", line) for line in err.splitlines())


def test_solve_then_evaluate_in_unseen_worlds(tmp_path, capfd):
    assert (
        run("solve", ROOT / "models/windy_gridworld.py", "--epsilon", 0.2, "--out", tmp_path) == 0
    )
    (tmp_path / "cost.csv").write_text("state,action,cost\nr3c7,up,1\n")
    unseen = ROOT / "models/windy_unseen.py"
    assert run("evaluate", tmp_path, unseen, "--goal", "r3c7", "--cost", tmp_path / "cost.csv") == 0
    out, err = capfd.readouterr()
    assert only_progress(err)
    for words in ("lower bound", "world6", "Expected steps", "Expected discounted cost"):
        assert words in out
    steps = pycal.evaluate(
        pycal.read_result(tmp_path), pycal.files.read_source(unseen), goal="r3c7"
    ).steps
    assert (steps.loc["cross policy"] < 11).all()


def test_epsilon_reaches_an_extended_model_and_no_policies_is_status_1(tmp_path):
    assert (
        run("solve", ROOT / "examples/shared_budget.py", "--epsilon", 0.7, "--out", tmp_path) == 0
    )
    assert pycal.read_result(tmp_path).epsilon == 0.7
    assert run("solve", MACHINES, "--epsilon", 0.1, "--method", "inner") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", MACHINES], "epsilon is not set"),
        (["solve", "missing", "--epsilon", 1], "does not exist"),
        (["solve", ROOT / "README.md"], "not a problem folder, a log file or a Python"),
        (["solve", ROOT / "examples/recover_cost.py"], "no function build"),
        (["solve", ROOT / "models/queueing_network.py"], "got Task"),
        (["solve", MACHINES, "--epsilon", "nan"], "at least 0"),
        (["solve", MACHINES, "--epsilon", 1, "--solver", "x"], "not installed solver"),
        (["solve", MACHINES, "--epsilon", 1, "--out", MACHINES], "not a writable folder"),
        (["solve", MACHINES, "--site", ROOT], "either"),
        (["solve", "--site", "missing"], "not a folder"),
        (["evaluate", ROOT, MACHINES], "not a result"),
        (["export", MACHINES, "model.txt", "--epsilon", 1], ".lp, .mps, .nl"),
        (["export", MACHINES, "model.lp", "--epsilon", 1, "--transform", "x"], "pycal.mccormick"),
    ],
)
def test_bad_input_is_status_2(arguments, message, capfd):
    assert run(*arguments) == 2
    assert message in capfd.readouterr().err


def test_an_error_in_a_users_file_names_its_line(tmp_path, capfd):
    (tmp_path / "mine.py").write_text("def build():\n    return 1 / 0\n")
    assert run("solve", tmp_path / "mine.py") == 2
    assert "line 2: ZeroDivisionError" in capfd.readouterr().err


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_highs_alone_finds_the_same_optimum_in_an_export(tmp_path, suffix):
    labels = ["a b", "a_b", "e1", "x\nend", "Zürich", ">= 1", "\\", "st", "[", "-1", "=A1", "0"]
    problem = small_windy(0.1).replace(states=labels)
    pycal.write_problem(problem, tmp_path)
    assert run("export", tmp_path, tmp_path / f"m.{suffix}", "--transform", "pycal.mccormick") == 0
    highs = highspy.Highs()
    highs.readModel(str(tmp_path / f"m.{suffix}"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(pycal.solve(problem, "mccormick").lower_bound)
    assert highs.getObjectiveValue() > 0.1


def test_sweep_compare_and_solvers(tmp_path, capfd):
    assert run("sweep", MACHINES, "--epsilon", "1,0.2", "--out", tmp_path / "a") == 0
    assert pd.read_csv(tmp_path / "a/sweep.csv")["epsilon"].tolist() == [1, 0.2]
    options = "--epsilon", 0.2, "--method", "local", "--time-limit", 3600
    assert run("compare", MACHINES, *options, "--out", tmp_path / "b") == 0
    assert (tmp_path / "b/report.html").exists()
    assert run("solvers") == 0
    out, err = capfd.readouterr()
    assert "nonlinear (globally)" in out
    assert only_progress(err)


def test_help_imports_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "pycal", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "pycal.cli" in imported
    assert not imported & {"highspy", "casadi", "pyscipopt", "distributed", "matplotlib"}


def test_progress_shows_on_a_terminal():
    """The search would take far longer than the test, which ends it once it has shown a gap."""
    import termios

    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [sys.executable, "-m", "pycal", "solve", ROOT / "models/windy_gridworld.py"]
    options = ["--epsilon", "0.2", "--method", "global", "--time-limit", "600"]
    with subprocess.Popen([*command, *options], stderr=terminal) as process:
        os.close(terminal)  # so that reading stops if the solve ends
        shown = b""
        try:
            while b", gap " not in shown and (more := os.read(reader, 1000)):
                shown += more
        finally:
            process.kill()
            os.close(reader)
    assert b", gap " in shown
