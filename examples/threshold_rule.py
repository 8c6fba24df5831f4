"""A rule that people can follow: replace from one level of wear onward, and never before."""

from itertools import pairwise
from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def build():
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"))
    model.cross_policy.domain = pyo.Binary
    model.monotone = pyo.ConstraintList()
    for less, more in pairwise(model.states):
        model.monotone.add(
            model.cross_policy[less, "replace"] <= model.cross_policy[more, "replace"]
        )
    return model


def main():
    result = pycal.solve(build(), epsilon=0.2)
    print(result, f"\nReplace from {result.cross_policy['replace'].idxmax()} on.", sep="\n")
    return result


if __name__ == "__main__":
    main()
