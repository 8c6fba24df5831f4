"""A constraint that couples environments: all plants share one budget for replacements."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def build():
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"))
    replacements = sum(
        plant.occupation[state, "replace"]
        for plant in model.environment.values()
        for state in model.states
    )
    model.budget = pyo.Constraint(expr=replacements <= 2.5)
    return model


def main():
    model = build()
    result = pycal.solve(model, epsilon=0.3)
    print(result, f"\nDiscounted replacements: {result.value(model.budget):.3f}", sep="\n")
    return model, result


if __name__ == "__main__":
    main()
