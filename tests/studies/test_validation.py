import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import scipy.stats
from sklearn.tree import DecisionTreeClassifier

import pycal
from pycal.studies.validation import folds, verdicts
from pycal.studies.validation.baselines import fit_baselines, smoothed_cloning
from pycal.studies.validation.cross_validation import score_table
from pycal.studies.validation.learner import PoliciesOnly
from pycal.studies.validation.sampling import SamplingUnits, logs_of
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
    assert "beats pooled cloning" in repr(choice)
    assert "it does not beat own cloning" in repr(choice)
    assert choice.baselines.loc["own cloning", "log_loss_difference"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("scores", "worse"),
    [
        # Each pair is a score in two folds. The least mismatch has the standard error 1.
        ({"mismatch": [(4, 6), (5, 6.8), (9, 9)], "log_loss": [0.3, 0.2, 0.1]}, [1, 0, 1]),
        ({"mismatch": [(4, 6), (6, 6.2), (5, 6)], "log_loss": [0.3, 0.1, 0.2]}, [1, 1, 0]),
        ({"log_loss": [0.203, 0.201, 0.2]}, [1, 0, 0]),  # under 1% does not matter
        ({"log_loss": [(0.22, 0.24), (0.1, 0.4), 0.2]}, [1, 0, 0]),  # nor does noise
        ({"log_loss": [0.1, 0.2, 0.3], "objective": [(11, 91), (9, 93), (10, 90)]}, [1, 0, 0]),
    ],
)
def test_which_values_of_epsilon_are_clearly_worse(scores, worse):
    folds = pd.DataFrame({"fold": [0, 1], "weight": 1, "decisions": 9, "mismatch": (4, 6)})
    parts = {
        epsilon: folds.assign(**{measure: each[place] for measure, each in scores.items()})
        for place, epsilon in enumerate([0, 0.1, 1])
    }
    assert score_table(parts, unit=1.0)["clearly_worse"].tolist() == worse


def intervals(**ends):
    """Return baselines that score 1, from the ends of their log-loss and mismatch intervals."""
    table = pd.DataFrame(ends, ["log_loss_low", "log_loss_high", "low", "high"]).T
    for measure, prefix in verdicts.PREFIXES.items():
        table[f"{prefix}difference"] = (table[f"{prefix}low"] + table[f"{prefix}high"]) / 2
        table[[measure, f"{prefix}threshold"]] = 1.0, verdicts.threshold(1.0, unit=1)
    return table


def test_a_verdict_gives_both_measures():
    baselines = intervals(a=[-2, -1, 1, 2], b=[1, 2, -1, 1])
    assert verdicts.verdict(baselines) == (
        "In held-out log-loss, pycal beats a; it does not beat b, and is worse. In held-out "
        "occupation mismatch, pycal does not beat a, and is worse; it does not beat b clearly."
    )
    assert verdicts.better_baselines(baselines) == ["b"]


def test_a_certain_difference_must_also_matter():
    baselines = intervals(a=[-0.009, -0.008] * 2, b=[0.008, 0.009] * 2, c=[-0.012, -0.01] * 2)
    assert verdicts.verdict(baselines).endswith("pycal beats c; it does not beat a or b clearly.")
    assert verdicts.threshold(1e-5, unit=1) == 0.001


def test_the_baselines_by_hand():
    """Each expert takes action 1 in this share of its steps. A mismatch is 20 |p − q|."""
    shares = np.array([0.1, 0.2, 0.6, 1])
    environments = {
        name: pycal.Environment(demonstrations=[([0] * 101, 1 * (np.arange(100) < 100 * share))])
        for name, share in enumerate(shares)
    }
    problem = pycal.Problem(environments, 0.9, estimator="frequencies")
    choice = pycal.choose_epsilon(problem, [0], "new")
    others = [np.delete(shares, index) for index in range(4)]
    pooled, ours = (20 * np.abs(shares - f(others, axis=1)) for f in (np.mean, np.median))
    mean, interval = (
        (ours - pooled).mean(),
        scipy.stats.ttest_rel(ours, pooled).confidence_interval(),
    )
    corrected = mean + (np.array(interval) - mean) * np.sqrt((1 / 4 + 1 / 3) / (1 / 4))
    assert choice.baselines.loc["pooled cloning"].iloc[:4].tolist() == pytest.approx(
        [pooled.mean(), mean, *corrected], abs=0.05
    )
    # With one state, the best that a classifier can do is to give the pooled share.
    chances = np.mean(others, axis=1)
    log_loss = -np.mean(shares * np.log(chances) + (1 - shares) * np.log(1 - chances))
    assert choice.baselines["log_loss"].to_dict() == pytest.approx(
        dict.fromkeys(["pooled cloning", "logistic regression", "gradient boosting"], log_loss),
        rel=0.02,
    )


