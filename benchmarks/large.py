"""The default method on large problems at ε = 0.2: python large.py [WORD].

Each solve has a process of its own. Its baseline is the objective of its first feasible policies.
With a WORD, only the cases whose title contains it are run. The last needs 20 minutes and 16 GB.
"""

import sys

import common
import pyomo.environ as pyo

import pycal


def with_budget(problem):
    model = pycal.build_model(problem)
    model.budget = pyo.Constraint(
        model.environments, rule=lambda m, name: sum(m.environment[name].occupation[:, "down"]) <= 6
    )
    return model


def for_the_worst(problem):
    model = pycal.build_model(problem)
    model.worst = pyo.Var()
    model.below = pyo.Constraint(
        model.environments, rule=lambda m, name: m.environment[name].mismatch.cost <= m.worst
    )
    model.objective.expr = model.worst
    return model


CASES = {  # the problem, its extension, and the time limit
    "windy-700": ("windy-700", None, None),
    "windy-7000": ("windy-7000", None, None),
    "windy-70-x64": ("windy-70-x64", None, None),
    "windy-700, a budget": ("windy-700", with_budget, 300),
    "windy-700, the worst world": ("windy-700", for_the_worst, 300),
    "windy-7000, a budget": ("windy-7000", with_budget, 300),
    "windy-100000, with a limit of 240 s": ("windy-100000", None, 240),
    "windy-1000000, with a limit of 1080 s": ("windy-1000000", None, 1080),
}


def solve(title):
    """Solve one case, and return the cells of its row."""
    name, extension, time_limit = CASES[title]
    problem, making = common.timed(common.problem, name, 0.2)
    result = pycal.solve(extension(problem) if extension else problem, time_limit=time_limit)
    first = next(iter(result.history["objective"].dropna()), None)
    return first, result.objective, result.lower_bound, f"{making:.1f} s", f"{result.seconds:.1f} s"


def main(word=""):
    common.heading(
        "Problem", "First objective", "Objective", "Bound", "Making", "Solving", "Peak memory"
    )
    for title in (title for title in CASES if word in title):
        cells, memory = common.apart(solve, title)
        common.row(title, *cells, f"{memory:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
