"""This checkout beside an earlier commit: python revision.py COMMIT [auto|global] [REPEATS] [WORD].

The two take turns on each row of quality.py that has the WORD in its name, each solve in a process
of its own. The time is the least of the repeats, and `global` gets 60 s.
"""

import sys

import common

import pycal


def solve(folder, epsilon, method):
    common.load_solvers()
    limit = 60 if method == "global" else None
    result = pycal.solve(pycal.read_problem(folder, epsilon), method, time_limit=limit)
    return result.seconds, result.objective, result.lower_bound, result.gap


def main(commit, method="auto", repeats=3, word=""):
    common.heading(
        *("Problem", "ε", "Objective then", "now", "Bound then", "now", "Gap then", "now"),
        *("Time then", "now", "Ratio"),
    )
    with common.checkout(commit) as earlier:
        for name, epsilon in (case for case in common.SMALL_CASES if word in case[0]):
            with common.stored(name) as folder:
                call = "revision", "solve", folder, epsilon, method
                roots = earlier, common.ROOT
                runs = [[common.run_in(r, *call)[0] for r in roots] for _ in range(int(repeats))]
            seconds, objectives, bounds, gaps = zip(*map(min, zip(*runs, strict=True)), strict=True)
            common.row(
                *(name, epsilon, *(f"{each:.7g}" for each in (*objectives, *bounds))),
                *(f"{gap:.1%}" for gap in gaps),
                *(f"{each:.2f} s" for each in seconds),
                f"{seconds[1] / seconds[0]:.2f}",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
