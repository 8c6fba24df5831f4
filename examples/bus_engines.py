"""Learn when to replace bus engines, from the records of eight fleets.

    python examples/bus_engines.py FOLDER

FOLDER is a problem folder made from the Madison Metro records collected for John Rust, "Optimal
Replacement of GMC Bus Engines", Econometrica 55(5), 1987. States are mileage bands, and the actions
are keep and replace. The records are not part of pycal.
"""

import sys

import pycal


def main(folder, epsilons=(1, 0.05, 0.01)):
    problem = pycal.read_problem(folder)
    logs = {name: each.demonstrations.table() for name, each in problem.environments.items()}
    replaced = sum((months["action"] == "replace").sum() for months in logs.values())
    print(f"The superintendent replaced {replaced} engines over the logged months.")
    expected = {}
    for epsilon, result in pycal.sweep(problem, epsilons, progress=True).results.items():
        expected[epsilon] = sum(
            result.policies[name].loc[months["state"], "replace"].sum()
            for name, months in logs.items()
        )
        print(f"At epsilon {epsilon:g} the policies would replace {expected[epsilon]:.0f}.")
    return expected


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
