"""The exact model of groups, in which binary variables choose each plant's cross policy.

Each plant stays within ε of a centre of its own, which equals the cross policy of its group. Unlike
`pycal.group_environments`, this proves which grouping is best, but only for tiny problems.
"""

import pyomo.environ as pyo

import pycal
from pycal.blocks import add_centrality, add_policy


def around_own_centre(block, environment, cross_policy, epsilon):
    add_policy(block, environment.mdp, "centre")
    add_centrality(block, environment, block.centre, epsilon)


def build(problem, groups):
    model = pycal.build_model(problem, centrality=around_own_centre)
    model.group = pyo.Block(range(groups))
    for group in model.group.values():
        add_policy(group, problem.first)
    model.member = pyo.Var(model.environments, range(groups), within=pyo.Binary)
    model.member[problem.first.name, 0].fix(1)  # The groups' numbers are arbitrary.
    model.rules = pyo.ConstraintList()
    for name, plant in model.environment.items():
        model.rules.add(sum(model.member[name, :]) == 1)
        for number, group in model.group.items():
            for pair in model.pairs:  # Both policies sum to 1, so one inequality makes them equal.
                difference = plant.centrality.centre[pair] - group.cross_policy[pair]
                model.rules.add(difference <= 1 - model.member[name, number])
    return model


def main(groups=2):
    problem = pycal.instances.replacement(levels=3, environments=3, seed=11).replace(epsilon=0.1)
    model = build(problem, groups)
    result = pycal.solve(model, "global")
    member = result.value(model.member)
    members = [[name for name in problem.mdps if member[name, k] > 0.5] for k in range(groups)]
    print(f"The groups {members} score {result.objective:.3f}, which is {result.status}.")
    return problem, members, result


if __name__ == "__main__":
    main()
