"""The three cost objectives on tiny problems, against a search of all policies or a grid of them.

The search works from the arrays that the problem was made of, and uses nothing of pycal.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

import pycal
from tests.oracle import best_bound

OBJECTIVES = ["cost", "worst-cost", "worst-regret"]


@dataclass
class Models:
    """Three environments at random. Policies are arrays `[..., period, state, action]`.

    Without a horizon there is one period, which repeats. With `lacking`, the last state lacks
    the first action.
    """

    seed: int
    horizon: int | None = None
    discount: float = 0.9
    states: int = 2
    actions: int = 2
    lacking: bool = False
    ending: bool = False
    weights: tuple = (1, 1, 1)
    shift: float = 0
    unit: float = 1

    def __post_init__(self):
        rng, shape = np.random.default_rng(self.seed), (3, self.states, self.actions)
        self.available = np.ones(shape[1:], bool)
        self.available[-1, 0] = not self.lacking
        self.ends = self.ending * self.available * rng.choice([0.1, 0.3, 1], shape)
        self.moves = rng.dirichlet([0.4] * self.states, shape)
        self.moves *= (self.available - self.ends)[..., None]
        self.initial = rng.dirichlet([1] * self.states, 3)
        self.costs = self.unit * (rng.normal(size=(3, self.horizon or 1, *shape[1:])) + self.shift)

    def problem(self, objective, epsilon):
        costs = self.costs if self.horizon else self.costs[:, 0]
        environments = {
            i: pycal.Environment(self.moves[i], self.initial[i], terminated=self.ends[i], cost=cost)
            for i, cost in enumerate(costs)
        }
        settings = {"horizon": self.horizon, "weights": dict(enumerate(self.weights))}
        return pycal.Problem(environments, self.discount, epsilon, objective=objective, **settings)

    def cost(self, i, policies):
        steps = (policies * self.costs[i]).sum(axis=-1)[..., None]
        chains = self.discount * np.einsum("...sa,sat->...st", policies, self.moves[i])
        if self.horizon is None:
            values = np.linalg.solve(np.eye(self.states) - chains, steps)[..., 0, :, :]
        else:
            values = np.zeros((self.states, 1))
            for period in reversed(range(self.horizon)):
                values = steps[..., period, :, :] + chains[..., period, :, :] @ values
        return values[..., 0] @ self.initial[i]

    def policies(self, rows):
        """All policies whose rows are among these, and take only available actions."""
        options = [rows[~(rows * ~allowed).any(axis=1)] for allowed in self.available]
        tables = np.array(list(product(*options * (self.horizon or 1))))
        return tables.reshape(len(tables), -1, self.states, self.actions)

    def objective(self, name, costs):
        """The objective for expected costs `[..., environment]`."""
        if name == "cost":
            return costs @ np.array(self.weights)
        pure = self.policies(np.eye(self.actions))
        least = [self.cost(i, pure).min() for i in range(3)] if name == "worst-regret" else 0
        return (costs - np.array(least)).max(axis=-1)

    def best_deterministic(self, name):
        pure = self.policies(np.eye(self.actions))
        return self.objective(name, np.transpose([self.cost(i, pure) for i in range(3)])).min()

    def best_on_a_grid(self, name, epsilon):
        """The best of a grid of cross policies, for two actions. It is never below the optimum.

        Near a given cross policy, an environment's best policy is at a corner of its box.
        """
        first = np.linspace(0, 1, 7 if self.horizon else 61)
        centres = self.policies(np.column_stack([first, 1 - first]))[:, None]
        signs = 2 * self.policies(np.eye(2)) - 1
        corners = (centres + epsilon * signs).clip(0, 1)
        costs = [self.cost(i, corners).min(axis=1) for i in range(3)]
        return self.objective(name, np.transpose(costs)).min()

    def check(self, name, result, epsilon):
        """Check that a result's policies are feasible, and score what the result says."""
        shape = -1, self.states, self.actions
        policies = np.array(
            [np.reshape(each.to_numpy(), shape) for each in result.policies.values()]
        )
        cross = result.cross_policy.to_numpy().reshape(shape)
        assert policies.min() >= 0
        assert not (policies * ~self.available).any()
        assert policies.sum(axis=-1) == pytest.approx(1, abs=1e-9)
        assert np.abs(policies - cross).max() <= epsilon + 1e-9
        costs = np.array([self.cost(i, policy) for i, policy in enumerate(policies)])
        shared = np.array([self.cost(i, cross) for i in range(3)])
        stated = [*result.costs.values(), result.objective, result.cross_objective]
        true = [*costs, self.objective(name, costs), self.objective(name, shared)]
        assert stated == pytest.approx(true, rel=1e-9, abs=1e-9 * self.unit)


CASES = {
    "plain": Models(1),
    "weights and rewards": Models(2, weights=(5, 0.2, 1), shift=-3),
    "endings, undiscounted": Models(3, discount=1, ending=True),
    "a lacking action, tiny costs": Models(4, lacking=True, discount=0.99, unit=1e-12),
    "horizon, undiscounted": Models(5, horizon=2, discount=1, weights=(1, 3, 0.5)),
    "horizon, endings, huge costs": Models(6, horizon=2, ending=True, lacking=True, unit=1e10),
}


@pytest.mark.parametrize("epsilon", [0, 0.15])
@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("models", CASES.values(), ids=list(CASES))
def test_the_proved_optimum_is_as_good_as_a_grid(models, name, epsilon):
    result = pycal.solve(models.problem(name, epsilon), "global")
    best = models.best_on_a_grid(name, epsilon)
    models.check(name, result, epsilon)
    assert result.status == "optimal"
    assert result.objective <= best + 1.1e-4 * abs(best) + 1e-6 * models.unit
    assert best_bound(result) <= best + 1e-8 * models.unit


@pytest.mark.parametrize("method", ["mccormick:bounds=tight", "relaxation", "first-order", "local"])
@pytest.mark.parametrize(
    ("name", "case", "epsilon"),
    [
        ("cost", "horizon, undiscounted", 0.15),
        ("worst-cost", "weights and rewards", 0),
        ("worst-regret", "horizon, endings, huge costs", 0),
    ],
)
def test_the_other_methods_score_and_bound_truly(name, case, epsilon, method):
    models = CASES[case]
    result = pycal.solve(models.problem(name, epsilon), method)
    models.check(name, result, epsilon)
    assert bool(result.bounds) == (method != "local")
    assert best_bound(result) <= models.best_on_a_grid(name, epsilon) + 1e-8 * models.unit


@pytest.mark.parametrize("seed", range(4))
def test_with_a_horizon_the_least_weighted_cost_is_that_of_a_deterministic_policy(seed):
    """The cost is then linear in each state's probabilities, so enumeration is exact."""
    varied = {"discount": [1, 0.8][seed % 2], "ending": seed > 1, "unit": 1000.0 ** (seed - 2)}
    models = Models(seed, 3, states=3, actions=3, lacking=True, weights=(2, 1, 0.5), **varied)
    result = pycal.solve(models.problem("cost", 0), "global")
    best = models.best_deterministic("cost")
    models.check("cost", result, 0)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best, rel=1.1e-4, abs=0)
    assert best_bound(result) <= best + 1e-8 * models.unit


@pytest.mark.parametrize("name", ["worst-cost", "worst-regret"])
def test_a_randomised_policy_beats_every_deterministic_one_in_the_worst_case(name):
    models = CASES["horizon, undiscounted"]
    result = pycal.solve(models.problem(name, 0))
    models.check(name, result, 0)
    assert result.objective < models.best_deterministic(name) - 0.01
