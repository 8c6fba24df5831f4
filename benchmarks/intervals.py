"""How often the 95% intervals hold the truth: python intervals.py [PART] [CASES].

PART is `paired` (the intervals of `choose_epsilon`), `bootstrap`, or `jackknife` (the report's,
which are 90% intervals); by default all. Each case is a new log of simulated machines, whose
experts and dynamics are known.

A paired interval is right if it holds the true difference between pycal's policies and the
baseline's, both fitted to the whole log. For the log-loss, that is the difference on 300 further
episodes in each environment, or in 40 further environments. For the mismatch, which depends on the
amount of held-out data, it is the mean difference on further logs of a fold's size. Any other
interval is right if it holds the expert's true probability, at ε = 1 in a state that was logged.
"""

import sys
from functools import partial
from typing import NamedTuple

import common
import numpy as np
import pandas as pd
from scipy.special import expit

import pycal
from pycal.methods.new_environment import MeanOfExperts
from pycal.studies.validation import cross_validation, folds, intervals, verdicts
from pycal.studies.validation.baselines import counts_of, fit_baselines
from pycal.studies.validation.learner import Learner, PoliciesOnly
from pycal.studies.validation.sampling import logs_of

ACTIONS = ["fix", "run"]


class Setup(NamedTuple):
    """Machines that wear through `levels` states, and are fixed more often as they do."""

    environments: int = 3
    episodes: int = 10
    steps: int = 30
    levels: int = 8
    habits: float = 0.5  # the standard deviation of an environment's logits
    roughness: float = 0.0  # that of each state's logit in each environment
    moods: float = 0.0  # that of the logits of a group, which has an episode in every environment
    estimator: str = "shared-cost"
    purpose: str = "home"
    split: str = "random"

    def experts(self, rng, count):
        """Draw the logit of a fix, `[environment, state]`."""
        logits = np.linspace(-3, 0.5, self.levels) + rng.normal(0, self.habits, (count, 1))
        return logits + rng.normal(0, self.roughness, logits.shape)

    def log(self, rng, logits, episodes):
        environment, episode = np.indices((len(logits), episodes)).reshape(2, -1)
        mood, wear, parts = rng.normal(0, self.moods, episodes)[episode], 0 * episode, []
        for step in range(self.steps):
            fix = rng.random(len(wear)) < expit(logits[environment, wear] + mood)
            parts.append(np.column_stack([environment, episode, 0 * wear + step, wear, 1 - fix]))
            wear = np.minimum(wear + (rng.random(len(wear)) < 0.6), self.levels - 1) * ~fix
        log = pd.DataFrame(
            np.vstack(parts), columns=["environment", "episode", "step", "state", "action"]
        )
        return log.assign(action=np.take(ACTIONS, log["action"]), day=log["episode"])

    def problem(self, log, **settings):
        settings = {"estimator": self.estimator, "group": "day" if self.moods else None} | settings
        return pycal.from_logs(log, 0.9, **settings)


PAIRED = {
    "Smooth experts": Setup(),
    "Rough experts, four episodes": Setup(episodes=4, roughness=0.7),
    "Rough experts, `frequencies`": Setup(roughness=0.7, estimator="frequencies"),
    "Groups across environments": Setup(moods=0.7, estimator="logistic-regression"),
    "Split by time": Setup(steps=60, estimator="logistic-regression", split="time"),
    "New environments": Setup(6, 4, habits=0.8, estimator="logistic-regression", purpose="new"),
}
BOOTSTRAP = {
    title: each
    for title, each in PAIRED.items()
    if (each.purpose, each.split) == ("home", "random")
}
BOOTSTRAP["Rough experts, 25 episodes"] = Setup(episodes=25, roughness=0.5)


