"""Tiny hard models, to catch false claims: python campaign.py [SOLVES] [FIRST SEED] [PROCESSES].

Each model is built around planted policies that satisfy it. Several methods solve it, and each
answer is scored again here, densely and without pycal. A verdict is held against the best of those
scores. A model is "well scaled" if it looks at most 100 steps ahead, its features are of one
scale, and it has no penalty above 1000.

Two models in three are also varied. They get awkward labels, subclasses of the built-in classes,
and a random combination of the edits that the manual allows.

The seeds from 1,000,000 on add known costs with their three objectives, finite horizons and guards.
A run that starts below them adds one of those models for every three others.
"""

import multiprocessing
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, product

import numpy as np
import pyomo.environ as pyo

import pycal
from pycal.blocks import add_centrality, add_deviation, add_mismatch, add_policy
from pycal.data import COST_CLASSES
from pycal.instances.drawing import demonstrated
from pycal.methods import METHODS
from pycal.solvers import installed_solvers

TIME_LIMIT, LATE = 1.5, 2
FIRST_WITH_COSTS = 1_000_000
WELL_LOGGED = 2  # The logged steps that the guard of that name asks for.
WORST = {"box": lambda r: np.abs(r).sum(), "simplex": np.max, "ball": np.linalg.norm}
CONIC = ("scip", "gurobi")
OTHER_SOLVERS = [s.name for s in installed_solvers() if "integer" in s.kinds and s.name != "highs"]
FAULTS = (
    *("false bound", "false infeasible", "false optimal", "wrong score", "wrong cross policy"),
    *("depends on labels", "traceback", "late"),
)
LABELS = (
    [(0, 0), (0, 1), (1, 0), (1, 1)],
    [(0,), (1,), (0, 1), (0, 0, 1), "end"],
    [0, (0,), ((0,),), (0, 0), ((0,), 0), (0, (0,)), ()],
    [("a", "b"), "a,b", "a", ("a",), "('a','b')", ("a,b",), (None,)],
    ["a]", "[a", "a'", 'a"', "a,", "a.b", "*", "a\\", "1", "<b>$"],
    [3, 1, 0, 2, -1, 0.5],
)


def occupation(mdp, policy):
    moves = mdp.transitions.toarray().reshape(*mdp.shape, -1)
    system = np.eye(len(policy)) - mdp.discount * np.einsum("sa,sat->ts", policy, moves)
    return np.linalg.solve(system, mdp.initial)[:, None] * policy


def least_cost(mdp):
    """Find the least cost by backward induction, or else by trying each deterministic policy."""
    if mdp.periods is None:
        choices = product(*map(np.flatnonzero, mdp.available))
        policies = (np.eye(len(mdp.actions))[list(each)] for each in choices)
        return min(np.vdot(mdp.costs, occupation(mdp, each)) for each in policies)
    values = np.zeros(len(mdp.states))
    for _ in range(mdp.periods):
        onward = mdp.discount * (mdp.transitions @ values).reshape(mdp.shape)
        values = np.where(mdp.available, mdp.costs + onward, np.inf).min(axis=1)
    return mdp.initial @ values


