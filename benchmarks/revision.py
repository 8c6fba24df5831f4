"""This checkout beside an earlier commit: python revision.py COMMIT [auto|global] [REPEATS].

The two take turns on each row, each solve in a process of its own. The time is the least of the
repeats. `auto` runs the rows of quality.py, and `global` those of gaps.py for 60 s.
"""

import json
import subprocess
import sys
import tempfile

import common

SOLVE = """
import json, sys
sys.path[:0] = sys.argv[1:3]
import common, pycal
common.load_solvers()
name, epsilon, method = sys.argv[3:]
limit = 60 if method == "global" else None
result = pycal.solve(common.problem(name, float(epsilon)), method, time_limit=limit)
print(json.dumps([result.seconds, result.objective, result.lower_bound, result.gap]))
"""


def solve(root, case, method):
    arguments = root, common.ROOT / "benchmarks", case.problem, str(case.epsilon), method
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", SOLVE, *arguments]))


def main(commit, method="auto", repeats=3):
    cases = common.reference().iloc[:15]
    common.heading(
        *("Problem", "ε", "Objective then", "now", "Bound then", "now", "Gap then", "now"),
        *("Time then", "now", "Ratio"),
    )
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", commit, "pycal"], cwd=common.ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=earlier, check=True)
        for case in (cases if method == "auto" else cases.dropna(subset="scip_bound")).itertuples():
            runs = [
                [solve(root, case, method) for root in (earlier, common.ROOT)]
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
