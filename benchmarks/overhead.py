"""The cost of modelling: time outside the solver, growth with size, and what a sweep saves."""

import common
import pyomo.environ as pyo

import pycal

EPSILONS = (1, 0.8, 0.6, 0.4, 0.2, 0.1)


def solve(method):
    common.load_solvers()
    problem, reading = common.timed(common.problem, "windy-paper", 0.2)
    result, seconds = common.timed(pycal.solve, problem, method)
    return result.solver_seconds, reading + seconds - result.solver_seconds


def build(name):
    model, building = common.timed(pycal.build_model, common.problem(name, 0.2))
    return building, common.timed(pyo.TransformationFactory("pycal.mccormick").apply_to, model)[1]


def main():
    common.heading("Method on windy-paper", "Inside solvers", "All other work", "Peak memory")
    for method in ("mccormick", "local", "auto"):
        (inside, outside), memory = common.apart(solve, method)
        common.row(f"`{method}`", f"{inside:.2f} s", f"{outside:.2f} s", f"{memory:.0f} MB")

    common.heading("Problem", "`build_model`", "`pycal.mccormick`")
    for name in ("windy-700", "windy-7000"):
        common.row(name, *(f"{seconds:.2f} s" for seconds in common.apart(build, name)[0]))

    common.load_solvers()
    common.heading("Problem", "Six solves", "One sweep", "Share")
    for name in ("windy-paper", "random-30"):
        problem = common.problem(name, None)
        separate = sum(common.timed(pycal.solve, problem, epsilon=e)[1] for e in EPSILONS)
        together = common.timed(pycal.sweep, problem, EPSILONS)[1]
        common.row(name, f"{separate:.1f} s", f"{together:.1f} s", f"{together / separate:.0%}")


if __name__ == "__main__":
    main()