def true_differences(setup, rng, logits, problem, result):
    """Return pycal's true score less each baseline's, with a column for each measure."""
    new = setup.purpose == "new"
    if new:
        logits, episodes = setup.experts(rng, 40), setup.episodes
        log = setup.log(rng, logits, episodes)
        log["environment"] += setup.environments
    else:
        log = setup.log(rng, logits, 300)
    further = setup.problem(log, estimator="frequencies")
    baselines = fit_baselines(problem, further.mdps)

    def scores(held_out):
        fold = folds.Fold(problem, held_out)
        for name, counts in counts_of(held_out).items():
            for key, table in cross_validation._candidates(fold, {0: result}, baselines, name):
                yield key, *cross_validation._scores(fold, name, counts, table)

    def differences(parts, measure):
        rows = [row for part in parts for row in scores(held_out(part))]
        means = (
            pd.DataFrame(rows, columns=["key", "mismatch", "log_loss"])
            .groupby("key")[measure]
            .mean()
        )
        return means[0] - means.drop(0)

    def held_out(logs):
        return folds._held_out(further, folds._Split({}, logs), ())

    logs = logs_of(further)
    if new:
        parts = [{name: each} for name, each in logs.items()]
    elif setup.split == "time":
        size, length = setup.episodes, setup.steps // 10
        parts = [
            {
                n: x.take((x.episode.codes // size == k) & (x.step // length == 5 + k % 5))
                for n, x in logs.items()
            }
            for k in range(15)
        ]
    else:
        size = max(setup.episodes // 5, 1)
        parts = [
            {n: x.take(x.episode.codes // size == k) for n, x in logs.items()} for k in range(15)
        ]
    return pd.DataFrame(
        {"log_loss": differences([logs], "log_loss"), "mismatch": differences(parts, "mismatch")}
    )


def paired_case(setup, seed):
    """Yield whether each interval is right, and whether it would be without its correction."""
    rng = np.random.default_rng(seed)
    logits = setup.experts(rng, setup.environments)
    problem = setup.problem(setup.log(rng, logits, setup.episodes))
    method, epsilons = (
        (MeanOfExperts(), [0]) if setup.purpose == "new" else (PoliciesOnly(), [0.1, 1])
    )
    choice = pycal.choose_epsilon(
        problem, epsilons, setup.purpose, split=setup.split, method=method
    )
    result = pycal.solve(problem, method, epsilon=choice.epsilon)
    truth = true_differences(setup, rng, logits, problem, result)
    for measure, prefix in verdicts.PREFIXES.items():
        for name, row in choice.baselines.iterrows():
            error = abs(truth.loc[name, measure] - row[f"{prefix}difference"]) - 1e-9
            half = row[f"{prefix}high"] - row[f"{prefix}difference"]
            yield measure, error <= half, error <= half / 1.5  # the correction for five folds


def by_bootstrap(problem):
    return pycal.bootstrap(problem, 1, samples=39, method=PoliciesOnly())


def by_jackknife(problem):
    trials = cross_validation.run_trials(problem, [1], "home", Learner(PoliciesOnly(), None, None))
    result = pycal.solve(problem, PoliciesOnly(), epsilon=1)
    return intervals.jackknife_spread(problem, result, [each.results[1] for each in trials])


def policy_case(spread_of, setup, seed):
    """Return whether each interval for the chance of a fix is right."""
    rng = np.random.default_rng(seed)
    logits = setup.experts(rng, setup.environments)
    problem = setup.problem(setup.log(rng, logits, setup.episodes))
    spread, right = spread_of(problem), []
    # The groups' moods change which states are visited, so the truth is counted in a long log.
    chances = expit(logits)
    if setup.moods:
        log = setup.log(rng, logits, 3000)
        chances = (log["action"] == "fix").groupby([log["environment"], log["state"]]).mean()
    for name, counts in problem.observations.counts().items():
        low, high = (each["fix"].to_numpy() for each in spread.policies[name])
        truth = np.array([chances[name, state] for state in problem.states])
        right += [*((low <= truth) & (truth <= high))[counts.any(axis=1)]]
    return right


def paired(cases=20):
    common.heading("Set-up", "Intervals", "Log-loss", "Uncorrected", "Mismatch", "Uncorrected")
    for title, setup in PAIRED.items():
        rows = pd.DataFrame([row for seed in range(cases) for row in paired_case(setup, seed)])
        shares = rows.groupby(0).mean().to_numpy().ravel()
        common.row(title, len(rows) // 2, *(f"{each:.1%}" for each in shares))


def policies(spread_of, cases=8):
    common.heading("Set-up", "Intervals", "Right")
    for title, setup in BOOTSTRAP.items():
        count = cases if setup.estimator == "shared-cost" else 3 * cases  # The others are quicker.
        right = [each for seed in range(count) for each in policy_case(spread_of, setup, seed)]
        common.row(title, len(right), f"{np.mean(right):.1%}")


if __name__ == "__main__":
    parts = {
        "paired": paired,
        "bootstrap": partial(policies, by_bootstrap),
        "jackknife": partial(policies, by_jackknife),
    }
    for name in sys.argv[1:2] or parts:
        parts[name](*map(int, sys.argv[2:]))
