"""Simulating episodes of a policy."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from pycal._utils.labels import Labels
from pycal.data import Problem
from pycal.errors import InputError, count, unknown
from pycal.evaluation.scores import read_policy

MAX_STEPS = 50_000_000
# A guide table has this many entries for each weight, if it then stays below this size.
_MARKS, _MAX_GUIDE = 4, 10**6


class RowSampler:
    """Samples columns of a sparse matrix, with probabilities proportional to a row's weights.

    It inverts the cumulative weights. A guide table holds the answers for evenly spaced draws, and
    only the draws for which it is wrong need a binary search.
    """

    def __init__(self, weights: ArrayLike | sp.sparray) -> None:
        matrix = sp.csr_array(weights, dtype=float, copy=True)
        matrix.eliminate_zeros()
        self._columns, self._ends = matrix.indices, matrix.indptr.astype(np.intp)
        self._cumulative = np.append(0, matrix.data.cumsum())
        self._marks = _MARKS if matrix.nnz * _MARKS <= _MAX_GUIDE else 1
        edges, sizes = self._cumulative[self._ends], np.diff(self._ends) * self._marks
        spacing = (np.diff(edges) / sizes.clip(1)).repeat(sizes)
        self._guide = self._search(spacing.cumsum() - spacing / 2).clip(max=matrix.nnz - 1)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one column for each of `rows`, none of which may be empty."""
        start, stop, shares = self._ends[rows], self._ends[rows + 1], rng.random(len(rows))
        low, high = self._cumulative[start], self._cumulative[stop]
        targets, marks = low + shares * (high - low), shares * ((stop - start) * self._marks)
        cells = self._guide[start * self._marks + marks.astype(np.intp)]
        wrong = (self._cumulative[cells] > targets) | (self._cumulative[cells + 1] <= targets)
        cells[wrong] = self._search(targets[wrong])
        return self._columns[np.minimum(np.maximum(cells, start), stop - 1)]

    def _search(self, targets: np.ndarray) -> np.ndarray:
        return self._cumulative.searchsorted(targets, "right") - 1


def simulate(
    policy: pd.DataFrame | ArrayLike,
    problem: Problem,
    environment: Hashable,
    *,
    episodes: int,
    steps: int,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate episodes of a policy in one environment.

    Args:
        policy: A table or array `[state, action]` of probabilities.
        problem: The problem that holds the environment.
        environment: The environment's name.
        episodes: The number of episodes.
        steps: The length at which an episode is cut off, if it has not terminated. A finite
            horizon cuts it off too, and the step is then the period.
        seed: The random seed. The same seed gives the same episodes.

    Returns:
        A table with a row for each step, which `Environment` accepts as demonstrations. If the
        environment has costs, the column `cost` has those of the pairs.

    Raises:
        InputError: If the environment is unknown, the policy does not fit it, or `episodes` or
            `steps` is out of range. Their product may be at most 50 million.

    Examples:
        >>> import pycal
        >>> problem = pycal.instances.replacement(levels=3)
        >>> always_run = [[1, 0], [1, 0], [1, 0]]
        >>> log = pycal.simulate(always_run, problem, "plant1", episodes=2, steps=5)
        >>> list(log.columns)
        ['episode', 'step', 'state', 'action', 'next_state', 'terminated']
        >>> len(log), set(log["action"])
        (10, {'run'})
    """
    if environment not in problem.mdps:
        raise unknown("environment", environment, problem.mdps)
    if count("episodes", episodes) * count("steps", steps) > MAX_STEPS:
        raise InputError(f"episodes x steps must be at most {MAX_STEPS:,}; simulate in batches")
    mdp, rng = problem.mdps[environment], np.random.default_rng(seed)
    states, width = mdp.states_of_a_period, len(mdp.actions)
    size, stride = len(states), 0 if mdp.periods is None else len(states)
    endings = mdp.endings.labels[: -1 if stride else None]  # The last one is the horizon.
    act = RowSampler(read_policy(mdp, policy))
    ending = mdp.endings.probability[: size * width, : len(endings)]
    move = RowSampler(sp.hstack([mdp.kernel, ending]))
    state = RowSampler(mdp.initial[None]).draw(np.zeros(episodes, int), rng)
    episode, rows = np.arange(episodes), []
    for step in range(min(steps, mdp.periods or steps)):
        action = act.draw(step * stride + state, rng)
        after = move.draw(state * width + action, rng)
        rows.append([episode, np.full(len(episode), step), state, action, after])
        episode, state = episode[after < size], after[after < size]
        if not len(episode):
            break
    columns = np.concatenate(rows, axis=1)
    episode, time, state, action, after = columns[:, columns[0].argsort(kind="stable")]
    table = {"episode": episode, "step": time, "state": _labels(states, state)}
    table |= {"action": _labels(mdp.actions, action)}
    table |= {"next_state": _labels((*states, *endings), after), "terminated": after >= size}
    if mdp.costs is not None:
        table["cost"] = mdp.costs[time * stride + state, action]
    return pd.DataFrame(table, copy=False)


def _labels(labels: Labels, places: np.ndarray) -> pd.Series:
    """Return the labels at these places, in the narrowest type that holds those that occur."""
    codes, used = pd.factorize(places)
    distinct = pd.Series(np.fromiter(labels, object)[used]).infer_objects()
    return distinct.take(codes).reset_index(drop=True)
