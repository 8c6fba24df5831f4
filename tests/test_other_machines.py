"""The command line where output is not UTF-8, and when Ctrl-C comes while it starts."""

import io
import os
import subprocess
import sys

import pandas as pd
import pytest

import pycal
from pycal.cli import main
from tests.problems import ROOT, opposites

STATE, ACTIONS = "Łódź", ["café", "停止"]


@pytest.fixture(params=["cp1252", "ascii"])
def run(request, monkeypatch, tmp_path):
    """Return a function that runs a command into pipes like those of Windows."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        pipes = [io.TextIOWrapper(io.BytesIO(), request.param, newline="\r\n") for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", pipes[0])
            patch.setattr(sys, "stderr", pipes[1])
            status = main(command.split())
        return status, *(pipe.detach().getvalue() for pipe in pipes)

    problem = opposites().replace(states=[STATE], actions=ACTIONS)
    pycal.write_problem(problem, "problem")
    return run


def test_text_that_the_encoding_lacks_is_spelt_out(run):
    status, out, _ = run("solve problem --method mccormick --out Łε")
    assert status == 0
    assert b"Saved in \\u0141epsilon" in out
    assert run("sweep problem --epsilon 0.1 --method mccormick --out 停")[0] == 0
    assert run("export problem 停.lp")[0] == 0
    status, _, error = run("evaluate Łε problem --goal 停")
    assert status == 2
    assert b"\\u505c" in error


def test_predictions_are_a_csv_file_that_pycal_reads(run):
    run("solve problem --method mccormick --out result")
    pd.DataFrame({"state": [STATE]}).to_csv("rows.csv", index=False)
    status, out, _ = run("predict result rows.csv")
    assert (status, out.decode("utf-8").split("\n")[0]) == (0, ",".join(ACTIONS))


# Python runs this before the program. It presses Ctrl-C at an import, and swallows the exception as
# some libraries do. No library has been imported yet when pycal's first module is.
CTRL_C = """
import signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if name == "pycal._utils":
                    raise
                print("the program saw it")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
"""


def interrupted_at(module, arguments, folder):
    (folder / "sitecustomize.py").write_text(CTRL_C.format(module=module))
    (folder / "bin").mkdir()
    (folder / "bin/pycal").write_text("from pycal.cli import main\nraise SystemExit(main())")
    (folder / "mine").mkdir()
    (folder / "mine/__init__.py").write_text("import pycal")
    (folder / "mine/__main__.py").touch()
    environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("module", ["pycal._utils", "numpy", "pycal.cli"])
@pytest.mark.parametrize("start", [["bin/pycal"], ["-m", "pycal"], ["-umpycal"]], ids=" ".join)
def test_ctrl_c_ends_the_command_quietly_while_it_starts(tmp_path, start, module):
    assert interrupted_at(module, [*start, "solvers"], tmp_path) == (1, "", "pycal: interrupted\n")


def test_a_running_command_can_clean_up_after_ctrl_c(tmp_path):
    status, out, _ = interrupted_at("highspy", ["-m", "pycal", "solvers"], tmp_path)
    assert (status, out.splitlines()[0]) == (0, "the program saw it")


def test_another_program_keeps_its_ctrl_c(tmp_path):
    outcome = interrupted_at("pycal.studies", ["-m", "mine", "pycal"], tmp_path)
    assert outcome == (0, "the program saw it\n", "")
