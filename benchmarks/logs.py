"""Reading logs and estimating dynamics and experts from them, beside `pandas.read_csv`."""

import tempfile
from pathlib import Path

import common
import pandas as pd

import pycal
from pycal.files import read_source
from pycal.studies.run import peak_megabytes


def write(folder, rows):
    worlds = read_source(common.ROOT / "models/windy_gridworld.py")
    parts = (
        pycal.simulate(mdp.uniform, worlds, name, episodes=rows // 400, steps=100).assign(
            environment=name
        )
        for name, mdp in worlds.mdps.items()
    )
    pd.concat(parts).to_csv(folder / "demonstrations.csv", index=False)
    (folder / "problem.toml").write_text("discount = 0.99\n")


def measure(read, path, repeats):
    before = peak_megabytes()
    return min(common.timed(read, path)[1] for _ in range(repeats)), before


def main():
    common.heading(
        "Rows",
        "`read_csv`",
        "`read_problem`",
        "Ratio",
        "Memory of `read_csv`",
        "Memory of `read_problem`",
    )
    for rows in (10**6, 10**7):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write(folder, rows)
            (bare, idle), bare_peak = common.apart(
                measure, pd.read_csv, folder / "demonstrations.csv", 2
            )
            (ours, _), peak = common.apart(measure, pycal.read_problem, folder, 2)
        times = f"{bare:.2f} s", f"{ours:.2f} s", f"{ours / bare:.1f}"
        common.row(f"{rows:,}", *times, f"{bare_peak - idle:.0f} MB", f"{peak - idle:.0f} MB")


if __name__ == "__main__":
    main()
