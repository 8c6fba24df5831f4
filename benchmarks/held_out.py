"""The default estimator beside behaviour cloning, on held-out data: python held_out.py [PART].

PART is `trials` (experts that are known), `costs` (logged costs are minimised), `buses` (real
records) or `time`; by default all four.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import common
import numpy as np
import pandas as pd

import pycal
from pycal import Environment, Problem

LEAST = 1e-4  # a held-out decision counts as having at least this probability
NOISE = 0.5  # the standard deviation of a logged cost, as a share of the mean cost of all pairs


@cache
def truth():
    return common.shared_tool("truth")


def stacked(result, names):
    return np.array([result.policies[name].to_numpy() for name in names])


def trial_of(family, expert, episodes, seed):
    trial = truth().Trial(truth().FAMILIES[family], truth().EXPERTS[expert], episodes, seed)
    logs = dict(enumerate(trial.logs))
    worlds = enumerate(trial.worlds)
    return trial, {
        i: Environment(w.transitions, w.initial, demonstrations=logs.get(i)) for i, w in worlds
    }


def score_trial(key):
    (trial, environments), home, new = trial_of(*key), truth().HOME, truth().NEW
    known = Problem({i: environments[i] for i in home}, truth().DISCOUNT)
    every = pycal.solve(Problem(environments, truth().DISCOUNT), epsilon=1)
    blind = pycal.new_environment_policy(known).cross_policy.to_numpy()
    scores = {"home": trial.score(stacked(every, home), home), "blind": trial.score(blind, new)}
    return trial.cloning() | scores | {"planned": trial.score(stacked(every, new), new)}


def trials():
    keys = list(product(truth().FAMILIES, truth().EXPERTS, truth().EPISODES, truth().SEEDS))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        rows = pd.DataFrame(pool.map(score_trial, keys), pd.MultiIndex.from_tuples(keys))
    cells = rows.groupby(level=[0, 1, 2], sort=False).mean()
    best = cells[["home_own", "home_pooled", "home_shrunk"]].min(axis=1)
    common.heading("Policy", "Against", "Ratio", "Worst cell", "Which")
    for title, scores, against, baseline in (
        ("Home, at ε = 1", cells["home"], "the best cloning in each cell", best),
        ("New, dynamics known", cells["planned"], "pooled cloning", cells["new_pooled"]),
        ("New, nothing known", cells["blind"], "pooled cloning", cells["new_pooled"]),
    ):
        worst = ((scores + 0.1) / (baseline + 0.1)).idxmax()
        figures = (f"{each:.3f}" for each in truth().ratio(scores, baseline))
        common.row(title, against, *figures, "{}, {} experts, {} episodes".format(*worst))


def cost_log(trial, rng):
    """Return the trial's logs as one table, with a noisy cost for each step."""
    parts = []
    for i, episodes in enumerate(trial.logs):
        cost = trial.worlds[i].cost
        for number, (states, actions) in enumerate(episodes):
            spent = rng.normal(cost[states[:-1], actions], NOISE * cost.mean())
            steps = {"state": states[:-1], "action": actions, "next_state": states[1:]}
            parts.append(pd.DataFrame(steps).assign(environment=i, episode=number, cost=spent))
    return pd.concat(parts, ignore_index=True)


def true_costs(key):
    """Return a row for each policy and environment: its true cost, the expert's and the least."""
    family, seed = key
    trial, _ = trial_of(family, "sloppy", 30, seed)
    log = cost_log(trial, np.random.default_rng([seed, 2]))
    problem = pycal.from_logs(log, truth().DISCOUNT, cost="cost", objective="cost")
    counts = trial.counts.sum(axis=1)
    cloned = truth().rows(counts, truth().rows(counts.sum(axis=0), 1 / counts.shape[2]))
    policies = {("behaviour cloning", ""): cloned}
    states = pd.DataFrame({"state": range(counts.shape[1])})
    guards = {"default guard": "auto", "`may_fall`": "well-logged:may_fall=True", "no guard": None}
    for title, guard in guards.items():
        for epsilon in (1, 0.3):
            result = pycal.solve(problem.replace(guard=guard), epsilon=epsilon)
            tables = (result.predict(states, i).sort_index(axis=1) for i in truth().HOME)
            policies[title, epsilon] = [table.to_numpy() for table in tables]
    rows = []
    for i, world in zip(truth().HOME, trial.worlds, strict=False):
        least = np.vdot(world.cost, world.occupation(world.soft_optimal(1e-6)))
        expert = np.vdot(world.cost, trial.measures[i])
        for label, each in policies.items():
            rows.append(
                (*label, family, np.vdot(world.cost, world.occupation(each[i])), expert, least)
            )
    return rows


