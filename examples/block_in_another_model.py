"""The occupation block in a model that has nothing to do with learning.

A plant chooses a maintenance policy, and how many mechanics to hire for it, at the least cost.
"""

from pathlib import Path

import pyomo.environ as pyo

from pycal.blocks import add_occupation
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def build():
    dynamics = read_source(MODELS / "machine_replacement.py").mdps["coast"]
    model = pyo.ConcreteModel()
    model.machine = pyo.Block()
    add_occupation(model.machine, dynamics)

    occupation = model.machine.occupation
    running = sum(level**2 * occupation[s, "run"] for level, s in enumerate(dynamics.states))
    replacements = sum(occupation[:, "replace"])
    model.mechanics = pyo.Var(within=pyo.NonNegativeIntegers)
    model.staffing = pyo.Constraint(expr=replacements <= 1.5 * model.mechanics)
    model.cost = pyo.Objective(expr=running + 8 * replacements + 10 * model.mechanics)
    return model


def main():
    model = build()
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(model))
    print(f"Hire {model.mechanics.value:.0f} mechanics, for a total cost of {model.cost():.2f}")
    return model


if __name__ == "__main__":
    main()
