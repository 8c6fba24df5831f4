"""Numerically hard tiny models, to catch false claims: python campaign.py [SOLVES] [FIRST SEED].

Each model is built around planted policies that satisfy it. Several methods solve it, and each
answer is scored again here, densely and without pycal. A verdict is held against the best of those
scores. A model is "well scaled" if it looks at most 100 steps ahead, its features are of one
scale, and it has no penalty above 1000.
"""

import multiprocessing
import sys
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pyomo.environ as pyo

import pycal
from pycal.solvers import installed_solvers

TIME_LIMIT, LATE = 1.5, 2
WORST = {"box": lambda r: np.abs(r).sum(), "simplex": np.max, "ball": np.linalg.norm}
CONIC = ("scip", "gurobi")
OTHER_SOLVERS = [s.name for s in installed_solvers() if "integer" in s.kinds and s.name != "highs"]
FAULTS = ("false bound", "false infeasible", "false optimal", "wrong score", "traceback", "late")


@dataclass
class Trial:
    """A model, and what is known about it without solving it."""

    seed: int
    problem: pycal.Problem
    model: pyo.ConcreteModel
    scale: float | str | None
    extension: str
    penalty: float = 1.0
    multiple: float = 1.0
    planted: tuple = ()
    rule: object = field(default=lambda mismatches, measures, cross_policy: sum(mismatches))

    def measures(self, policies):
        found = []
        for mdp, policy in zip(self.problem.mdps.values(), policies, strict=True):
            moves = mdp.transitions.toarray().reshape(*mdp.shape, -1)
            system = np.eye(len(policy)) - mdp.discount * np.einsum("sa,sat->ts", policy, moves)
            found.append(np.linalg.solve(system, mdp.initial)[:, None] * policy)
        return found

    def mismatches(self, measures):
        pairs = zip(self.problem.mdps.values(), measures, strict=True)
        worst = WORST[self.problem.cost_class]
        return [m.weight * worst(m.features.T @ (own - m.expert).ravel()) for m, own in pairs]

    def score(self, policies, cross_policy, slack=0.0):
        """The objective, infinite if a constraint is violated by more than `slack`."""
        measures = self.measures(policies)
        self.slack = slack
        return self.multiple * self.rule(self.mismatches(measures), measures, cross_policy)

    def noise(self):
        """Two objectives this close are equal: a millionth of the least feature, or rounding."""
        features = np.abs(self.problem.first.features.toarray()).max(axis=0)
        least = 1 if self.scale is None else features[features > 0].min(initial=features.max())
        rounding = 1e-15 * features.max() * self.problem.horizon**2
        heaviest = max(self.problem.weights.values())
        return self.multiple * (1e-6 * least + heaviest * rounding)

    @property
    def well_scaled(self):
        return self.problem.horizon < 101 and self.scale != "mixed" and self.penalty <= 1e3


def awkward_problem(rng, scale, unit=1.0):
    states, actions = rng.integers(2, 5), rng.integers(2, 4)
    available = rng.random((states, actions)) > rng.choice([0, 0.25])
    available[np.arange(states), rng.integers(actions, size=states)] = True
    spread, ending = rng.choice([0, 0.1, 0.3, 1]), rng.random() < 0.3
    undiscounted = ending and rng.random() < 0.3

    def shares(width, shape, spread):
        drawn = rng.dirichlet(np.full(width, spread or 1), shape)
        return drawn if spread else np.eye(width)[drawn.argmax(axis=-1)]

    environments = {}
    for name in range(rng.integers(2, 4)):
        ends = (
            ending * available * rng.choice([0.01 * undiscounted] * 2 + [0.3, 1], (states, actions))
        )
        moves = shares(states, (states, actions), spread) * (available - ends)[..., None]
        policy = (shares(actions, states, rng.choice([0, 1])) + 1e-300) * available
        policy = policy / policy.sum(axis=1, keepdims=True)
        environments[name] = pycal.Environment(
            moves, shares(states, (), rng.choice([0, 1])), policy=policy.round(200), terminated=ends
        )
    width = rng.integers(1, 5)
    features = rng.normal(size=(states * actions, width))
    features *= (rng.random(features.shape) < 0.7) | (np.arange(len(features)) == 0)[:, None]
    sizes = 10.0 ** rng.integers(-8, 9, width)
    return pycal.Problem(
        environments,
        1 if undiscounted else rng.choice([0.01, 0.5, 0.9, 0.99, 0.999, 0.9999]),
        rng.choice([0, 0, 1e-9, 0.05, 0.05, 0.2, 0.2, 0.5, 1]),
        weights={0: rng.choice([1, 1, 0.1, 30])},
        features=scale and features * (sizes if scale == "mixed" else scale) * unit,
        cost_class=str(rng.choice(list(WORST))),
    )


