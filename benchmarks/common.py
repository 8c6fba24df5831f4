"""What the benchmarks share. The problem folders are in ../shared, outside the project."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import pycal
from pycal.studies.run import peak_megabytes

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(path):
    if not (SHARED / path).exists():
        print(f"Skipped: the benchmark data ({path}) is not beside this checkout.")
        sys.exit(0)
    return SHARED / path


def reference():
    """The best values known before pycal, by problem and ε."""
    return pd.read_csv(shared("benchmarks/reference.csv"))


def problem(name, epsilon):
    """A stored benchmark problem, or a generated one."""
    for folder in (shared("benchmarks") / name, shared("data") / name):
        if folder.exists():
            return pycal.read_problem(folder, epsilon)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-B", shared("tools/generate.py"), name, folder], check=True
        )
        return pycal.read_problem(folder, epsilon)


def load_solvers():
    """So that no timing includes their import."""
    pycal.solve(problem("windy-12", 0.3), "local")
    pycal.solve(problem("windy-12", 0.3), "mccormick")


def timed(function, *arguments, **settings):
    started = time.perf_counter()
    return function(*arguments, **settings), time.perf_counter() - started


def apart(function, *arguments):
    """The function's value and the peak memory in MB, from a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


@contextmanager
def checkout(commit):
    """A folder with the package as it was at a commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "pycal"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield folder


def run_in(root, script, function, *arguments):
    """As `apart`, for a function of one of these scripts, with the package that is in `root`."""
    code = (
        f"import json, sys; sys.path[:0] = sys.argv[1:3]; import common, {script}; "
        f"print(json.dumps(common._with_peak({script}.{function}, *json.loads(sys.argv[3]))))"
    )
    command = [sys.executable, "-P", "-c", code, root, ROOT / "benchmarks", json.dumps(arguments)]
    return json.loads(subprocess.check_output(command))


def _with_peak(function, *arguments):
    return function(*arguments), peak_megabytes()


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    texts = (
        f"{round(cell, 7) + 0:.5g}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)
