"""Reading a log with dates and readings to bin, beside `pandas.read_csv` on the same file.

`from_logs` also orders the rows, and estimates the dynamics and the experts' frequencies.
"""

import tempfile
from pathlib import Path

import common
import numpy as np
import pandas as pd

import pycal
from pycal.studies.benchmark.worker import peak_megabytes

MONTHS = 100


def write(path, rows):
    rng, vans = np.random.default_rng(0), rows // MONTHS
    miles, months = np.zeros(vans, int), []
    for month in pd.date_range("2010-01-01", periods=MONTHS, freq="MS").strftime("%d/%m/%Y"):
        replaced = rng.random(vans) < (miles / 400_000) ** 3
        columns = {"Depot": [f"depot {van % 8}" for van in range(vans)], "Van": range(vans)}
        columns |= {"Month": month, "Miles": miles, "Replaced": np.where(replaced, "yes", "no")}
        months.append(pd.DataFrame(columns))
        miles = miles * ~replaced + rng.integers(1000, 6000, vans)
    pd.concat(months).sort_values(["Depot", "Van"], kind="stable").to_csv(path, index=False)


def read(path):
    roles = {"environment": "Depot", "episode": "Van", "step": "Month", "action": "Replaced"}
    return pycal.from_logs(
        path, 0.99, **roles, state="Miles", bins={"Miles": 5000}, estimator="frequencies"
    )


def measure(reader, path):
    before = peak_megabytes()
    return min(common.timed(reader, path)[1] for _ in range(2)), before


def main():
    common.heading(
        "Rows",
        "`read_csv`",
        "`from_logs`",
        "Ratio",
        "Memory of `read_csv`",
        "Memory of `from_logs`",
    )
    for rows in (10**6, 10**7):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "log.csv"), rows)
            (bare, idle), bare_peak = common.apart(measure, pd.read_csv, path)
            (ours, _), peak = common.apart(measure, read, path)
        times = f"{bare:.2f} s", f"{ours:.2f} s", f"{ours / bare:.1f}"
        common.row(f"{rows:,}", *times, f"{bare_peak - idle:.0f} MB", f"{peak - idle:.0f} MB")


if __name__ == "__main__":
    main()