def plant(rng, problem, whole):
    """Draw a cross policy, which is binary if `whole`, and policies within ε of it."""

    def policy():
        weights = (rng.random(problem.available.shape) + 0.01) * problem.available
        return weights / weights.sum(axis=1, keepdims=True)

    cross_policy = policy()
    if whole:
        cross_policy = 1.0 * (cross_policy == cross_policy.max(axis=1, keepdims=True))
    policies = [cross_policy + problem.epsilon * (policy() - cross_policy) for _ in problem.mdps]
    return policies, cross_policy


def extend(trial, rng):
    """Add constraints that the planted policies satisfy, and set the rule that scores a result."""
    model, kind, problem = trial.model, trial.extension, trial.problem
    pair = problem.first.pairs[rng.integers(len(problem.first.pairs))]
    used, mass = model.environment[0].occupation[pair], problem.horizon
    limit = float(trial.measures(trial.planted[0])[0][pair]) * rng.choice([1, 1.2])
    costs = [block.mdp.weight * block.mismatch.cost for block in model.environment.values()]
    price = problem.first.unit

    def over(measures):
        return max(measures[0][pair] - limit - trial.slack, 0)

    if kind in ("idle binary", "idle slack", "soft budget", "switch", "tie-break"):
        trial.penalty = 10.0 ** rng.choice([0, 3, 6, 9])
        binary = kind in ("idle binary", "switch")
        model.extra = pyo.Var(within=pyo.Binary if binary else pyo.NonNegativeReals)
        price *= 1 / trial.penalty if kind == "tie-break" else trial.penalty
        model.objective.expr += price * model.extra
    if kind.startswith("idle"):
        model.row = pyo.Constraint(expr=sum(model.cross_policy.values()) <= 9 + model.extra)
        model.other = pyo.Constraint(expr=used <= mass + model.extra - model.cross_policy[pair] + 1)
    elif kind in ("soft budget", "tie-break"):
        model.row = pyo.Constraint(expr=used <= limit + model.extra)
        trial.rule = lambda scores, measures, _: sum(scores) + price * over(measures)
    elif kind == "switch":
        model.row = pyo.Constraint(expr=used <= limit + rng.choice([1, 1e3]) * mass * model.extra)
        trial.rule = lambda scores, measures, _: sum(scores) + price * (over(measures) > 0)
    elif kind == "budget":
        size = 10.0 ** rng.choice([-8, 0, 0, 8])
        model.row = pyo.Constraint(expr=size * used <= size * limit)
        trial.rule = lambda scores, measures, _: np.inf if over(measures) else sum(scores)
    elif kind == "deployed":

        def spent(cross_policy):
            return float(trial.measures([cross_policy] * len(costs))[0][pair])

        most = spent(trial.planted[1]) + 1e-9
        model.row = pyo.Constraint(expr=model.deployed[0].occupation[pair] <= most)
        trial.rule = lambda scores, _, cross_policy: (
            np.inf if spent(cross_policy) > most + trial.slack else sum(scores)
        )
    elif kind == "worst":
        model.worst = pyo.Var()
        model.rows = pyo.Constraint(range(len(costs)), rule=lambda m, i: m.worst >= costs[i])
        model.objective.expr = model.worst
        trial.rule = lambda scores, *_: max(scores)
    elif kind == "tail":  # the mean of the worst one and a half environments
        model.level, model.above = pyo.Var(), pyo.Var(range(len(costs)), bounds=(0, None))
        model.rows = pyo.Constraint(
            range(len(costs)), rule=lambda m, i: m.above[i] >= costs[i] - m.level
        )
        model.objective.expr = model.level + sum(model.above.values()) / 1.5
        trial.rule = lambda scores, *_: np.sort(scores)[-2:] @ [1 / 3, 2 / 3]
    elif kind == "squares":
        model.size = pyo.Var(range(len(costs)), bounds=(0, None))
        model.rows = pyo.Constraint(range(len(costs)), rule=lambda m, i: m.size[i] >= costs[i])
        model.objective.expr = sum(each**2 for each in model.size.values()) / price
        trial.rule = lambda scores, *_: np.square(np.maximum(scores, 0)).sum() / price
    elif kind == "dear share":
        trial.penalty = 10.0 ** rng.choice([0, 3, 6, 9])
        model.objective.expr += price * trial.penalty * model.cross_policy[pair]
        trial.rule = lambda scores, _, cross_policy: (
            sum(scores) + price * trial.penalty * cross_policy[pair]
        )
    elif kind == "binary cross policy":
        model.cross_policy.domain = pyo.Binary
        trial.rule = lambda scores, _, cross_policy: (
            sum(scores)
            if np.allclose(cross_policy, cross_policy.round(), rtol=0, atol=1e-6)
            else np.inf
        )
    model.objective.expr *= trial.multiple


