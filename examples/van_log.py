"""Write the monthly log of a made-up van fleet, as a depot would keep it.

    python examples/van_log.py FILE

Four depots drive their vans at different rates. Every foreman weighs the same running costs against
the same price of a new engine, so where vans wear quickly the engines stay in a little longer. The
column Spend holds each month's repairs, and the price of any new engine.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

DEPOTS = {"Harbour": (4500, 30), "Airport": (3000, 20), "Old town": (1500, 14), "Hills": (2200, 3)}
"""For each depot, the miles that a van drives in a month, and the number of vans."""

BAND, BANDS, DISCOUNT, PRICE, RUNNING_COST = 5000, 60, 0.97, 9, 0.025
MONEY = 500  # The foremen weigh costs in units of this much money.


def foreman(miles_a_month):
    """The chance of a new engine in each band of mileage, by soft value iteration."""
    bands, values, wear = np.arange(BANDS), np.zeros(BANDS), miles_a_month / BAND
    for _ in range(500):
        onward = DISCOUNT * ((1 - wear) * values + wear * values[np.minimum(bands + 1, BANDS - 1)])
        keep, replace = onward - RUNNING_COST * bands, onward[0] - PRICE
        values = np.logaddexp(keep, replace)
    return np.exp(replace - values)


def main(file, months=72, seed=0):
    rng, luck, parts = np.random.default_rng(seed), np.random.default_rng([seed, 1]), []
    for depot, (rate, vans) in DEPOTS.items():
        chance, miles = foreman(rate), rng.integers(60_000, size=vans)
        for month in pd.date_range("2019-01-01", periods=months, freq="MS"):
            replaced = rng.random(vans) < chance[np.minimum(miles // BAND, BANDS - 1)]
            columns = {"Depot": depot, "Van": np.arange(vans) + 1, "Month": month, "Miles": miles}
            repairs = RUNNING_COST * miles / BAND * luck.gamma(4, 1 / 4, vans)
            columns["New engine"] = np.where(replaced, "yes", "no")
            columns["Spend"] = (MONEY * np.where(replaced, PRICE, repairs)).round().astype(int)
            parts.append(pd.DataFrame(columns))
            miles = miles * ~replaced + rng.integers(rate // 2, 3 * rate // 2, vans)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    pd.concat(parts).to_csv(file, index=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
