"""Planted conflicts, checked by SCIP on rebuilt models: python conflicts.py [SEEDS] [HARMLESS]."""

import sys

import common
import numpy as np

import pycal

sys.path.append(str(common.ROOT))
from tests.conflicts import KINDS, Planted


def main(seeds=20, harmless=12):
    common.load_solvers()
    common.heading("Conflict", "Models", "Proved infeasible", "Confirmed", "As planted", "CPU time")
    for kind in KINDS:
        rows, seconds = [], []
        for seed in range(int(seeds)):
            planted = Planted(kind, seed, int(harmless), states=3 + seed % 3)
            result = pycal.solve(planted.build())
            proved = result.status == "infeasible"
            faults = planted.faults(result.conflict) if proved else ["it is not proved"]
            if faults:
                print(f"{kind}, seed {seed}: {'; '.join(faults)}", file=sys.stderr)
            rows.append((proved, not faults, proved and set(result.conflict) == planted.conflict))
            seconds.append(result.statistics.cpu_seconds)
        name = kind.replace("_", " ")
        common.row(name, len(rows), *np.sum(rows, axis=0), f"{np.median(seconds):.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
