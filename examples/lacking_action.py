"""An action that one environment lacks: one store's supplier takes no order above three units.

All environments of a problem have the same available actions. So give the lacking action any
dynamics, and fix its occupation at 0. In each state that this environment visits, the cross policy
then takes that action with a probability of at most ε.
"""

import pycal

LACKING = ["order4", "order5"]


def main():
    stores = {"town": (2, 1, 5), "suburb": (1.5, 0, 4), "island": (1, 1, 4)}  # demand, s and S
    model = pycal.build_model(pycal.instances.inventory(capacity=5, stores=stores))
    for action in LACKING:
        model.environment["island"].occupation[:, action].fix(0)
    result = pycal.solve(model, epsilon=0.3)
    print(result, "\n\nWith an empty shelf:")
    for name, policy in result.policies.items():
        print(f"{name:>8}", policy.loc["stock0"].round(2).tolist())
    return result


if __name__ == "__main__":
    main()
