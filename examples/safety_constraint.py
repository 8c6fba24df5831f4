"""Extend the model with safety constraints: on time spent in a state, and on the cross policy."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"
WORN = ["wear6", "wear7", "wear8", "wear9"]


def build():
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"))

    @model.Constraint(model.environments)
    def safety(model, plant):
        """At most 0.5 of the 20 discounted months are spent with a badly worn machine."""
        return sum(model.environment[plant].visits[state] for state in WORN) <= 0.5

    model.caution = pyo.Constraint(expr=model.cross_policy["wear3", "replace"] >= 0.1)
    return model


def main():
    model = build()
    result = pycal.solve(model, epsilon=0.2)
    print(result, "\nMonths with a badly worn machine:", result.value(model.safety), sep="\n")
    return model, result


if __name__ == "__main__":
    main()
