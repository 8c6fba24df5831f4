"""`group_environments` beside the enumeration of all groupings: python groups.py [CASE ...].

The enumeration solves every group that some partition has, with the method `first-order`, and adds
up the objectives. Those solves are local too, so the search can score slightly below it.
"""

import sys
import time
from functools import cache
from itertools import product

from common import heading, load_solvers, row

import pycal
from pycal.instances import fishery, inventory, random_sparse, replacement, windy

CASES = [  # a name, the problem, the number of groups, and ε
    ("replacement-8", replacement(8, 6), 2, 0.1),
    ("replacement-8, seed 1", replacement(8, 6, seed=1), 3, 0),
    ("random-6", random_sparse(6, 2, 6), 2, 0.1),
    ("inventory-4", inventory(3, 5), 2, 0.2),
    ("windy-9", windy(3, 3, 5, seed=1, discount=0.95), 2, 0.1),
    ("fishery-6", fishery(6, 6), 2, 0),
    ("fishery-6, 4 periods", fishery(6, 6, seed=1, horizon=4), 3, 0.1),
    ("fishery-6, worst regret", fishery(6, 5, seed=2, objective="worst-regret"), 2, 0),
]


def enumerated(problem, groups, epsilon):
    """Return the least objective of any partition, and the number of groups that were solved."""

    @cache
    def value(members):
        return pycal.solve(problem.only(*members), "first-order", epsilon=epsilon).objective

    def score(labels):
        pairs = list(zip(problem.mdps, labels, strict=True))
        return sum(value(tuple(n for n, label in pairs if label == k)) for k in range(groups))

    labellings = product(range(groups), repeat=len(problem.mdps))
    least = min(score(each) for each in labellings if len(set(each)) == groups)
    return least, value.cache_info().currsize


def with_cpu_seconds(function, *arguments):
    started = time.process_time()
    return function(*arguments), round(time.process_time() - started, 1)


def main(*numbers):
    load_solvers()
    heading("Problem", "Groups", "ε", "Search", "CPU s", "Enumeration", "Solves", "CPU s")
    for name, problem, *settings in [CASES[number] for number in numbers] or CASES:
        grouping, seconds = with_cpu_seconds(pycal.group_environments, problem, *settings)
        (least, solves), longer = with_cpu_seconds(enumerated, problem, *settings)
        row(name, *settings, grouping.objective, seconds, least, solves, longer)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
