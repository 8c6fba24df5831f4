"""What ten times the input costs in time and in memory: python scaling.py [WORD ...].

Each job has a process of its own. Its memory is the peak above that of the imports, and includes
its input. With WORDs, only the rows whose job or dimension contains one are run.
"""

import os
import sys
import tempfile
from contextlib import chdir
from functools import partial
from importlib import import_module

import common
import numpy as np
import scipy.sparse as sp
from speed import STATE, as_folder, as_log, experts_as_result

import pycal
from pycal.studies.benchmark.worker import peak_megabytes

LIMIT = 15


def grid(states, environments):
    rows = round((states / 1.6) ** 0.5)
    return pycal.instances.windy(rows, states // rows, environments, seed=121).replace(epsilon=0.2)


def ring(states, actions, environments):
    """Each action leads to three nearby states of a ring, and the experts are random."""
    rng, pairs = np.random.default_rng(122), np.arange(states * actions).repeat(3)
    cells = pairs, (pairs // actions + rng.integers(-5, 6, len(pairs))) % states
    sites = {}
    for index in range(environments):
        moves = sp.csr_array((rng.dirichlet([1] * 3, states * actions).ravel(), cells))
        policy = rng.dirichlet([0.3] * actions, states)
        sites[index] = pycal.Environment(moves, np.full(states, 1 / states), policy=policy)
    return pycal.Problem(sites, 0.95, 0.2, states=[f"s{each}" for each in range(states)])


def result(**sizes):
    return experts_as_result(ring(**sizes))


def save(result):
    result.save("result")
    return "result"


def log(rows, environments, cells, actions):
    return common.machine_log(rows, environments, round(cells**0.5), actions)


def from_logs(file, **settings):
    return pycal.from_logs(file, 0.9, state=STATE, bins=dict.fromkeys(STATE), **settings)


FOLDERS = {"states": 4000, "actions": 3, "environments": 3}
JOBS = {  # The function, the family of inputs, its sizes, and what writes an input to a file.
    "solve, auto": (pycal.solve, grid, {"states": 640, "environments": 3}, None),
    "solve, first-order": (
        partial(pycal.solve, method="first-order"),
        ring,
        FOLDERS | {"states": 100},
        None,
    ),
    "build_model": (pycal.build_model, ring, FOLDERS | {"states": 400}, None),
    "write_problem": (as_folder, ring, FOLDERS, None),
    "read_problem": (pycal.read_problem, ring, FOLDERS, as_folder),
    "Result.save": (save, result, FOLDERS, None),
    "read_result": (pycal.read_result, result, FOLDERS, save),
    "from_logs, shared-cost": (
        from_logs,
        log,
        {"rows": 20_000, "environments": 4, "cells": 400, "actions": 2},
        as_log,
    ),
    "from_logs, frequencies": (
        partial(from_logs, estimator="frequencies"),
        log,
        {"rows": 200_000, "environments": 4, "cells": 400, "actions": 2},
        as_log,
    ),
}


def measure(job, sizes, file):
    function, family, _, _ = JOBS[job]
    if job.startswith(("solve", "Result")):
        common.load_solvers()
    elif job == "from_logs, shared-cost":
        import_module("sklearn.ensemble")
    imports = peak_megabytes()
    seconds = common.timed(function, file or family(**sizes))[1]
    return seconds, peak_megabytes() - imports


def cost(job, sizes):
    _, family, _, write = JOBS[job]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return common.apart(measure, job, sizes, write and write(family(**sizes)))[0]


def main(*words):
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    common.heading("Job", "Ten times the", "From", "Time", "Ratio", "Memory", "Ratio", "")
    for job, (_, _, sizes, _) in JOBS.items():
        grown = [name for name in sizes if any(w in f"{job}, {name}" for w in words or [""])]
        small = grown and cost(job, sizes)
        for name in grown:
            large = cost(job, sizes | {name: 10 * sizes[name]})
            time, memory = np.divide(large, np.maximum(small, [0, 1]))
            common.row(
                *(job, name, f"{sizes[name]:,}"),
                *(f"{small[0]:.2f} s to {large[0]:.2f} s", f"{time:.1f}"),
                *(f"{small[1]:.0f} MB to {large[1]:.0f} MB", f"{memory:.1f}"),
                f"over {LIMIT}" if max(time, memory) > LIMIT else "",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
