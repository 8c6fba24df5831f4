"""Groups of environments, each with a cross policy of its own.

The search is Lloyd's algorithm, as for k-means. It solves each group, assigns each environment to
the cross policy near which it does best, and repeats. The starts are drawn as in k-means++. A
group's cross policy is fitted to its members and so tends to hold on to them. The best grouping is
therefore improved further by moving single environments.
"""

import math
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from pycal.algorithms.multi_model.planning import best_within
from pycal.algorithms.policy_gradient.descent import descend_within
from pycal.blocks.objectives import TotalMismatch, WeightedCost, WorstCost, WorstRegret
from pycal.data import Problem, Result
from pycal.data.display import as_notebook_output
from pycal.data.problem import require_problem
from pycal.engine.job import Job, required_epsilon
from pycal.engine.method import Method, find_method
from pycal.engine.solve import solve
from pycal.errors import InputError, count, seconds_allowed
from pycal.mdp.dynamics import shares
from pycal.mdp.projection import project
from pycal.mdp.stacked import StackedMdp
from pycal.methods.first_order import run_policy_gradient
from pycal.solvers import StopReason
from pycal.studies.html import table_html, table_text

Group = tuple[int, ...]
"""The positions of a group's environments in the problem, in rising order."""

Partition = tuple[Group, ...]
"""Groups that hold each environment once, in the order of their first members."""

_SUMS, _LARGEST = (TotalMismatch, WeightedCost), (WorstCost, WorstRegret)
_TOLERANCE = 1e-2  # The tolerance of policy gradient while searching.
_STEPS = 30  # The steps of policy gradient that estimate the mismatches near a cross policy.
_MOVES = 6  # The search ends once this many moves of one environment in a row have gained nothing.
_CAVEAT = (
    "Nothing is proved about the grouping, so another may score lower. Each bound and status holds "
    "only for that group's members."
)


