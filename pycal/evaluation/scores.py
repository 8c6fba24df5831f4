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
from pycal._utils.periods import in_labels_of
from pycal.data import Dynamics, Problem, Result
from pycal.data.display import as_notebook_output
from pycal.data.problem import require_problem
from pycal.data.result import require_policies
from pycal.errors import InputError, count, unknown
from pycal.estimation.observe import blaming
from pycal.evaluation.transfer import fit_policy
from pycal.mdp.checks import checked_policy
from pycal.mdp.dynamics import HORIZON

CROSS_POLICY = "cross policy"
MAX_CAP = 100_000

Table: TypeAlias = pd.DataFrame | ArrayLike
"""A value for each state and action, as a labelled table or an array `[state, action]`."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores from `evaluate`, with a row for each policy and a column for each environment.

    Attributes:
        mismatch: The occupation mismatch with that environment's expert, in the problem's cost
            class. It is NaN where there is no expert, and `None` if no environment has one.
        weighted: The weighted mean of each row of `mismatch`, which is V_β of Aravind et al.
        cost: The expected discounted cost. It is NaN where there is no cost, and `None` if no
            environment has one.
        steps: The expected number of steps to the goal, if a goal was given. Not arriving counts as
            `cap` steps.
        arrival: The probability of arriving within `cap` steps, if a goal was given.
        filled: The share of the policy's decisions that had to be filled in, because the policy
            lacks the state or takes an action that the environment's logs never show. The other
            scores include those decisions.
        objective: The problem's objective if every environment followed that policy. The series is
            named after the objective.
    """

    mismatch: pd.DataFrame | None
    weighted: pd.Series | None
    cost: pd.DataFrame | None
    filled: pd.DataFrame
    steps: pd.DataFrame | None
    arrival: pd.DataFrame | None
    objective: pd.Series

    def tables(self) -> dict[str, pd.DataFrame]:
        """Collect the tables that were computed.

        Returns:
            The tables by title, as they are printed.
        """
        both = None if self.mismatch is None else pd.concat([self.mismatch, self.weighted], axis=1)
        objective = None if self.objective.name == "mismatch" else self.objective.to_frame()
        tables = {
            "Mismatch with the expert": both,
            "Expected discounted cost": self.cost,
            "Objective if every environment follows it": objective,
            "Expected steps to the goal": self.steps,
            "Probability of arriving": self.arrival,
            "Share of decisions filled in": self.filled if self.filled.any(axis=None) else None,
        }
        return {title: table for title, table in tables.items() if table is not None}

    def __repr__(self) -> str:
        tables = self.tables().items()
        return "\n\n".join(f"{title}\n{table.round(4).to_string()}" for title, table in tables)

    def _repr_html_(self) -> str:
        parts = (f"<p>{title}</p>{x.round(4).to_html()}" for title, x in self.tables().items())
        return as_notebook_output("".join(parts))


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
            tables. With a finite horizon, a policy that has no periods is used in all of them.
        problem: The environments, with their experts or their costs.
        weights: The weight β of each environment, in order or by name. By default they are the
            problem's own. They are scaled to sum to 1.
        cost: A cost to total, as a table or array `[state, action]`, or a mapping from environments
            to such tables. By default it is each environment's own.
        goal: A state or an ending, or a list of them, to count the steps to. With a finite
            horizon, a state counts in any period.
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
    require_problem("evaluate", problem)
    if count("cap", cap) > MAX_CAP:
        raise InputError(f"cap must be at most {MAX_CAP:,}")
    named = _named(policies)
    beta = _weights(problem.weights if weights is None else weights, tuple(problem.mdps))
    goals = _goals(goal, problem)
    layouts = policies.layout if isinstance(policies, Result) else None, problem.layout
    axes = as_index(named, "policy"), as_index(problem.mdps, "environment")
    mismatch, paid, steps, arrival, filled = (pd.DataFrame(np.nan, *axes) for _ in range(5))
    objective, costs = pd.Series(np.nan, axes[0], name=problem.objective), _costs(cost, problem)
    for i, given in enumerate(named.values()):
        measures = np.empty((len(problem.mdps), *problem.available.shape))
        for j, (name, mdp) in enumerate(problem.mdps.items()):
            with blaming(name):
                policy, filled_in = fit_policy(mdp, given, layouts)
            measures[j] = measure = mdp.occupation(policy)
            filled.iat[i, j] = measure.sum(axis=1) @ filled_in / measure.sum()
            if mdp.has_expert:
                mismatch.iat[i, j] = mdp.cost.worst_case(mdp.residual(measure))
            if name in costs:
                paid.iat[i, j] = (costs[name] * measure).sum()
            if goals:
                steps.iat[i, j], arrival.iat[i, j] = _arrival(mdp, policy, goals, cap)
        objective.iat[i] = problem.criterion.score(problem, measures)
    weighted = (mismatch.loc[:, beta > 0] @ beta[beta > 0]).rename("weighted")
    mismatch.attrs["label"], paid.attrs["label"] = "mismatch", "cost"  # `plots.scores` shows it.
    experts = any(mdp.has_expert for mdp in problem.mdps.values())
    return Evaluation(
        mismatch=mismatch if experts else None,
        weighted=weighted if experts else None,
        cost=paid if costs else None,
        filled=filled,
        steps=steps if goals else None,
        arrival=arrival if goals else None,
        objective=objective,
    )


