"""What the benchmarks share. Only the bus records and the trials need the folder ../shared."""

import importlib
import json
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections import ChainMap
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import pycal

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(path):
    if not (SHARED / path).exists():
        print(f"Skipped: the benchmark data ({path}) is not beside this checkout.")
        sys.exit(0)
    return SHARED / path


def shared_tool(name):
    """Import a module of the benchmark data's `tools`."""
    sys.dont_write_bytecode = True
    sys.path.append(str(shared("tools")))
    return importlib.import_module(name)


WINDS = runpy.run_path(str(ROOT / "models/windy_gridworld.py"))["WINDS"]
PROBLEMS = {
    "windy-paper": lambda: pycal.instances.windy(winds=WINDS),
    "windy-paper-noisy": lambda: pycal.instances.windy(winds=WINDS, noise=0.1, discount=0.9),
    "windy-20": lambda: pycal.instances.windy(4, 5, 3, discount=0.95),
    "windy-100000": lambda: pycal.instances.windy(250, 400, 4, seed=4),
    "windy-1000000": lambda: pycal.instances.windy(1000, 1000, 4, seed=5),
    "bus-engines": lambda: pycal.read_problem(shared("data/bus-engines")),
}
SMALL_CASES = [
    *product(["windy-12", "windy-20"], [0.3, 0.1]),
    *product(["windy-paper"], [1, 0.6, 0.4, 0.2, 0.1, 0]),
    *product(["windy-paper-noisy", "random-30", "random-30-features"], [0.2]),
    *product(["bus-engines"], [0.05, 0.01]),
]


def problem(name, epsilon):
    """Return the problem of that name, from `PROBLEMS` or from one of the suites."""
    makers = ChainMap(PROBLEMS, *pycal.instances.suites.SUITES.values())
    return makers[name]().replace(epsilon=epsilon)


def machine_log(rows, environments=4, levels=8, actions=2, seed=101):
    """Make up a log of machines, whose state is their wear and their load, with `levels` each.

    The action 0 lets a machine run. Any other repairs it, and is likelier the more it is worn.
    """
    rng, machines, steps = np.random.default_rng(seed), np.arange(rows // 25), []
    plant, (wear, load) = machines % environments, rng.integers(levels, size=(2, len(machines)))
    caution = rng.normal(0, 0.5, environments)[plant]
    for step in range(25):
        repair = rng.logistic(size=len(machines)) < (6 * wear - load) / levels - 4 + caution
        action = repair * rng.integers(1, actions, len(machines))
        cost = np.where(repair, 5, 4 * wear / levels) + rng.normal(0, 0.3, len(machines))
        columns = {"environment": plant, "episode": machines, "step": step, "wear": wear}
        steps.append(pd.DataFrame(columns | {"load": load, "action": action, "spend": cost}))
        wear = np.minimum(wear + rng.integers(3, size=len(machines)), levels - 1) * ~repair
        load = (load + rng.integers(-1, 2, len(machines))) % levels
    return pd.concat(steps).sort_values(["episode", "step"]).round(2)


@contextmanager
def stored(name):
    """Write a problem to a temporary folder, in a form that an earlier commit can read too."""
    with tempfile.TemporaryDirectory() as folder:
        pycal.write_problem(problem(name, None), folder)
        settings = Path(folder, "problem.toml")
        lines = settings.read_text().replace("shared-cost", "frequencies").splitlines()
        settings.write_text("\n".join(line for line in lines if "format_version" not in line))
        yield folder


def load_solvers():
    """Import the solvers by using them once, so that no timing includes their import."""
    machines = pycal.files.read_source(ROOT / "models/machine_replacement.py")
    for method in ("local", "mccormick"):
        pycal.solve(machines, method, epsilon=0.3)


def timed(function, *arguments, **settings):
    started = time.perf_counter()
    return function(*arguments, **settings), time.perf_counter() - started


def apart(function, *arguments):
    """Call the function in a new process, and return its value and the peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


@contextmanager
def checkout(commit):
    """Unpack the package as it was at a commit into a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "pycal"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield folder


def run_in(root, script, function, *arguments):
    """Call a script's function as `apart` does, but with the package that is in `root`."""
    code = (
        f"import json, sys; sys.path[:0] = sys.argv[1:3]; import common, {script}; "
        f"print(json.dumps(common._with_peak({script}.{function}, *json.loads(sys.argv[3]))))"
    )
    command = [sys.executable, "-P", "-c", code, root, ROOT / "benchmarks", json.dumps(arguments)]
    inherited = os.environ | {"PYTHONPATH": str(root)}  # for the processes that the package starts
    return json.loads(subprocess.check_output(command, env=inherited))


def _with_peak(function, *arguments):
    """The peak is read here, and not by pycal, as the package may be that of an earlier commit."""
    value = function(*arguments)
    return value, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    texts = (
        f"{round(cell, 7) + 0:.5g}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)