@dataclass(frozen=True, eq=False, repr=False)
class Grouping:
    """Groups of environments, and the policies of each. It is not proved to be the best grouping.

    Attributes:
        members: The names of each group's environments, in the problem's order. No group is empty.
        results: The result of each group, with its cross policy. Its bound and its status hold for
            those members alone.
        objective: The sum of the groups' objectives, which is what the search minimises. For the
            worst cost or regret, it adds up each group's worst.
        stopped: Why the search for groups stopped: `"finished"`, `"time limit"` or `"interrupted"`.
    """

    members: list[list[Hashable]]
    results: list[Result]
    objective: float
    stopped: str

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group, with its objective, its bound, its status and its members."""
        rows = [
            (each.objective, each.lower_bound, each.status, ", ".join(map(str, names)))
            for each, names in zip(self.results, self.members, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["objective", "lower_bound", "status", "members"])
        return table.astype({"lower_bound": float})

    def _verdict(self) -> str:
        early = "" if self.stopped == "finished" else f" The search ended early: {self.stopped}."
        return f"The objectives of the groups add up to {self.objective:.6g}.{early}\n{_CAVEAT}"

    def __repr__(self) -> str:
        return f"{table_text(self.table)}\n\n{self._verdict()}"

    def _repr_html_(self) -> str:
        return as_notebook_output(f"{table_html(self.table)}<p>{self._verdict()}</p>")


def group_environments(
    problem: Problem,
    groups: int = 2,
    epsilon: float | None = None,
    *,
    method: Method | str = "auto",
    starts: int = 8,
    time_limit: float | None = None,
    seed: int = 0,
) -> Grouping:
    """Divide the environments into groups, each of which stays within ε of its own cross policy.

    This is a heuristic of the k-means family. It alternates assigning the environments and solving
    the groups, from several starts, and it proves nothing about the grouping. Each group is the
    problem `problem.only(*members)`, so it keeps the weights and the horizon, and a guard refers to
    the experts of that group. Ctrl-C returns the best grouping so far.

    Args:
        problem: The problem, with any of the four built-in objectives.
        groups: The number of groups, which is at most the number of environments.
        epsilon: How far each policy's probabilities may be from its group's cross policy. By
            default it is the problem's own ε.
        method: The method that solves each of the chosen groups at the end, as for `solve`. The
            search itself uses rough solves by policy gradient, and one of those is returned if the
            method does worse or no time is left for it.
        starts: The number of random starts.
        time_limit: The seconds for everything. The search may take two thirds of them. By default
            there is no limit.
        seed: The random seed of the starts and of the solves.

    Returns:
        The members and the result of each group, and the sum of their objectives.

    Raises:
        InputError: If an argument is not valid, if ε is needed and not set, if the objective is not
            built in, or if there is a guard and an environment has no expert.

    Examples:
        There is one state with two actions. The north and the east agree about the cheaper one.

        >>> import numpy as np
        >>> import pycal
        >>> costs = {"north": [[1, 2]], "south": [[3, 1]], "east": [[1, 4]]}
        >>> stay = np.ones((1, 2, 1))
        >>> plants = {name: pycal.Environment(stay, [1], cost=costs[name]) for name in costs}
        >>> grouping = pycal.group_environments(pycal.Problem(plants, 0.9), groups=2, epsilon=0)
        >>> grouping.members, round(grouping.objective, 3)
        ([['north', 'east'], ['south']], 30.0)
    """
    _check(problem, count("groups", groups))
    method, starts, seed = find_method(method), count("starts", starts), count("seed", seed, 0)
    seconds = seconds_allowed(time_limit)
    epsilon = problem.epsilon if epsilon is None else epsilon
    unused = epsilon is None and groups == len(problem.mdps)
    problem = problem.replace(epsilon=1 if unused else required_epsilon(epsilon))
    now = time.monotonic()
    search = _Search(problem, groups, seed, now + 2 / 3 * seconds)
    stopped = search.run(starts)
    deadline, results = now if stopped == StopReason.INTERRUPTED else now + seconds, []
    for left, group in zip(range(groups, 0, -1), search.best, strict=True):
        share = max(deadline - time.monotonic(), 0) / left
        result = rough = search.results.get(group)
        if share > 0 or result is None:
            result = solve(search.problem_of(group), method, time_limit=share, seed=seed)
        deadline = now if result.stopped == StopReason.INTERRUPTED else deadline
        if not result.policies or _beats(rough, result):
            result = rough or search.solve_roughly(group)
        results.append(result)
    members = [list(each.policies) for each in results]
    return Grouping(members, results, sum(map(_objective, results)), stopped)


def _check(problem: Problem, groups: int) -> None:
    require_problem("group_environments", problem)
    if groups > len(problem.mdps):
        raise InputError(
            f"groups must be at most the {len(problem.mdps)} environments; got {groups}"
        )
    if type(problem.criterion) not in (*_SUMS, *_LARGEST):
        raise InputError(
            f"group_environments cannot honour the objective {problem.objective}, as it is not "
            "known how that divides among groups"
        )
    for name, mdp in problem.mdps.items():
        if problem.guard and not mdp.has_expert:
            raise InputError(
                f"group_environments cannot honour the guard {problem.guard}: environment {name!r} "
                "has no expert, so its group might have none"
            )


def _objective(result: Result) -> float:
    return math.inf if result.objective is None else result.objective


def _beats(rough: Result | None, final: Result) -> bool:
    """Whether a rough solve gains enough to be worth losing the final one's bound."""
    margin = 1e-4 * abs(_objective(final)) + final.resolution
    return rough is not None and _objective(rough) < _objective(final) - margin


class _RoughSolve:
    """Policy gradient with a loose tolerance, which neither breaks ties nor seeks a bound."""

    name = "rough policy gradient"

    def run(self, job: Job) -> str | None:
        return run_policy_gradient(job, _TOLERANCE).reason