@dataclass
class Trial:
    """A model, and what is known about it without solving it.

    `terms` holds a function for each environment whose mismatch was replaced. Each of the `limits`
    tells whether a solution obeys one edit. `kinds` names the edits that some methods refuse.
    """

    seed: int
    problem: pycal.Problem
    scale: float | str | None
    extension: str
    model: pyo.ConcreteModel = None
    varied: bool = False
    penalty: float = 1.0
    multiple: float = 1.0
    planted: tuple = ()
    rule: object = field(default=lambda mismatches, measures, cross_policy: sum(mismatches))
    terms: dict = field(default_factory=dict)
    limits: list = field(default_factory=list)
    kinds: set = field(default_factory=set)

    def __post_init__(self):
        self.base = self.problem.cost_class
        self.worst = WORST[self.base]

    def measures(self, policies):
        return list(map(occupation, self.problem.mdps.values(), policies))

    def residual(self, i, measure):
        mdp = list(self.problem.mdps.values())[i]
        return mdp.features.T @ (measure - mdp.expert).ravel()

    def mismatches(self, measures):
        return [
            weight * (self.terms[i](own) if i in self.terms else self.worst(self.residual(i, own)))
            for i, (weight, own) in enumerate(
                zip(self.problem.weights.values(), measures, strict=True)
            )
        ]

    def summands(self, measures):
        """List the terms whose sum is the problem's own objective."""
        mdps, objective = self.problem.mdps.values(), self.problem.objective
        if objective == "mismatch":
            return self.mismatches(measures)
        costs = np.array([np.vdot(mdp.costs, own) for mdp, own in zip(mdps, measures, strict=True)])
        if objective == "cost":
            return costs * list(self.problem.weights.values())
        return [max(costs - (list(map(least_cost, mdps)) if objective == "worst-regret" else 0))]

    def score(self, policies, cross_policy, own_centre, slack=0.0):
        """The objective, infinite if a constraint is violated by more than `slack`."""
        measures = self.measures(policies)
        self.slack = slack
        if not all(obeys(policies, measures, cross_policy, own_centre) for obeys in self.limits):
            return np.inf
        return self.multiple * self.rule(self.summands(measures), measures, cross_policy)

    def draw_pair(self, rng):
        """Draw an available pair, and return its position and its labels."""
        k = rng.integers(len(self.problem.first.pairs))
        return tuple(np.argwhere(self.problem.available)[k]), self.problem.first.pairs[k]

    def noise(self):
        """Two objectives this close are equal: a millionth of the least feature, or rounding.

        Known costs take the place of the features, if the objective uses them.
        """
        features = np.abs(self.problem.first.features.toarray()).max(axis=0)
        least = 1 if self.scale is None else features[features > 0].min(initial=features.max())
        if not self.problem.matches_experts:
            features = np.abs([mdp.costs for mdp in self.problem.mdps.values()])
            least = features[features > 0].min(initial=features.max())
        rounding = 1e-15 * features.max() * self.problem.horizon**2
        heaviest = max(self.problem.weights.values())
        return self.multiple * (1e-6 * least + heaviest * rounding)

    @property
    def well_scaled(self):
        return self.problem.horizon < 101 and self.scale != "mixed" and self.penalty <= 1e3


def awkward_problem(rng, scale):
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
        features=scale and features * (sizes if scale == "mixed" else scale),
        cost_class=str(rng.choice(list(WORST))),
    )


def plant(rng, problem, whole):
    """Draw a cross policy, which is binary if `whole`, and policies within ε of it.

    The cross policy is returned twice, because it also serves as the model's own centre.
    """

    def policy():
        weights = (rng.random(problem.available.shape) + 0.01) * problem.available
        return weights / weights.sum(axis=1, keepdims=True)

    cross_policy = policy()
    if whole:
        cross_policy = 1.0 * (cross_policy == cross_policy.max(axis=1, keepdims=True))
    policies = [cross_policy + problem.epsilon * (policy() - cross_policy) for _ in problem.mdps]
    return policies, cross_policy, cross_policy


def add_costs(trial, rng, guard):
    """Give the problem known costs, an objective, perhaps a horizon, and this guard."""
    problem, scale, environments = trial.problem, trial.scale or 1, {}
    shape, horizon = problem.available.shape, [None, None, 1, 2, 3][rng.integers(5)]
    objective = str(rng.choice(["cost", "cost", "worst-cost", "worst-regret", "mismatch"]))
    if objective != "mismatch" and trial.extension in ("worst", "tail", "squares"):
        trial.extension = "near experts" if trial.extension == "squares" else "none"
    unused = objective != "mismatch" and trial.extension != "near experts"
    no_experts = unused and not (guard or trial.varied) and rng.random() < 0.5
    if guard == "well-logged":
        problem, guard = demonstrated(problem, 3, 4, trial.seed), f"{guard}:steps={WELL_LOGGED}"
    sizes = 10.0 ** rng.integers(-4, 5, shape) if scale == "mixed" else scale
    shift, by_period = rng.choice([0, 0, 3, -3, 1e3]), horizon and rng.random() < 0.3
    for name, each in problem.environments.items():
        drawn = rng.normal(size=(horizon, *shape) if by_period else shape) + shift
        cost = sizes * drawn * (rng.random(shape) < rng.choice([0.7, 1]))
        environments[name] = replace(each, cost=cost, policy=None if no_experts else each.policy)
    trial.problem = problem.replace(
        environments=environments,
        objective=objective,
        horizon=horizon,
        guard=guard,
        discount=1 if horizon and rng.random() < 0.5 else problem.discount,
    )
    trial.planted = plant(rng, trial.problem, whole=trial.extension == "binary cross policy")
    if guard:
        plant_guarded(trial)


