"""The search for simple rules, against enumeration and the truth: python rules.py [PART].

PART is `real` (four leaves on the real logs, and two leaves against every threshold), `tiny` (the
shortlist against every tree) or `pessimism` (true savings with the guard and without it). By
default all are run.
"""

import sys
import time
from itertools import combinations, permutations, product
from unittest.mock import patch

import common
import numpy as np
import pandas as pd
import savings

import pycal
from pycal.algorithms.rule_search import search
from pycal.logs.state_columns import state_columns
from pycal.mdp.stacked import StackedMdp
from pycal.methods.simple_rule import simple_rules


def tests_of(problem):
    """Return every test on one column, as a mask of the states."""
    tests = []
    for column in state_columns(problem.states, problem.layout):
        values = range(len(column.values))
        if column.numeric:
            tests += [column.codes < each for each in values[1:]]
        else:
            subsets = (each for size in values[1:] for each in combinations(values[1:], size))
            tests += [np.isin(column.codes, each) for each in subsets]
    return tests


def least(problem, choices):
    stack, taken = StackedMdp(list(problem.mdps.values())), np.eye(len(problem.actions))
    return min(problem.criterion.score(problem, stack.occupations(taken[[*c]])) for c in choices)


def real():
    common.heading("Log", "States", "CPU s", "Best of 2", "2 leaves", "3 leaves", "4 leaves")
    for name, make in common.shared_tool("real_logs").LOGS.items():
        log = make()
        problem = pycal.from_logs(log.rows, log.discount, state=log.state)
        started = time.process_time()
        rules = simple_rules(problem, 4)
        seconds = f"{time.process_time() - started:.1f}"
        stumps = product(tests_of(problem), permutations(range(len(problem.actions)), 2))
        best = least(problem, (np.where(test, *actions) for test, actions in stumps))
        found = (min(each.objective for each in rules if each.leaves <= n) for n in (2, 3, 4))
        common.row(name, len(problem.states), seconds, best, *found)


def random_problem(seed, objective):
    """Return two environments with 5 numbers × 3 labels, whose dynamics and experts are random."""
    rng, logs = np.random.default_rng(seed), []
    for name in "AB":
        log = savings.simulated(savings.unrelated(rng), savings.normal, rng)
        logs.append(log.assign(environment=name, x=log.state // 3))
    log = pd.concat(logs).assign(y=lambda log: log.state.mod(3).map(dict(enumerate("abc"))))
    settings = {"objective": objective, "guard": None, "estimator": "logistic-regression"}
    return pycal.from_logs(log, 0.9, state=["x", "y"], cost="cost", **settings)


def tiny(problems=10):
    common.heading("Objective", "Allowance", "Best tree of 3 leaves found", "Largest excess")
    for objective in ("mismatch", "cost", "worst-regret"):
        excess = {"default": [], "least": []}
        for seed in range(problems):
            problem = random_problem(seed, objective)
            tests, actions = tests_of(problem), range(len(problem.actions))
            trees = product(tests + [~each for each in tests], tests, *[actions] * 3)
            choices = {(*np.where(top, a, np.where(low, b, c)),) for top, low, a, b, c in trees}
            best = least(problem, choices)
            for name, work in {"default": search._WORK, "least": 0}.items():
                with patch.object(search, "_WORK", work):
                    excess[name].append(pycal.simple_rule(problem, 3).objective / best - 1)
        for name, own in excess.items():
            found = f"{np.sum(np.array(own) < 1e-9)} of {problems}"
            common.row(objective, name, found, f"{max(own):.1%}")


def pessimism(logs=20):
    """Learn from ten episodes of one environment, in which many pairs are thinly logged."""
    common.heading("World", "Guard", "Promised saving", "True saving", "Worst true saving")
    for kind, (make, noise) in savings.WORLDS.items():
        found = {"well-logged": [], None: []}
        for seed in range(logs):
            world = make(rng := np.random.default_rng(seed))
            log = savings.simulated(world, noise, rng).query("episode < 10")
            settings = {"cost": "cost", "objective": "cost", "estimator": "logistic-regression"}
            problem = pycal.from_logs(log, savings.DISCOUNT, **settings)
            experts = problem.first.expert
            for guard, own in found.items():
                rule = pycal.simple_rule(problem.replace(guard=guard))
                promised = (np.vdot(problem.first.costs, experts) - rule.objective) / experts.sum()
                own.append((promised, savings.true_saving(world, rule.result, "all")))
        for guard, own in found.items():
            figures = *np.mean(own, axis=0), np.min(own, axis=0)[1]
            common.row(kind, guard, *(f"{each:.3f}" for each in figures))


if __name__ == "__main__":
    parts = {"real": real, "tiny": tiny, "pessimism": pessimism}
    for part in sys.argv[1:] or parts:
        parts[part]()
