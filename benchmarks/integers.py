"""Models with integer variables, checked against enumeration.

    python integers.py seeded [MODEL ...] [--optima FILE] [--seconds 30] [--methods auto global]
    python integers.py file PATH FUNCTION TARGET [--seconds 30]
    python integers.py tiny

`seeded` solves the models of integer_models.py that have these numbers, by default 0 to 19. The
last digit chooses the kind. The search was developed on 0 to 9, and on no higher number. `file`
solves the model that a function in a Python file returns. Both stop at the known objective.
"""

import argparse
import json
import runpy
import sys
import time
from pathlib import Path

import common
import numpy as np
from integer_models import MAKERS

import pycal
from pycal.methods import METHODS

sys.path.append(str(common.ROOT))
from tests.methods.test_integers import best_threshold, binary, enumerated, threshold_model
from tests.problems import random_problem


class Until:
    """A method that is stopped once its objective is at most a target."""

    def __init__(self, name, target):
        self.name, self.target = name, target

    def run(self, job):
        keep = job.incumbent.keep

        def keep_and_check(*arguments):
            keep(*arguments)
            if job.incumbent.objective <= self.target:
                job.budget.interrupt.set()

        job.incumbent.keep = keep_and_check
        return METHODS.classes[self.name]().run(job)


def race(cases, options):
    """Print when each method reached each case's target. A case is a name, a model and a target."""
    common.heading("Model", "Optimum", "Method", "Objective", "Reached after", "CPU", "Found by")
    reached = {method: [] for method in options.methods}
    for name, model, optimum in cases:
        target = optimum + 1e-4 * abs(optimum) + 1e-6
        for method, counts in reached.items():
            started = time.process_time()
            result = pycal.solve(
                model, Until(method, target), time_limit=options.seconds, seed=options.seed
            )
            cpu, history = time.process_time() - started, result.history
            first = history["seconds"][history["objective"] <= target].min()
            counts.append(first <= options.seconds)
            times = f"{first:.1f} s" if counts[-1] else "never", f"{cpu:.1f} s"
            common.row(name, optimum, f"`{method}`", result.objective, *times, result.found_by)
    common.heading("Method", "Models", "Optimum found")
    for method, counts in reached.items():
        common.row(f"`{method}`", len(counts), sum(counts))


def seeded(options):
    path = options.optima
    optima = json.loads(path.read_text()) if path and path.exists() else {}

    def case(number):
        maker = MAKERS[int(number) % len(MAKERS)]
        model, enumerate_all = maker(int(number))
        if number not in optima:
            optima[number] = float(enumerate_all())
            if path:
                path.write_text(json.dumps(optima))
        return f"{number} {maker.__name__}", model, optima[number]

    race(map(case, options.arguments or map(str, range(20))), options)


def file(options):
    path, function, target = options.arguments
    race([(function, runpy.run_path(path)[function](), float(target))], options)


def tiny(options):
    found = {method: [] for method in options.methods}
    for seed in range(100):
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
    for method in options.methods:
        result = pycal.solve(threshold_model(problem), method)
        first = result.history.query("objective <= @best + 1e-6")["seconds"].min()
        times = f"{first:.1f} s", f"{result.seconds:.1f} s"
        common.row(f"`{method}`", result.objective, result.lower_bound, *times)


def main():
    parts = {each.__name__: each for each in (seeded, file, tiny)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--optima", type=Path, help="a JSON file that keeps the enumerated optima")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--methods", nargs="+", default=["auto", "global"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    common.load_solvers()
    parts[options.part](options)


if __name__ == "__main__":
    main()
