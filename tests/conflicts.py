"""Random infeasible models, each with one planted conflict among harmless constraints.

Each model is a list of named members, so it can be built again with any subset of them. The check
gives those models to Pyomo's own interface to SCIP, and uses nothing of pycal's solves.
"""

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.solver.common.factory import SolverFactory

import pycal
from tests import oracle


class Planted:
    """A model of this kind of conflict. `members` holds a function that adds each, by its name."""

    def __init__(self, kind, seed, harmless=8, states=3):
        self.rng = rng = np.random.default_rng([seed, KINDS.index(kind)])
        self.problem = pycal.instances.random_sparse(states, 2, 2, seed, discount=0.8)
        self.problem = self.problem.replace(epsilon=float(rng.choice([0, 0.05, 0.1])))
        self.states, self.members = rng.permutation(states).tolist(), {}
        self._rows = iter(rng.permutation(harmless + 10).tolist())
        getattr(self, kind)()
        self.conflict = set(self.members)
        for _ in range(harmless):
            self._add_harmless()
        order = rng.permutation(list(self.members)).tolist()
        self.members = {name: self.members[name] for name in order}

    def build(self, names=None, epsilon=None):
        model = pycal.build_model(self.problem)
        model.x, model.spare, model.rule = pyo.Var(range(4)), pyo.Var(), pyo.Constraint(pyo.Any)
        for name, add in self.members.items():
            if names is None or name in names:
                add(model)
        if epsilon is not None:
            model.epsilon.set_value(epsilon)
        return model

    def is_feasible(self, names=None, epsilon=None):
        model = self.build(names, epsilon)
        model.objective.set_value(0)
        settings = {"raise_exception_on_nonoptimal_result": False, "load_solutions": False}
        ending = SolverFactory("scip_direct").solve(model, **settings).termination_condition
        return {"convergenceCriteriaSatisfied": True, "provenInfeasible": False}[ending.name]

    def faults(self, conflict):
        """What is untrue about a conflict, whether or not it is the planted one."""
        claims = {
            "it names something else": set(conflict) <= set(self.members),
            "it is feasible alone": not self.is_feasible(conflict),
            "it is not minimal": all(self.is_feasible(set(conflict) - {n}) for n in conflict),
            "it does not claim to be minimal": conflict.minimal,
            "it is wrong about ε": conflict.larger_epsilon_helps is self.is_feasible(epsilon=1),
        }
        return [fault for fault, holds in claims.items() if not holds]

    def row(self, rule):
        key = next(self._rows)
        self.members[f"rule[{key}]"] = lambda m: m.rule.add(key, rule(m))

    def variable(self, name, change):
        self.members[name] = lambda m: change(m.find_component(name))

    def _add_harmless(self):
        """Add a member that every policy can meet, though its variables' bounds do not say so."""
        site, s = f"site{self.rng.integers(1, 3)}", self.states[self.rng.integers(3)]
        weights, kind = self.rng.random((len(self.states), 2)), self.rng.integers(5)
        if kind == 0:
            self.row(lambda m: m.environment[site].visits[s] >= 0.1 / len(self.states))
        elif kind == 1:
            self.row(lambda m: m.spare >= used(m, site, weights))
        elif kind == 2:
            self.row(lambda m: m.cross_policy[s, 0] * m.environment[site].visits[s] <= 5.5)
        elif kind == 3 and "spare" not in self.members:
            self.variable("spare", lambda v: (v.setub(7), setattr(v, "domain", pyo.Integers)))
        else:
            self.row(lambda m: used(m, site, weights) <= 5.1)

    def chain(self):
        """Constraints that contradict each other: x0 < x1 < ... < x0."""
        count = int(self.rng.integers(2, 5))
        for i in range(count):
            self.row(lambda m, i=i: m.x[i] + 0.5 <= m.x[(i + 1) % count])

    def bounds(self):
        """A constraint against a fixed probability, and the bounds of two more variables."""
        first, second = self.states[:2]
        self.variable(f"cross_policy[{first},0]", lambda v: v.fix(0.25))
        self.variable(f"cross_policy[{second},1]", lambda v: v.setub(0.3))
        self.variable("x[0]", lambda v: v.setub(0.2))
        self.row(lambda m: m.cross_policy[first, 0] + m.cross_policy[second, 1] + m.x[0] >= 0.9)

    def flow(self):
        """Two budgets that each policy's discounted steps, 5 in all, cannot both meet."""
        weights = self.rng.random((len(self.states), 2))
        uniform = oracle.occupation(self.problem.mdps["site1"], 0.5 + 0 * weights)
        weights[:, 0] += 1
        level = float(np.vdot(weights, uniform))
        self.row(lambda m: used(m, "site1", weights) <= level)
        self.row(lambda m: used(m, "site1", 2 - weights) <= 10 - level - 0.2)

    def centrality(self):
        """Two environments whose policies must differ by more than 2ε."""
        s = self.states[0]
        self.row(lambda m: share(m, "site1", s, 0.7) >= 0)
        self.row(lambda m: share(m, "site2", s, 0.4) <= 0)

    def centrality_and_bounds(self):
        """A policy that must be further than ε from a fixed cross policy."""
        s = self.states[0]
        self.variable(f"cross_policy[{s},0]", lambda v: v.fix(0.9))
        self.variable(f"environment[site2].occupation[{s},0]", lambda v: v.setub(0.01))

    def integers(self):
        """An integer that must lie strictly between 0 and 1."""
        s = self.states[0]
        self.variable("x[0]", lambda v: setattr(v, "domain", pyo.Binary))
        self.row(lambda m: m.cross_policy[s, 0] == m.x[0])
        self.row(lambda m: m.cross_policy[s, 0] >= 0.2)
        self.row(lambda m: m.cross_policy[s, 1] >= 0.3)

    def integers_and_centrality(self):
        """A deterministic cross policy, and an environment that must mix its actions."""
        s = self.states[0]
        self.variable(f"cross_policy[{s},0]", lambda v: setattr(v, "domain", pyo.Binary))
        self.row(lambda m: share(m, "site1", s, 0.3) >= 0)
        self.row(lambda m: share(m, "site1", s, 0.6) <= 0)

    def nonlinear(self):
        """A product of two probabilities that is too large for their sum."""
        first, second = self.states[:2]
        self.row(lambda m: m.cross_policy[first, 0] * m.cross_policy[second, 0] >= 0.4)
        self.row(lambda m: m.cross_policy[first, 0] + m.cross_policy[second, 0] <= 1.1)


KINDS = [
    *("chain", "bounds", "flow", "centrality", "centrality_and_bounds"),
    *("integers", "integers_and_centrality", "nonlinear"),
]


def used(model, site, weights):
    occupation = model.environment[site].occupation
    return sum(float(weights[pair]) * occupation[pair] for pair in occupation)


def share(model, site, state, level):
    """An expression with the sign of π(state, 0) − level."""
    block = model.environment[site]
    return block.occupation[state, 0] - level * block.visits[state]
