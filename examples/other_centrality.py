"""Two other centrality constraints: a limit on total variation, and an ε for each state."""

from pathlib import Path

import pyomo.environ as pyo

import pycal
from pycal.blocks import add_centrality, add_deviation
from pycal.files import read_source

MODELS = Path(__file__).parents[1] / "models"


def total_variation(block, environment, cross_policy, epsilon):
    """Σ_a max(π(s,a) − π_c(s,a), 0) ≤ ε in each state, multiplied by the state's visits."""
    add_deviation(block, environment, cross_policy)
    block.surplus = pyo.Var(environment.pairs, within=pyo.NonNegativeReals)

    @block.Constraint(environment.pairs)
    def above(block, state, action):
        return block.surplus[state, action] >= block.deviation[state, action]

    @block.Constraint(environment.states)
    def close(block, state):
        return sum(block.surplus[state, :]) <= epsilon * environment.visits[state]


def strict_when_empty(block, environment, cross_policy, epsilon):
    """Require all stores to act alike when the shelf is empty, and within ε otherwise."""
    radius = {state: 0 if state == "stock0" else epsilon for state in environment.states}
    add_centrality(block, environment, cross_policy, radius)


def main():
    problem, results = read_source(MODELS / "inventory.py"), {}
    for centrality in (add_centrality, total_variation, strict_when_empty):
        result = pycal.solve(pycal.build_model(problem, centrality=centrality), epsilon=0.3)
        print(f"{centrality.__name__}: {result.objective:.3f}, at least {result.lower_bound:.3f}")
        results[centrality.__name__] = result
    return results


if __name__ == "__main__":
    main()
