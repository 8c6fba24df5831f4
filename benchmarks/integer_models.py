"""Seeded models with integer variables, each with an enumeration that finds its optimum.

Each maker takes a seed, and returns a model and a function that enumerates. The enumerations share
no code with the integer search. They solve an LP of their own for each deterministic cross policy,
or prove the optimum of a continuous model for each choice of the integers.
"""

from functools import partial
from itertools import combinations, combinations_with_replacement, pairwise, product

import highspy
import numpy as np
import pyomo.environ as pyo
import scipy.sparse as sp

import pycal
from pycal.blocks import add_centrality, add_deviation, add_policy
from pycal.instances import inventory, random_sparse, replacement, windy


def with_costs(problem, seed, **settings):
    """Return the problem with random costs, which the environments partly share, and no experts."""
    rng, shape = np.random.default_rng(seed), problem.first.shape
    common = rng.random(shape)
    environments = {
        name: pycal.Environment(mdp.transitions, mdp.initial, cost=common + rng.random(shape))
        for name, mdp in problem.mdps.items()
    }
    return pycal.Problem(environments, problem.first.discount, **settings)


def best_near(problem, mdp, budget=np.inf):
    """Return a function from an action in each state to the environment's least mismatch or cost.

    The policy takes each such action with a probability of at least 1 − ε, and the occupation of
    the last action is within the budget. The variables are μ and the absolute residuals.
    """
    (states, actions), pairs = mdp.shape, mdp.available.size
    total, free = sp.kron(sp.eye(states), np.ones((1, actions))), np.full(pairs, np.inf)
    near = sp.eye(pairs) - (1 - problem.epsilon) * sp.kron(total, np.ones((actions, 1)))
    flow, last = total - mdp.discount * mdp.transitions.T, np.arange(pairs) % actions == actions - 1
    blocks = [[near, None], [flow, None], [1.0 * last[None], None]]
    blocks += [[sign * sp.eye(pairs), sp.eye(pairs)] for sign in (1, -1)]
    matrix, expert = sp.block_array(blocks, format="csr"), mdp.expert.ravel()
    lower = np.r_[-free, mdp.initial, 0, expert, -expert]
    upper = np.r_[free, mdp.initial, budget, free, free]
    on_measure = 0 * expert if problem.matches_experts else mdp.costs.ravel()
    lp = highspy.Highs()
    lp.silent()
    lp.addVars(
        2 * pairs, np.zeros(2 * pairs), np.r_[np.where(mdp.available.ravel(), free, 0), free]
    )
    cost = np.r_[on_measure, np.full(pairs, problem.matches_experts)]
    lp.changeColsCost(2 * pairs, np.arange(2 * pairs), cost)
    lp.addRows(len(lower), lower, upper, matrix.nnz, matrix.indptr, matrix.indices, matrix.data)

    def value(rule):
        chosen = np.where(np.eye(actions)[list(rule)].ravel(), 0, -free)
        lp.changeRowsBounds(pairs, np.arange(pairs), chosen, free)
        lp.run()
        optimal = lp.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return lp.getObjectiveValue() if optimal else np.inf

    return value


def best_rule(problem, rules, combine=sum, budget=np.inf):
    """Return the least objective over the rules. No environment's value is negative."""
    values, best = [best_near(problem, mdp, budget) for mdp in problem.mdps.values()], np.inf
    for rule in sorted(set(map(tuple, rules))):
        found = []
        for value, weight in zip(values, problem.weights.values(), strict=True):
            found.append(value(rule) * (weight if combine is sum else 1))
            if combine(found) >= best:
                break
        best = min(best, combine(found))
    return best


def best_choice(choices):
    """Return the least total optimum. Each choice is a list of continuous problems or models."""
    bounds = [sum(pycal.solve(each, "relaxation").lower_bound for each in c) for c in choices]
    best = np.inf
    for place in np.argsort(bounds):
        if bounds[place] < best:
            results = [pycal.solve(each, "global") for each in choices[place]]
            assert all(each.status == "optimal" for each in results)
            best = min(best, sum(each.objective for each in results))
    return best


def binary(problem):
    model = pycal.build_model(problem)
    model.cross_policy.domain = pyo.Binary
    return model


