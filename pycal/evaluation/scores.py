"""Exact scores of any policy in any environment."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import dijkstra

from pycal._utils.labels import aligned, as_index, positions
from pycal.data import Dynamics, Problem, Result
from pycal.errors import InputError, count, unknown
from pycal.estimation.observe import blaming
from pycal.evaluation.transfer import fit_policy
from pycal.mdp.dynamics import checked_policy

CROSS_POLICY = "cross policy"
MAX_CAP = 100_000

Table: TypeAlias = pd.DataFrame | ArrayLike
"""A value for each state and action, as a labelled table or an array `[state, action]`."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores from `evaluate`, with a row for each policy and a column for each environment.

    Attributes:
        mismatch: The occupation mismatch with that environment's expert, in the problem's cost
            class.
        weighted: The weighted mean of each row of `mismatch`, which is V_β of Aravind et al.
        cost: The expected discounted cost, if a cost was given.
        steps: The expected number of steps to the goal, if a goal was given. Not arriving counts as
            `cap` steps.
        arrival: The probability of arriving within `cap` steps, if a goal was given.
        filled: The share of the policy's decisions that had to be filled in, because the policy
            lacks the state or takes an action that the environment's logs never show. The other
            scores include those decisions.
    """

    mismatch: pd.DataFrame
    weighted: pd.Series
    cost: pd.DataFrame | None
    filled: pd.DataFrame
    steps: pd.DataFrame | None
    arrival: pd.DataFrame | None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Collect the tables that were computed.

        Returns:
            The tables by title, as they are printed.
        """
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
    policies: Result | Table | Mapping[Hashable, Table],
    problem: Problem,
    *,
    weights: ArrayLike | Mapping[Hashable, float] | None = None,
    cost: Table | Mapping[Hashable, Table] | None = None,
    goal: Hashable | list[Hashable] | None = None,
    cap: int = 2000,
) -> Evaluation:
    """Score policies exactly in every environment of a problem.

    The problem need not be the one that the policies were learned from.

    Args:
        policies: A `Result`, one table or array `[state, action]`, or a mapping from names to such
            tables.
        problem: The environments and their experts.
        weights: The weight β of each environment, in order or by name. By default they are the
            problem's own. They are scaled to sum to 1.
        cost: A cost to total, as a table or array `[state, action]`, or a mapping from environments
            to such tables.
        goal: A state or an ending, or a list of them, to count the steps to.
        cap: The most steps to the goal that are counted, up to 100,000.

    Returns:
        The score of each policy in each environment. A result's cross policy, if any, is included.

    Raises:
        InputError: If a result has no policies, `cap` is out of range, or a policy, the weights,
            the cost or the goal does not fit the problem.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.replacement(levels=3, discount=0.9)
        >>> always_replace = [[0, 1], [0, 1], [0, 1]]
        >>> scores = pycal.evaluate(always_replace, problem, cost=[[0, 5], [1, 5], [2, 5]])
        >>> scores.cost.round(6).loc["policy"].tolist()  # 5 in every step, over 1 - 0.9
        [50.0, 50.0, 50.0]
    """
    if not isinstance(problem, Problem):
        raise InputError(f"evaluate needs a pycal.Problem; got {type(problem).__name__}")
    if count("cap", cap) > MAX_CAP:
        raise InputError(f"cap must be at most {MAX_CAP:,}")
    named = _named(policies)
    beta = _weights(problem.weights if weights is None else weights, tuple(problem.mdps))
    goals = _goals(goal, problem)
    layouts = policies.layout if isinstance(policies, Result) else None, problem.layout
    axes = as_index(named, "policy"), as_index(problem.mdps, "environment")
    mismatch, paid, steps, arrival, filled = (pd.DataFrame(0.0, *axes) for _ in range(5))
    for j, (name, mdp) in enumerate(problem.mdps.items()):
        with blaming(name):
            own = cost.get(name, ()) if isinstance(cost, Mapping) else cost
            costs = None if cost is None else mdp.read_table(own, "cost")
            for i, given in enumerate(named.values()):
                policy, filled_in = fit_policy(mdp, given, layouts)
                measure = mdp.occupation(policy)
                mismatch.iat[i, j] = mdp.cost.worst_case(mdp.residual(measure))
                filled.iat[i, j] = measure.sum(axis=1) @ filled_in / measure.sum()
                if costs is not None:
                    paid.iat[i, j] = (costs * measure).sum()
                if goals:
                    steps.iat[i, j], arrival.iat[i, j] = _arrival(mdp, policy, goals, cap)
    weighted = (mismatch @ beta).rename("weighted")
    to_goal = (steps, arrival) if goals else (None, None)
    return Evaluation(mismatch, weighted, None if cost is None else paid, filled, *to_goal)


def read_policy(dynamics: Dynamics, given: Any) -> np.ndarray:
    """Check a policy and return it as an array. A table may have states that `dynamics` lacks."""
    if isinstance(given, pd.DataFrame):
        given = given[positions(dynamics.states, given.index) >= 0]
        if given.empty:
            raise InputError("the policy has none of this problem's states")
        given = given.loc[:, given.any()]
    return checked_policy(dynamics, given)


def _named(policies: Any) -> Mapping[Hashable, Any]:
    if isinstance(policies, Result):
        if not policies.policies:
            raise InputError(f"the result has no policies: its status is {policies.status}")
        if policies.cross_policy is None:
            return policies.policies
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
    for label, position in zip(goals, positions(known, goals), strict=True):
        if position < 0:
            raise unknown("goal", label, known)
    return goals


def _arrival(dynamics: Dynamics, policy: np.ndarray, goals: list, cap: int) -> tuple[float, float]:
    """Return E[min(T, cap)] = Σ_{t < cap} P(T > t) and P(T ≤ cap), for the time T of arrival."""
    size, width = dynamics.shape
    choose = sp.csr_array((policy.ravel(), np.arange(size * width), np.arange(size + 1) * width))
    at_goal = positions(goals, dynamics.states) >= 0
    wins = positions(goals, dynamics.endings.labels) >= 0
    arrives = choose @ (dynamics.transitions @ at_goal + dynamics.endings.probability @ wins)
    arrived = float(dynamics.initial @ at_goal)

    # Only states that can reach the goal are followed, so a policy that never arrives is quick.
    moves = sp.csr_array((choose @ dynamics.transitions).T)
    moves.eliminate_zeros()
    last = np.flatnonzero(arrives * ~at_goal)
    kept = np.isfinite(dijkstra(moves, indices=last, unweighted=True, min_only=True)) & ~at_goal
    moves, arrives, mass = moves[kept][:, kept], arrives[kept], dynamics.initial[kept]
    steps = 0.0
    for time in range(cap):
        if mass.sum() < 1e-18:
            return steps + (cap - time) * max(1 - arrived, 0), min(arrived, 1)
        steps += max(1 - arrived, 0)
        arrived += float(arrives @ mass)
        mass = moves @ mass
    return steps, min(arrived, 1)


def optimal_policy(dynamics: Dynamics, cost: Table) -> tuple[np.ndarray, np.ndarray]:
    """Find a deterministic policy of least expected cost, by policy iteration.

    Args:
        dynamics: One of `problem.mdps`.
        cost: The cost of each step, as a table or array `[state, action]`.

    Returns:
        The policy and its action values Q, as two arrays `[state, action]`. Q is infinite for an
            unavailable action.

    Raises:
        InputError: If the cost does not fit the states and actions.
    """
    return dynamics.plan(dynamics.read_table(cost, "cost"))
