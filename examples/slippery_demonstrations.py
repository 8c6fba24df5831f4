"""Appendix E of Kamoutsi, Banjac and Lygeros (2021): how many demonstrations does it take?

For each number of episodes of 200 steps, solve the saddle-point problem for the sampled expert,
and score the policy on the true cost.
"""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import pycal
from pycal.simulation import SaddleProblem, Task

MODELS = Path(__file__).parents[1] / "models"


def main(out="out", counts=(1, 3, 10, 30, 100, 300, 1000), runs=20):
    problem = runpy.run_path(str(MODELS / "slippery_grid.py"))["build"]()
    grid = problem.environments["grid"]
    true_cost = problem.first.features[:, [0]].toarray().reshape(-1, 4)

    def cost_of(policy):
        return pycal.evaluate(policy, problem, cost=true_cost).cost.iloc[0, 0]

    def learn(episodes, seed):
        logs = pycal.simulate(grid.policy, problem, "grid", episodes=episodes, steps=200, seed=seed)
        sampled = pycal.Environment(grid.transitions, grid.initial, demonstrations=logs)
        seen = problem.replace(environments={"grid": sampled}, estimator="discounted-visits")
        return cost_of(SaddleProblem(Task.of(seen)).solve().policy)

    costs = pd.DataFrame({count: [learn(count, seed) for seed in range(runs)] for count in counts})
    table, expert = costs.agg(["mean", "std", "min", "max"]).T, cost_of(grid.policy)
    print(table.rename_axis("episodes").round(3), f"The expert's cost is {expert:.3f}.", sep="\n")

    figure, ax = plt.subplots(layout="constrained", figsize=(6, 3.6))
    ax.fill_between(counts, table["min"], table["max"], alpha=0.15, label=f"range of {runs} runs")
    ax.errorbar(counts, table["mean"], table["std"], fmt="o-", capsize=3, label="mean ± deviation")
    ax.axhline(expert, color="black", linestyle="--", label="expert")
    ax.set(xscale="log", xlabel="demonstrated episodes", ylabel="true discounted cost")
    ax.legend()
    Path(out).mkdir(parents=True, exist_ok=True)
    figure.savefig(Path(out, "demonstrations.png"), dpi=110)
    return table, expert


if __name__ == "__main__":
    main(*sys.argv[1:])