def _costs(given: Any, problem: Problem) -> dict[Hashable, np.ndarray]:
    """Return the costs that were given, or else those of the environments that have any."""
    costs = {}
    for name, mdp in problem.mdps.items():
        if given is not None:
            with blaming(name):
                own = given.get(name, ()) if isinstance(given, Mapping) else given
                costs[name] = mdp.read_table(own, "cost")
        elif mdp.costs is not None:
            costs[name] = mdp.costs
    return costs


def read_policy(dynamics: Dynamics, given: Any) -> np.ndarray:
    """Check a policy and return it as an array. A table may have states that `dynamics` lacks."""
    if isinstance(given, pd.DataFrame):
        given = in_labels_of(dynamics.states, given) if dynamics.periods else given
        known = dynamics.states + (dynamics.states_of_a_period if dynamics.periods else ())
        given = given[positions(known, given.index) >= 0]
        if given.empty:
            raise InputError("the policy has none of this problem's states")
        given = given.loc[:, given.any()]
    return checked_policy(dynamics, given)


def _named(policies: Any) -> Mapping[Hashable, Any]:
    if isinstance(policies, Result):
        require_policies(policies)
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
    known = list(dict.fromkeys([*endings, *problem.first.states_of_a_period, *problem.states]))
    for label, position in zip(goals, positions(known, goals), strict=True):
        if position < 0:
            raise unknown("goal", label, known)
    return goals


def _arrival(dynamics: Dynamics, policy: np.ndarray, goals: list, cap: int) -> tuple[float, float]:
    """Return E[min(T, cap)] = Σ_{t < cap} P(T > t) and P(T ≤ cap), for the time T of arrival."""
    size, width = dynamics.shape
    choose = sp.csr_array((policy.ravel(), np.arange(size * width), np.arange(size + 1) * width))
    always = positions(goals, dynamics.states_of_a_period) >= 0
    at_goal = (positions(goals, dynamics.states) >= 0) | np.tile(always, dynamics.periods or 1)
    wins = positions(goals, dynamics.endings.labels) >= 0
    by_pair = dynamics.transitions @ at_goal + dynamics.endings.probability @ wins
    if dynamics.periods is not None and HORIZON not in goals:  # The last decision can arrive too.
        by_pair[-len(always) * width :] += dynamics.kernel @ always
    arrives = choose @ by_pair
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
