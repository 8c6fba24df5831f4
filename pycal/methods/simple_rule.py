"""`pycal.simple_rule`: a small decision tree over the state columns, for a person to follow."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pycal._utils.labels import as_index
from pycal.algorithms.rule_search import (
    Scorer,
    Tree,
    actions_of,
    as_clauses,
    best_trees,
    count_leaves,
)
from pycal.algorithms.rule_search.pessimism import thinly_logged, with_surcharges
from pycal.data import Problem, Result
from pycal.data.problem import require_problem
from pycal.engine.job import Job
from pycal.engine.solve import solve
from pycal.errors import InputError, count
from pycal.estimation.transitions import possible_actions
from pycal.logs.clauses import in_words
from pycal.logs.state_columns import StateColumn, state_columns
from pycal.mdp.dynamics import shares
from pycal.methods.bounds.relaxations import prove_trivial_bound


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A decision tree with one action in each leaf. Printing it gives the rule in words.

    Attributes:
        clauses: Each condition in words, with its action. The first that holds decides.
        exceptions: The sentence that says what to do where the problem does not offer that action.
            It is empty if the rule never names such an action.
        leaves: The number of leaves. Leaves with the same action may share a clause.
        result: A result at ε = 0, whose cross policy is the rule.
        action_shares: Each action's share of the discounted decisions in all environments, under
            the `rule` and, if there are any, under the `experts`.
        cautious_objective: The score that the search minimised, by which rules of several sizes are
            to be compared. It is `objective`, unless the guard `"well-logged"` made the search
            assume the worst of the actions that the logs hardly show.
    """

    clauses: tuple[tuple[str, Hashable], ...]
    exceptions: str
    leaves: int
    result: Result
    action_shares: pd.DataFrame
    cautious_objective: float

    @property
    def objective(self) -> float:
        """The problem's objective if every environment follows the rule."""
        assert self.result.objective is not None
        return self.result.objective

    def __repr__(self) -> str:
        sentences = [f"{condition}: {action}." for condition, action in self.clauses]
        return " ".join([*sentences, self.exceptions]).rstrip()


def simple_rule(problem: Problem, leaves: int = 2) -> Rule:
    """Find a small decision tree over the state columns that minimises the problem's objective.

    Numbers are split at a threshold, and labels into subsets. With a horizon, the period is one
    more column. The method is local search, so a better tree may exist.

    A rule is never random, so it cannot meet a guard. Under `"well-logged"`, the search instead
    assumes the worst of every action that the logs hardly show in a state. It ignores other guards.

    Args:
        problem: A problem from `from_logs`, which knows the columns of its states.
        leaves: The most leaves that the tree may have. It has fewer if more would gain nothing.

    Returns:
        The rule, which is the same in every environment.

    Raises:
        InputError: If the problem has no state columns, or `leaves` is not a whole number above 0.

    Examples:
        >>> import pandas as pd, pycal
        >>> log = pd.DataFrame({"Van": 1, "Wear": [0, 1, 2] * 9})
        >>> log["Done"] = ["run", "run", "fix"] * 9
        >>> problem = pycal.from_logs(log, 0.9, episode="Van", state="Wear", action="Done")
        >>> print(pycal.simple_rule(problem, leaves=2))
        Wear below 2: run. Otherwise: fix.
    """
    return simple_rules(problem, leaves)[-1]


def simple_rules(problem: Problem, leaves: int = 4) -> tuple[Rule, ...]:
    """Find the rules of several sizes in one search, as `simple_rule` finds one.

    Args:
        problem: A problem from `from_logs`, which knows the columns of its states.
        leaves: The most leaves that a tree may have.

    Returns:
        The rules, from one leaf up. Each has a lower `cautious_objective` than the one before, so a
        size that gains nothing is left out.

    Raises:
        InputError: If the problem has no state columns, or `leaves` is not a whole number above 0.
    """
    require_problem("a simple rule", problem)
    leaves, columns = count("leaves", leaves), _columns(problem)
    thin = thinly_logged(problem)
    scorer = Scorer(with_surcharges(problem, thin))
    unguarded = problem if problem.guard is None else problem.replace(guard=None)
    trees = best_trees(scorer, columns, leaves)
    return tuple(_rule(unguarded, tree, columns, scorer, thin) for tree in trees)


