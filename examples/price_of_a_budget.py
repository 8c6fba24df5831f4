"""Loop over a mutable budget with warm starts, and read its shadow price from the duals."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def main(limits=(2.6, 2.4, 2.2, 2.0)):
    model = pycal.build_model(read_source(MODELS / "machine_replacement.py"))
    model.limit = pyo.Param(mutable=True, initialize=limits[0])
    replacements = sum(model.environment[:].occupation[:, "replace"])
    model.budget = pyo.Constraint(expr=replacements <= model.limit)
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)

    rows = []
    for limit in limits:
        model.limit = limit
        pycal.solve(model, epsilon=0.3).load_into(model)  # the next solve starts from here
        rows.append((limit, pyo.value(model.objective), model.dual[model.budget]))
        print("limit {:.1f}: objective {:.3f}, dual {:.3f}".format(*rows[-1]))
    return rows


if __name__ == "__main__":
    main()
