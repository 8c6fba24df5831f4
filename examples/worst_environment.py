"""Another objective: the mismatch in the worst environment, in place of the sum."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def build():
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"))
    model.worst = pyo.Var()

    @model.Constraint(model.environments)
    def no_worse(model, plant):
        return model.environment[plant].mismatch.cost <= model.worst

    model.objective.set_value(model.worst)
    return model


def main():
    model = build()
    result = pycal.solve(model, epsilon=0.2)
    print(result, end="\n\n")
    for name, plant in model.environment.items():
        print(f"{name}: {result.value(plant.mismatch.cost):.4f}")
    return model, result


if __name__ == "__main__":
    main()
