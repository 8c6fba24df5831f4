import sys

import gymnasium
import numpy as np
import pytest

import pycal
from tests import oracle
from tests.problems import script

LAKES = script("examples/frozen_lake.py")


def test_cliff_walking_honours_terminated():
    actions = np.full(48, 1)
    actions[36], actions[35] = 0, 2
    environment = pycal.from_gymnasium(gymnasium.make("CliffWalking-v1"), policy=actions)
    problem = pycal.Problem({"cliff": environment}, 0.9)
    assert (problem.first.expert.sum(), problem.first.target[-1]) == pytest.approx(
        (7.4581, 2.5419), abs=1e-4
    )
    assert pycal.evaluate(environment.policy, problem, goal=47).steps.iloc[0, 0] == 13


def test_taxi_is_read_unwrapped_or_by_its_id():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    for env in (name, gymnasium.make(name).unwrapped):
        taxi = pycal.Problem(
            {"a": pycal.from_gymnasium(env, policy=np.full((500, 6), 1 / 6))}, 0.9
        ).first
        assert (taxi.terminated.sum(), np.count_nonzero(taxi.initial)) == (4, 300)


def test_a_learned_policy_visits_the_real_lake_as_computed():
    envs = {
        name: gymnasium.make("FrozenLake-v1", desc=rows) for name, rows in LAKES["MAPS"].items()
    }
    lakes = {
        name: pycal.from_gymnasium(env, policy=LAKES["expert"](env)) for name, env in envs.items()
    }
    problem = pycal.Problem(lakes, 0.8, 0.2)
    policy, visits = pycal.solve(problem, "local").policies["classic"].to_numpy(), np.zeros((16, 4))
    for states, actions, _ in LAKES["play"](envs["classic"], policy, 2000):
        np.add.at(visits, (states[:-1], actions), 0.8 ** np.arange(len(actions)) / 2000)
    assert visits == pytest.approx(oracle.occupation(problem.first, policy), abs=0.08)


def test_what_has_no_true_table_is_refused():
    with pytest.raises(pycal.InputError, match=r"logs.*simulator"):
        pycal.from_gymnasium(gymnasium.make("Blackjack-v1"), policy=[0])
    lake = gymnasium.make("FrozenLake-v1")
    mirrored = gymnasium.wrappers.TransformAction(
        lake, lambda action: 3 - action, lake.action_space
    )
    with pytest.raises(pycal.InputError, match="TransformAction may change"):
        pycal.from_gymnasium(mirrored, policy=[0] * 16)
    with pytest.raises(pycal.InputError, match="DelayObservation may change"):
        pycal.from_gymnasium(gymnasium.wrappers.DelayObservation(lake, 1), policy=[0] * 16)
    rewarded = gymnasium.wrappers.TransformReward(lake, lambda reward: 2 * reward)
    assert pycal.from_gymnasium(rewarded, policy=[0] * 16).transitions.shape == (64, 16)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(pycal.InputError, match=r"\[gymnasium\]"):
        pycal.from_gymnasium("FrozenLake-v1", policy=[0] * 16)
