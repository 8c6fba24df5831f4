"""Recover the cost of the slippery grid's expert. The true weights are 1, 0, 0, 0, 0."""

from pathlib import Path

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def main():
    cost = pycal.infer_cost(read_source(MODELS / "slippery_grid.py"))["grid"]
    print(cost.ranges.assign(weight=cost.weights).round(4))
    print(f"\nThe cheapest state to start in is {cost.values.idxmin()}.")
    return cost


if __name__ == "__main__":
    main()
