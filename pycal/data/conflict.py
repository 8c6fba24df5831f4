"""The explanation of an infeasible model."""

from collections.abc import Iterable
from typing import Self

from pycal._utils.words import listed

_MOST_NAMES = 13  # of each kind, in the printed explanation
_ON_EPSILON = {
    True: "A larger ε would help: there is one at which the model is feasible.",
    False: "A larger ε would not help.",
    None: "Whether a larger ε would help is not known.",
}


class Conflict(tuple[str, ...]):
    """The Pyomo names of some of the user's constraints and bounds that cannot all hold.

    It is a tuple, and `str` gives the explanation that a result prints. A minimal conflict is also
    called an irreducible infeasible subsystem (IIS). The built-in constraints always apply, and are
    never named. A model may have other conflicts too.

    Args:
        names: The names of the constraints, and of the variables whose bounds take part.
        minimal: The attribute of that name.
        larger_epsilon_helps: The attribute of that name.
        variables: The attribute of that name.

    Attributes:
        minimal: Whether, without any one member, verified policies satisfy the other members. It is
            false if the time ran out first, or if a subset could not be settled.
        larger_epsilon_helps: Whether the whole model is feasible at some larger ε, or `None` if
            that is not known.
        variables: The names that belong to variables. Each stands for all that the user asks of
            that variable: its bounds, a fixed value and integrality.

    Examples:
        >>> import pyomo.environ as pyo
        >>> import pycal
        >>> problem = pycal.instances.random_sparse(states=2, actions=2, environments=2)
        >>> model = pycal.build_model(problem)
        >>> model.often = pyo.Constraint(expr=model.cross_policy[0, 0] >= 0.8)
        >>> model.cross_policy[0, 1].setlb(0.3)
        >>> conflict = pycal.solve(model, epsilon=0.1).conflict
        >>> conflict, conflict.minimal, conflict.larger_epsilon_helps
        (('often', 'cross_policy[0,1]'), True, False)
    """

    minimal: bool
    larger_epsilon_helps: bool | None
    variables: tuple[str, ...]

    def __new__(
        cls,
        names: Iterable[str],
        minimal: bool = True,
        larger_epsilon_helps: bool | None = None,
        variables: Iterable[str] = (),
    ) -> Self:
        conflict = super().__new__(cls, names)
        conflict.minimal, conflict.larger_epsilon_helps = minimal, larger_epsilon_helps
        conflict.variables = tuple(variables)
        return conflict

    def __str__(self) -> str:
        bounded = set(self.variables)
        constraints = [name for name in self if name not in bounded]
        kinds = {
            "the constraints" if len(constraints) > 1 else "the constraint": constraints,
            "the bounds or domain of": self.variables,
        }
        parts = [f"{kind} {listed(own, most=_MOST_NAMES)}" for kind, own in kinds.items() if own]
        clash = f"No policies satisfy {' together with '.join(parts)}."
        if not self:
            clash = "The built-in constraints cannot all hold, even with nothing added to them."
        elif not self.minimal:
            clash += " This set may not be minimal."
        elif len(self) > 1:
            clash += " Without any one of these, the others can hold."
        return f"{clash} {_ON_EPSILON[self.larger_epsilon_helps]}"
