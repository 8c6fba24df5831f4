"""`first-order` on large problems, beside the paper's LP and Ipopt: python large.py [SECONDS]."""

import sys
from itertools import islice

import common
import numpy as np

import pycal
from pycal.evaluation.descent import descend
from pycal.evaluation.regions import AroundCentre
from pycal.evaluation.stack import Stack

CASES = [
    ("windy-700", "first-order"),
    ("windy-700", "mccormick"),
    ("windy-7000", "first-order"),
    ("windy-100000", "first-order"),
    ("windy-70-x64", "first-order"),
    ("windy-70-x64", "local"),
]


def solve(name, method, time_limit):
    result = pycal.solve(common.problem(name, 0.2), method, time_limit=time_limit)
    return (
        result.history["objective"].dropna().iloc[0],
        result.objective,
        result.stopped,
        result.seconds,
    )


def iteration(name, count=60):
    problem = common.problem(name, 0.2)
    stack, start = Stack(list(problem.mdps.values())), np.array([problem.first.uniform] * 5)
    iterates = descend(stack, AroundCentre(problem.available, 0.2), start, 0)
    return common.timed(lambda: sum(1 for _ in islice(iterates, count)))[1] / count


def main(time_limit=240):
    common.heading(
        "Problem", "Method", "First objective", "Objective", "Stopped", "Time", "Peak memory"
    )
    for name, method in CASES:
        (*figures, seconds), memory = common.apart(solve, name, method, float(time_limit))
        common.row(name, f"`{method}`", *figures, f"{seconds:.1f} s", f"{memory:.0f} MB")
    common.heading("Problem", "One iteration")
    for name in ("windy-700", "windy-7000"):
        common.row(name, f"{1000 * iteration(name):.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
