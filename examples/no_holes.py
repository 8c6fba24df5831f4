"""Keep a shared policy from dropping an action in one state, to make up visits there.

    python examples/no_holes.py

Every expert repairs a machine more readily as it wears. Yet the one policy that best matches their
occupation measures has a hole: it repairs the most worn machines less often than any expert does. A
constraint closes the hole, by keeping each probability between the least and the most that any
expert gives it. The built-in `guard="within-experts"` does the same.
"""

import numpy as np
import pandas as pd
import pyomo.environ as pyo

import pycal

LEVELS = 8


def plant(wear, readiness):
    """A machine that wears by one level with the chance `wear`, and is like new after a repair."""
    levels = np.eye(LEVELS)
    run = (1 - wear) * levels + wear * levels[np.minimum(np.arange(LEVELS) + 1, LEVELS - 1)]
    transitions = np.stack([run, levels[[0] * LEVELS]], axis=1)
    repair = readiness * np.linspace(0.1, 1, LEVELS)
    return pycal.Environment(transitions, levels[0], policy=np.column_stack([1 - repair, repair]))


def main(epsilon=0):
    plants = {"slow": plant(0.15, 0.3), "steady": plant(0.3, 0.2), "quick": plant(0.6, 0.1)}
    problem = pycal.Problem(plants, 0.95, epsilon, actions=["run", "repair"])
    experts = pd.concat(mdp.table(mdp.expert_policy) for mdp in problem.mdps.values())
    least, most = experts.groupby(level=0).min(), experts.groupby(level=0).max()

    model = pycal.build_model(problem)
    plain = pycal.solve(model, "local")
    for (state, action), chance in model.cross_policy.items():
        chance.bounds = least.at[state, action], most.at[state, action]

    # A policy is the occupation over the visits, so its limits are linear in those two.
    model.at_least, model.at_most = pyo.ConstraintList(), pyo.ConstraintList()
    for block in model.environment.values():
        for (state, action), occupation in block.occupation.items():
            model.at_least.add(occupation >= least.at[state, action] * block.visits[state])
            model.at_most.add(occupation <= most.at[state, action] * block.visits[state])
    limited = pycal.solve(model, "local")

    tables = least, most, plain.cross_policy, limited.cross_policy
    chances = pd.concat([each["repair"] for each in tables], axis=1)
    chances.columns = ["least", "most", "plain", "limited"]
    print(f"The chance of a repair:\n{chances.round(3)}")
    print(f"The mismatch rises from {plain.objective:.2f} to {limited.objective:.2f}.")
    return problem, chances, limited


if __name__ == "__main__":
    main()
