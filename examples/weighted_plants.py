"""Weight the environments: the coast has a hundred times as many machines, so it counts more."""

from pathlib import Path

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def main():
    plants = read_source(MODELS / "machine_replacement.py").replace(epsilon=0.2)
    equal, weighted = (pycal.solve(plants.replace(weights={"coast": w})) for w in (1, 100))
    for title, result in (("Equal", equal), ("Weighted", weighted)):
        print(title, result.cross_policy["replace"].round(2).tolist())
    return equal, weighted


if __name__ == "__main__":
    main()
