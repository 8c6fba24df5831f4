"""The search for one policy in all environments, against enumeration and a grid."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import pycal
from pycal.algorithms.multi_model.descent import CoordinateDescent
from pycal.algorithms.multi_model.planning import cheapest
from pycal.algorithms.multi_model.regions import Models
from pycal.algorithms.multi_model.tree import Search
from pycal.mdp.stacked import StackedMdp
from pycal.solvers import Budget


def models(seed, states, actions, horizon):
    """Unrelated environments, with endings, unavailable actions and costs of any scale."""
    rng = np.random.default_rng(seed)
    available = rng.random((states, actions)) > 0.15
    available[:, 0] = True
    scale, environments = 10.0 ** rng.integers(-6, 7), {}
    for name in range(rng.integers(2, 6)):
        ends = rng.choice([0, 0, 0, 0.4], (states, actions)) * available
        moves = rng.dirichlet(np.full(states, 0.4), (states, actions))
        environments[name] = pycal.Environment(
            moves * ((1 - ends) * available)[..., None],
            rng.dirichlet(np.full(states, 0.3)),
            terminated=ends,
            cost=scale * rng.normal(size=(states, actions)),
        )
    discount = rng.choice([0.5, 0.9, 1 if horizon else 0.99])
    weights = {name: rng.uniform(0.2, 2) for name in environments}
    return pycal.Problem(environments, discount, 0, horizon=horizon, weights=weights)


def visits_under(problem, policies):
    """The visits `[policy, environment, state]`, from the problem's arguments and dense algebra."""
    found, periods = [], problem.periods
    for each in problem.environments.values():
        states = len(each.initial)
        moves = problem.discount * each.transitions.toarray().reshape(states, -1, states)
        if periods is None:
            system = np.eye(states) - np.einsum("psa,sat->pts", policies, moves)
            found.append(np.linalg.solve(system, each.initial[None, :, None])[..., 0])
            continue
        mass = [np.tile(each.initial, (len(policies), 1))]
        for rows in np.split(policies, periods, axis=1)[:-1]:
            mass.append(np.einsum("ps,psa,sat->pt", mass[-1], rows, moves))
        found.append(np.hstack(mass))
    return np.stack(found, axis=1)


def costs_of(problem, policies):
    costs = [np.tile(e.cost, (problem.periods or 1, 1)) for e in problem.environments.values()]
    weights, visits = list(problem.weights.values()), visits_under(problem, policies)
    return np.einsum("i,pis,psa,isa->p", weights, visits, policies, costs, optimize=True)


def grid(problem, steps=1):
    """Every policy whose probabilities are multiples of 1 / steps."""
    rows = np.array(list(product(range(steps + 1), repeat=len(problem.actions)))) / steps
    rows = rows[np.isclose(rows.sum(axis=1), 1)]
    choices = [rows[~(rows * ~allowed).any(axis=1)] for allowed in problem.available]
    return np.array(list(product(*choices)))


def stacked(problem):
    return StackedMdp(list(problem.mdps.values()))


@pytest.mark.parametrize("seed", range(24))
def test_the_search_proves_no_more_than_the_best_policy_allows_and_finds_it(seed):
    shapes = [(3, 2, 4), (2, 3, 4), (3, 2, None), (2, 3, None)]
    problem = models(seed, *shapes[seed % 4])
    policies = grid(problem, 1 if problem.periods else 10)
    costs, stack = costs_of(problem, policies), stacked(problem)
    # The search starts from the worst policy, so a wrong pruning would lose the best one.
    best, bounds, size = [costs.max()], [], np.abs(costs).max()

    def visit(policy):
        best.append(min(best[-1], *costs_of(problem, policy[None])))

    search = Search(stack, stack.weights, policies[costs.argmax()])
    search.run(Budget(on_bound=bounds.append), lambda: best[-1] - 1e-4 * size, visit, 2000, 10**8)
    assert max(bounds) <= min(costs.min(), best[-1]) + 1e-12 * size
    assert best[-1] <= bounds[-1] + 1.001e-4 * size


@pytest.mark.parametrize("horizon", [None, 3])
def test_the_ranges_of_the_visits_are_those_of_the_deterministic_policies(horizon):
    for seed in range(5):
        problem = models(seed, 3, 2, horizon)
        visits, stack = visits_under(problem, grid(problem)), stacked(problem)
        fewest, most = Models.of(stack, np.ones(stack.shape[0])).visit_ranges(stack.available)
        assert (fewest <= visits.min(axis=0) + 1e-10).all()
        assert (most >= visits.max(axis=0) - 1e-10).all()
        assert (most - fewest).sum() <= 1.1 * np.ptp(visits, axis=0).sum() + 1e-9


@pytest.mark.parametrize("horizon", [None, 3])
def test_no_change_in_one_state_improves_what_descent_finds(horizon):
    for seed in range(5):
        problem = models(seed, 4, 3, horizon)
        stack = stacked(problem)
        cost, policy = CoordinateDescent(stack, stack.weights).improve(problem.first.uniform)
        neighbours = np.repeat(policy[None], problem.available.sum(), axis=0)
        for neighbour, (state, action) in zip(
            neighbours, np.argwhere(problem.available), strict=True
        ):
            neighbour[state] = np.eye(3)[action]
        assert cost == pytest.approx(costs_of(problem, neighbours).min(), rel=1e-9)


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_the_cheapest_distribution_is_that_of_an_lp(seed):
    rng = np.random.default_rng(seed)
    inside, values = rng.dirichlet(np.ones(4)), rng.normal(size=4)
    lower, upper = inside * rng.random(4), inside + rng.random(4) / 2
    lp = linprog(values, A_eq=np.ones((1, 4)), b_eq=[1], bounds=np.transpose([lower, upper]))
    assert cheapest(values, lower, upper) == pytest.approx(lp.x, abs=1e-9)


@pytest.mark.parametrize("penalty", [1e3, 1e15])
@pytest.mark.parametrize("horizon", [None, 3])
def test_actions_forbidden_by_a_penalty_change_nothing(penalty, horizon):
    rng = np.random.default_rng(0)
    moves, costs = rng.dirichlet(np.ones(3), (3, 3, 5)), rng.random((3, 3, 5))
    costs[..., 2:] = penalty
    results = []
    for actions in (2, 5):
        parts = zip(moves[:, :, :actions], costs[..., :actions], strict=True)
        environments = [pycal.Environment(p, np.ones(3) / 3, cost=c) for p, c in parts]
        problem = pycal.Problem(dict(enumerate(environments)), 0.9, 0, horizon=horizon)
        results.append(pycal.solve(problem, "global"))
    assert results[1].objective == pytest.approx(results[0].objective, rel=1e-4)
    assert results[1].lower_bound >= (1 - 1e-4) * results[1].objective
