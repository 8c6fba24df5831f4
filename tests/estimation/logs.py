"""Logs of pumps whose operators follow a known policy."""

import numpy as np
import pandas as pd
from scipy.special import expit


def chance(log):
    """Return the true probability of an overhaul in each row."""
    return expit(log["hours"] / 250 - 4 + 1.5 * (log["load"] == "high"))


def pumps(episodes=12, steps=40, sites=("east", "west"), seed=0):
    """Pumps run up hours until an overhaul. `noise` is a reading that nobody goes by."""
    rng, frames = np.random.default_rng(seed), []
    for site in sites:
        hours = np.zeros(episodes)
        for step in range(steps):
            rows = pd.DataFrame({"environment": site, "episode": range(episodes), "step": step})
            rows["hours"], rows["noise"] = hours.round(1), rng.normal(size=episodes)
            rows["load"] = rng.choice(["low", "high"], episodes)
            overhaul = rng.random(episodes) < chance(rows)
            frames.append(rows.assign(action=np.where(overhaul, "overhaul", "run")))
            hours = np.where(overhaul, 0, hours) + rng.uniform(40, 120, episodes)
    return pd.concat(frames, ignore_index=True)


def from_rows(rows):
    """Make a log from tuples of an episode, a state and an action."""
    return pd.DataFrame(rows, columns=["episode", "state", "action"])
