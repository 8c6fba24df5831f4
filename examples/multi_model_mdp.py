"""A multi-model MDP: one harvest policy for five plausible models of a fish stock.

The costs are known, so there are no experts. At ε = 0 all models share the cross policy.
"""

import pycal


def main(seasons=3):
    problem = pycal.instances.fishery(levels=5, environments=5, horizon=seasons, discount=1)
    results = {}
    for objective in ("cost", "worst-regret"):
        result = results[objective] = pycal.solve(problem.replace(objective=objective), epsilon=0)
        print(f"{objective}: {result.objective:.4f}, and at least {result.lower_bound:.4f}")
        for name, cost in result.costs.items():
            least = problem.mdps[name].least_cost
            print(f"  {name} costs {cost:.3f}; alone it could cost {least:.3f}")
    print("\nThe policy of least cost, by season and stock:")
    print(results["cost"].cross_policy.round(2))
    return problem, results


if __name__ == "__main__":
    main()
