"""The linear solves, on graphs whose LU factors would fill in, and by sweeps."""

import numpy as np
import pytest
import scipy.sparse as sp

import pycal
from pycal.mdp import linear_system
from tests import oracle
from tests.problems import ROOT, script


@pytest.fixture(scope="module")
def graphs():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return script("benchmarks/graphs.py")


@pytest.mark.parametrize(
    ("name", "size"),
    [("core_and_chain", {"size": 15_000}), ("cycle_with_jumps", {}), ("cube", {"side": 30})],
)
def test_graphs_that_fill_in_are_solved_to_rounding_by_a_krylov_method(graphs, name, size):
    mdp = graphs["build"](graphs[name], **size).first
    policy = np.random.default_rng(0).dirichlet([1, 1], len(mdp.states))
    assert mdp.flow.iterative
    measure, values = mdp.occupation(policy), mdp.flow.under(policy).values(policy[:, 0])
    arriving = mdp.initial + mdp.discount * mdp.transitions.T @ measure.ravel()
    assert measure.sum(axis=1) == pytest.approx(arriving, rel=1e-9)
    assert mdp.initial @ values == pytest.approx(measure[:, 0].sum(), rel=1e-9)


def test_a_slow_random_walk_with_rare_jumps_is_solved(graphs):
    size, rng = 5000, np.random.default_rng(0)
    after = (np.arange(size)[:, None, None] + np.array([[1, -1, 0]])) % size
    after[:, :, 2] = rng.integers(size, size=(size, 1))
    system = linear_system.FlowSystem([graphs["moves"](after, [0.5, 0.5 - 1e-7, 1e-7])], 1 - 1e-6)
    assert system.iterative
    assert system.under(np.ones(size)).values(np.ones(size)) == pytest.approx(1e6, rel=1e-6)


def grid_system(monkeypatch, discount):
    """A gridworld whose system tries sweeps first, and its matrix I − γ P_π for any policy."""
    monkeypatch.setattr(linear_system, "_WIDE", 0)
    mdp = pycal.instances.windy(12, 15, 1, discount=discount).first
    moves = mdp.transitions.toarray().reshape(*mdp.shape, -1)

    def matrix(policy):
        return np.eye(len(moves)) - discount * np.einsum("sa,sat->st", policy, moves)

    return mdp, linear_system.FlowSystem([mdp.transitions], discount, may_sweep=True), matrix


@pytest.mark.parametrize("allowed", [0, 100], ids=["by-factors", "by-sweeps"])
@pytest.mark.parametrize("noise", [0, 0.2, 1])
def test_sweeps_or_their_fallback_give_what_a_dense_solve_does(monkeypatch, noise, allowed):
    monkeypatch.setattr(linear_system, "_SWEEPS_PER_WIDTH", allowed)
    mdp, system, matrix = grid_system(monkeypatch, 0.999)
    if allowed:
        monkeypatch.delattr(linear_system, "factorise")
    policy = (1 - noise) * mdp.expert_policy + noise * mdp.uniform
    flow, cost = system.under(policy), np.random.default_rng(0).normal(size=len(policy))
    visits = np.linalg.solve(matrix(policy).T, mdp.initial)
    assert system.iterative
    assert flow.visits(mdp.initial) == pytest.approx(visits, abs=1e-6)
    assert flow.values(cost) == pytest.approx(np.linalg.solve(matrix(policy), cost), abs=1e-5)


def test_sweeps_from_a_guess_remove_most_of_its_residual(monkeypatch):
    mdp, system, matrix = grid_system(monkeypatch, 0.99)
    before, after = ((1 - n) * mdp.expert_policy + n * mdp.uniform for n in (0.2, 0.25))
    guess = system.under(before).visits(mdp.initial)
    found = system.under(after).visits(mdp.initial, guess)
    first, last = (np.abs(matrix(after).T @ v - mdp.initial).sum() for v in (guess, found))
    assert 1e-10 < last <= first / 100


def test_a_solve_by_sweeps_reports_what_its_policies_score(monkeypatch):
    problem = pycal.instances.windy(5, 6, 3).replace(epsilon=0.2)
    by_factors = pycal.solve(problem, "first-order")
    monkeypatch.setattr(linear_system, "_WIDE", 0)
    monkeypatch.setattr(linear_system, "_SWEEPS_PER_WIDTH", 100)
    by_sweeps = pycal.solve(problem, "first-order")
    oracle.check_promises(by_sweeps, problem)
    assert by_sweeps.objective == pytest.approx(by_factors.objective, rel=0.02)


def test_dense_factors_give_what_sparse_ones_do():
    rng = np.random.default_rng(0)
    moves = [sp.csr_array(rng.dirichlet(np.ones(20), 40)) for _ in range(3)]
    policies, sides = rng.dirichlet([1, 1], (3, 20)), rng.normal(size=(60, 2))
    dense, sparse = (linear_system.FlowSystem(moves, 0.9, d).under(policies) for d in (True, False))
    assert dense.values(sides) == pytest.approx(sparse.values(sides))
    assert dense.spread(sides[:, 0]) == pytest.approx(sparse.spread(sides[:, 0]))
