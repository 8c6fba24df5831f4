"""Large problems at ε = 0.2, beside an earlier commit: python large.py COMMIT [WORD].

Each solve has a process of its own. With a WORD, only the cases whose title has it are run.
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


CASES = {  # the problem, its extension, and the time limits then and now
    "windy-700": ("windy-700", None, None, None),
    "windy-7000": ("windy-7000", None, None, None),
    "windy-70-x64": ("windy-70-x64", None, None, None),
    "windy-700, a budget": ("windy-700", with_budget, 300, 300),
    "windy-700, the worst world": ("windy-700", for_the_worst, 300, 300),
    "windy-7000, a budget": ("windy-7000", with_budget, 0, 300),  # Ipopt would take hours
    "windy-100000, 240 s": ("windy-100000", None, 240, 240),
}


def solve(title, folder, time_limit):
    problem, extension = pycal.read_problem(folder, 0.2), CASES[title][1]
    result = pycal.solve(extension(problem) if extension else problem, time_limit=time_limit)
    history = result.history[["seconds", "objective"]].dropna().to_numpy().tolist()
    return result.objective, result.lower_bound, result.seconds, history


def compare(title, folder, roots):
    """The last time is that to come within 1% of the first row's final objective."""
    to_beat = None
    for (label, root), limit in zip(roots.items(), CASES[title][2:], strict=True):
        if limit != 0:
            found, memory = common.run_in(root, "large", "solve", title, folder, limit)
            *figures, seconds, history = found
            to_beat = to_beat or figures[0]
            after = [f"{at:.1f} s" for at, value in history if value <= 1.01 * to_beat] or [""]
            common.row(title, label, *figures, f"{seconds:.1f} s", after[0], f"{memory:.0f} MB")


def main(commit, word=""):
    common.heading("Problem", "Code", "Objective", "Bound", "Time", "As good after", "Peak memory")
    with common.checkout(commit) as earlier:
        for title in (title for title in CASES if word in title):
            with common.stored(CASES[title][0]) as folder:
                compare(title, folder, {commit: earlier, "now": common.ROOT})


if __name__ == "__main__":
    main(*sys.argv[1:])
