"""How often the 90% interval of a saving holds the truth: python savings.py --help.

Each log has three environments with 30 episodes of up to 30 steps. A rule with two leaves and each
environment's own policy minimise the cost, in five folds. The truth is the mean saving of their
policies in the simulated world. "Final" is the true saving of what is learned from the whole log.
"""

import argparse

import common
import numpy as np
import pandas as pd

import pycal
from pycal.studies.savings import compare_costs
from pycal.studies.validation.folds import make_folds

DISCOUNT, ENVIRONMENTS, EPISODES, STEPS = 0.95, 3, 30, 30
SAVING = ["saving", "saving_low", "saving_high"]


def wear(rng):
    """Machines wear at their own rates, and the experts replace them too late."""
    levels, stay, rate = np.arange(20), np.eye(20), rng.uniform(0.4, 0.9)
    run = (1 - rate) * stay + rate * stay[np.minimum(levels + 1, 19)]
    replace = 1 / (1 + np.exp((13 - levels) / 2.5))
    cost = np.column_stack([0.3 * levels, np.full(20, 10.0)])
    moves = np.stack([run, np.tile(run[0], (20, 1))], axis=1)
    return moves, stay[0], cost, np.column_stack([1 - replace, replace])


def unrelated(rng):
    """Dynamics and costs are random, so a threshold can only fit noise. Some actions are rare."""
    moves = rng.dirichlet(np.full(15, 0.2), (15, 3))
    return moves, np.full(15, 1 / 15), rng.uniform(1, 2, (15, 3)), rng.dirichlet([1.5] * 3, 15)


def treatment(rng):
    """Patients get better or worse until they leave. The dearer treatment works more often."""
    levels, moves = np.arange(10), np.zeros((10, 2, 10))
    for action, better in enumerate(rng.uniform([0.3, 0.6], [0.5, 0.8])):
        moves[levels[1:], action, levels[:-1]] = better
        moves[levels, action, np.minimum(levels + 1, 9)] += 0.95 - better
    strong = 0.2 + 0.06 * levels
    cost = np.column_stack([0.2 * levels, 0.2 * levels + 2])
    return moves, np.full(10, 0.1), cost, np.column_stack([1 - strong, strong])


def normal(cost, rng):
    return cost + rng.normal(size=cost.shape)


def rare_bills(cost, rng):
    """Half of the expected cost comes in one step of twenty, and prices vary by episode."""
    bills = 0.5 + 10 * (rng.random(cost.shape) < 0.05)
    return cost * bills * rng.gamma(25, 1 / 25, (len(cost), 1))


WORLDS = {
    "wear": (wear, normal),
    "wear, rare bills": (wear, rare_bills),
    "unrelated": (unrelated, normal),
    "treatment": (treatment, normal),
}


def simulated(world, noise, rng):
    """Return one environment's log. Where a row of `moves` sums to less than 1, episodes end."""
    moves, initial, cost, expert = world

    def draw(chances):
        return (chances.cumsum(axis=1) < rng.random((EPISODES, 1))).sum(axis=1)

    state, steps = draw(initial[None]), []
    for _ in range(STEPS):
        after = draw(moves[state, (action := draw(expert[state]))])
        steps.append((state, action, after == len(initial)))
        state = after % len(initial)
    state, action, ended = np.transpose(steps, (1, 2, 0))
    episode, step = np.indices(state.shape)
    columns = {"episode": episode, "step": step, "state": state, "action": action}
    columns |= {"terminated": ended, "cost": noise(cost[state, action], rng)}
    return pd.DataFrame(
        {name: each[ended.cumsum(axis=1) == ended] for name, each in columns.items()}
    )


def true_saving(world, result, name):
    moves, initial, cost, expert = world

    def measure(policy):
        system = np.eye(len(moves)) - DISCOUNT * np.einsum("sa,sat->ts", policy, moves)
        return np.linalg.solve(system, initial)[:, None] * policy

    table = result.predict(pd.DataFrame({"state": range(len(moves))}), name)
    policy = table.reindex(columns=range(cost.shape[1]), fill_value=0).to_numpy()
    return np.vdot(cost, measure(expert) - measure(policy)) / measure(expert).sum()


def learn(problem):
    own = pycal.solve(problem, "first-order", epsilon=1)
    return {"rule": pycal.simple_rule(problem).result, "own policies": own}


def trial(kind, seed, estimator="shared-cost"):
    """Return the worlds, the problem, what each fold learned, and what the whole log gives."""
    rng, (make, noise) = np.random.default_rng(seed), WORLDS[kind]
    worlds = [make(rng) for _ in range(ENVIRONMENTS)]
    logs = [simulated(each, noise, rng).assign(environment=i) for i, each in enumerate(worlds)]
    settings = {"cost": "cost", "objective": "cost", "estimator": estimator}
    problem = pycal.from_logs(pd.concat(logs), DISCOUNT, **settings)
    learned = [
        (fold, learn(fold.training)) for fold in make_folds(problem, "home", "random", 5, rng)
    ]
    return worlds, problem, learned, learn(problem)


def outcomes(worlds, problem, learned, final):
    """Yield each saving with its interval and the truth, by environment and then for all."""
    savings = compare_costs(problem, learned)
    sizes = [problem.evidence[name].steps for name in range(len(worlds))]
    for label, result in final.items():
        truths = []
        for name, world in enumerate(worlds):
            shares = [fold.held_out.evidence[name].steps for fold, _ in learned]
            folds = [true_saving(world, results[label], name) for _, results in learned]
            truths.append([np.average(folds, weights=shares), true_saving(world, result, name)])
            yield label, "each", *truths[-1], *savings.table.loc[name, label][SAVING]
        yield label, "all", *np.average(truths, 0, sizes), *savings.overall.loc[label][SAVING]


def summarise(kind, rows):
    table = pd.DataFrame(rows, columns=["policy", "of", "truth", "final", "saving", "low", "high"])
    for (policy, of), all_rows in table.groupby(["policy", "of"], sort=False):
        rows = all_rows.dropna()
        held = (rows[name].between(rows.low, rows.high).mean() for name in ("truth", "final"))
        shares = (f"{each:.0%}" for each in (len(rows) / len(all_rows), *held))
        sizes = (
            rows.truth.mean(),
            (rows.saving - rows.truth).mean(),
            (rows.high - rows.low).median(),
        )
        common.row(kind, policy, of, *shares, *(f"{each:.3f}" for each in sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", choices=WORLDS, help="by default all, in turn")
    parser.add_argument("--estimator", default="shared-cost", help="as for from_logs")
    parser.add_argument("--logs", type=int, default=100, help="how many logs of each world")
    parser.add_argument("--seed", type=int, default=1000, help="that of the first log")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.logs)
    figures = "Has a figure", "Holds the truth", "Holds the final", "Mean truth", "Bias"
    common.heading("World", "Policy", "Environments", *figures, "Median width")
    for kind in [options.world] if options.world else WORLDS:
        trials = (trial(kind, seed, options.estimator) for seed in seeds)
        summarise(kind, [row for each in trials for row in outcomes(*each)])


if __name__ == "__main__":
    main()
