"""The record of which work in a solve was done by the solver that the user named."""

from pycal.solvers import Outcome


class SolverCredit:
    """The sources of policies and bounds that stand for the named solver.

    The solver's name is one of them once it has run. So is the method's name, if the method runs
    the solver itself and not in a step such as pycal's integer search. So is the source of any
    bound that is taken from one of the solver's outcomes.

    Attributes:
        sources: The names of those sources.
        nodes: The nodes that the solver processed, or `None` if it told none.
    """

    def __init__(self) -> None:
        self.sources: set[str] = set()
        self.nodes: int | None = None
        self._latest: Outcome | None = None

    def solved(self, outcome: Outcome) -> None:
        """Record an outcome of the named solver."""
        self._latest = outcome
        if outcome.nodes is not None:
            self.nodes = (self.nodes or 0) + outcome.nodes

    def proved(self, outcome: Outcome, source: str) -> None:
        """Record the source under which an outcome's bound is proved, if it is the solver's."""
        if outcome is self._latest:
            self.sources.add(source)
