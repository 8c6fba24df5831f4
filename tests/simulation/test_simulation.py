from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings

import pycal
from pycal import simulation
from pycal.simulation import Adaptive, Mixture, PairFeatures, Paper, SaddleProblem, Task
from pycal.simulation.gradients import Oracle, Point
from tests import oracle
from tests.problems import SEEDS, random_problem, script

QUEUE = SimpleNamespace(**script("models/queueing_network.py"))


def small(seed):
    features = np.random.default_rng(seed).uniform(-3, 3, (9, 3))
    return random_problem(seed, 1, 3, 3, 1, features=features, cost_class="simplex")


def random_point(saddle, rng):
    sizes = saddle.occupation.size, len(saddle.task.table.start), len(saddle.task.expert)
    return Point(
        rng.dirichlet(np.ones(sizes[0])),
        rng.uniform(-1, 1, sizes[1]),
        rng.dirichlet(np.ones(sizes[2])),
    )


@pytest.mark.parametrize(("seed", "batch"), [(1, 1), (2, 7), (3, 50)])
def test_the_three_estimators_are_unbiased(seed, batch):
    task, rng = Task.of(small(seed)), np.random.default_rng(seed)
    features = PairFeatures.aggregated(task, "aab")
    saddle, sampler = (
        SaddleProblem(task, features),
        Oracle(task, features, simulation.per_state(task), rng),
    )
    point = random_point(saddle, rng)
    draws = [
        np.concatenate(
            [sampler.theta_gradient(point, batch), *sampler.dual_gradients(point, batch)]
        )
        for _ in range(2000)
    ]
    error = np.abs(np.mean(draws, axis=0) - np.concatenate(saddle.gradient(point)))
    assert (error <= 4 * np.std(draws, axis=0) / 2000**0.5 + 1e-9).all()


@given(SEEDS)
def test_with_full_features_the_saddle_value_is_the_lps(seed):
    problem = small(seed)
    saddle = SaddleProblem(Task.of(problem))
    found, best = saddle.solve(), oracle.best_near(problem.first, problem.first.uniform, 1)
    assert found.value == pytest.approx(best, abs=1e-6)
    assert saddle.residual(found.point) == pytest.approx(0, abs=1e-6)
    assert simulation.regret(saddle.task, found.policy).worst == pytest.approx(best, abs=1e-6)
    assert saddle.residual(random_point(saddle, np.random.default_rng(seed))) > 1e-3


@settings(max_examples=10)
@given(SEEDS)
def test_the_reduced_problem_in_the_papers_ball_is_solved(seed):
    task = Task.of(small(seed))
    halves = simulation.Aggregation(lambda states: states % 2, 2)
    saddle = SaddleProblem(task, PairFeatures.aggregated(task, "aab"), halves, beta=2)
    found = saddle.solve()
    assert saddle.residual(found.point) == pytest.approx(0, abs=2e-2)
    with pytest.raises(pycal.InputError, match="outside"):
        saddle.residual(found.point._replace(values=[2, 2]))


@pytest.mark.parametrize(("seed", "side"), [(0, 16), (1, 8), (2, 8), (3, 8), (4, 8)])
def test_the_defaults_remove_the_regret_on_the_slippery_grid(seed, side):
    problem = script("models/slippery_grid.py")["build"](seed, side)
    learned = simulation.learn(Task.of(problem))
    before, after = (
        oracle.mismatch(problem.first, p) for p in (problem.first.uniform, learned.policy)
    )
    assert after <= 0.05 * before
    assert learned.history["regret"].iloc[-1] == pytest.approx(after)


def test_the_papers_iteration_converges_and_is_seeded():
    environment = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]])
    task = Task(environment, 0.5, lambda states, actions: np.column_stack([actions, actions / 2]))

    def learned(iterations, seed):
        return simulation.learn(task, schedule=Paper(iterations, step=0.02), seed=seed).policy

    assert learned(1500, seed=0).iloc[0, 0] > 0.7
    assert learned(20, seed=0).equals(learned(20, seed=0))
    assert not learned(20, seed=0).equals(learned(20, seed=1))


def test_theorem_1s_sizes():
    sizes = simulation.theorem_sizes(0.5, np.exp(-1), 0.5, features=4, costs=1)
    assert sizes == pytest.approx((256, 77, 3, 0.5 / 64), abs=1e-9)


def test_a_mixture_draws_from_its_base_policies_measures():
    rng = np.random.default_rng(0)
    environment = pycal.Environment(
        rng.dirichlet([0.3] * 3, (3, 2)), [1, 0, 0], policy=np.full((3, 2), 0.5)
    )
    task = Task(environment, 0.8)
    mixture = Mixture(task, [lambda states, _: 0 * states, lambda states, _: states % 2])
    which = rng.integers(2, size=40_000)
    states, actions = mixture.sample(which, rng)
    for base, choices in enumerate(([0, 0, 0], [0, 1, 0])):
        seen = (
            np.bincount((2 * states + actions)[which == base], minlength=6) / (which == base).sum()
        )
        assert seen == pytest.approx(
            0.2 * oracle.occupation(task.table.mdp, np.eye(2)[choices]).ravel(), abs=0.015
        )
    policy = mixture.policy(np.array([0.0, 1.0]))
    exact, sampled = (simulation.regret(task, each) for each in (np.eye(2)[choices], policy))
    assert abs(sampled.worst - exact.worst) < 4 * sampled.error
    assert policy.draw(rng) is policy.policies[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_game_settles_and_does_not_cycle(seed):
    """Only the even mixture of the two actions matches the expert; the start is far from it."""
    environment = pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[0.5, 0.5]])
    task = Task(environment, 0.9, np.eye(2))
    mixture = Mixture(task, [lambda states, _: 0 * states] * 5 + [lambda states, _: 0 * states + 1])
    learned = simulation.learn(task, mixture, schedule=Adaptive(150, 60), seed=seed)
    assert learned.policy.weights[-1] == pytest.approx(0.5, abs=0.02)


def broken(**methods):
    network = QUEUE.Network(9)
    return SimpleNamespace(**{"initial": network.initial, "step": network.step} | methods)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"simulator": broken(step=lambda states, *_: states[:, 0])}, "step returned the shape"),
        ({"simulator": broken(initial=lambda *_: np.zeros(4))}, "initial returned the shape"),
        ({"simulator": object()}, "needs initial"),
        ({"costs": lambda states, _: states}, r"within \[-1, 1\]"),
        ({"costs": lambda states, _: states[:, 0] / 9}, r"\[batch, feature\]"),
        ({"discount": 0.999}, "cut off"),
    ],
)
def test_bad_simulators_and_features_are_refused(changes, message):
    logs = simulation.rollouts(QUEUE.Network(9), QUEUE.EXPERT, episodes=3, steps=50)
    given = {
        "simulator": broken(),
        "discount": 0.8,
        "costs": QUEUE.congestion,
        "demonstrations": logs,
    }

    def learn():
        task = Task(**given | changes)
        simulation.learn(task, Mixture(task, [QUEUE.at_random]), schedule=Adaptive(2, 20))

    with pytest.raises(pycal.InputError, match=message):
        learn()


def test_features_of_the_measure_are_rescaled_or_refused():
    task = Task(pycal.Environment(np.ones((1, 2, 1)), [1], policy=[[1, 0]]), 0.5)
    assert PairFeatures(task, [[3], [1]]).policy(np.ones(1)).iloc[0].tolist() == [0.75, 0.25]
    with pytest.raises(pycal.InputError, match="at least 0"):
        PairFeatures(task, [[3], [-1]])
