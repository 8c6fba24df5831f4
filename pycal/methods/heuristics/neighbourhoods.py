"""The moves and the starts of the integer search, which all obey the user's rules.

A candidate is a box `[lower or upper, column]` of bounds on the columns of `Rules`, in which the
integers are fixed. Each is made by rounding a target with fix-and-propagate. So a move that changes
one integer also changes whatever the rules then require, such as the cross policy below a split.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, product

import numpy as np

from pycal.methods.heuristics.rounding import Rules

_STARTS = 4  # The number of candidates that are made for each start.
_STEPS = 1, 4, 16, 64, 256  # The lengths of the moves, as far as an integer's range allows.
_REACH = 10  # An unbounded integer is drawn within this distance of 0.

Target = tuple[np.ndarray, Sequence[int]]
"""A value for each column, and the columns whose values have priority."""


class Neighbourhoods:
    """Makes the candidates of the integer search, for rules whose bounds do not clash.

    Attributes:
        moves: The moves, each of which is an integer column and a step up or down.
    """

    def __init__(self, rules: Rules, rng: np.random.Generator) -> None:
        assert rules.box is not None
        self._rules, self._rng, self._box = rules, rng, rules.box
        self._integer, self._milps = rules.program.integer, 0
        self._decisions = self._deciding()
        ranges = self._box[1] - self._box[0]
        self.moves = [
            (int(column), sign * step)
            for column, step, sign in product(self._decisions, _STEPS, (1, -1))
            if step <= ranges[column]
        ]

    @property
    def work(self) -> float:
        """The work done so far, in the unit of `IntegerSearch.run`."""
        size, rounds = self._rules.program.matrix.nnz, self._rules.propagator.rounds
        return rounds * (4e-5 + 1.5e-8 * size) + self._milps * (0.02 + 1e-4 * size)

    def shuffled_moves(self) -> Iterator[tuple[int, int]]:
        """Go round and round the moves, in one random order."""
        return cycle([self.moves[k] for k in self._rng.permutation(len(self.moves))])

    def moved(self, box: np.ndarray, moves: Iterable[tuple[int, int]]) -> list[np.ndarray]:
        """Make each of these moves from a candidate, unless it passes a bound."""
        targets: list[Target] = []
        for column, step in moves:
            target = box[0].copy()
            target[column] += step
            if self._box[0, column] <= target[column] <= self._box[1, column]:
                targets.append((target, [column]))
        return self._rounded(targets)

    def combined(self, box: np.ndarray, neighbours: list[np.ndarray]) -> list[np.ndarray]:
        """Make the changes of the first two, four and eight of these neighbours at once."""
        target, changed, targets = box[0], np.zeros_like(self._integer), []
        for number, neighbour in enumerate(neighbours, 1):
            new = self._integer & (neighbour[0] != box[0]) & ~changed
            target, changed = np.where(new, neighbour[0], target), changed | new
            if number in (2, 4, 8):
                targets.append((target, self._decisions[changed[self._decisions]].tolist()))
        return self._rounded(targets)

    def completed(self, values: np.ndarray, guess: np.ndarray) -> list[np.ndarray]:
        """Keep the integers that have values, if any has, and take the others from a guess."""
        given = np.flatnonzero(self._integer & np.isfinite(values)).tolist()
        return self._rounded([(np.where(np.isfinite(values), values, guess), given)] * bool(given))

    def around(self, point: np.ndarray, noise: float) -> list[np.ndarray]:
        """Round a fractional point at random, with more and more noise up to this much.

        The largest values have priority, so they take the places that a cardinality limit allows.
        """
        spreads, columns = np.linspace(0, noise, _STARTS), self._decisions
        targets = [point + self._rng.uniform(-k, k, len(point)) for k in spreads]
        orders = (columns[np.argsort(-each[columns])].tolist() for each in targets)
        return self._rounded(zip(targets, orders, strict=True))

    def drawn(self) -> list[np.ndarray]:
        """Draw candidates at random."""
        reach = np.clip(0, *self._box) + _REACH * np.array([[-1], [1]])
        lower, upper = np.where(np.isinf(self._box), reach, self._box)
        return self._rounded((self._rng.uniform(lower, upper), ()) for _ in range(_STARTS))

    def mixed(self, one: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
        """Take each integer from one of two candidates, at random."""
        masks = self._rng.random((_STARTS, len(self._integer))) < 0.5
        return self._rounded((np.where(mask, one[0], other[0]), ()) for mask in masks)

    def shaken(self, box: np.ndarray) -> list[np.ndarray]:
        """Change a few integers of a candidate at once, by steps of any length."""
        rng, targets = self._rng, []
        for _ in range(_STARTS):
            target, changed = box[0].copy(), rng.permutation(self._decisions)[: rng.geometric(0.3)]
            steps = rng.choice([-1, 1], len(changed)) * rng.geometric(0.3, len(changed))
            stuck = (target[changed] + steps).clip(*self._box[:, changed]) == target[changed]
            target[changed] += np.where(stuck, -steps, steps)
            targets.append((target, changed.tolist()))
        return self._rounded(targets)

    def _rounded(self, targets: Iterable[Target]) -> list[np.ndarray]:
        """Make a candidate of each target. If propagation fails for all, a MILP makes one."""
        rules, targets = self._rules, list(targets)
        boxes = [rules.propagated(target, self._rng, first) for target, first in targets]
        if targets and all(box is None for box in boxes):
            self._milps += 1
            if (point := rules.rounded(*targets[0])) is not None:
                boxes = [rules.propagated(point, self._rng)]
        return [box for box in boxes if box is not None]

    def _deciding(self) -> np.ndarray:
        """Find the integer columns to move. A family that those before it decide needs no moves."""
        rules, deciding = self._rules, np.zeros_like(self._integer)
        for target in self._rng.random((3, len(deciding))):
            box: np.ndarray | None = self._box
            for family in map(self._rng.permutation, rules.families):
                deciding[family] |= box is None or not rules.fixed_in(box)[family].all()
                box = None if box is None else rules.propagator.rounded(box, target, [family])
        return np.flatnonzero(deciding)
