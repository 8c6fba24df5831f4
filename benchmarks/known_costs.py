"""Multi-model MDPs, beside the usual baselines: python known_costs.py [PART [SECONDS [NAME...]]].

PART is `gaps` (the six instances, with SECONDS for `global` and for the big-M model), `values`
(seeded instances that nothing was tuned on, beside coordinate ascent) or `size`. By default all are
run. Every value is recomputed without pycal. The instances maximise a reward, so values are minus
pycal's objectives, and a gap is (bound − value) / bound.
"""

import sys
from dataclasses import replace
from itertools import product

import common

import pycal


def as_problem(models):
    names = range(len(models.rewards))
    environments = {
        i: pycal.Environment(models.transitions[i], models.initial, cost=-models.rewards[i])
        for i in names
    }
    weights = dict.fromkeys(names, 1 / len(names))
    return pycal.Problem(environments, models.discount, 0, horizon=models.horizon, weights=weights)


def value_of(models, result):
    policy = result.cross_policy.to_numpy()
    value = models.value(
        policy.reshape(-1, *models.rewards.shape[1:]) if models.horizon else policy
    )
    assert abs(value + result.objective) <= 1e-9 * abs(value)
    return value


def seconds_to(result, value):
    """When the result's policies first had this value."""
    history = result.history
    return history.seconds[-history.objective >= value - 1e-9 * abs(value)].min()


def gap(value, bound):
    return f"{(bound - value) / bound:.2%}"


def gaps(seconds=60, *names):
    tool = common.shared_tool("multi_model")
    common.heading(
        *("Instance", "Coordinate ascent", "Its time", "pycal", "Time to match", "Wait-and-see"),
        *(
            "Big-M value",
            "Big-M gap",
            "`auto` gap",
            "Its time",
            "`global` gap",
            "Its time",
            "Nodes",
        ),
    )
    for name in names or tool.INSTANCES:
        models = tool.INSTANCES[name]()
        ascent, ascent_seconds = common.timed(tool.coordinate_ascent, models)
        problem, building = common.timed(as_problem, models)
        quick, best = (
            pycal.solve(problem),
            pycal.solve(problem, "global", time_limit=float(seconds)),
        )
        value, (milp_value, milp_bound) = value_of(models, best), tool.big_m(models, float(seconds))
        common.row(
            *(name, f"{ascent:.7g}", f"{ascent_seconds:.3f}", f"{value:.7g}"),
            f"{building + seconds_to(quick, ascent):.2f}",
            *(gap(ascent, tool.wait_and_see(models)), milp_value, gap(ascent, milp_bound)),
            *(gap(value_of(models, quick), -quick.lower_bound), f"{quick.seconds:.1f}"),
            "proved" if best.status == "optimal" else gap(value, -best.lower_bound),
            *(f"{best.seconds:.1f}", best.statistics.nodes),
        )


def values():
    tool = common.shared_tool("multi_model")
    families = {
        "maintenance": lambda seed: tool.maintenance(6 + seed, 5 * seed, seed),
        "unrelated": lambda seed: tool.unrelated(4 + 2 * seed, 2 + seed % 3, 3 * seed, seed),
    }
    common.heading("Family", "Horizon", "Worse", "Equal", "Better", "Slowest match, s", "Mean gap")
    for family, horizon in product(families, [None, 5, 20]):
        signs, times, left = [], [], []
        for seed in range(1, 7):
            models = replace(families[family](seed), horizon=horizon)
            ascent, result = tool.coordinate_ascent(models), pycal.solve(as_problem(models))
            signs.append(round(1e9 * (value_of(models, result) / ascent - 1)))
            times.append(seconds_to(result, ascent))
            left.append(result.gap)
        counts = sum(s < 0 for s in signs), signs.count(0), sum(s > 0 for s in signs)
        common.row(family, horizon, *counts, f"{max(times):.2f}", f"{sum(left) / len(left):.1%}")


def solve_large():
    tool = common.shared_tool("multi_model")
    models = replace(tool.unrelated(50, 5, 100), horizon=50)
    result, seconds = common.timed(lambda: pycal.solve(as_problem(models)))
    return value_of(models, result), seconds, *common.timed(tool.coordinate_ascent, models)


def size():
    common.heading("Value", "Seconds", "Coordinate ascent", "Its seconds", "Peak MB")
    figures, memory = common.apart(solve_large)
    common.row(*figures, round(memory))


if __name__ == "__main__":
    parts = {"gaps": gaps, "values": values, "size": size}
    for part in sys.argv[1:2] or parts:
        parts[part](*sys.argv[2:])