def plant_guarded(trial):
    """Plant policies that obey the problem's guard, and add the limit that checks it."""
    problem, epsilon = trial.problem, trial.problem.epsilon
    experts = np.array([mdp.expert_policy for mdp in problem.mdps.values()])
    total = np.tensordot(list(problem.weights.values()), experts, 1)
    silent = ~total.any(axis=1, keepdims=True)
    mean = np.where(silent, problem.available, total)
    mean /= mean.sum(axis=1, keepdims=True)
    experts = np.where(experts.any(axis=2, keepdims=True), experts, mean)
    distances = np.abs(experts - mean).max(axis=2, keepdims=True).clip(1e-12)
    moved = mean + (epsilon / distances).clip(0, 1) * (experts - mean)
    if problem.guard == "within-experts":
        lower, upper = np.where(silent, 0, experts.min(0)), np.where(silent, 1, experts.max(0))
    else:
        steps = np.zeros((len(experts), *problem.observations.shape))
        for i, each in enumerate(problem.environments.values()):
            logs = each.demonstrations.table()
            np.add.at(steps[i], (logs.state.astype(int), logs.action.astype(int)), 1)
        free = np.tile(steps >= WELL_LOGGED, (1, problem.periods or 1, 1))
        lower, upper = np.where(free, 0, moved), np.where(free, 1, moved)

    def obeys(policies, measures, cross_policy, own_centre):
        within = [policies, [cross_policy]][: 1 + (problem.guard == "within-experts")]
        return all(np.maximum(lower - each, each - upper).max() <= 1e-11 for each in within)

    trial.planted = list(moved), mean, mean
    trial.limits.append(obeys)


