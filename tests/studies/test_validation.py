import numpy as np
import pytest

import pycal
from pycal.studies import validation
from tests.problems import machines, opposites


def coins(chances, episodes, steps, alone=False):
    """One state, in which each expert takes action 1 with its own chance."""
    rng, given = np.random.default_rng(0), () if alone else (np.ones((1, 2, 1)), [1])
    environments = {
        name: pycal.Environment(
            *given,
            demonstrations=[
                ([0] * (steps + 1), 1 * (rng.random(steps) < chance)) for _ in range(episodes)
            ],
        )
        for name, chance in enumerate(chances)
    }
    return pycal.Problem(environments, 0.9)


@pytest.mark.parametrize("alone", [False, True])
def test_like_experts_are_pooled_and_unlike_ones_are_not(alone):
    assert pycal.choose_epsilon(coins([0.4] * 30, 2, 12, alone), [0, 1]).epsilon == 0
    choice = pycal.choose_epsilon(coins([0.1, 0.9], 10, 30, alone), [0, 0.2, 1])
    assert choice.epsilon == 1
    assert choice.table["mismatch"].is_monotonic_decreasing
    assert len(choice.scores) == 3 * 5 * 2


def test_a_new_environment_is_scored_by_the_cross_policy():
    choice = pycal.choose_epsilon(opposites(), [0, 1], "new")
    assert choice.table["mismatch"].tolist() == pytest.approx([20, 20])
    assert "epsilon = 0" in repr(choice)


@pytest.mark.parametrize("split", [validation._by_episode, validation._by_environment])
def test_held_out_steps_do_not_reach_the_pooled_frequencies(split):
    """One episode alone shows state 1. Without it, the other environment knows nothing there."""
    ring = np.eye(2)[[[1, 1], [0, 0]]]
    logs = {"a": [([0], [0])] * 2, "b": [([0], [0]), ([0, 1], [0, 1])]}
    problem = pycal.Problem(
        {k: pycal.Environment(ring, [1, 0], demonstrations=v) for k, v in logs.items()}, 0.9
    )
    trained = [fold.training.mdps for fold in split(problem, 2, np.random.default_rng(0))]
    shares = sorted(
        mdps["a"].expert[1, 1] / mdps["a"].expert[1].sum() for mdps in trained if "a" in mdps
    )
    assert shares[0] == pytest.approx(0.5)
    assert problem.mdps["a"].expert[1, 0] == 0


def test_home_needs_demonstrations():
    with pytest.raises(pycal.InputError, match="needs demonstrations"):
        pycal.choose_epsilon(machines())
