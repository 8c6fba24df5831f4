"""A study of runs that take several seconds, with two jobs beside one."""

import tempfile

import common

import pycal


def study(jobs):
    with tempfile.TemporaryDirectory() as folder:
        problems = {"windy-paper": common.problem("windy-paper", None)}
        pycal.compare(problems, [0.1, 0.2], ["auto"], out=folder, repeats=4, jobs=jobs)


if __name__ == "__main__":
    (_, one), (_, two) = (common.timed(study, jobs) for jobs in (1, 2))
    common.heading("Runs", "One job", "Two jobs", "Share")
    common.row(8, f"{one:.1f} s", f"{two:.1f} s", f"{two / one:.0%}")