class _Search:
    """The search for a partition. It solves each group at most once.

    Attributes:
        best: The best partition so far. Until one is proposed, it is an even split.
        results: The rough result of each group that was solved.
    """

    def __init__(self, problem: Problem, groups: int, seed: int, deadline: float) -> None:
        self._problem, self._seed, self._deadline = problem, seed, deadline
        self._names, self._stack = list(problem.mdps), StackedMdp(list(problem.mdps.values()))
        self.best = _partition(np.arange(len(self._names)) * groups // len(self._names))
        self.results: dict[Group, Result] = {}
        self._least = math.inf
        self._losses = cache(self._estimate_losses)

    def run(self, starts: int) -> str:
        """Search until no start and no move is left, and return why the search stopped."""
        rng = np.random.default_rng(self._seed)
        try:
            if 1 < len(self.best) < len(self._names):
                for _ in range(starts):
                    self._alternate(self._drawn_start(rng))
                while any(map(self._improves, self._moves())):
                    pass
        except TimeoutError:
            return str(StopReason.TIME_LIMIT)
        except KeyboardInterrupt:
            return str(StopReason.INTERRUPTED)
        return "finished"

    def problem_of(self, group: Group) -> Problem:
        return self._problem.only(*(self._names[i] for i in group))

    def solve_roughly(self, group: Group) -> Result:
        left = max(self._deadline - time.monotonic(), 0)
        return solve(self.problem_of(group), _RoughSolve(), time_limit=left, seed=self._seed)

    def _solved(self, group: Group) -> Result:
        """Return a group's rough result. Raise an exception to end the search, if that is due."""
        if time.monotonic() >= self._deadline:
            raise TimeoutError
        if group not in self.results:
            self.results[group] = self.solve_roughly(group)
        if self.results[group].stopped == StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        return self.results[group]

    def _improves(self, partition: Partition) -> bool:
        """Score a partition, and keep it if it is the best."""
        if self._least == math.inf:  # Even unscored, it is likely to beat the even split.
            self.best = partition
        score = sum(_objective(self._solved(group)) for group in partition)
        if better := score < self._least:
            self.best, self._least = partition, score
        return better

    def _drawn_start(self, rng: np.random.Generator) -> Partition:
        """Start each group from one environment, likely one that the earlier ones serve badly."""
        size = len(self._names)
        chosen = [int(rng.integers(size))]
        while len(chosen) < len(self.best):
            others = np.setdiff1d(range(size), chosen)
            losses = np.min([self._losses((i,)) for i in chosen], axis=0)[others].clip(0)
            chances = losses / losses.sum() if losses.any() else None
            chosen.append(int(rng.choice(others, p=chances)))
        return self._assigned([(i,) for i in chosen])

    def _alternate(self, partition: Partition) -> None:
        seen = set()
        while partition not in seen:
            seen.add(partition)
            self._improves(partition)
            partition = self._assigned(partition)

    def _assigned(self, groups: Iterable[Group]) -> Partition:
        """Assign each environment to the best of these groups' cross policies, and use them all."""
        losses = np.array([self._losses(group) for group in groups])
        labels = losses.argmin(axis=0)
        needy, givers = linear_sum_assignment(losses - losses.min(axis=0))
        labels[givers] = needy
        return _partition(labels)

    def _moves(self) -> list[Partition]:
        """List the most promising partitions that differ from the best in one environment."""
        labels, moves = np.zeros(len(self._names), int), []
        for label, group in enumerate(self.best):
            labels[list(group)] = label
        losses = np.array([self._losses(group) for group in self.best])
        for label, i in np.argwhere(labels != np.arange(len(losses))[:, None]):
            if len(self.best[labels[i]]) > 1:
                moved = np.where(np.arange(len(labels)) == i, label, labels)
                moves.append((losses[label, i] - losses[labels[i], i], _partition(moved)))
        return [partition for _, partition in sorted(moves)[:_MOVES]]

    def _estimate_losses(self, group: Group) -> np.ndarray:
        """Estimate each environment's mismatch or regret within ε of a group's cross policy.

        The estimate ignores any guard. It only proposes partitions, which are then truly scored.
        """
        problem, stack = self._problem, self._stack
        cross = np.asarray(self._solved(group).cross_policy)
        epsilon = required_epsilon(problem.epsilon)
        lower, upper = (
            np.broadcast_to((cross + side * epsilon).clip(0, 1) * stack.available, stack.shape)
            for side in (-1, 1)
        )
        if problem.matches_experts:
            start = project(shares(stack.expert, cross), lower, upper)
            _, losses = descend_within(stack, start, lower, upper, _STEPS if epsilon else 0)
        else:
            losses = best_within(stack, lower, upper)[1] - [each.least_cost for each in stack.mdps]
        return losses * stack.weights if type(problem.criterion) in _SUMS else losses


def _partition(labels: np.ndarray) -> Partition:
    """Turn each environment's label into the groups of equal labels."""
    return tuple(sorted(tuple(np.flatnonzero(labels == k).tolist()) for k in np.unique(labels)))
