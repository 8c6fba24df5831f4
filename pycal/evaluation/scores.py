"""Any policy in any environment, exactly."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from pycal._utils.labels import aligned, as_index, positions
from pycal.data import Dynamics, Problem, Result
from pycal.errors import InputError, count, unknown
from pycal.estimation.observe import blaming
from pycal.evaluation.transfer import fit_policy
from pycal.mdp.dynamics import checked_policy

CROSS_POLICY = "cross policy"
MAX_CAP = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Tables with a row for each policy and a column for each environment.

    Attributes:
        mismatch: With that environment's expert, in the problem's cost class.
        weighted: V_β of Aravind et al.: the weighted mean of each row of `mismatch`.
        cost: The expected discounted cost, if one was given.
        steps: The expected steps to the goal, if one was given. Not arriving counts as `cap`.
        arrival: The probability of arriving within `cap` steps.
        filled: The share of the policy's decisions there that had to be filled in, as it lacks the
            state or its action is one that the logs there never show. Scores rest on those too.
    """

    mismatch: pd.DataFrame
    weighted: pd.Series
    cost: pd.DataFrame | None
    filled: pd.DataFrame
    steps: pd.DataFrame | None
    arrival: pd.DataFrame | None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those that were computed, by title."""
        tables = {
            "Mismatch with the expert": pd.concat([self.mismatch, self.weighted], axis=1),
            "Expected discounted cost": self.cost,
            "Expected steps to the goal": self.steps,
            "Probability of arriving": self.arrival,
            "Share of decisions filled in": self.filled if self.filled.any(axis=None) else None,
        }
        return {title: table for title, table in tables.items() if table is not None}

    def __repr__(self) -> str:
        tables = self.tables().items()
        return "\n\n".join(f"{title}\n{table.round(4).to_string()}" for title, table in tables)

    def _repr_html_(self) -> str:
        tables = self.tables().items()
        return "".join(f"<p>{title}</p>{table.round(4).to_html()}" for title, table in tables)


def evaluate(
    policies: Any,
    problem: Problem,
    *,
    weights: Any = None,
    cost: Any = None,
    goal: Any = None,
    cap: int = 2000,
) -> Evaluation:
    """Score policies in every environment of a problem, which need not be the one they came from.

    Args:
        policies: A `Result`, one table or array `[state, action]`, or a mapping of these by name.
        problem: The environments and their experts.
        weights: β: one for each environment, by default the problem's. They are scaled to sum to 1.
        cost: A table or array `[state, action]`, or a mapping of these by environment.
        goal: A state or an ending, or a list of them.
        cap: The most steps that are counted.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"evaluate needs a pycal.Problem; got {type(problem).__name__}")
    if count("cap", cap) > MAX_CAP:
        raise InputError(f"cap must be at most {MAX_CAP:,}")
    named, beta = (
        _named(policies),
        _weights(problem.weights if weights is None else weights, tuple(problem.mdps)),
    )
    goals = _goals(goal, problem)
    layouts = policies.layout if isinstance(policies, Result) else None, problem.layout
    scores = np.zeros((5, len(named), len(problem.mdps)))
    for j, (name, mdp) in enumerate(problem.mdps.items()):
        with blaming(name):
            own = cost.get(name, ()) if isinstance(cost, Mapping) else cost
            prices = None if cost is None else mdp.read_table(own, "cost")
            for i, given in enumerate(named.values()):
                policy, made_up = fit_policy(mdp, given, layouts)
                measure = mdp.occupation(policy)
                scores[0, i, j] = mdp.cost.worst_case(mdp.residual(measure))
                scores[1, i, j] = 0 if prices is None else (prices * measure).sum()
                scores[4, i, j] = measure.sum(axis=1) @ made_up / measure.sum()
                scores[2:4, i, j] = _journey(mdp, policy, goals, cap) if goals else 0
    axes = as_index(named, "policy"), as_index(problem.mdps, "environment")
    mismatch, paid, steps, arrival, filled = (pd.DataFrame(each, *axes) for each in scores)
    journeys = (steps, arrival) if goals else (None, None)
    weighted = (mismatch @ beta).rename("weighted")
    return Evaluation(mismatch, weighted, None if cost is None else paid, filled, *journeys)


