"""This checkout beside an earlier commit: python revision.py COMMIT [auto|global] [REPEATS].

The two take turns on each row, each solve in a process of its own. The time is the least of the
repeats. `auto` runs the rows of quality.py, and `global` those of gaps.py for 60 s.
"""

import sys

import common

import pycal


def solve(name, epsilon, method):
    common.load_solvers()
    limit = 60 if method == "global" else None
    result = pycal.solve(common.problem(name, epsilon), method, time_limit=limit)
    return result.seconds, result.objective, result.lower_bound, result.gap


def main(commit, method="auto", repeats=3):
    cases = common.reference().iloc[:15]
    common.heading(
        *("Problem", "ε", "Objective then", "now", "Bound then", "now", "Gap then", "now"),
        *("Time then", "now", "Ratio"),
    )
    with common.checkout(commit) as earlier:
        for case in (cases if method == "auto" else cases.dropna(subset="scip_bound")).itertuples():
            call = "revision", "solve", case.problem, case.epsilon, method
            runs = [
                [common.run_in(root, *call)[0] for root in (earlier, common.ROOT)]
                for _ in range(int(repeats))
            ]
            seconds, objectives, bounds, gaps = zip(*map(min, zip(*runs, strict=True)), strict=True)
            common.row(
                *(case.problem, case.epsilon, *(f"{each:.7g}" for each in (*objectives, *bounds))),
                *(f"{gap:.1%}" for gap in gaps),
                *(f"{each:.2f} s" for each in seconds),
                f"{seconds[1] / seconds[0]:.2f}",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
