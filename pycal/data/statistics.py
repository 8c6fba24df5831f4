"""The counts that describe the work of a solve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Statistics(Mapping[str, float | None]):
    """What a solve took. Each figure is `None` where it is unknown. It is also a mapping.

    Attributes:
        nodes: The nodes of all branch-and-bound searches in the solve.
        iterations: The iterations of all solvers and algorithms, of whatever kind, added up.
        root_bound: The best lower bound that a search had before it branched.
        cpu_seconds: The processor time of the solve, in all its threads and child processes.
    """

    nodes: int | None = None
    iterations: int | None = None
    root_bound: float | None = None
    cpu_seconds: float | None = None

    def __getitem__(self, name: str) -> float | None:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))
