"""A binary cross policy, checked against enumeration: python integers.py [TINY PROBLEMS]."""

import sys

import common
import numpy as np

import pycal

sys.path.append(str(common.ROOT))
from tests.methods.test_integers import best_threshold, binary, enumerated, threshold_model
from tests.problems import random_problem


def main(count=100):
    common.load_solvers()
    found = {"auto": [], "global": []}
    for seed in range(int(count)):
        epsilon = (0, 0.05, 0.2, 0.4)[seed % 4]
        problem = random_problem(seed, epsilon, states=3 + seed % 3, environments=2 + seed % 2)
        best = enumerated(problem)
        for method, rows in found.items():
            result = pycal.solve(binary(problem), method)
            right = np.isclose(result.objective, best, rtol=1e-4, atol=1e-6)
            rows.append((right, right and result.status == "optimal"))
    common.heading("Method", "Tiny problems", "Found", "Proved")
    for method, rows in found.items():
        common.row(f"`{method}`", len(rows), *np.sum(rows, axis=0))

    problem = common.problem("bus-engines", 0.05)
    common.heading("Thresholds for the buses", "Objective", "Bound", "Found after", "Time")
    best, seconds = common.timed(best_threshold, problem)
    common.row("Enumeration", best, "", "", f"{seconds:.1f} s")
    for method in ("auto", "global"):
        result = pycal.solve(threshold_model(problem), method)
        first = result.history.query("objective <= @best + 1e-6")["seconds"].min()
        times = f"{first:.1f} s", f"{result.seconds:.1f} s"
        common.row(f"`{method}`", result.objective, result.lower_bound, *times)


if __name__ == "__main__":
    main(*sys.argv[1:])
