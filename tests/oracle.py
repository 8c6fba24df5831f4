"""Scores and optima worked out densely from a problem's inputs, without pycal's mathematics."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import block_diag, csr_array

WORST = {"box": lambda r: np.abs(r).sum(), "simplex": np.max, "ball": np.linalg.norm}


def occupation(mdp, policy):
    moves = mdp.transitions.toarray().reshape(*mdp.shape, -1)
    chain = np.einsum("sa,sat->st", policy, moves)
    return (
        np.linalg.solve(np.eye(len(chain)) - mdp.discount * chain.T, mdp.initial)[:, None] * policy
    )


def features(mdp):
    if mdp.feature_names is not None:
        return mdp.features.toarray()
    afterwards = mdp.discount / (1 - mdp.discount) if mdp.discount < 1 else 0
    end = afterwards * mdp.terminated.reshape(-1, 1)
    columns = [np.eye(mdp.available.size)[:, mdp.available.ravel()]]
    return np.hstack(columns + [end] * bool(end.any()))


def mismatch(mdp, policy):
    residual = features(mdp).T @ (occupation(mdp, np.asarray(policy)) - mdp.expert).ravel()
    return WORST[mdp.cost.name](residual)


def best_near(mdp, centre, epsilon):
    """The exact LP for one environment and a fixed centre, for `box` or `simplex`."""
    return best_near_each(mdp, [centre], epsilon)[0]


def best_near_each(mdp, centres, epsilon):
    """Solve that LP for several centres at once, as the independent blocks of one LP."""
    (states, actions), psi = mdp.shape, features(mdp).T
    total = np.kron(np.eye(states), np.ones(actions))
    own, spread = np.eye(states * actions), total.repeat(actions, axis=0)
    slack = np.eye(len(psi)) if mdp.cost.name == "box" else np.ones((len(psi), 1))
    signs = (1, -1) if mdp.cost.name == "box" else (1,)
    target, idle = psi @ mdp.expert.ravel(), np.zeros((len(own), slack.shape[1]))

    def rows(centre):
        near = (
            sign * (own - centre.reshape(-1, 1) * spread) - epsilon * spread for sign in (1, -1)
        )
        return np.block(
            [*([sign * psi, -slack] for sign in signs), *([each, idle] for each in near)]
        )

    flow = np.hstack([total - mdp.discount * mdp.transitions.toarray().T, idle[:states]])
    cost, count = np.r_[np.zeros(len(own)), np.ones(slack.shape[1])], len(centres)
    sides = np.concatenate([*(sign * target for sign in signs), np.zeros(2 * len(own))])
    bounds = [(0, None if on else 0) for on in mdp.available.ravel()]
    found = linprog(
        np.tile(cost, count),
        block_diag([csr_array(rows(centre)) for centre in centres]),
        np.tile(sides, count),
        block_diag([csr_array(flow)] * count),
        np.tile(mdp.initial, count),
        (bounds + [(None, None)] * slack.shape[1]) * count,
    )
    assert found.status == 0, found.message
    return found.x.reshape(count, -1) @ cost


def grid_optimum(problem, points=11, allowed=lambda centre: True):
    """The best over a grid of cross policies, for two actions. It is never below the optimum."""
    shares = [
        np.linspace(0, 1, points) if all(row) else [float(row[0])] for row in problem.available
    ]
    centres = (np.column_stack([first, 1 - np.array(first)]) for first in product(*shares))
    centres, mdps = [*filter(allowed, centres)], problem.mdps.values()
    return sum(mdp.weight * best_near_each(mdp, centres, problem.epsilon) for mdp in mdps).min()


def best_bound(result):
    """As its source gave it. `result.lower_bound` is never above the objective."""
    return max((bound.value for bound in result.bounds), default=-np.inf)


def check_promises(result, problem, objective=True):
    """Feasible to 1e-9, truly scored, and with a bound and a status that fit."""
    centre = result.cross_policy.to_numpy()
    for policy in [centre, *(each.to_numpy() for each in result.policies.values())]:
        assert policy.min() >= 0
        assert not policy[~problem.available].any()
        assert np.abs(policy.sum(axis=1) - problem.available.any(axis=1)).max() <= 1e-9
        assert np.abs(policy - centre).max() <= result.epsilon + 1e-9
    if objective:
        true = sum(
            m.weight * mismatch(m, result.policies[name]) for name, m in problem.mdps.items()
        )
        assert result.objective == pytest.approx(true, abs=1e-7)
    everywhere = sum(mdp.weight * mismatch(mdp, centre) for mdp in problem.mdps.values())
    assert result.cross_objective == pytest.approx(everywhere, abs=1e-7)
    for bound in result.bounds:  # as each source gave it; one that was discarded raises a warning
        assert bound.value <= result.objective + 1e-7 * (1 + abs(result.objective)), bound
        assert bound.up_to_epsilon >= result.epsilon
    assert result.lower_bound == (
        min(best_bound(result), result.objective) if result.bounds else None
    )
    assert (result.status == "optimal") == (result.gap is not None and result.gap <= 1e-4)
