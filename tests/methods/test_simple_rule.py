"""`simple_rule`, against enumeration and against a reader of its own words."""

import re
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import pycal
from pycal.algorithms.rule_search import search
from pycal.data import Objective
from pycal.methods.simple_rule import simple_rules
from tests import oracle

SHIFTS = ("early", "late", "night")
COLUMNS = {"state": ["Load", "Shift"], "cost": "Spend", "estimator": "logistic-regression"}


def random_log(seed, loads=(0, 1, 2), actions=("go", "stop"), without=(), steps=300):
    """Two environments with unrelated dynamics, costs and experts."""
    rng = np.random.default_rng(seed)
    states = [each for each in product(loads, SHIFTS) if each not in without]
    size, rows = len(states), []
    for environment in "AB":
        moves = rng.dirichlet(np.full(size, 0.5), (size, len(actions)))
        expert = rng.dirichlet(np.ones(len(actions)), size)
        cost, state = rng.random(expert.shape), 0
        for step in range(steps):
            action = rng.choice(len(actions), p=expert[state])
            cells = *states[state], actions[action], cost[state, action]
            rows.append((environment, step // 30, *cells))
            state = rng.choice(size, p=moves[state, action])
    columns = ["environment", "episode", "Load", "Shift", "action", "Spend"]
    return pd.DataFrame(rows, columns=columns)


@cache
def random_problem(seed, **settings):
    return pycal.from_logs(random_log(seed, **settings), 0.8, **COLUMNS)


def cells_of(problem):
    return pd.DataFrame(
        [problem.layout.states[s] for s in problem.states], columns=COLUMNS["state"]
    )


def score(problem, policy):
    measures = np.array([oracle.occupation(mdp, policy) for mdp in problem.mdps.values()])
    return problem.criterion.score(problem, measures)


def best_by_enumeration(problem, leaves):
    cells, actions = cells_of(problem), range(len(problem.actions))
    tests = [cells.Load < each for each in cells.Load.unique()]
    tests += [cells.Shift.isin(each) for each in combinations(SHIFTS, 1)]

    @cache
    def policies(size):
        if size == 1:
            return {(action,) * len(cells) for action in actions}
        sides = (each for n in range(1, size) for each in product(policies(n), policies(size - n)))
        return {tuple(np.where(test, *both)) for both in sides for test in tests}

    return min(score(problem, np.eye(len(actions))[list(each)]) for each in policies(leaves))


def by_the_words(rule, row):
    """Follow the printed rule for one row."""
    for sentence in str(rule).removesuffix(".").split(". "):
        text, action = sentence.split(": ")
        column, holds = None, True
        for part in () if text in ("Always", "Otherwise") else text.split(" and "):
            name, relation, value = re.fullmatch(r"(\w+ )?(below|at least|is) (.*)", part).groups()
            cell = row[column := name.strip() if name else column]
            if relation == "is":
                holds &= str(cell) in re.split(", | or ", value)
            else:
                holds &= (cell < float(value.replace(",", ""))) == (relation == "below")
        if holds:
            return action
    raise AssertionError("no sentence applies")


class Squares(Objective):
    name, needs = "squares", ("expert",)

    def score(self, problem, measures):
        return float(((measures - [mdp.expert for mdp in problem.mdps.values()]) ** 2).sum())

    def state(self, block, model):
        return sum(
            (each.occupation[pair] - expert) ** 2
            for each in model.environment.values()
            for pair, expert in zip(each.mdp.pairs, each.mdp.expert.ravel(), strict=True)
        )


@pytest.mark.parametrize(
    ("seed", "objective"), [*enumerate(["mismatch", "mismatch", "cost", "worst-regret", Squares()])]
)
def test_each_size_is_the_best_that_enumeration_finds(seed, objective):
    problem = random_problem(seed).replace(objective=objective, guard=None)
    rules = simple_rules(problem, 4)
    for leaves in (1, 2, 3, 4):
        rule = [each for each in rules if each.leaves <= leaves][-1]
        assert rule.objective == pytest.approx(best_by_enumeration(problem, leaves))
        assert rule.objective == pytest.approx(score(problem, rule.result.cross_policy.to_numpy()))
    assert (np.diff([each.objective for each in rules]) < 0).all()
    assert rules[0].result.status == "feasible"
    assert rules[0].result.epsilon == 0


def test_a_shortlist_finds_a_planted_rule(monkeypatch):
    monkeypatch.setattr(search, "_WORK", 0)
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"Load": rng.integers(30, size=3000), "episode": np.arange(3000) // 20})
    log["Shift"] = rng.choice(list("abcdefgh"), len(log))
    heavy = np.where(log.Shift.isin(list("beg")), "stop", "slow")
    log["action"] = np.where(log.Load < 17, "go", heavy)
    problem = pycal.from_logs(log, 0.8, state=COLUMNS["state"], estimator="logistic-regression")
    rule = pycal.simple_rule(problem, leaves=3)
    assert str(rule) == "Load below 17: go. Shift is b, e or g: stop. Otherwise: slow."


def test_predict_follows_the_words_in_states_that_were_never_logged(tmp_path):
    loads = (1000, 12_000, 25_000, 70_000)
    without = ((12_000, "early"), (25_000, "late"), (70_000, "late"), (1000, "night"))
    rows = pd.DataFrame(product(range(-5000, 90_000, 2500), SHIFTS), columns=COLUMNS["state"])
    for seed, bins in enumerate([None, 5000]):
        log = random_log(seed, loads, ("go", "slow", "stop"), without)
        rule = pycal.simple_rule(pycal.from_logs(log, 0.8, bins={"Load": bins}, **COLUMNS), 4)
        assert "Load" in str(rule)
        assert "Shift" in str(rule)
        rule.result.save(tmp_path)
        expected = [by_the_words(rule, row) for _, row in rows.iterrows()]
        for result in (rule.result, pycal.read_result(tmp_path)):
            assert result.predict(rows).idxmax(axis=1).tolist() == expected


def cycle(**settings):
    """A machine that is fixed at wear 3. Fixing earlier or later was tried, and costs more."""
    wear = [0, 1, 2, 3] * 12 + [0, 1, 2] * 6 + [0, 1, 2, 3, 4] * 6 + [0]
    log = pd.DataFrame({"episode": 1, "Wear": wear})
    log["action"] = np.where(log.Wear.shift(-1) == 0, "fix", "run")
    log["Spend"] = np.where(log.action == "fix", 8.0, log.Wear**2)
    return log, {"state": "Wear", "cost": "Spend", "estimator": "logistic-regression"} | settings


def test_a_rule_has_no_more_leaves_than_gain_something():
    log, settings = cycle()
    problem = pycal.from_logs(log, 0.9, **settings)
    rule = pycal.simple_rule(problem, leaves=5)
    assert (str(rule), rule.leaves) == ("Wear below 3: run. Otherwise: fix.", 2)
    assert rule.action_shares.loc["fix", "rule"] == pytest.approx(0.1 * 0.9**3 / (1 - 0.9**4), 0.05)
    experts = problem.first.expert
    assert rule.action_shares["experts"].tolist() == pytest.approx(experts.sum(0) / experts.sum())


def test_an_impossible_action_gives_way_and_the_words_say_so():
    log, settings = cycle(available=lambda state: ["fix"] if state["Wear"] == 4 else None)
    rule = pycal.simple_rule(pycal.from_logs(log, 0.9, **settings), 1)
    assert str(rule) == "Always: run. Where that is not possible: fix."
    assert rule.result.cross_policy["fix"].sort_index().tolist() == [0, 0, 0, 0, 1]


def test_an_action_that_was_only_never_logged_is_not_called_impossible():
    log, settings = cycle(estimator="frequencies")
    rule = pycal.simple_rule(pycal.from_logs(log, 0.9, **settings), 1)
    assert str(rule) == "Always: run. Where the logs never show that: fix."
    assert rule.result.cross_policy["fix"].sort_index().tolist() == [0, 0, 0, 0, 1]


def test_sizes_are_compared_with_the_caution_of_the_search():
    log, settings = cycle(objective="cost")
    lucky = pd.DataFrame({"episode": 2, "Wear": [0, 0], "action": ["fix", "run"], "Spend": [-1, 0]})
    problem = pycal.from_logs(pd.concat([log, lucky]), 0.9, **settings)
    one, two = simple_rules(problem, 2)
    assert one.cautious_objective > one.objective + 1  # Either action is thinly logged somewhere.
    assert one.cautious_objective > two.cautious_objective == pytest.approx(two.objective)
    for rule in simple_rules(problem.replace(guard=None), 2):
        assert rule.cautious_objective == pytest.approx(rule.objective)


def test_a_rule_does_not_exploit_a_lucky_step():
    log, settings = cycle(objective="cost")
    lucky = pd.DataFrame({"episode": 2, "Wear": [0, 0], "action": ["fix", "run"], "Spend": [-1, 0]})
    problem = pycal.from_logs(pd.concat([log, lucky]), 0.9, **settings)
    assert pycal.simple_rule(problem.replace(guard=None)).result.cross_policy.loc[0, "fix"] == 1
    rule = pycal.simple_rule(problem)
    assert str(rule) == "Wear below 2: run. Otherwise: fix."
    assert rule.objective == pytest.approx(score(problem, rule.result.cross_policy.to_numpy()))
    assert "assumed the worst" in rule.result.notes[-1]


def test_the_period_is_a_column():
    log, settings = cycle(objective="cost", horizon=4)
    log["Spend"] = np.where(log.action == "fix", 3.0 + log.Wear, 2.0 * log.Wear)
    log["episode"] = (log.Wear == 2).cumsum()  # Most episodes start at wear 2.
    log["next_state"] = log.Wear.shift(-1, fill_value=1)
    rule = pycal.simple_rule(pycal.from_logs(log, 1, **settings), 4)
    rows = pd.DataFrame(product(range(4), range(-1, 7)), columns=["period", "Wear"])
    expected = [by_the_words(rule, row) for _, row in rows.iterrows()]
    assert rule.result.predict(rows).idxmax(axis=1).tolist() == expected
    assert [by_the_words(rule, {"period": each, "Wear": 2}) for each in (0, 3)] == ["fix", "run"]


def test_bad_input_is_refused():
    with pytest.raises(pycal.InputError, match=r"no columns.*from_logs"):
        pycal.simple_rule(pycal.instances.replacement())
    with pytest.raises(pycal.InputError, match="leaves must be a whole number"):
        pycal.simple_rule(random_problem(0), leaves=0)
    with pytest.raises(pycal.InputError, match=r"needs a pycal\.Problem"):
        pycal.simple_rule("log.csv")
