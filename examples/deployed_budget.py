"""A budget on what the cross policy itself would do, if it were deployed in each plant."""

from pathlib import Path

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def build():
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"), deployed=True)

    @model.Constraint(model.environments)
    def budget(model, plant):
        return sum(model.deployed[plant].occupation[:, "replace"]) <= 1

    return model


def main():
    model = build()
    result = pycal.solve(model, epsilon=0.3)
    print(result, "\nThe cross policy's replacements:", result.value(model.budget), sep="\n")
    return result


if __name__ == "__main__":
    main()
