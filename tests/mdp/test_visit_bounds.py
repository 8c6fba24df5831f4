from itertools import product

import numpy as np
import pytest
from hypothesis import given

from pycal.evaluation import optimal_policy, paper_bounds, tight_bounds
from tests import oracle
from tests.problems import SEEDS, random_problem


def every_measure(mdp):
    choices = product(*map(np.flatnonzero, mdp.available))
    return np.array([oracle.occupation(mdp, np.eye(mdp.shape[1])[list(each)]) for each in choices])


@given(SEEDS)
def test_lemma_2_and_the_tight_bounds_hold_for_every_policy(seed):
    mdp = random_problem(seed, actions=3).first
    visits = every_measure(mdp).sum(axis=2)
    for least, most in (paper_bounds(mdp), tight_bounds(mdp)):
        assert (least <= visits + 1e-10).all()
        assert (visits <= most + 1e-10).all()
    close = 0.02 / (1 - mdp.discount)
    assert least == pytest.approx(visits.min(axis=0), abs=close)
    assert most == pytest.approx(visits.max(axis=0), abs=close)


@given(SEEDS)
def test_policy_iteration_agrees_with_enumeration(seed):
    mdp = random_problem(seed, actions=3).first
    cost = np.random.default_rng(seed).normal(size=mdp.shape)
    policy, _ = optimal_policy(mdp, cost)
    least = (every_measure(mdp) * cost).sum(axis=(1, 2)).min()
    assert (oracle.occupation(mdp, policy) * cost).sum() == pytest.approx(least)
