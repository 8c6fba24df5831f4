"""Learn to run a queueing network of 10**8 states from its simulator and demonstrations."""

import runpy
from pathlib import Path

from pycal import simulation

MODELS = Path(__file__).parents[1] / "models"


def main(iterations=None):
    network = runpy.run_path(str(MODELS / "queueing_network.py"))
    task, policies = network["build"](), network["BASE_POLICIES"]
    mixture = simulation.Mixture(task, list(policies.values()))
    learned = simulation.learn(
        task, mixture, schedule=simulation.Adaptive(iterations), progress=True
    )
    for name, weight in zip(policies, learned.policy.weights, strict=True):
        print(f"{weight:6.3f}  {name}")
    before, after = (simulation.regret(task, p) for p in (mixture.uniform, learned.policy))
    print(f"\nWorst-case regret of the starting mixture: {before.worst:.3f} ± {before.error:.3f}")
    print(f"Worst-case regret of the learned mixture:  {after.worst:.3f} ± {after.error:.3f}")
    return before, after


if __name__ == "__main__":
    main()