def test_the_log_loss_is_per_decision():
    logs = {"long": [([0] * 90, [0, 1] * 45)] * 2, "short": [([0] * 10, [0] * 10)] * 2}
    environments = {name: pycal.Environment(demonstrations=each) for name, each in logs.items()}
    choice = pycal.choose_epsilon(pycal.Problem(environments, 0.9, estimator="frequencies"), [1])
    assert choice.table["log_loss"].item() == pytest.approx(0.9 * np.log(2), abs=1e-4)


def test_cloning_is_smoothed_and_keeps_a_clear_habit():
    counts = {"a": np.array([[90, 10], [2, 0], [5, 0]]), "b": np.array([[10, 90], [0, 0], [5, 0]])}
    pooled, own = smoothed_cloning(counts, np.array([[1, 1], [1, 1], [1, 0]], bool))
    assert 0.01 < own["a"][1, 1] < pooled[1, 1] < 0.5
    assert own["b"][1] == pytest.approx(pooled[1])
    assert own["b"][0, 1] == pytest.approx(0.9, abs=0.03)
    assert own["a"][2].tolist() == [1, 0]


def test_a_classifier_beats_counting_where_each_state_is_thinly_logged():
    log = wear_log(episodes=10, steps=60)
    log["state"] = np.random.default_rng(1).integers(300, size=len(log))
    log["action"] = np.random.default_rng(2).random(len(log)) < log["state"] / 300
    problem = pycal.from_logs(log, 0.9, bins={"state": None}, estimator="frequencies")
    choice = pycal.choose_epsilon(problem, [1])
    assert verdicts.better_baselines(choice.baselines)[0] == "logistic regression"


def wear_log(episodes=6, steps=12):
    """Return a log of two plants, in which the machines of one number work on the same day."""
    rng, rows = np.random.default_rng(0), []
    for plant, machine in np.ndindex(2, episodes):
        wear = 0
        for step in range(steps):
            fix = rng.random() < 0.1 + 0.2 * wear + 0.1 * plant
            rows.append(("ab"[plant], machine, step, wear, "fix" if fix else "run", machine))
            wear = 0 if fix else min(3, wear + rng.integers(2))
    return pd.DataFrame(rows, columns=["environment", "episode", "step", "state", "action", "day"])


def sides(log, purpose="home", split="random", **settings):
    """Yield the rows of the log that each fold learns from, and those that it holds out."""
    problem = pycal.from_logs(log, 0.9, estimator="frequencies", **settings)
    for fold in folds.make_folds(problem, purpose, split, 3, np.random.default_rng(0)):
        yield [log.iloc[np.concatenate([x.row for x in logs_of(side).values()])] for side in fold]


@pytest.mark.parametrize("purpose", ["home", "new"])
def test_a_group_is_never_on_both_sides(purpose):
    log = wear_log()
    found = list(sides(log, purpose, group="day"))
    for training, held_out in found:
        assert set(training["day"]).isdisjoint(held_out["day"])
        assert {*training["day"], *held_out["day"]} == set(range(6))
    if purpose == "home":
        assert sorted(row for _, held_out in found for row in held_out.index) == list(log.index)


def test_a_sample_draws_whole_groups_across_environments():
    log = wear_log()
    units = SamplingUnits(logs_of(pycal.from_logs(log, 0.9, estimator="frequencies", group="day")))
    sample = units.resampled(np.random.default_rng(0))
    a, b = (np.bincount(log["day"].iloc[sample[name].row], minlength=6) / 12 for name in "ab")
    assert a.tolist() == b.tolist()
    assert (a.sum(), a.min()) == (6, 0)
    assert sample["a"].first.sum() == 6


