"""Limit the expected number of treatments. At a discount of 1, occupations are such numbers."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def main(most=1.5):
    model = pycal.build_model(read_source(MODELS / "treatment.py"))
    model.doses = pyo.Constraint(expr=sum(model.environment["city"].occupation[:, "treat"]) <= most)
    result = pycal.solve(model, epsilon=0.3)
    print(result, f"\nTreatments for each patient in the city: {result.value(model.doses):.2f}")
    return result


if __name__ == "__main__":
    main()
