"""`global` beside SCIP on the paper's model: python gaps.py [SECONDS] [PICTURE]."""

import sys

import common
import matplotlib.pyplot as plt
import pandas as pd

import pycal
from pycal.solvers import Budget, Scip, compile_model


def main(seconds=60, picture=None):
    common.load_solvers()
    common.heading(
        "Problem", "ε", "Objective", "Bound", "Gap", "Time", "SCIP's bound", "SCIP's time"
    )
    for case in common.reference().dropna(subset="scip_bound").itertuples():
        problem = common.problem(case.problem, case.epsilon)
        ours = pycal.solve(problem, "global", time_limit=float(seconds))
        program = compile_model(pycal.build_model(problem))
        scip, took = common.timed(Scip().solve, program, Budget(gap=2e-4).at_most(float(seconds)))
        gap = "proved" if ours.status == "optimal" else f"{ours.gap:.1%}"
        common.row(
            *(case.problem, case.epsilon, ours.objective, ours.lower_bound, gap),
            *(f"{ours.seconds:.1f} s", scip.bound, f"{took:.1f} s"),
        )
        if picture and (case.problem, case.epsilon) == ("windy-70", 0.2):
            draw(
                {
                    "paper's method": pycal.solve(problem, "mccormick"),
                    "pycal, default": pycal.solve(problem),
                    f"pycal, global ({seconds} s)": ours,
                },
                picture,
            )


def draw(results, path):
    columns = {
        "objective: what the policies score": "objective",
        "proved lower bound": "lower_bound",
    }
    table = pd.DataFrame(
        {k: {n: getattr(r, v) for n, r in results.items()} for k, v in columns.items()}
    )
    figure, ax = plt.subplots(layout="constrained", figsize=(7, 2.8))
    table.plot.barh(ax=ax, width=0.75, color=["C0", "C1"])
    for bars in ax.containers:
        ax.bar_label(bars, fmt="%.3g", padding=3)
    ax.invert_yaxis()
    ax.margins(x=0.08)
    ax.set(
        xlabel="total mismatch (lower is better)",
        title="The paper's four windy gridworlds, ε = 0.2",
    )
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
