"""What the intervals in `Choice.baselines` say, as a table and in words."""

import pandas as pd

from pycal._utils.words import listed

PREFIXES = {"mismatch": "", "log_loss": "log_loss_"}
"""For each measure, how the names of its other columns in `Choice.baselines` begin."""

TITLES = {"log_loss": "log-loss", "mismatch": "occupation mismatch"}
"""What each measure is called in print."""

LEAST_SHARE, LEAST_DIFFERENCE = 0.01, 0.001
"""A difference matters if it reaches both this share of the baseline's score, and this amount."""

# For each outcome, these are its phrase and the word that joins the baselines in it.
_PHRASES = {
    "better": ("beats {}", "and"),
    "worse": ("does not beat {}, and is worse", "or"),
    "unclear": ("does not beat {} clearly", "or"),
}


def threshold(score: float, unit: float) -> float:
    """Return the least difference from a baseline's score that matters, given the scores' unit."""
    return max(LEAST_SHARE * abs(score), LEAST_DIFFERENCE * unit)


def comparisons(baselines: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each baseline and measure, with both scores and the verdict on pycal's."""
    rows = []
    for name, row in baselines.iterrows():
        for measure, title in TITLES.items():
            prefix = PREFIXES[measure]
            difference, low, high = row[[f"{prefix}difference", f"{prefix}low", f"{prefix}high"]]
            outcome = "unclear"
            if abs(difference) >= row[f"{prefix}threshold"] and (high < 0 or low > 0):
                outcome = "better" if difference < 0 else "worse"
            rows.append((name, title, outcome, row[measure] + difference, row[measure], low, high))
    columns = ["baseline", "measure", "verdict", "ours", "theirs", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def verdict(baselines: pd.DataFrame) -> str:
    """Say whether pycal beats each baseline. Measures that agree share a sentence."""
    measures: dict[str, list[str]] = {}
    for title, rows in comparisons(baselines).groupby("measure", sort=False):
        phrases = [
            phrase.format(listed(names, word, len(names)))
            for outcome, (phrase, word) in _PHRASES.items()
            if (names := rows["baseline"][rows["verdict"] == outcome].tolist())
        ]
        measures.setdefault("; it ".join(phrases), []).append(title)
    return " ".join(f"In held-out {' and '.join(m)}, pycal {said}." for said, m in measures.items())


def better_baselines(baselines: pd.DataFrame) -> list[str]:
    """List the baselines that clearly beat pycal by one measure and clearly lose by none.

    The one with the least log-loss comes first.
    """
    groups = comparisons(baselines.sort_values("log_loss")).groupby("baseline", sort=False)
    return [name for name, said in groups["verdict"] if set(said) - {"unclear"} == {"worse"}]
