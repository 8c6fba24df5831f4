"""A first solve: two machines that wear at different rates, stated as arrays."""

import numpy as np

import pycal


def machine(wear, policy):
    """States are good and worn. Running may wear the machine; a repair makes it good."""
    transitions = np.array([[[1 - wear, wear], [1, 0]], [[0, 1], [1, 0]]])  # [state, action, next]
    return pycal.Environment(transitions, initial=[1, 0], policy=policy)


def build():
    return pycal.Problem(
        {
            "north": machine(0.1, policy=[[1, 0], [0, 1]]),
            "south": machine(0.4, policy=[[1, 0], [0.7, 0.3]]),
        },
        discount=0.9,
        epsilon=0.2,
        states=["good", "worn"],
        actions=["run", "repair"],
    )


def main():
    result = pycal.solve(build())
    print(result, result.policies["north"].round(3), result.cross_policy.round(3), sep="\n\n")
    return result


if __name__ == "__main__":
    main()