def costs():
    keys = product(truth().FAMILIES, truth().SEEDS)
    columns = ["policy", "epsilon", "family", "cost", "expert", "least"]
    rows = pd.DataFrame([row for key in keys for row in true_costs(key)], columns=columns)
    common.heading("Policy", "ε", "Family", "Cost", "Experts", "Truly worse", "Regret removed")
    for label, own in rows.groupby(["policy", "epsilon"], sort=False):
        removed = []
        for family, part in own.groupby("family", sort=False):
            cost, expert, least = part[["cost", "expert", "least"]].mean()
            removed.append((expert - cost) / (expert - least))
            worse = (part["cost"] > part["expert"]).mean()
            common.row(
                *label, family, f"{cost:.2f}", f"{expert:.2f}", f"{worse:.0%}", f"{removed[-1]:.0%}"
            )
        worse = (own["cost"] > own["expert"]).mean()
        common.row(*label, "all", "", "", f"{worse:.0%}", f"{np.mean(removed):.0%}")


def buses():
    problem = common.problem("bus-engines", 1)
    logs = {name: each.demonstrations.table() for name, each in problem.environments.items()}
    rng = np.random.default_rng(0)

    def counted(table):
        counts = pd.crosstab(table["state"], table["action"])
        return counts.reindex(problem.states).reindex(columns=problem.actions).fillna(0).to_numpy()

    def losses(training, held_out):
        environments = {
            name: Environment(mdp.transitions, mdp.initial, demonstrations=training.get(name))
            for name, mdp in problem.mdps.items()
        }
        result = pycal.solve(problem.replace(environments=environments, estimator="shared-cost"))
        pooled = truth().rows(sum(map(counted, training.values())), 0.5)
        for name, table in held_out.items():
            own = truth().rows(counted(training[name]), pooled) if name in training else np.nan
            policies = result.policies[name].to_numpy(), pooled, own
            yield [-(counted(table) * np.log(np.maximum(p, LEAST))).sum() for p in policies]

    fold = {}
    for name, table in logs.items():
        codes, episodes = pd.factorize(table["episode"])
        fold[name] = rng.permutation(len(episodes))[codes] % 5
    by_bus = [
        losses(
            {name: table[fold[name] != k] for name, table in logs.items()},
            {name: table[fold[name] == k] for name, table in logs.items() if k in fold[name]},
        )
        for k in range(5)
    ]
    by_fleet = [losses({n: t for n, t in logs.items() if n != k}, {k: logs[k]}) for k in logs]
    common.heading("Held out", "Log-loss", "Pooled cloning", "Own cloning")
    for title, parts in (("Buses, in five folds", by_bus), ("Each fleet", by_fleet)):
        totals = np.sum([row for part in parts for row in part], axis=0)
        common.row(title, *("" if np.isnan(each) else f"{each:.0f}" for each in totals))


def logged(problem, episodes=200, steps=100):
    """Return the problem with each expert replaced by simulated logs of that expert."""
    policies = {name: truth().rows(mdp.expert, mdp.uniform) for name, mdp in problem.mdps.items()}
    environments = {}
    for name, mdp in problem.mdps.items():
        logs = pycal.simulate(policies[name], problem, name, episodes=episodes, steps=steps)
        environments[name] = Environment(mdp.transitions, mdp.initial, demonstrations=logs)
    return problem.replace(environments=environments, estimator="frequencies")


def time():
    common.heading(
        "Logs",
        "Time of the fit",
        "Time with `frequencies`",
        "Mismatch of `shared-cost`",
        "Mismatch of `frequencies`",
    )
    _, environments = trial_of("windy", "logit", 30, 0)
    cases = {"The largest trial": (Problem(dict(list(environments.items())[:8]), 0.95), None)}
    cases["bus-engines"] = common.problem("bus-engines", 1), None
    for name in ("windy-700", "windy-7000"):
        cases[name] = logged(true := common.problem(name, 1)), true
    for name, (problem, true) in cases.items():
        runs = [common.timed(problem.replace, estimator=e) for e in ("shared-cost", "frequencies")]
        errors = [
            f"{sum(abs(m.expert - true.mdps[n].expert).sum() for n, m in p.mdps.items()):.1f}"
            if true
            else ""
            for p, _ in runs
        ]
        common.row(name, *(f"{seconds:.2f} s" for _, seconds in runs), *errors)


if __name__ == "__main__":
    parts = {"trials": trials, "costs": costs, "buses": buses, "time": time}
    for name in sys.argv[1:] or parts:
        parts[name]()