def read_policy(dynamics: Dynamics, given: Any) -> np.ndarray:
    """A checked policy. A table may have rows for states that this environment lacks."""
    if isinstance(given, pd.DataFrame):
        given = given[positions(dynamics.states, given.index) >= 0]
        if given.empty:
            raise InputError("the policy has none of this problem's states")
        given = given.loc[:, given.any()]
    return checked_policy(dynamics, given)


def _named(policies: Any) -> Mapping[Hashable, Any]:
    if isinstance(policies, Result):
        if policies.cross_policy is None:
            raise InputError(f"the result has no policies: its status is {policies.status}")
        label = CROSS_POLICY
        while label in policies.policies:
            label += "*"
        return {**policies.policies, label: policies.cross_policy}
    return policies if isinstance(policies, Mapping) else {"policy": policies}


def _weights(given: Any, names: tuple) -> np.ndarray:
    if isinstance(given, Mapping):
        given = pd.Series(list(given.values()), as_index(given))
    beta = aligned(given, "weights", environment=names)
    if not ((beta >= 0).all() and 0 < beta.sum() < np.inf):
        raise InputError("weights must be finite, at least 0, and not all 0")
    return beta / beta.sum()


def _goals(goal: Any, problem: Problem) -> list[Hashable]:
    if goal is None:
        return []
    goals = list(goal) if isinstance(goal, list | set | np.ndarray) else [goal]
    endings = [label for mdp in problem.mdps.values() for label in mdp.endings.labels]
    known = list(dict.fromkeys([*endings, *problem.states]))
    for label, place in zip(goals, positions(known, goals), strict=True):
        if place < 0:
            raise unknown("goal", label, known)
    return goals


def _journey(dynamics: Dynamics, policy: np.ndarray, goals: list, cap: int) -> tuple[float, float]:
    """E[min(T, cap)] = Σ_{t < cap} P(T > t), and P(T ≤ cap), for the time T of arrival."""
    size, width = dynamics.shape
    choose = sp.csr_array((policy.ravel(), np.arange(size * width), np.arange(size + 1) * width))
    at_goal = positions(goals, dynamics.states) >= 0
    wins = positions(goals, dynamics.endings.labels) >= 0
    arrives = choose @ (dynamics.transitions @ at_goal + dynamics.endings.probability @ wins)
    arrived = float(dynamics.initial @ at_goal)

    # Only mass that can still arrive is followed, so a policy that never does costs nothing.
    moves = sp.csr_array((choose @ dynamics.transitions).T)
    moves.eliminate_zeros()
    last = np.flatnonzero(arrives * ~at_goal)
    hopeful = np.isfinite(dijkstra(moves, indices=last, unweighted=True, min_only=True)) & ~at_goal
    moves, arrives, mass = moves[hopeful][:, hopeful], arrives[hopeful], dynamics.initial[hopeful]
    steps = 0.0
    for time in range(cap):
        if mass.sum() < 1e-18:
            return steps + (cap - time) * max(1 - arrived, 0), min(arrived, 1)
        steps += max(1 - arrived, 0)
        arrived += float(arrives @ mass)
        mass = moves @ mass
    return steps, min(arrived, 1)


def optimal_policy(dynamics: Dynamics, cost: Any) -> tuple[np.ndarray, np.ndarray]:
    """A deterministic optimal policy and its action values Q, by policy iteration.

    Args:
        dynamics: One of `problem.mdps`.
        cost: A table or array `[state, action]`.

    Returns:
        Two arrays `[state, action]`. Q is infinite for an unavailable action.
    """
    return dynamics.plan(dynamics.read_table(cost, "cost"))