EXTENSIONS = (
    *("none", "none", "none", "idle binary", "idle slack", "soft budget", "switch", "tie-break"),
    *("budget", "worst", "tail", "squares", "dear share", "binary cross policy", "deployed"),
)


def make_trial(seed, unit=1.0, multiple=None):
    """`unit` multiplies the features, and `multiple` the objective, and nothing else changes."""
    rng = np.random.default_rng(seed)
    scale = [None, None, None, 1, 1e-8, 1e-4, 1e4, 1e8, "mixed", "mixed"][rng.integers(10)]
    problem, extension = awkward_problem(rng, scale, unit), str(rng.choice(EXTENSIONS))
    trial = Trial(
        seed,
        problem,
        pycal.build_model(problem, deployed=extension == "deployed"),
        scale,
        extension,
    )
    drawn = rng.choice([1, 1, 1, 1, 1e-8, 1e8])
    trial.multiple = float(multiple or drawn)
    trial.planted = plant(rng, problem, whole=extension == "binary cross policy")
    extend(trial, rng)
    return trial


def methods_for(trial):
    """List the pairs of a method and a solver that can take the trial's model."""
    integer = trial.extension in ("idle binary", "switch", "binary cross policy")
    plain = trial.extension == "none" and trial.multiple == 1
    local = [] if integer else ["local"]
    others = [name for name in OTHER_SOLVERS if trial.problem.cost_class != "ball" or name in CONIC]
    searches = ["auto", "global", "global", "global:formulation=paper"]
    methods = [searches[trial.seed % len(searches)], "mccormick", "mccormick:bounds=tight"]
    if trial.extension == "squares":  # no LP solver takes it
        return [(methods[0], None), ("local", None)]
    methods += ["relaxation", *local, *["first-order"] * plain]
    other = others[trial.seed // len(searches) % len(others)]
    return [*((method, None) for method in methods), ("mccormick:bounds=tight", other)]


def judge(seed):
    """For each solve of one trial: the method, its faults, and some plain facts."""
    trial, answers = make_trial(seed), {}
    best = trial.score(*trial.planted, slack=1e-12)
    for method, solver in methods_for(trial):
        started, result, faults = time.monotonic(), None, []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = pycal.solve(trial.model, method, solver, time_limit=TIME_LIMIT)
            except Exception:
                faults.append("traceback: " + traceback.format_exc(-2))
        faults += [f"false bound: {w.message}" for w in caught if "is false" in str(w.message)]
        faults += ["late"] * (time.monotonic() - started > TIME_LIMIT + LATE)
        if result is not None and result.policies:
            found = (
                [each.to_numpy() for each in result.policies.values()],
                result.cross_policy.values,
            )
            least, most = (trial.score(*found, slack) for slack in (1e-6, 0.0))
            best, margin = min(best, most), 1e-6 * abs(result.objective) + trial.noise()
            if not least - margin <= result.objective <= most + margin:
                faults.append(f"wrong score: {result.objective} for {least} to {most}")
        answers[f"{method}/{solver}" if solver else method] = result, faults

    rows, noise = [], trial.noise()
    for method, (result, faults) in answers.items():
        facts = []
        if result is not None:
            bounds = [each.value for each in getattr(result, "bounds", ())]
            bound = max([*bounds, -np.inf if result.lower_bound is None else result.lower_bound])
            if result.status == "infeasible":
                faults.append("false infeasible")
            elif bound > best + 1e-6 * abs(best) + noise:
                faults.append(f"false bound: {bound} above {best}")
            if result.status == "optimal" and result.objective > best + 1.1e-4 * abs(best) + noise:
                faults.append(f"false optimal: {result.objective} above {best}")
            facts += ["optimal"] * (result.status == "optimal")
            facts += ["no policies"] * (result.status == "unknown")
            facts += ["no bound"] * (bound == -np.inf and method not in ("local", "first-order"))
        rows.append((seed, trial.well_scaled, method, faults, facts))
    return rows


def main(solves=10_000, first=0):
    seeds, planned = [], 0
    for seed in count(int(first)):
        if planned >= int(solves):
            break
        seeds.append(seed)
        planned += len(methods_for(make_trial(seed)))
    tally = {True: Counter(), False: Counter()}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for rows in pool.map(judge, seeds):
            for seed, well_scaled, method, faults, facts in rows:
                kinds = {fault.partition(":")[0] for fault in faults}
                tally[well_scaled].update(["solves", *kinds, *facts])
                for note in [*faults, *({"no bound"} & set(facts))]:
                    print(f"seed {seed}, {method}, well scaled {well_scaled}: {note}", flush=True)
    names = ("solves", *FAULTS, "no bound", "no policies", "optimal")
    print("\n| |", " | ".join(names), "|\n|" + " --- |" * (len(names) + 1))
    for well_scaled, title in ((True, "Well scaled"), (False, "The others")):
        print("|", title, "|", " | ".join(str(tally[well_scaled][name]) for name in names), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
