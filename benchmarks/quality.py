"""The default method beside the paper's route, on every small problem."""

import common

import pycal


def main():
    common.load_solvers()
    common.heading(
        *("Problem", "ε", "`mccormick` objective", "`mccormick` bound"),
        *(
            "`auto` objective",
            "`auto` bound",
            "`mccormick` cross objective",
            "`auto` cross objective",
            "`auto` time",
        ),
    )
    for name, epsilon in common.SMALL_CASES:
        problem = common.problem(name, epsilon)
        paper, auto = pycal.solve(problem, "mccormick"), pycal.solve(problem)
        common.row(
            *(name, epsilon, paper.objective, paper.lower_bound),
            *(auto.objective, auto.lower_bound, f"{paper.cross_objective:.1f}"),
            *(f"{auto.cross_objective:.1f}", f"{auto.seconds:.1f} s"),
        )


if __name__ == "__main__":
    main()
