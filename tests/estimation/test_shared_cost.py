"""The default estimator, against experts that are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.special import logsumexp, softmax

import pycal
from pycal import Environment, InputError, Problem
from pycal.estimation.decisions import Decisions
from pycal.estimation.shared_cost import gauss_newton
from pycal.estimation.shared_cost.design import Design, basis_groups
from pycal.estimation.shared_cost.fitting import Fitter, Parameters, log_loss
from pycal.estimation.shared_cost.planning import PlanningModel
from pycal.estimation.shared_cost.shrinkage import best_blend
from pycal.estimation.shared_cost.soft_bellman import Measurements, Planner
from pycal.logs.state_columns import state_columns
from tests import oracle
from tests.problems import SEEDS, random_problem

WEAR = np.arange(12)
COST = np.column_stack([0.3 * WEAR, np.full(12, 6.0)])
RATES = {"slow": 0.2, "usual": 0.4, "fast": 0.6, "fastest": 0.9}


def moves(rate):
    run = (1 - rate) * np.eye(12) + rate * np.eye(12)[np.minimum(WEAR + 1, 11)]
    return np.stack([run, np.tile(run[0], (12, 1))], axis=1)


def planned(rate, cost=COST):
    values = np.zeros(12)
    for _ in range(300):
        action_values = 0.9 * moves(rate) @ values - cost
        values = logsumexp(action_values, axis=1)
    return softmax(action_values, axis=1)


def known(expert=planned):
    plants = {
        n: Environment(moves(rate), WEAR == 0, policy=expert(rate)) for n, rate in RATES.items()
    }
    return Problem(plants, 0.9)


def logged(truth, episodes, without=(), **settings):
    environments = {}
    for seed, (name, each) in enumerate(truth.environments.items()):
        logs = pycal.simulate(each.policy, truth, name, episodes=episodes, steps=40, seed=seed)
        logs = None if name in without else logs
        environments[name] = Environment(each.transitions, each.initial, demonstrations=logs)
    return Problem(environments, 0.9, **settings)


def error(problem, truth, names=RATES):
    return sum(np.abs(problem.mdps[n].expert - truth.mdps[n].expert).sum() for n in names)


def pooled_error(truth, episodes, names=RATES):
    logs = logged(truth, episodes, estimator="frequencies").environments.values()
    table = pd.concat(each.demonstrations.table() for each in logs)
    counts = pd.crosstab(table["state"], table["action"]).reindex(WEAR).fillna(1).to_numpy()
    policy = counts / counts.sum(axis=1, keepdims=True)
    return sum(oracle.mismatch(truth.mdps[name], policy) for name in names)


def test_it_beats_both_kinds_of_cloning_where_experts_share_a_cost():
    truth, problem = known(), logged(known(), 6)
    cloning = error(logged(truth, 6, estimator="frequencies"), truth), pooled_error(truth, 6)
    assert error(problem, truth) < 0.75 * min(cloning)
    assert (problem.shared_cost[1] > problem.shared_cost[0])[:3].all()
    assert "One cost that the experts share" in repr(pycal.solve(problem, epsilon=1))


def test_it_comes_down_to_pooling_for_a_habit():
    truth = known(lambda rate: planned(0.5))
    assert error(logged(truth, 20), truth) < 1.2 * pooled_error(truth, 20)


def arbitrary(rate):
    return np.eye(2)[np.random.default_rng(int(10 * rate)).integers(2, size=12)]


def test_it_comes_down_to_the_frequencies_where_nothing_is_shared():
    truth = known(arbitrary)
    problem = logged(truth, 20)
    assert error(problem, truth) < 0.01 * pooled_error(truth, 20)
    decisions = Decisions(problem.observations)
    useless = np.full(decisions.folds.shape, 0.5)
    assert best_blend(decisions.counts, decisions.folds, useless).own_after < 1e-3


def test_the_planning_model_does_not_stall_on_deterministic_experts():
    """Shrinkage would hide a stalled fit in the logged states, so the model is tested alone."""
    decisions = Decisions(logged(known(arbitrary), 20, estimator="frequencies").observations)
    assert log_loss(decisions.counts, PlanningModel(decisions).policies) < 5


def test_no_step_makes_a_logged_decision_all_but_impossible():
    problem = logged(known(), 20, estimator="frequencies")
    counts = np.array([*problem.observations.counts().values()])
    design = Design(basis_groups(state_columns(problem.states, None), 2, None), len(RATES))
    fitter = Fitter(design, Planner([*problem.mdps.values()]))
    plan, scales = fitter.planner.plan(np.zeros(counts.shape)), np.full(len(design.groups), 100.0)
    start = Parameters(np.zeros(len(design.group)), scales, 1e-7, plan, plan.policy)
    # A strong bias against replacing lowers the log-loss, if the replacements are rare enough.
    counts[..., 0] *= 100
    change = np.zeros(len(design.group))
    design.split(change)[1][1] = 30
    assert fitter.log_loss(fitter.at(start, change), counts) < fitter.log_loss(start, counts)
    assert 1e-6 < fitter._step(start, counts, change).intended[..., 1].min() < 0.5


def test_a_new_environment_is_predicted_from_its_dynamics(tmp_path):
    truth, problem = known(), logged(known(), 60, without=["slow"])
    assert error(problem, truth, ["slow"]) < 0.5 * pooled_error(truth, 60, ["slow"])
    assert [name for name, each in problem.evidence.items() if each.predicted] == ["slow"]
    assert "slow" not in set(pycal.choose_epsilon(problem, [1], "new").scores["environment"])
    pycal.write_problem(problem, tmp_path)
    assert pycal.read_problem(tmp_path).mdps["slow"].expert == pytest.approx(
        problem.mdps["slow"].expert, abs=1e-6
    )
    settings = (tmp_path / "problem.toml").read_text()
    (tmp_path / "problem.toml").write_text(settings.replace('["slow"]', "[]"))
    with pytest.raises(InputError, match=r'predicted = \["slow"\]'):
        pycal.read_problem(tmp_path)


@pytest.mark.parametrize(
    ("without", "estimator"), [(RATES, "shared-cost"), (["slow"], "frequencies")]
)
def test_a_prediction_needs_logs_and_this_estimator(without, estimator):
    with pytest.raises(InputError, match="'slow' has no expert"):
        logged(known(), 2, without, estimator=estimator)


def test_features_are_used_where_they_predict():
    cost = 2 * np.random.default_rng(0).normal(size=(12, 2))
    truth = known(lambda rate: planned(rate, cost))
    helped = logged(truth, 2, features=cost.reshape(-1, 1))
    assert error(helped, truth) < 0.7 * error(logged(truth, 2), truth)
    assert "features explain" in helped.notes[0]


def test_no_order_of_rows_or_environments_changes_it():
    problem = logged(known(), 4)
    shuffled = {
        name: Environment(
            each.transitions, each.initial, demonstrations=each.demonstrations.table().iloc[::-1]
        )
        for name, each in reversed(list(problem.environments.items()))
    }
    assert error(problem.replace(environments=shuffled), problem) == 0
    assert problem.replace(epsilon=0.1).mdps is problem.mdps


def test_conjugate_gradients_agree_with_the_dense_factor(monkeypatch):
    dense = logged(known(), 20)
    monkeypatch.setattr(gauss_newton, "_DENSE_MEASUREMENTS", 0)
    assert error(logged(known(), 20), dense) < 0.6 * error(dense, known())


@settings(max_examples=12)
@given(SEEDS)
def test_it_invents_little_on_any_problem(seed):
    """With endings, unavailable actions, one environment, one episode, and logs alone."""
    rng = np.random.default_rng(seed)
    truth = random_problem(seed, states=4, actions=3, environments=rng.integers(1, 4))
    environments, episodes = {}, int(rng.choice([1, 30]))
    for name, each in truth.environments.items():
        logs = pycal.simulate(each.policy, truth, name, episodes=episodes, steps=30, seed=seed)
        dynamics = (each.transitions, each.initial) if seed % 2 else (None, None)
        ends = each.terminated if seed % 2 else None
        environments[name] = Environment(*dynamics, demonstrations=logs, terminated=ends)
    for mdp in Problem(environments, truth.discount).mdps.values():
        table = mdp.demonstrations.table()
        counts = pd.crosstab(table["state"], table["action"]).reindex(mdp.states)
        counts = counts.reindex(columns=mdp.actions).fillna(0).to_numpy()
        visits = mdp.expert.sum(axis=1)
        assert not mdp.expert[~mdp.available].any()
        assert mdp.expert.sum() + mdp.end_occupation(mdp.expert) == pytest.approx(
            1 / (1 - mdp.discount)
        )
        assert (
            (mdp.expert * (counts == 0)).sum(axis=1) * counts.sum(axis=1) <= 3.001 * visits
        ).all()
        assert not ((mdp.expert > 0) & (mdp.expert < 1e-7 * visits[:, None])).any()


@given(SEEDS)
def test_the_linear_model_is_the_derivative_and_its_transpose(seed):
    mdps, rng = list(random_problem(seed, actions=3).mdps.values()), np.random.default_rng(seed)
    groups = basis_groups(state_columns(mdps[0].states, None), 3, None)
    planner, design = Planner(mdps), Design(groups, len(mdps))
    counts, lapse_rate = rng.integers(4, size=planner.shape) * mdps[0].available, 0.1
    weights, change = rng.normal(size=(2, len(design.group), 1)) / 3

    def at(weights):
        costs, bias = design.apply(weights)
        plan = planner.plan(costs)
        return plan, planner.softmax(plan.action_values - bias.reshape(mdps[0].shape))[0]

    def chances(weights):
        return np.where(mdps[0].available, 0.9 * at(weights)[1] + lapse_rate * planner.uniform, 1)

    plan, intended = at(weights)
    measured = Measurements(counts, intended, lapse_rate, planner.uniform)
    model = gauss_newton.Linear(design, planner, plan, measured, np.ones(len(design.group)))
    slope = (chances(weights + 1e-3 * change) - chances(weights - 1e-3 * change)) / 2e-3
    score = (counts * slope / chances(weights)).sum()
    information = (counts.sum(axis=2, keepdims=True) * slope**2 / chances(weights)).sum()
    close = {"rel": 5e-3, "abs": 5e-3}
    assert np.vdot(measured.errors, model.times(change)) == pytest.approx(score, **close)
    assert np.vdot(model.transposed(measured.errors), change) == pytest.approx(score, **close)
    assert np.square(model.times(change)).sum() == pytest.approx(information, **close)


def test_the_notes_say_what_the_experts_share():
    def rule(threshold):
        return np.column_stack([threshold > WEAR, threshold <= WEAR])

    rng = np.random.default_rng(0)
    assert "own" not in logged(known(lambda _: rule(4)), 10).notes[0].partition(".")[0]
    assert "share little" in logged(known(lambda _: rng.dirichlet([0.3] * 2, 12)), 10).notes[0]


@pytest.mark.usefixtures("brief_tie_breaking")
@pytest.mark.parametrize(("method", "epsilon"), [("auto", 0), ("auto", 1), ("first-order", 0)])
def test_states_that_the_discount_hardly_reaches_follow_the_logs(method, epsilon):
    """From wear 8 on, the occupation is below 10⁻⁷, and each level is logged some 50 times."""
    policy = np.column_stack([1 - 0.002 * WEAR, 0.002 * WEAR])
    truth = known(lambda _: policy)
    problem = logged(truth, 8).replace(discount=0.1)
    result = pycal.solve(problem, method, epsilon=epsilon)
    oracle.check_promises(result, problem)
    assert max(own.to_numpy()[8:, 1].max() for own in result.policies.values()) < 0.1