@pytest.mark.parametrize(("purpose", "group"), [("home", None), ("home", "day"), ("new", None)])
def test_a_split_by_time_never_learns_from_later_steps(purpose, group):
    log = wear_log()
    log["step"] += 8 * log["day"]
    found = list(sides(log, purpose, "time", group=group))
    for training, held_out in found:
        assert training["step"].max() < held_out["step"].min()
        assert group is None or set(training["day"]).isdisjoint(held_out["day"])
    held = sorted(row for _, held_out in found for row in held_out.index)
    assert held == list(log.index[log["step"] > log["step"].median()])


def test_a_split_by_time_notices_a_change_of_habit():
    log = wear_log(episodes=10, steps=20)
    log["action"] = np.where(log["step"] < 16, "run", "fix")
    problem = pycal.from_logs(log.assign(state=0), 0.9, estimator="frequencies")
    tables = (pycal.choose_epsilon(problem, [1], split=each).table for each in ("random", "time"))
    at_random, by_time = (table["log_loss"].item() for table in tables)
    assert at_random == pytest.approx(scipy.stats.entropy([0.8, 0.2]), abs=1e-4)
    # Steps 16 and 17 have a fix that was never seen, and steps 18 and 19 one with the share 1/9.
    assert by_time == pytest.approx((np.log(1e4) + np.log(9)) / 5, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "split", "message"),
    [
        ({"group": "day"}, "time", "groups overlap in time"),
        ({"group": "site"}, "random", "in different groups"),
        ({}, "latest", "split"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(settings, split, message):
    problem = pycal.from_logs(wear_log().assign(site=1), 0.9, estimator="frequencies", **settings)
    with pytest.raises(pycal.InputError, match=message):
        pycal.choose_epsilon(problem, split=split)


@pytest.mark.parametrize(("purpose", "group"), [("home", None), ("home", "day"), ("new", "day")])
def test_order_and_the_names_of_episodes_change_nothing(purpose, group):
    log = wear_log().assign(state=lambda log: log["state"].map(dict(enumerate("wxyz"))))
    other = log.assign(episode=9 - log["episode"]).iloc[::-1].sample(frac=1, random_state=0)
    problems = [pycal.from_logs(x, 0.9, estimator="frequencies", group=group) for x in (log, other)]
    first, second = (pycal.choose_epsilon(each, [0], purpose, folds=2) for each in problems)
    pd.testing.assert_frame_equal(first.scores, second.scores, check_exact=True)
    pd.testing.assert_frame_equal(first.baselines, second.baselines, check_exact=True)
    first, second = (pycal.bootstrap(each, 1, 5, method=PoliciesOnly()) for each in problems)
    pd.testing.assert_frame_equal(
        first.policies["a"].low, second.policies["a"].low, check_like=True
    )


@pytest.mark.parametrize("estimator", ["frequencies", DecisionTreeClassifier(max_depth=2)])
def test_an_awkward_log_is_validated_in_full_also_from_a_folder(estimator, tmp_path):
    """It has automatic bins, ruled-out actions, an inferred ending and a lone action."""
    log = wear_log(steps=20)
    log["state"] += np.random.default_rng(0).random(len(log))
    log.loc[log["step"] == 19, "action"] = "scrap"
    log.loc[5, ["state", "action"]] = 50.0, "paint"
    log.loc[39, ["state", "action"]] = -7.0, None
    problem = pycal.from_logs(
        log,
        0.9,
        estimator=estimator,
        available=lambda state: None if state["state"] > 2 else ["run", "fix", "scrap"],
    )
    choice = pycal.choose_epsilon(problem, [1], folds=3)
    assert choice.scores["decisions"].sum() == len(log) - 1
    assert np.isfinite(choice.baselines.to_numpy()).all()
    for fold in folds.make_folds(problem, "home", "random", 12, np.random.default_rng(0)):
        held_out = fold.held_out.first
        scrapped = held_out.expert[:, held_out.actions.index("scrap")].sum()
        assert (held_out.expert * held_out.terminated).sum() >= 0.5 * scrapped

    pycal.write_problem(problem, tmp_path)
    stored = pycal.read_problem(tmp_path)
    if estimator != "frequencies":
        with pytest.raises(pycal.InputError, match="give the estimator again"):
            pycal.choose_epsilon(stored)
        stored = stored.replace(estimator=estimator)
    pd.testing.assert_frame_equal(pycal.choose_epsilon(stored, [1], folds=3).table, choice.table)


def test_scoring_does_not_reveal_the_held_out_actions():
    """Only one episode has state 1, where it always takes action 1. That cannot be foreseen."""
    logs = [([0, 0], [0, 1])] * 2 + [([1, 1], [1, 1])]
    environments = {"a": pycal.Environment(demonstrations=logs)}
    choice = pycal.choose_epsilon(pycal.Problem(environments, 0.9, estimator="frequencies"), [1])
    assert choice.scores["log_loss"].min() == pytest.approx(np.log(2))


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
        split = folds.make_folds(problem, "new", "random", 2, np.random.default_rng(0))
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


def test_an_action_that_was_never_logged_gets_the_exact_binomial_limit():
    spread = pycal.bootstrap(coins([0], 5, 4), epsilon=1, samples=39, method=PoliciesOnly())
    exact = scipy.stats.binomtest(0, 20).proportion_ci()
    assert [each.loc[0, 1] for each in spread.policies[0]] == pytest.approx([exact.low, exact.high])


def test_at_epsilon_zero_no_environment_is_less_sure_than_the_cross_policy():
    spread = pycal.bootstrap(coins([0.3, 0.4, 0.5], 4, 5), 0, samples=9, method=PoliciesOnly())
    pd.testing.assert_frame_equal(spread.policies[1].high, spread.high)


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
    assert pycal.choose_epsilon(problem, [1]).scores["fold"].nunique() == 5


def test_a_horizon_is_refused_by_name(tmp_path):
    problem = coins([0.4, 0.5], 3, 5).replace(horizon=3, epsilon=1)
    for study in (pycal.choose_epsilon, pycal.bootstrap, lambda x: pycal.report(x, tmp_path)):
        with pytest.raises(pycal.InputError, match="cannot take a problem with a horizon"):
            study(problem)


def test_under_a_cost_objective_the_held_out_cost_chooses_epsilon():
    """Each environment has its own cheap action, and the labels are not in sorted order."""
    logs = [(["s"] * 21, ["z", "a"] * 10)] * 4
    environments = {
        name: pycal.Environment(demonstrations=logs, cost=[cost])
        for name, cost in {"north": [1, 3], "south": [7, 2]}.items()
    }
    settings = {"actions": ["z", "a"], "objective": "cost", "estimator": "frequencies"}
    problem = pycal.Problem(environments, 0.9, **settings)
    choice = pycal.choose_epsilon(problem, [0, 1], folds=2)
    assert choice.table["objective"].tolist() == pytest.approx([50, 30])
    assert choice.epsilon == 1
    spread = pycal.bootstrap(problem, 1, samples=2, method=PoliciesOnly())
    assert spread.policies["north"].low.loc["s", "z"] == pytest.approx(1)
    # Under a guard that trusts nothing, the experts' own even split stays, and ε gains nothing.
    guarded = pycal.choose_epsilon(problem.replace(guard="well-logged:steps=99"), [0, 1], folds=2)
    assert guarded.table["objective"].tolist() == pytest.approx([65, 65])
    assert guarded.epsilon == 0


def test_the_boosting_baseline_is_the_same_whether_or_not_the_estimator_has_fitted_it():
    logged = pycal.instances.replacement(levels=4, environments=2, episodes=6, steps=20)
    tables = {name: each.demonstrations.table() for name, each in logged.environments.items()}
    problem = pycal.Problem(
        {n: pycal.Environment(demonstrations=t) for n, t in tables.items()}, 0.9
    )
    assert problem.estimates.boosted
    shared, afresh = (
        fit_baselines(each, tables)["gradient boosting"].policies
        for each in (problem, problem.replace(estimator="logistic-regression"))
    )
    assert all((shared[name] == afresh[name]).all() for name in tables)
