"""How late each method and solver returns: python limits.py [SECONDS].

The baseline is the limit itself. A return within two seconds of it is on time.
"""

import gc
import sys

import common
import pyomo.environ as pyo

import pycal
from pycal.solvers import installed_solvers

METHODS = ("auto", "global", "local", "first-order", "mccormick", "relaxation", "consensus")


def with_binary(problem):
    model = pycal.build_model(problem)
    model.switch = pyo.Var(within=pyo.Binary)
    model.row = pyo.Constraint(expr=next(iter(model.cross_policy.values())) <= model.switch)
    return model


def cases():
    sparse, windy = common.problem("random-30", 0.2), common.problem("windy-700", 0.2)
    for cost_class in ("box", "simplex", "ball"):
        model = with_binary(sparse.replace(cost_class=cost_class))
        for method in ("auto", "global", "relaxation"):
            yield f"random-30, {cost_class}, a binary", model, method, None
    for name, problem in (("windy-700", windy), ("windy-7000", common.problem("windy-7000", 0.2))):
        yield from ((name, problem, method, None) for method in METHODS)
    yield from (("windy-700, a binary", with_binary(windy), m, None) for m in ("auto", "global"))
    for solver in installed_solvers():
        method = "local" if "ipopt" in solver.name else "relaxation"
        if solver.name != "gurobi":  # its free licence takes no model of this size
            yield "random-30", sparse, method, solver.name
            yield "windy-700", windy, method.replace("relaxation", "mccormick"), solver.name


def main(seconds=3):
    common.load_solvers()
    common.heading("Problem", "Method", "Solver", "Stopped", "Objective", "Late by")
    for name, source, method, solver in cases():
        gc.collect()  # or this solve would pay for freeing the last one's models
        result, taken = common.timed(pycal.solve, source, method, solver, time_limit=float(seconds))
        late = f"{max(taken - float(seconds), 0):.1f} s"
        common.row(name, method, solver or "", result.stopped, result.objective, late)


if __name__ == "__main__":
    main(*sys.argv[1:])