def extend(trial, rng):
    """Add constraints that the planted policies satisfy, and set the rule that scores a result."""
    model, kind, problem = trial.model, trial.extension, trial.problem
    (pair, labels), first = trial.draw_pair(rng), problem.first.name
    used, share = model.environment[first].occupation[labels], model.cross_policy[labels]
    mass = problem.horizon
    limit = float(trial.measures(trial.planted[0])[0][pair]) * rng.choice([1, 1.2])
    blocks = [block for block in model.environment.values() if block.mdp.has_expert]
    costs = [block.mdp.weight * block.mismatch.cost for block in blocks]
    price = problem.first.unit
    if not problem.matches_experts:
        price = float(np.abs(problem.first.costs).max()) or 1

    def over(measures):
        return max(measures[0][pair] - limit - trial.slack, 0)

    if kind in ("idle binary", "idle slack", "soft budget", "switch", "tie-break"):
        trial.penalty = 10.0 ** rng.choice([0, 3, 6, 9])
        binary = kind in ("idle binary", "switch")
        model.extra = pyo.Var(within=pyo.Binary if binary else pyo.NonNegativeReals)
        price *= 1 / trial.penalty if kind == "tie-break" else trial.penalty
        model.objective.expr += price * model.extra
    if kind.startswith("idle"):
        room = max(9, len(problem.states) + 1)
        model.row = pyo.Constraint(expr=sum(model.cross_policy.values()) <= room + model.extra)
        model.other = pyo.Constraint(expr=used <= mass + model.extra - share + 1)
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
            return float(trial.measures([cross_policy] * len(problem.mdps))[0][pair])

        most = spent(trial.planted[1]) + 1e-9
        model.row = pyo.Constraint(expr=model.deployed[first].occupation[labels] <= most)
        trial.rule = lambda scores, _, cross_policy: (
            np.inf if spent(cross_policy) > most + trial.slack else sum(scores)
        )
    elif kind == "near experts":
        unit = problem.first.unit
        most = float(sum(trial.mismatches(trial.measures(trial.planted[0])))) + 1e-9 * unit
        model.row = pyo.Constraint(expr=sum(costs) <= most)
        trial.rule = lambda scores, measures, _: (
            np.inf
            if sum(trial.mismatches(measures)) > most + trial.slack * max(abs(most), unit)
            else sum(scores)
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
        model.objective.expr += price * trial.penalty * share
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


for name in ("lifted", "mccormick"):
    pyo.TransformationFactory.register(f"campaign.{name}")(
        type("Subclass", (pyo.TransformationFactory.get_class(f"pycal.{name}"),), {})
    )


def relabelled(problem, rng):
    """Draw awkward labels, and return them as arguments of `Problem.replace`."""

    def draw(number):
        pool = LABELS[rng.integers(len(LABELS))]
        return [pool[k] for k in rng.permutation(len(pool))[:number]]

    names, own = draw(len(problem.mdps)), problem.first.feature_names
    return {
        "environments": dict(zip(names, problem.environments.values(), strict=True)),
        "weights": dict(zip(names, problem.weights.values(), strict=True)),
        "states": draw(len(problem.states)),
        "actions": draw(len(problem.actions)),
        "feature_names": own and draw(len(own)),
        "features": own and problem.first.features,
    }


def cost_subclass(trial, rng):
    """Subclass the cost class, with a new name or a new set of weights, or with both."""
    base, worst = COST_CLASSES.classes[trial.base], trial.worst
    size = float(rng.choice([0.5, 2]))

    class Same(base):
        pass

    class Resized(base):
        def worst_weights(self, residual):
            return size * super().worst_weights(residual)

        def project(self, weights):
            return size * super().project(weights / size)

        def state(self, block, mdp):
            return size * super().state(block, mdp)

    class OneSided(base):
        def worst_weights(self, residual):
            return 1.0 * (residual > 0)

        def project(self, weights):
            return weights.clip(0, 1)

        def state(self, block, mdp):
            block.above = pyo.Var(block.features, bounds=(0, None))
            block.rows = pyo.Constraint(block.features, rule=lambda b, j: b.above[j] >= b.scaled[j])
            return sum(block.above.values())

        def assign(self, block, residual):
            return zip(block.above.values(), residual.clip(0), strict=True)

    options = [(Same, worst), (Resized, lambda r: size * worst(r))]
    options += [(OneSided, lambda r: r.clip(0).sum())] * (trial.base == "box")
    chosen, trial.worst = options[rng.integers(len(options))]
    chosen.name = str(rng.choice([trial.base, "box", "mine"]))
    return chosen()


CENTRALITIES = (
    *("built in", "built in", "built in", "by state", "rows off", "rows off", "off"),
    *("own centre", "variation", "euclidean", "entropy"),
)
SMOOTHING = 1e-3  # This keeps the relative entropy finite.


def fill_centrality(trial, rng, kinds, block, environment, cross_policy, epsilon):
    """Fill a centrality block in the way that `kinds` says, and add the limit that checks it."""
    mdp, model, available = environment.mdp, block.model(), trial.problem.available
    i = list(trial.problem.mdps).index(mdp.name)
    kind, radius = kinds[i], np.full((2, *mdp.shape), float(trial.problem.epsilon))
    planted = trial.planted[0][i], trial.measures(trial.planted[0])[i], trial.planted[1]
    rows = block.rows = pyo.ConstraintList()

    def excess(policy, measure, centre):
        """By how much each state breaks the constraint, for one visit."""
        if kind == "variation":
            return (policy - centre).clip(0).sum(axis=1) - radius[0, :, 0]
        if kind == "euclidean":
            return np.square(policy - centre).sum(axis=1) - 2 * radius[0, :, 0] ** 2
        if kind == "entropy":
            copied = centre * measure.sum(axis=1, keepdims=True)
            ratio = (measure + SMOOTHING) / (copied + SMOOTHING)
            return (policy * np.log(ratio)).sum(axis=1) - radius[0, :, 0]
        return (np.array([centre - policy, policy - centre]) - radius).max(axis=(0, 2))

    def obeys(policies, measures, cross_policy, own_centre):
        found = excess(
            policies[i], measures[i], own_centre if kind == "own centre" else cross_policy
        )
        power = 2 if kind == "euclidean" else 1
        if trial.slack < 1e-9:
            return found.max() <= 1e-14**power
        return (found * measures[i].sum(axis=1).clip(0, 1) ** power).max() <= 10 * trial.slack

    if kind in ("variation", "euclidean", "entropy"):
        add_deviation(block, environment, cross_policy)
    elif kind == "by state":
        factors = rng.choice([1, 1, 2, 5], len(mdp.states))
        radius *= factors[:, None]
        by_state = {s: float(f) * epsilon for s, f in zip(mdp.states, factors, strict=True)}
        add_centrality(block, environment, cross_policy, by_state)
    elif kind == "own centre":
        if model.component("own_centre") is None:
            add_policy(model, mdp, "own_centre")
        add_centrality(block, environment, model.own_centre, epsilon)
    else:
        add_centrality(block, environment, cross_policy, epsilon)

    if kind == "off":
        block.deactivate()
        radius[:] = 1
    elif kind == "rows off":
        for side, family in enumerate((block.lower, block.upper)):
            for cell, pair in zip(np.argwhere(available), environment.pairs, strict=True):
                if rng.random() < 0.5:
                    family[pair].deactivate()
                    radius[side, *cell] = 1
    elif kind == "variation":
        block.surplus = pyo.Var(environment.pairs, bounds=(0, None))
        for s, actions in mdp.choices.items():
            for a in actions:
                rows.add(block.surplus[s, a] >= block.deviation[s, a])
            rows.add(sum(block.surplus[s, a] for a in actions) <= epsilon * environment.visits[s])
    elif kind == "euclidean":
        for s, actions in mdp.choices.items():
            total = sum(block.deviation[s, a] ** 2 for a in actions)
            rows.add(total <= 2 * (epsilon * environment.visits[s]) ** 2)
    elif kind == "entropy":
        room = float(max(excess(*planted).max(), 0)) + 1e-3
        radius += room
        for s, actions in mdp.choices.items():
            terms = ((environment.occupation[s, a], block.product[s, a]) for a in actions)
            total = sum(m * pyo.log((m + SMOOTHING) / (p + SMOOTHING)) for m, p in terms)
            rows.add(total <= (epsilon + room) * environment.visits[s])

    trial.limits.append(obeys)
    trial.kinds |= {"centrality"} if kind != "built in" else set()
    trial.kinds |= {"nonlinear"} if kind in ("euclidean", "entropy") else set()
    if (
        kind != "own centre"
        and block.active
        and (
            kind != "rows off"
            or any(row.active for row in (*block.lower.values(), *block.upper.values()))
        )
    ):
        trial.kinds.add("tied")


def fill_mismatch(trial, rng, kinds, block, environment):
    """Fill a mismatch block in the way that `kinds` says, and set the term that scores it."""
    mdp, available = environment.mdp, trial.problem.available
    i, used = list(trial.problem.mdps).index(mdp.name), list(environment.occupation.values())
    deployed = environment.parent_component().name == "deployed"
    if deployed or kinds[i] in ("built in", "off"):
        add_mismatch(block, environment)
    if deployed or kinds[i] == "built in":
        return
    differences = [m - e for m, e in zip(used, mdp.expert[available].tolist(), strict=True)]
    if kinds[i] == "off":  # A known cost takes its place.
        cost = mdp.unit * rng.normal(size=len(used))
        block.cost.set_value(sum(c * m for c, m in zip(cost.tolist(), used, strict=True)))
        block.deactivate()
        trial.terms[i] = lambda measure: cost @ measure[available]
    elif kinds[i] == "largest":
        block.cost, block.rows = pyo.Var(), pyo.ConstraintList()
        for difference in differences:
            block.rows.add(block.cost >= mdp.unit * difference)
            block.rows.add(block.cost >= -mdp.unit * difference)
        trial.terms[i] = lambda measure: mdp.unit * np.abs(measure - mdp.expert).max()
        trial.kinds.add("mismatch")
    else:
        unit = mdp.unit / mdp.horizon
        block.cost = pyo.Expression(expr=unit * sum(each**2 for each in differences))
        trial.terms[i] = lambda measure: unit * np.square(measure - mdp.expert).sum()
        trial.kinds |= {"mismatch", "nonlinear"}


def restrict(trial, rng):
    """Fix or bound one built-in variable, at or around its planted value."""
    i, (cell, pair) = rng.integers(len(trial.problem.mdps)), trial.draw_pair(rng)
    block = list(trial.model.environment.values())[i]

    def scaled(measures):
        return trial.residual(i, measures[i]) / block.mdp.unit

    options = [
        (trial.model.cross_policy[pair], lambda measures, cross_policy: cross_policy[cell]),
        (block.occupation[pair], lambda measures, _: measures[i][cell]),
        (block.visits[pair[0]], lambda measures, _: measures[i][cell[0]].sum()),
    ]
    inner = block.mismatch if i not in trial.terms else pyo.Block(concrete=True)
    if inner.component("worst") is not None:
        options.append((inner.worst, lambda measures, _: scaled(measures).max()))
    elif inner.component("norm") is not None:
        options.append((inner.norm, lambda measures, _: np.linalg.norm(scaled(measures))))
    elif inner.component("shortfall"):
        j, shortfall = inner.short_features.first(), next(iter(inner.shortfall.values()))
        options.append((shortfall, lambda measures, _: max(-scaled(measures)[j], 0)))
    variable, quantity = options[chosen := rng.integers(len(options))]
    if variable.fixed:
        return
    value = float(quantity(trial.measures(trial.planted[0]), trial.planted[1]))
    lower, upper = value + abs(value) * rng.choice([0, 0.1, 0.5], 2) * [-1, 1] + [-1e-9, 1e-9]
    if chosen < 2 and rng.random() < 0.4:
        variable.fix(lower := (upper := max(value, 0)))
    elif chosen < 3 and rng.random() < 0.5:
        variable.setlb(max(lower, variable.lb))
        upper = np.inf
    else:
        variable.setub(upper if variable.ub is None else min(upper, variable.ub))
        lower = -np.inf
    trial.kinds.add("inner bound" if chosen == 3 else "bound")

    def obeys(policies, measures, cross_policy, own_centre):
        slack = trial.slack * max(abs(value), 1)
        return lower - slack <= quantity(measures, cross_policy) <= upper + slack

    trial.limits.append(obeys)


def make_trial(seed, varied=None, labelled=True):
    """Draw a trial. Without `labelled`, it is the same trial with numbers for its labels."""
    rng, varied = np.random.default_rng(seed), seed % 3 > 0 if varied is None else varied
    scale = [None, None, None, 1, 1e-8, 1e-4, 1e4, 1e8, "mixed", "mixed"][rng.integers(10)]
    trial = Trial(seed, awkward_problem(rng, scale), scale, str(rng.choice(EXTENSIONS)))
    trial.multiple = float(rng.choice([1, 1, 1, 1, 1e-8, 1e8]))
    trial.planted = plant(rng, trial.problem, whole=trial.extension == "binary cross policy")

    trial.varied, edits = varied, np.random.default_rng([seed, 1])
    labels = relabelled(trial.problem, edits)
    with_costs, guard = seed >= FIRST_WITH_COSTS, None
    if with_costs and trial.extension != "binary cross policy":
        guard = [None, None, None, "within-experts", "well-logged"][edits.integers(5)]
    if varied and labelled and guard != "well-logged":  # Its logs are counted by position.
        trial.problem = trial.problem.replace(**labels)
    if varied and edits.random() < 0.5:
        trial.problem = trial.problem.replace(cost_class=cost_subclass(trial, edits))
    if varied and edits.random() < 0.3:
        trial.extension = "none"
    if with_costs:
        add_costs(trial, edits, guard)

    def draw(kinds, chance):
        """Draw a kind for each environment. Often all have the same."""
        if not varied or edits.random() > chance:
            return ["built in"] * 3
        return edits.choice(kinds, 3 if edits.random() < 0.5 else 1).tolist() * 3

    mismatches = draw(("built in", "off", "off", "largest", "squares"), 0.35)
    # A guard's planted policies may be a full ε away, where rounding breaks a Euclidean limit.
    centralities = [kind for kind in CENTRALITIES if not (guard and kind == "euclidean")]
    trial.model = pycal.build_model(
        trial.problem,
        deployed=trial.extension == "deployed" or (varied and edits.random() < 0.1),
        mismatch=partial(fill_mismatch, trial, edits, mismatches),
        centrality=partial(fill_centrality, trial, edits, draw(centralities, 0.7)),
    )
    for _ in range(varied * edits.choice([0, 0, 1, 2])):
        restrict(trial, edits)
    extend(trial, rng)
    return trial


def methods_for(trial):
    """List the pairs of a method and a solver that must take the trial's model."""
    integer = trial.extension in ("idle binary", "switch", "binary cross policy")
    linear = not integer and trial.extension not in ("deployed", "squares")
    linear &= trial.kinds <= {"tied", "bound"}
    searches = ["auto", "global", "auto" if trial.varied else "global", "global:formulation=paper"]
    methods = [searches[trial.seed % len(searches)], *["local"] * (not integer)]
    if trial.extension == "squares" or "nonlinear" in trial.kinds:  # No LP solver takes it.
        return [(method, None) for method in dict.fromkeys([*methods, "auto"])]
    own = f"relaxation:transformation=campaign.{('lifted', 'mccormick')[trial.seed % 2]}"
    methods += ["mccormick", own if trial.varied else "mccormick:bounds=tight", "relaxation"]
    methods += ["first-order"] * linear
    # Edits and periods outgrow Gurobi's free licence.
    conic = CONIC[:1] if trial.varied or trial.problem.periods else CONIC
    others = [name for name in OTHER_SOLVERS if trial.base != "ball" or name in conic]
    other = others[trial.seed // len(searches) % len(others)]
    return [*((method, None) for method in methods), ("mccormick:bounds=tight", other)]


def subclassed(method):
    """Return the same method as an object of a subclass with another name."""
    found = METHODS.configured(method)
    return type("Subclass", (type(found),), {"name": "mine"})(**vars(found))


def attempt(trial, method, solver, may_refuse):
    """Solve a trial, and return the result, its plain faults, and the bounds that it discarded."""
    started, result, faults = time.monotonic(), None, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            chosen = subclassed(method) if trial.varied and trial.seed % 5 < 2 else method
            result = pycal.solve(trial.model, chosen, solver, time_limit=TIME_LIMIT)
            faults += ["late"] * (time.monotonic() - started > TIME_LIMIT + LATE)
            if trial.varied and result.policies and str(method).startswith(("auto", "global")):
                use(trial, result)
            if trial.varied and method == "relaxation":
                twin = make_trial(trial.seed, varied=True, labelled=False).model
                other = pycal.solve(twin, method, time_limit=TIME_LIMIT)
                finished = "time limit" not in (result.stopped, other.stopped)
                if finished and result.bounds != other.bounds:
                    faults.append(f"depends on labels: {result.bounds} or {other.bounds}")
        except Exception as error:
            if not (may_refuse and isinstance(error, pycal.InputError)):
                faults.append("traceback: " + traceback.format_exc(-3))
    found = (re.match(r"the bound (\S+) from .* is false", str(each.message)) for each in caught)
    return result, faults, [float(each[1]) for each in found if each]


def use(trial, result):
    """Save a result and read it back, and then print, evaluate and load that copy."""
    with tempfile.TemporaryDirectory() as folder:
        result.save(folder)
        copy = pycal.read_result(folder)
    assert (copy.cross_policy is None) == (result.cross_policy is None)
    for name, policy in result.policies.items():
        assert [list(axis) for axis in copy.policies[name].axes] == [list(a) for a in policy.axes]
        assert np.allclose(copy.policies[name], policy)
    repr(copy), repr(pycal.evaluate(copy, trial.problem))
    copy.load_into(trial.model.clone())


def policies_of(trial, result):
    """Return a result's policies, its cross policy and the model's own centre, as arrays."""

    def table(variable):
        values = np.zeros(trial.problem.available.shape)
        values[trial.problem.available] = [result.value(each) for each in variable.values()]
        return values

    model, cross_policy = trial.model, result.cross_policy
    cross_policy = table(model.cross_policy) if cross_policy is None else cross_policy.to_numpy()
    own_centre = cross_policy if model.component("own_centre") is None else table(model.own_centre)
    return np.array(list(result.policies.values())), cross_policy, own_centre


def judge(seed, varied=None):
    """For each solve of one trial: the method, its faults, and some plain facts."""
    trial, answers = make_trial(seed, varied), {}
    best, able = trial.score(*trial.planted, slack=1e-12), methods_for(trial)
    assert best < np.inf, f"the planted policies of seed {seed} break the model"
    doubtful = [(name, None) for name in ("first-order", "inner", "relaxation") if trial.varied]
    for method, solver in dict.fromkeys([*able, *doubtful]):
        result, faults, discarded = attempt(trial, method, solver, (method, solver) not in able)
        if result is not None and result.policies:
            policies, *centres = policies_of(trial, result)
            least, most = (trial.score(policies, *centres, slack) for slack in (1e-6, 0.0))
            margin = 1e-6 * abs(result.objective) + trial.noise()
            if not least - margin <= result.objective <= most + margin:
                faults.append(f"wrong score: {result.objective} for {least} to {most}")
            if discarded and most <= result.objective + margin:  # They need no tolerance.
                faults.append(f"false bound: {discarded} above {most}")
            # A step toward the centre makes policies that are barely feasible strictly so.
            nearer = (policies + step * (centres[1] - policies) for step in (1e-7, 1e-5, 1e-3))
            best = min(best, most, *(trial.score(each, *centres) for each in nearer))
            tied, by_extension = "tied" in trial.kinds, trial.extension.startswith("idle")
            by_extension |= trial.problem.guard is not None
            if tied == (result.cross_policy is None) and (tied or not by_extension):
                faults.append("wrong cross policy")
        answers[f"{method}/{solver}" if solver else method] = result, faults, discarded

    rows, noise = [], trial.noise()
    for method, (result, faults, discarded) in answers.items():
        facts = ["refused"] if result is None and not faults else ["solves"]
        if result is not None:
            bounds = [*discarded, *(each.value for each in result.bounds)]
            bound = max([*bounds, -np.inf if result.lower_bound is None else result.lower_bound])
            if result.status == "infeasible":
                faults.append("false infeasible")
            elif bound > best + 1e-6 * abs(best) + noise:
                faults.append(f"false bound: {bound} above {best}")
            if result.status == "optimal" and result.objective > best + 1.1e-4 * abs(best) + noise:
                faults.append(f"false optimal: {result.objective} above {best}")
            facts += ["discarded"] * bool(discarded)
            facts += ["optimal"] * (result.status == "optimal")
            facts += ["no policies"] * (result.status == "unknown")
            seeks_bound = method not in ("local", "first-order", "inner")
            facts += ["no bound"] * (bound == -np.inf and seeks_bound)
        kind = "Costs" if seed >= FIRST_WITH_COSTS else "Varied" if trial.varied else "Plain"
        rows.append((seed, (kind, trial.well_scaled), method, faults, facts))
    return rows


def main(solves=10_000, first=0, processes=2):
    seeds, planned = [], 0
    for seed in count(first):
        if planned >= solves:
            break
        seeds.append(seed)
        planned += len(methods_for(make_trial(seed)))
    more = [FIRST_WITH_COSTS + seed for seed in seeds[: len(seeds) // 3] if seed < FIRST_WITH_COSTS]
    titles = {
        ("Plain", True): "Well scaled",
        ("Plain", False): "Badly scaled",
        ("Varied", True): "Varied, well scaled",
        ("Varied", False): "Varied, badly scaled",
        ("Costs", True): "Costs, horizons and guards, well scaled",
        ("Costs", False): "Costs, horizons and guards, badly scaled",
    }
    tally = {group: Counter() for group in titles}
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        for rows in (map if processes == 1 else pool.map)(judge, seeds + more):
            for seed, group, method, faults, facts in rows:
                tally[group].update([*{fault.partition(":")[0] for fault in faults}, *facts])
                for fault in faults:
                    print(f"seed {seed}, {method}, {titles[group].lower()}: {fault}", flush=True)
    names = ("solves", *FAULTS, "discarded", "no bound", "no policies", "optimal", "refused")
    print(f"\nSeeds {seeds[0]} to {seeds[-1]}" + (f", and {more[0]} to {more[-1]}" if more else ""))
    print("\n| |", " | ".join(names), "|\n|" + " --- |" * (len(names) + 1))
    for group, title in titles.items():
        print("|", title, "|", " | ".join(str(tally[group][name]) for name in names), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