def tree(problem, columns, combine=sum):
    """The cross policy is a decision tree of depth 2 on the rows and columns of the states."""
    model, actions = binary(problem), list(problem.actions)
    cells = np.array(np.divmod(np.arange(len(problem.states)), columns))
    tests = np.array([axis > edge for axis in cells for edge in range(axis.max())])
    model.asks = pyo.Var(range(3), range(len(tests)), within=pyo.Binary)
    model.takes = pyo.Var(range(4), actions, within=pyo.Binary)
    model.rules = pyo.ConstraintList()
    for node in range(3):
        model.rules.add(sum(model.asks[node, :]) == 1)
    for leaf in range(4):
        model.rules.add(sum(model.takes[leaf, :]) == 1)
        for (place, state), action in product(enumerate(problem.states), actions):
            path = (0, leaf // 2), (1 + leaf // 2, leaf % 2)
            astray = sum(
                model.asks[node, j]
                for node, side in path
                for j in np.flatnonzero(tests[:, place] != side).tolist()
            )
            model.rules.add(model.cross_policy[state, action] >= model.takes[leaf, action] - astray)
    leaves = [np.where(root, 2 + right, 1 * left) for root, left, right in product(tests, repeat=3)]
    labels = np.array(list(product(range(len(actions)), repeat=4)))
    return model, lambda: best_rule(problem, np.vstack([labels[:, k] for k in leaves]), combine)


def grid_tree(seed):
    return tree(windy(4, 4, 3, seed, discount=0.95).replace(epsilon=0.2), 4)


def cost_tree(seed):
    problem = with_costs(random_sparse(20, 3, 4, seed), seed, epsilon=0.1, objective="worst-cost")
    return tree(problem, 5, max)


def monotone_orders(seed):
    """A store never orders more when it has more in stock."""
    problem = inventory(9, 4, seed).replace(epsilon=0.15)
    model, sizes = binary(problem), range(len(problem.actions))
    orders = [
        sum(k * model.cross_policy[s, problem.actions[k]] for k in sizes if allowed[k])
        for s, allowed in zip(problem.states, problem.available, strict=True)
    ]
    model.monotone = pyo.ConstraintList()
    for emptier, fuller in pairwise(orders):
        model.monotone.add(emptier >= fuller)
    rules = np.array(list(combinations_with_replacement(sizes[::-1], len(orders))))
    possible = problem.available[np.arange(len(orders)), rules].all(axis=1)
    return model, partial(best_rule, problem, rules[possible])


def staircase(seed):
    """The second action is taken beyond a staircase in a grid. The worst mismatch counts."""
    problem = random_sparse(30, 2, 3, seed).replace(epsilon=0.1)
    model = binary(problem)
    grid = [model.cross_policy[state, problem.actions[1]] for state in problem.states]
    model.monotone, model.worst = pyo.ConstraintList(), pyo.Var()
    for place, step in product(range(30), (1, 6)):
        if place + step < 30 and (step == 6 or place % 6 < 5):
            model.monotone.add(grid[place] <= grid[place + step])
    for block in model.environment.values():
        model.monotone.add(model.worst >= block.mismatch.cost)
    model.objective.expr = model.worst
    edges = combinations_with_replacement(range(6, -1, -1), 5)
    rules = [1 * (np.arange(6) >= np.array(each)[:, None]).ravel() for each in edges]
    return model, partial(best_rule, problem, rules, max)


def exceptions(problem, most, budget=np.inf):
    """The cross policy takes the first action in all but a few states."""
    model, (states, actions) = binary(problem), problem.first.shape
    usual = sum(model.cross_policy[state, problem.actions[0]] for state in problem.states)
    model.few, model.budgets = pyo.Constraint(expr=usual >= states - most), pyo.ConstraintList()
    for block in model.environment.values() if budget < np.inf else ():
        model.budgets.add(sum(block.occupation[:, problem.actions[-1]]) <= budget)
    rules = (
        np.bincount(where, what, states).astype(int)
        for where in combinations(range(states), most)
        for what in product(range(actions), repeat=most)
    )
    return model, partial(best_rule, problem, rules, budget=budget)


def few_exceptions(seed):
    return exceptions(random_sparse(18, 3, 3, seed).replace(epsilon=0.15), 3)


def exceptions_on_a_budget(seed):
    return exceptions(with_costs(random_sparse(18, 2, 4, seed), seed, epsilon=0.1), 5, budget=4)


def few_free_states(seed):
    """The cross policy takes the first action in all but two states, where it may randomise."""
    problem = random_sparse(7, 2, 3, seed, discount=0.9).replace(epsilon=0.15)
    model, usual = pycal.build_model(problem), problem.actions[0]
    model.free = pyo.Var(problem.states, within=pyo.Binary)
    model.few = pyo.Constraint(expr=sum(model.free.values()) <= 2)
    model.link = pyo.Constraint(
        problem.states, rule=lambda m, s: m.cross_policy[s, usual] >= 1 - m.free[s]
    )

    def restricted(free):
        rest = pycal.build_model(problem)
        for state in set(problem.states) - set(free):
            rest.cross_policy[state, usual].setlb(1)
        return [rest]

    return model, lambda: best_choice([*map(restricted, combinations(problem.states, 2))])


def grouped(problem, groups, centrality):
    """Make a model in which binaries assign each environment to one of several cross policies."""
    model = pycal.build_model(problem, centrality=centrality)
    model.group, model.rules = pyo.Block(range(groups)), pyo.ConstraintList()
    model.member = pyo.Var(model.environments, range(groups), within=pyo.Binary)
    for block in model.group.values():
        add_policy(block, problem.first, "policy")
    for name in model.environments:
        model.rules.add(sum(model.member[name, :]) == 1)
    return model


def copied_policies(problem, groups):
    """Each environment stays near a policy of its own, which equals that of its group."""

    def near_own(block, environment, _, epsilon):
        add_policy(block, problem.first, "own")
        add_centrality(block, environment, block.own, epsilon)

    model = grouped(problem, groups, near_own)
    for (name, group), pair, sign in product(model.member, model.pairs, (1, -1)):
        apart = model.environment[name].centrality.own[pair] - model.group[group].policy[pair]
        model.rules.add(sign * apart <= 1 - model.member[name, group])
    return model


def best_split(problem):
    names = list(problem.mdps)
    parts = (each for size in range(1, len(names)) for each in combinations(names[1:], size))
    splits = ((part, [name for name in names if name not in part]) for part in parts)
    return best_choice([[problem.only(*part) for part in split] for split in splits])


def two_groups(seed):
    problem = random_sparse(4, 2, 6, seed, discount=0.9).replace(epsilon=0.1)
    return copied_policies(problem, 2), partial(best_split, problem)


def switched_groups(seed):
    """Each environment has centrality constraints for both groups, and a big M switches one off."""
    problem = random_sparse(4, 3, 6, seed, discount=0.9).replace(epsilon=0.15)
    model = grouped(problem, 2, lambda *_: None)
    model.near = pyo.Block(model.member.index_set())
    for (name, group), block in model.near.items():
        environment = model.environment[name]
        add_deviation(block, environment, model.group[group].policy)
        for (s, a), sign in product(model.pairs, (1, -1)):
            room = model.epsilon * environment.visits[s] + 10 * (1 - model.member[name, group])
            model.rules.add(sign * block.deviation[s, a] <= room)
    return model, partial(best_split, problem)


def threshold_groups(seed):
    """Three groups of plants, each of which replaces from its own level of wear onward."""
    problem = replacement(14, 9, seed).replace(epsilon=0.1)
    model = copied_policies(problem, 3)
    for block in model.group.values():
        block.policy.domain = pyo.Binary
        for less, more in pairwise(problem.states):
            model.rules.add(block.policy[less, "replace"] <= block.policy[more, "replace"])

    def enumerate_():
        rules = [1 * (np.arange(14) >= level) for level in range(15)]
        table = np.array([[*map(best_near(problem, m), rules)] for m in problem.mdps.values()])
        return min(table[:, levels].min(axis=1).sum() for levels in combinations(range(15), 3))

    return model, enumerate_


MAKERS = [
    grid_tree,
    cost_tree,
    monotone_orders,
    staircase,
    few_exceptions,
    exceptions_on_a_budget,
    few_free_states,
    two_groups,
    switched_groups,
    threshold_groups,
]
