"""The least cost within a given mismatch of the experts, for plants that have both."""

from dataclasses import replace
from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"
COST = [[wear, 12] for wear in range(10)]  # to run at each level of wear, and to replace


def main(limits=(15, 30)):
    problem = read_source(MODELS / "machine_replacement.py")
    plants = {name: replace(plant, cost=COST) for name, plant in problem.environments.items()}
    model = pycal.build_model(problem.replace(environments=plants, objective="cost"))
    model.limit = pyo.Param(mutable=True)
    mismatch = sum(plant.mismatch.cost for plant in model.environment.values())
    model.near_experts = pyo.Constraint(expr=mismatch <= model.limit)
    results = {}
    for limit in limits:
        model.limit = limit
        result = results[limit] = pycal.solve(model, epsilon=0.4)
        print(f"Within a mismatch of {limit}, the plants cost {result.objective:.2f}.")
    return results


if __name__ == "__main__":
    main()
