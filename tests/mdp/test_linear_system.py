"""The linear solves, on graphs whose LU factors would fill in, and with several threads."""

import gc
import threading

import numpy as np
import pytest
import scipy.sparse as sp

from pycal.mdp import linear_system
from tests.problems import ROOT, machines, script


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


def test_threads_change_no_result_and_end_with_their_factors(monkeypatch):
    mdps = machines().mdps.values()
    before = set(threading.enumerate())
    policies = np.array([mdp.expert_policy + mdp.uniform for mdp in mdps])
    policies /= policies.sum(axis=2, keepdims=True)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(linear_system, "_STATES_APART", 0)
    monkeypatch.setattr(linear_system, "_STATES_FOR_THREADS", 0)
    factors = linear_system.FlowSystem([mdp.transitions for mdp in mdps], 0.95).under(policies)
    visits = factors.visits(np.concatenate([mdp.initial for mdp in mdps]))
    alone = [mdp.occupation(policy).sum(axis=1) for mdp, policy in zip(mdps, policies, strict=True)]
    assert visits == pytest.approx(np.concatenate(alone), abs=1e-12)
    threads = set(threading.enumerate()) - before
    del factors
    gc.collect()
    for thread in threads:
        thread.join(600)  # The limit only keeps a thread that never ends from hanging the test.
    assert [thread.is_alive() for thread in threads] == [False] * 3


def test_dense_factors_give_what_sparse_ones_do():
    rng = np.random.default_rng(0)
    moves = [sp.csr_array(rng.dirichlet(np.ones(20), 40)) for _ in range(3)]
    policies, sides = rng.dirichlet([1, 1], (3, 20)), rng.normal(size=(60, 2))
    dense, sparse = (linear_system.FlowSystem(moves, 0.9, d).under(policies) for d in (True, False))
    assert dense.values(sides) == pytest.approx(sparse.values(sides))
    assert dense.spread(sides[:, 0]) == pytest.approx(sparse.spread(sides[:, 0]))
