"""Tables 1 to 4, Figures 2 and 3 and Proposition 10 of Aravind, Chatterjee and Cherukuri (2023).

    python examples/reproduce_paper.py [FOLDER]

Each is computed by the paper's route and by pycal's default. It takes a few minutes, prints the
tables, and writes them and the figures to FOLDER.
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pycal

WINDY = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "models/windy_gridworld.py"))
)
ROUTES = {"paper": "mccormick", "default": "auto"}
SCARCE_WAYS = [(route, "discounted-visits") for route in ROUTES] + [("default", "shared-cost")]


def sarsa(world, rng, episodes=20_000, rate=0.1, exploration=0.1):
    """The greedy policy after ε-greedy SARSA, with a reward of −1 a step, from random cells."""
    after, goal, values = world.transitions.indices.reshape(70, 4), 37, np.zeros((70, 4))

    def choose(cell):
        return rng.integers(4) if rng.random() < exploration else values[cell].argmax()

    for cell in rng.integers(70, size=episodes):
        move = choose(cell)
        while cell != goal:
            next_cell = after[cell, move]
            next_move = choose(next_cell)
            values[cell, move] += rate * (values[next_cell, next_move] - 1 - values[cell, move])
            cell, move = next_cell, next_move
    return np.eye(4)[values.argmax(axis=1)]


def demonstrated(worlds, name, policy, episodes):
    """Return a world with sampled episodes, which reach the goal long before they are cut off."""
    logs = pycal.simulate(policy, worlds, name, episodes=episodes, steps=100, seed=int(name[-1]))
    mdp = worlds.mdps[name]
    return pycal.Environment(mdp.transitions, mdp.initial, demonstrations=logs)


def by_route(table_of, epsilons):
    """Tables side by side for the two routes, and one below another for the values of ε."""
    columns = {route: pd.concat({e: table_of(route, e) for e in epsilons}) for route in ROUTES}
    return pd.concat(columns, axis=1)


def solver_table(problem, results, epsilons, time_limit):
    rows = {}
    for epsilon in epsilons:
        relaxed = results["paper", epsilon]
        row = {"LP value": relaxed.lower_bound, "LP seconds": relaxed.seconds}
        row["projected"] = relaxed.objective
        for name, method in (("SCIP", "global:formulation=paper"), ("global", "global")):
            exact = pycal.solve(problem, method, epsilon=epsilon, time_limit=time_limit)
            row |= {f"{name} bound": exact.lower_bound, f"{name} objective": exact.objective}
            row[f"{name} seconds"] = exact.seconds
        rows[epsilon] = row
    return pd.DataFrame(rows).T


def draw(problem, results, epsilons, folder):
    figure, ax = plt.subplots(layout="constrained", figsize=(6.4, 3.8))
    for colour, route in zip(("C1", "C0"), ROUTES, strict=True):
        for field, style in (("objective", "o-"), ("lower_bound", ".--")):
            values = [getattr(results[route, epsilon], field) for epsilon in epsilons]
            label = f"{route}: {field.replace('_', ' ')}"
            ax.semilogy(epsilons, values, style, color=colour, label=label)
    ax.set(xlabel="ε", ylabel="total mismatch")
    ax.legend()
    figure.savefig(folder / "figure2.png", dpi=110)

    mismatch = by_route(lambda r, e: pycal.evaluate(results[r, e], problem).mismatch, epsilons)
    figure, axes = plt.subplots(
        2, 4, layout="constrained", figsize=(11, 5), sharex=True, sharey=True
    )
    for (route, world), ax in zip(mismatch.columns, axes.flat, strict=True):
        mismatch[route, world].unstack(sort=False).plot(ax=ax, marker=".", legend=False)
        ax.set(title=f"{route}, in {world}", xlabel="ε", ylabel="mismatch")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(folder / "figure3.png", dpi=90)


def main(
    out="out/paper",
    epsilons=(1, 0.8, 0.6, 0.4, 0.2, 0),
    scarce_epsilons=(1, 0.9, 0.8, 0.7, 0.6, 0.5),
    scarce_counts=(10, 15, 10_000),
    episodes=10_000,
    time_limit=15,
):
    worlds, unseen, rng = WINDY.build(), WINDY.build(WINDY.UNSEEN), np.random.default_rng(0)
    experts = {name: sarsa(world, rng) for name, world in worlds.mdps.items()}
    logged = {name: demonstrated(worlds, name, each, episodes) for name, each in experts.items()}
    problem = worlds.replace(environments=logged, estimator="discounted-visits")
    results = {(r, e): pycal.solve(problem, ROUTES[r], epsilon=e) for r in ROUTES for e in epsilons}

    def steps(result, where):
        return pycal.evaluate(result, where, goal=WINDY.GOAL).steps

    def third_policy(changed, route, epsilon):
        return pycal.solve(changed, ROUTES[route], epsilon=epsilon).policies["world3"]

    def with_third(policy, count, estimator=problem.estimator):
        third = demonstrated(worlds, "world3", policy, count)
        return problem.replace(environments=logged | {"world3": third}, estimator=estimator)

    def scarce(route, estimator):
        few = {count: with_third(experts["world3"], count, estimator) for count in scarce_counts}
        rows = {
            epsilon: steps(
                {n: third_policy(each, route, epsilon) for n, each in few.items()}, worlds
            )
            for epsilon in scarce_epsilons
        }
        return pd.DataFrame({epsilon: table["world3"] for epsilon, table in rows.items()}).T

    def corrupted(route, epsilon):
        """World 3's expert is logged with its moves mixed up; score against the true expert."""
        third = with_third(np.roll(experts["world3"], 1, axis=1), episodes)
        scores = pycal.evaluate(third_policy(third, route, epsilon), problem, goal=WINDY.GOAL)
        return pd.DataFrame(
            {"mismatch": scores.mismatch["world3"], "steps": scores.steps["world3"]}
        )

    tables = {
        "table1": by_route(lambda r, e: steps(results[r, e], worlds), epsilons),
        "table2": solver_table(problem, results, [e for e in epsilons if e], time_limit),
        "table3": by_route(lambda r, e: steps(results[r, e], unseen), epsilons),
        "table4": pd.concat({way: scarce(*way) for way in SCARCE_WAYS}, axis=1),
        "proposition10": by_route(corrupted, epsilons).droplevel(1),
    }
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv")
        print(name, table.round(3 if name == "table2" else 1).to_string(), "", sep="\n")
    draw(problem, results, epsilons, folder)
    return tables


if __name__ == "__main__":
    main(*sys.argv[1:])
