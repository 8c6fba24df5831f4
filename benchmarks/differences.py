"""How often the report says that an environment stands apart: python differences.py [CASES].

Each case is a new log of machines that wear at another rate in each environment, and so visit other
states. Their experts are the same, except that in the second half of each case the odds of a fix
are tripled in one environment. Only the statistic is run, and not a whole report.
"""

import sys
from typing import NamedTuple

import common
import numpy as np
import pandas as pd
from scipy.special import expit

import pycal
from pycal.studies.policy_report.differences import compare_environments


class Setup(NamedTuple):
    """Machines that wear through `levels` states, and are fixed more often as they do."""

    environments: int = 4
    episodes: int = 30
    steps: int = 40
    levels: int = 10
    logits: tuple[float, float] = (-4, 0)  # those of a fix, from the least worn to the most
    moods: float = 0.0  # the standard deviation of an episode's or a group's logits
    grouped: bool = False  # whether a group has an episode in every environment

    def problem(self, rng, odd):
        """Simulate a log, in which the odds of a fix are tripled in the environment `odd`."""
        environment, episode = np.indices((self.environments, self.episodes)).reshape(2, -1)
        rates = np.linspace(0.25, 0.9, self.environments)[environment]
        habits = rng.normal(0, self.moods, len(episode))[episode if self.grouped else ...]
        habits += np.log(3) * (environment == odd)
        wear, parts = 0 * episode, []
        for step in range(self.steps):
            fix = rng.random(len(wear)) < expit(
                np.linspace(*self.logits, self.levels)[wear] + habits
            )
            parts.append(np.column_stack([environment, episode, 0 * wear + step, wear, fix]))
            wear = np.minimum(wear + (rng.random(len(wear)) < rates), self.levels - 1) * ~fix
        columns = ["environment", "episode", "step", "state", "action"]
        log = pd.DataFrame(np.vstack(parts), columns=columns).eval("day = episode")
        group = "day" if self.grouped else None
        return pycal.from_logs(log, 0.9, group=group, estimator="frequencies")


SETUPS = {
    "Four environments, 40 steps": Setup(),
    "Two environments": Setup(environments=2),
    "Twelve environments": Setup(environments=12),
    "Episodes of 15 steps": Setup(steps=15),
    "A rare action in 40 states, 72 steps": Setup(steps=72, levels=40, logits=(-7, -1)),
    "Each episode has its own habit": Setup(moods=0.7),
    "Groups across environments share a habit": Setup(moods=0.7, grouped=True),
}


def flagged(setup, seed, odd=None):
    """Return the environments that stand apart in one simulated log."""
    table = compare_environments(setup.problem(np.random.default_rng(seed), odd))
    return set(table["environment"][table["apart"]])


def main(cases=100):
    common.heading("Set-up", "Alike: any flagged", "Tripled: it is flagged", "and another too")
    for title, setup in SETUPS.items():
        alike = [bool(flagged(setup, seed)) for seed in range(cases)]
        odds = np.arange(cases) % setup.environments
        found = [(odd, flagged(setup, cases + seed, odd)) for seed, odd in enumerate(odds)]
        own, other = [odd in x for odd, x in found], [bool(x - {odd}) for odd, x in found]
        common.row(title, *(f"{np.mean(each):.0%}" for each in (alike, own, other)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