def _columns(problem: Problem) -> list[StateColumn]:
    """Return the columns of the problem's states, with the period if there is a horizon."""
    layout, states = problem.layout, problem.observations.states
    if layout is None or any(str(state) not in layout.states for state in states):
        raise InputError(
            "a simple rule is made of the state columns of a log, and this problem's states have "
            "no columns. Make it with pycal.from_logs, and name the columns in state=",
            "state",
        )
    columns = state_columns(states, layout)
    if (periods := problem.periods) is None:
        return columns
    name = "period of the horizon" if "period" in layout.columns["state"] else "period"
    period = StateColumn(name, np.arange(float(periods)), np.arange(periods).repeat(len(states)))
    return [period, *(each._replace(codes=np.tile(each.codes, periods)) for each in columns)]


class _Offer:
    """The method that hands in a rule's policy, so that it is verified like any other."""

    name = "simple rule"

    def __init__(self, policy: np.ndarray) -> None:
        self._policy = policy

    def run(self, job: Job) -> None:
        prove_trivial_bound(job)
        job.offer(np.array([self._policy] * len(job.problem.mdps)), self._policy)


def _rule(
    problem: Problem, tree: Tree, columns: list[StateColumn], scorer: Scorer, thin: np.ndarray
) -> Rule:
    """Put a tree into words, and verify its policy."""
    named, listed = actions_of(tree, columns), as_clauses(tree, columns)
    policy, last = scorer.policy(named), "Otherwise" if listed[1:] else "Always"
    clauses = tuple((in_words(own, columns) or last, problem.actions[a]) for own, a in listed)
    measures = scorer.stack.occupations(policy)
    rule = Rule(
        clauses,
        _exceptions(problem, named, policy, scorer.stand_ins),
        count_leaves(tree),
        solve(problem, _Offer(policy), epsilon=0),
        _action_shares(problem, measures),
        scorer.score(named),
    )
    notes = [f"The policy is this rule. {rule}"]
    if thin.any():
        share = measures[:, thin].sum() / measures.sum()
        notes.append(
            "The search for the rule assumed the worst of every action that the logs hardly show "
            f"in a state. The rule takes such an action in {share:.1%} of its decisions, and its "
            "objective takes the estimates for those as they are."
        )
    result = rule.result
    layout = result.layout and replace(result.layout, clauses=tuple(own for own, _ in listed))
    return replace(rule, result=replace(result, notes=(*result.notes, *notes), layout=layout))


def _exceptions(problem: Problem, named: np.ndarray, policy: np.ndarray, order: np.ndarray) -> str:
    """Say which actions stand in, and in what order, where the named one is not available.

    An estimator that only counts leaves out the actions that were never logged in a state. Those
    are still possible for the person who follows the rule, so the sentence must name that reason.
    """
    seen, pairs = problem.observations, (np.arange(len(named)), named)
    missing = ~problem.available[pairs]
    if not (taken := policy[missing].any(axis=0)).any():
        return ""
    possible = problem.first.in_every_period(possible_actions(seen))[pairs]
    never_logged = not seen.dynamics and possible[missing].any()
    reason = "the logs never show that" if never_logged else "that is not possible"
    used = [str(problem.actions[action]) for action in order if taken[action]]
    return f"Where {reason}: {', or else '.join(used)}."


def _action_shares(problem: Problem, measures: np.ndarray) -> pd.DataFrame:
    """Tabulate each action's share of the decisions, under the rule and under any experts."""
    totals, weights = {"rule": measures}, list(problem.weights.values())
    if any(mdp.has_expert for mdp in problem.mdps.values()):
        totals["experts"] = np.array([mdp.expert for mdp in problem.mdps.values()])
    table = {name: shares(weights @ each.sum(axis=1), 0.0) for name, each in totals.items()}
    return pd.DataFrame(table, as_index(problem.actions, "action"))
