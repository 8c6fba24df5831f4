"""Ten values of a budget, each started from the last result, beside ten fresh solves."""

import common
import numpy as np
import pyomo.environ as pyo

import pycal

CASES = (("windy-paper", 0.2, "down", 3.0, 2.1), ("bus-engines", 0.05, "replace", 0.8, 0.53))


def with_budget(problem, action):
    model = pycal.build_model(problem)
    model.limit = pyo.Param(mutable=True, initialize=0.0)
    model.budget = pyo.Constraint(
        model.environments,
        rule=lambda m, name: sum(m.environment[name].occupation[:, action]) <= m.limit,
    )
    return model


def loop(model, limits, resume):
    figures = []
    for limit in limits:
        model.limit = float(limit)
        result = pycal.solve(model)
        figures.append((result.objective, result.lower_bound))
        if resume:
            result.load_into(model)
    return np.array(figures)


def main():
    common.load_solvers()
    common.heading("Problem", "Fresh", "Resumed", "Share", "Objectives' ratio", "Bounds' ratio")
    for name, epsilon, action, *ends in CASES:
        problem, limits = common.problem(name, epsilon), np.linspace(*ends, 10)
        (fresh, slow), (resumed, quick) = (
            common.timed(loop, with_budget(problem, action), limits, resume) for resume in (0, 1)
        )
        ratios = (f"{each.min():.3f} to {each.max():.3f}" for each in (resumed / fresh).T)
        common.row(name, f"{slow:.1f} s", f"{quick:.1f} s", f"{quick / slow:.0%}", *ratios)


if __name__ == "__main__":
    main()
