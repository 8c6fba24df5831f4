"""The integer search alone, against enumeration, with no bound or MILP to help it."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pyomo.environ as pyo
import pytest

import pycal
from pycal.algorithms.propagation import Propagator
from pycal.blocks import add_deviation, add_policy
from pycal.engine.instance import Instance
from pycal.engine.job import Job
from pycal.engine.monitor import Monitor
from pycal.instances import random_sparse
from pycal.methods.heuristics import integer_search, nlp, screening
from pycal.solvers import Highs, compile_model
from tests.methods.test_integers import (
    best_threshold,
    binary,
    enumerated,
    threshold_model,
    value_at,
)
from tests.problems import machines, opposites


def started(model, seed=0):
    job = Job(Instance(model), watch=Monitor(seed=seed))
    return job, integer_search.IntegerSearch(job, nlp.offer_experts(job))


def reaches(model, optimum):
    """Search in slices until the optimum is reached, which must be within the default work."""
    job, search = started(model)
    while (job.best is None or job.best.objective > optimum + 1e-5) and search.work < 15:
        assert not search.exhausted
        search.run(0.01)
    assert job.best.objective == pytest.approx(optimum, abs=1e-5)
    return job


def small(epsilon=0.15):
    return random_sparse(6, 2, 2, seed=2, discount=0.9).replace(epsilon=epsilon)


def measure(mdp, rule):
    """Return the occupation measure of a deterministic policy, by a dense solve."""
    moves = mdp.transitions.toarray().reshape(*mdp.shape, -1)[np.arange(len(rule)), rule]
    visits = np.linalg.solve(np.eye(len(rule)) - mdp.discount * moves.T, mdp.initial)
    return visits[:, None] * np.eye(mdp.shape[1])[list(rule)]


def stump(problem):
    """The cross policy takes one action up to some state, and one action beyond it."""
    model, edges = binary(problem), range(len(problem.states) - 1)
    model.edge = pyo.Var(edges, within=pyo.Binary)
    model.leaf = pyo.Var(range(2), within=pyo.Binary)
    model.rules = pyo.ConstraintList()
    model.rules.add(sum(model.edge.values()) == 1)
    for (place, state), sign in product(enumerate(problem.states), (1, -1)):
        beyond = sum(model.edge[k] for k in range(place))
        chance = model.cross_policy[state, problem.actions[1]]
        model.rules.add(sign * (chance - model.leaf[0]) <= beyond)
        model.rules.add(sign * (chance - model.leaf[1]) <= 1 - beyond)
    return model


@pytest.mark.parametrize("seed", range(20))
def test_propagation_keeps_every_feasible_point_and_rounds_to_one(seed):
    rng, model = np.random.default_rng(seed), pyo.ConcreteModel()
    model.x = pyo.Var(range(4), within=pyo.Integers, bounds=(-1, 2))
    matrix = rng.choice([-3, -1, 1, 2], (3, 4))
    sides = matrix @ rng.integers(-1, 3, 4) + rng.integers(0, 2, 3)
    model.rows = pyo.Constraint(
        range(3),
        rule=lambda m, i: sum(int(a) * m.x[j] for j, a in enumerate(matrix[i])) <= sides[i],
    )
    model.objective = pyo.Objective(expr=sum(model.x.values()))
    propagator = Propagator(compile_model(model, model.x.values()))
    points = np.array(list(product(range(-1, 3), repeat=4)))
    feasible = points[(points @ matrix.T <= sides).all(axis=1)]
    box = propagator.narrowed(np.array([[-1.0] * 4, [2.0] * 4]))
    assert ((box[0] <= feasible) & (feasible <= box[1])).all()
    for point in points[::9]:
        found = propagator.rounded(box, 1.0 * point, [np.arange(4)])
        if (matrix @ point <= sides).all():
            assert (found == point).all()
        else:
            assert found is None or (
                (found[0] == found[1]).all() and (matrix @ found[0] <= sides).all()
            )


def test_each_cross_policy_of_a_tree_is_screened_once(monkeypatch):
    problem, screened, estimates = small(), [], screening.Screen.estimates

    def recorded(self, boxes):
        found = estimates(self, boxes)
        screened.extend(tuple(job.recover(job.program, e.point).centre[:, 1]) for e in found)
        return found

    monkeypatch.setattr(screening.Screen, "estimates", recorded)
    job, search = started(stump(problem))
    assert search.run()
    assert search.exhausted
    rules = {(a,) * k + (b,) * (6 - k) for k, a, b in product(range(1, 6), range(2), range(2))}
    assert sorted(screened) == sorted(rules)
    best = min(value_at(problem, np.eye(2)[list(rule)]) for rule in rules)
    assert job.best.objective == pytest.approx(best, abs=1e-6)


def test_slices_of_work_find_what_one_run_finds():
    model = binary(random_sparse(12, 3, 2, seed=2).replace(epsilon=0.1))
    (whole, at_once), (sliced, in_slices) = started(model, 3), started(model, 3)
    at_once.run(0.15)
    while in_slices.work < at_once.work:
        in_slices.run(1e-9)
    assert not at_once.exhausted
    assert in_slices.work == at_once.work
    assert np.array_equal(whole.best.policies, sliced.best.policies)


def test_a_threshold_that_is_an_unbounded_integer():
    model = binary(machines())
    model.level, model.rules = pyo.Var(within=pyo.Integers), pyo.ConstraintList()
    chances = [model.cross_policy[state, "replace"] for state in model.states]
    model.rules.add(model.level == 10 - sum(chances))
    for less, more in pairwise(chances):
        model.rules.add(less <= more)
    reaches(model, best_threshold(machines()))


def test_rules_that_propagation_cannot_round():
    """The states with the second action have numbers that add up to a given total."""
    problem, numbers = small(), np.array([13, 17, 29, 31, 43, 47])
    model = binary(problem)
    chances = [model.cross_policy[state, problem.actions[1]] for state in problem.states]
    model.total = pyo.Constraint(expr=sum(map(lambda n, x: int(n) * x, numbers, chances)) == 60)
    rules = [list(rule) for rule in product(range(2), repeat=6) if numbers @ rule == 60]
    reaches(model, min(value_at(problem, np.eye(2)[rule]) for rule in rules))


@pytest.mark.parametrize("objective", ["cost", "worst-cost"])
def test_known_costs_on_a_budget(objective):
    costs, mdps = np.random.default_rng(0).random((2, 6, 2)) + np.array([0.5, 0]), small().mdps
    environments = {
        name: pycal.Environment(mdp.transitions, mdp.initial, cost=cost)
        for (name, mdp), cost in zip(mdps.items(), costs, strict=True)
    }
    model = binary(pycal.Problem(environments, 0.9, 0, objective=objective, actions=["a", "b"]))
    model.budget = pyo.Constraint(
        model.environments, rule=lambda m, name: sum(m.environment[name].occupation[:, "b"]) <= 4
    )
    measures = np.array([[measure(m, r) for m in mdps.values()] for r in product((0, 1), repeat=6)])
    totals = (measures * costs).sum(axis=(2, 3))
    values = totals.sum(axis=1) if objective == "cost" else totals.max(axis=1)
    allowed = (measures[..., 1].sum(axis=2) <= 4).all(axis=1)
    assert not allowed[values.argmin()]
    reaches(model, values[allowed].min())


def test_a_guard_rules_out_some_candidates():
    """All experts run below level 4 and replace at 7. The McCormick MILP is exact here."""
    model = binary(machines().replace(guard="within-experts"))
    job, search = started(model)
    search.run(0.5)
    assert job.best.centre[:4, 0].tolist() == [1] * 4
    assert job.best.policies[:, 7, 1] == pytest.approx(1)
    assert job.best.objective == pytest.approx(pycal.solve(model, "mccormick").lower_bound, 2e-4)


def test_groups_whose_centrality_a_binary_switches_off():
    problem = random_sparse(3, 2, 4, seed=0, discount=0.9).replace(epsilon=0.1)
    model = pycal.build_model(problem, centrality=lambda *_: None)
    model.second = pyo.Var(model.environments, within=pyo.Binary)
    model.near, model.rules = pyo.Block(model.environments, range(2)), pyo.ConstraintList()
    for group in range(2):
        add_policy(model, problem.first, f"policy{group}")
    for (name, group), block in model.near.items():
        add_deviation(block, model.environment[name], model.component(f"policy{group}"))
        outside = 1 - model.second[name] if group else model.second[name]
        for (s, a), sign in product(model.pairs, (1, -1)):
            room = 0.1 * model.environment[name].visits[s] + 10 * outside
            model.rules.add(sign * block.deviation[s, a] <= room)
    job, search = started(model)
    search.run(0.3)
    # No grouping does better, even with any deterministic policy for each group.
    rules = [np.eye(2)[list(rule)] for rule in product(range(2), repeat=3)]
    table = np.array([[value_at(problem.only(n), rule) for rule in rules] for n in problem.mdps])
    best = min(table[:, pair].min(axis=1).sum() for pair in combinations(range(8), 2))
    assert job.best.objective <= best + 1e-5 < enumerated(problem)


def test_a_centrality_that_sets_no_limits_on_probabilities():
    def total_variation(block, environment, cross_policy, epsilon):
        add_deviation(block, environment, cross_policy)
        block.size, block.rules = pyo.Var(environment.pairs), pyo.ConstraintList()
        for pair, sign in product(environment.pairs, (1, -1)):
            block.rules.add(block.size[pair] >= sign * block.deviation[pair])
        for state in environment.states:
            block.rules.add(sum(block.size[state, :]) <= 2 * epsilon * environment.visits[state])

    problem = random_sparse(4, 2, 2, seed=2, discount=0.9).replace(epsilon=0.15)
    model = pycal.build_model(problem, centrality=total_variation)
    model.cross_policy.domain = pyo.Binary
    reaches(model, enumerated(problem))  # With two actions it equals the usual centrality.


def test_a_nonlinear_objective_with_a_switch():
    """The north loses 2 for each step of its ten in which it does not take its first action."""
    model = pycal.build_model(opposites(1))
    model.open = pyo.Var(within=pyo.Binary)
    used = model.environment["north"].occupation[0, 0]
    model.cap = pyo.Constraint(expr=used <= 4 + 6 * model.open)
    model.objective.expr += pyo.exp(2 * model.open)
    reaches(model, min(12 + 1, np.exp(2)))


def test_a_bound_on_a_measure_counts_where_no_solver_is_needed():
    problem = small(0)
    model, (name, mdp) = binary(problem), next(iter(problem.mdps.items()))
    rules = sorted(product((0, 1), repeat=6), key=lambda r: value_at(problem, np.eye(2)[list(r)]))
    most = 0.9 * measure(mdp, rules[0])[0].sum()
    model.environment[name].visits[problem.states[0]].setub(most)
    allowed = next(rule for rule in rules if measure(mdp, rule)[0].sum() <= most)
    reaches(model, value_at(problem, np.eye(2)[list(allowed)]))


def test_policies_count_when_the_solver_misses_a_tolerance(monkeypatch):
    solve = Highs.solve
    monkeypatch.setattr(Highs, "solve", lambda *given: replace(solve(*given), objective=None))
    reaches(threshold_model(machines()), best_threshold(machines()))


def test_rules_that_clash_leave_nothing_to_search():
    model = binary(machines())
    model.half = pyo.Constraint(expr=2 * model.cross_policy[next(iter(model.pairs))] == 1)
    job, search = started(model)
    assert (search.run(), search.exhausted, job.best) == (False, True, None)
