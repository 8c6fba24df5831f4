"""The manual's study of the small and medium suites: python study.py FOLDER [SECONDS] [PICTURE]."""

import sys
from pathlib import Path

import common
import matplotlib.pyplot as plt

import pycal

ARMS = {
    "paper's route": "mccormick",
    "local": "local",
    "SCIP, cold": ("direct", "scip"),
    "SCIP, warm": ("global:formulation=paper", "scip"),
    "auto": "auto",
    "global": "global",
}


def main(folder, seconds=20, picture=None):
    figure, axes = plt.subplots(2, 2, layout="constrained", figsize=(10, 7))
    for name, (left, right) in zip(("small", "medium"), axes, strict=True):
        settings = {"out": Path(folder, name), "time_limit": float(seconds), "progress": True}
        study = pycal.compare(f"suite:{name}", [0.2], arms=ARMS, **settings)
        common.heading(name, "Solved", "Proved", "Time", "Gap", "Primal integral", "Primal-dual")
        for arm in study.summary.itertuples():
            integrals = f"{arm.primal_integral:.2f}", f"{arm.primal_dual_integral:.2f}"
            figures = arm.solved, arm.proved, f"{arm.seconds:.1f} s", f"{arm.gap:.1%}", *integrals
            common.row(arm.Index, *figures)
        pycal.plots.profiles(study.measures, "good_seconds", ax=left).set_title(name)
        pycal.plots.bounds(study.measures, ax=right).set_title(name)
    lines = {}  # One legend below the panels covers no curve.
    for legend in (ax.get_legend() for ax in axes.flat):
        names = (text.get_text() for text in legend.get_texts())
        lines |= dict(zip(names, legend.get_lines(), strict=True))
        legend.remove()
    figure.legend([lines[arm] for arm in ARMS], ARMS, loc="outside lower center", ncols=len(ARMS))
    if picture:
        figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
