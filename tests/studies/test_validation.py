import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import scipy.stats

import pycal
from pycal.studies.validation import folds, verdicts
from pycal.studies.validation.cross_validation import best_epsilon
from pycal.studies.validation.learner import PoliciesOnly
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
    return pycal.Problem(environments, 0.9, estimator="frequencies")


@pytest.mark.parametrize("alone", [False, True])
def test_like_experts_are_pooled_and_unlike_ones_are_not(alone):
    assert pycal.choose_epsilon(coins([0.4] * 30, 2, 12, alone), [0, 1]).epsilon == 0
    choice = pycal.choose_epsilon(coins([0.1, 0.9], 10, 30, alone), [0, 0.2, 1])
    assert choice.epsilon == 1
    assert choice.table["mismatch"].is_monotonic_decreasing
    assert len(choice.scores) == 3 * 5 * 2
    assert "beats pooled cloning; it does not beat own cloning" in repr(choice)
    assert choice.baselines.loc["own cloning", "difference"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("mismatch", "log_loss", "expected"),
    [
        ([5, 5.9, 9], [0.3, 0.2, 0.1], 0.1),  # 1 has the least log-loss, but too much mismatch
        ([5, 6.1, 5.5], [0.3, 0.1, 0.2], 1),
        ([9, 5.5, 5], [0.1, 0.2, 0.2 - 1e-8], 0.1),  # a tie goes to the smaller ε
    ],
)
def test_the_least_log_loss_wins_within_a_standard_error(mismatch, log_loss, expected):
    table = pd.DataFrame({"mismatch": mismatch, "log_loss": log_loss}, [0, 0.1, 1])
    assert best_epsilon(table.assign(standard_error=1.0), unit=1.0) == expected


def test_a_verdict_gives_both_measures():
    ends = ["log_loss_low", "log_loss_high", "low", "high"]
    baselines = pd.DataFrame([[-2, -1, 1, 2], [1, 2, -1, 1]], ["a", "b"], ends)
    baselines[["mismatch", "difference", "log_loss", "log_loss_difference"]] = 0.0
    assert verdicts.verdict(baselines) == (
        "In held-out log-loss, pycal beats a; it does not beat b, and is worse. In held-out "
        "occupation mismatch, pycal does not beat a, and is worse; it does not beat b clearly."
    )
    assert verdicts.better_baselines(baselines) == ["b"]


def test_the_baselines_by_hand():
    """Each expert takes action 1 in this share of its steps. A mismatch is 20 |p − q|."""
    shares = np.array([0.1, 0.2, 0.6, 1])
    environments = {
        name: pycal.Environment(demonstrations=[([0] * 11, 1 * (np.arange(10) < 10 * share))])
        for name, share in enumerate(shares)
    }
    problem = pycal.Problem(environments, 0.9, estimator="frequencies")
    choice = pycal.choose_epsilon(problem, [0], "new")
    others = [np.delete(shares, index) for index in range(4)]
    pooled, ours = (20 * np.abs(shares - f(others, axis=1)) for f in (np.mean, np.median))
    interval = scipy.stats.ttest_rel(ours, pooled).confidence_interval()
    assert choice.baselines.loc["pooled cloning"].iloc[:4].tolist() == pytest.approx(
        [pooled.mean(), (ours - pooled).mean(), *interval], abs=0.05
    )


def test_a_new_environment_is_scored_by_the_cross_policy():
    choice = pycal.choose_epsilon(opposites(), [0, 1], "new")
    assert choice.table["mismatch"].tolist() == pytest.approx([20, 20])
    assert "epsilon = 0" in repr(choice)


@pytest.mark.parametrize("alone", [False, True])
def test_neither_side_of_a_fold_owes_anything_to_the_other(alone):
    def fold(of_b):
        given = () if alone else (np.full((2, 2, 2), 0.5), [1, 0])
        logs = {"a": [([0, 0, 1, 0], [0, 1, 0])], "b": [([0, 1, 1, 0, 0], of_b)]}
        environments = {k: pycal.Environment(*given, demonstrations=v) for k, v in logs.items()}
        problem = pycal.Problem(environments, 0.9)
        split = folds.by_environment(problem, 2, np.random.default_rng(0))
        return {next(iter(each.held_out.mdps)): each for each in split}

    one, other = fold([0, 1, 0, 1]), fold([1, 0, 1, 0])
    for part in (lambda f: f["a"].held_out.first, lambda f: f["b"].training.first):
        assert part(one).expert == pytest.approx(part(other).expert, abs=1e-12)
        assert (part(one).transitions != part(other).transitions).nnz == 0


def at_most_a_fifth(model):
    model.rule = pyo.Constraint(expr=model.cross_policy[0, 1] <= 0.2)


def test_the_users_constraints_hold_in_every_fold_and_sample():
    problem = coins([0.9, 0.9], 4, 50)
    choice = pycal.choose_epsilon(problem, [0], folds=2, extend=at_most_a_fifth, time_limit=3600)
    assert choice.table["mismatch"][0] == pytest.approx(14, abs=1)
    assert "does not beat pooled cloning" in choice.verdict
    spread = pycal.bootstrap(problem, 0, samples=3, extend=at_most_a_fifth)
    assert spread.high.loc[0, 1] == pytest.approx(0.2, abs=1e-6)


def test_a_bootstrap_has_the_width_that_theory_gives():
    problem = coins([0.5], 100, 4)
    spread = pycal.bootstrap(problem, epsilon=1, samples=100, method=PoliciesOnly())
    width = (spread.high - spread.low).loc[0, 1]
    assert width == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 400), rel=0.3)
    logged = problem.first.expert[0, 1] / 10
    assert spread.policies[0].low.loc[0, 1] < logged < spread.policies[0].high.loc[0, 1]


def test_home_and_the_bootstrap_need_demonstrations():
    for study in (pycal.choose_epsilon, pycal.bootstrap):
        with pytest.raises(pycal.InputError, match="needs demonstrations"):
            study(machines())


def test_every_part_of_the_logs_makes_a_problem():
    """In `brief`, a sample of the shortest episode alone shows no way onward."""
    usual, brief = [([0, 1, 0, 1], [0, 1, 0, 1])] * 4, [([4] * n, [0] * n) for n in (3, 1, 1)]
    logs = {"usual": usual, "brief": brief}
    environments = {name: pycal.Environment(demonstrations=each) for name, each in logs.items()}
    problem = pycal.Problem(environments, 0.9, estimator="frequencies")
    assert pycal.bootstrap(problem, 1, samples=19).level == pytest.approx(0.9)
    assert pycal.choose_epsilon(problem, [1]).scores["fold"].nunique() == 4
