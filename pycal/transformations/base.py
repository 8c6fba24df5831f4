"""The base class of the transformations, and the steps that they share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import pair_table
from pycal.blocks.centrality import Coupling
from pycal.blocks.metadata import Metadata, refuse_edits
from pycal.blocks.model import problem_of
from pycal.data import Candidate
from pycal.errors import InputError, unknown
from pycal.mdp.dynamics import shares

Reader = Callable[[Iterable[Any]], np.ndarray]
"""A function that gives the values of variables at one point, with NaN for any that has none."""

_SOLVER_NOISE = 1e-10  # a state with fewer visits at a solver's point is not visited


class Replacement(Metadata):
    """The metadata of a block that a transformation put in place of the exact centrality."""


class Relaxed(Replacement):
    """The metadata of a block that `replace_products` made, which keeps every feasible point."""


class Reformulation(pyo.Transformation):
    """A Pyomo transformation that can recover policies from a point of the model that it makes.

    Subclass it and write `_apply_to(model)`, as for any Pyomo transformation. Override `recover` if
    a point of the new model holds the policies in another way. Policies are recovered from any
    other Pyomo transformation as this class recovers them.
    """

    def recover(self, model: pyo.ConcreteModel, read: Reader) -> Candidate:
        """Read the policies μ(s,a) / y(s) and the cross policy at a point of the new model.

        Args:
            model: The transformed model.
            read: A function that takes scalar variables of `model`, and returns an array of their
                values at the point, with NaN for a variable that has none.

        Returns:
            The policies and the cross policy. They need not be feasible.
        """
        measures = [read_pairs(model, read, b.occupation) for b in model.environment.values()]
        policies = shares(np.array(measures), 0.0, _SOLVER_NOISE)
        return Candidate(policies, read_pairs(model, read, model.cross_policy))


def read_pairs(model: Any, read: Reader, variable: Any) -> np.ndarray:
    """Return the values of a nonnegative variable over the pairs, as an array `[state, action]`."""
    return pair_table(problem_of(model).first, np.fmax(read(variable.values()), 0))


def transformation(name: str) -> pyo.Transformation:
    """Look up a transformation in Pyomo's `TransformationFactory`.

    Args:
        name: Its registered name. The prefix `pycal.` may be left out.

    Returns:
        A new instance, with the methods `apply_to(model)` and `create_using(model)`.

    Raises:
        InputError: If no transformation has this name.
    """
    for candidate in (name, f"pycal.{name}"):
        if candidate in pyo.TransformationFactory:
            return pyo.TransformationFactory(candidate)
    ours = [each for each in pyo.TransformationFactory if each.startswith("pycal.")]
    raise unknown("transformation", name, sorted(ours))


def require_relaxed(model: Any, name: str) -> None:
    """Refuse a model in which the transformation of this name did not relax the products."""
    if len(Relaxed.all_in(model)) < len(Coupling.all_in(model)):
        raise InputError(f"{name} is no relaxation, so its value would be no bound")


def refuse_options(others: dict[str, Any], *valid: str) -> None:
    """Refuse the keyword arguments that a transformation does not have."""
    for name in others:
        raise unknown("option", name, valid or ["none"])


def require_exact(model: Any) -> None:
    """Refuse a model that is already transformed, or whose built-in constraints were edited."""
    if Replacement.all_in(model):
        raise InputError(
            "the model is already transformed, and the exact model is needed here; transform "
            "a copy with create_using, or solve this one with a Pyomo solver"
        )
    refuse_edits(model)
    for coupling in {id(each.cross_policy): each for each in Coupling.all_in(model)}.values():
        sums_to_one = coupling.policy is not None
        for share in (each for each in coupling.centre if not each.fixed):
            lower, upper = share.bounds
            at_most_one = sums_to_one or (upper is not None and upper <= 1)
            if lower is None or lower < 0 or not at_most_one:
                raise InputError(f"{share.name} is a probability, so bound it within [0, 1]")


def replace_products(model: pyo.Block) -> list[Coupling]:
    """Replace each product π_c(s,a) y(s) by a new variable, which nothing constrains yet.

    This is the first step of any relaxation. The block of each coupling gains a block `relaxation`
    with the nonnegative variables `relaxation.product[s, a]`. Add your constraints to that block.

    Args:
        model: An exact model, which is changed in place.

    Returns:
        A coupling for each block that `add_deviation` or `add_centrality` filled.

    Raises:
        InputError: If the model is already transformed, or a built-in constraint was edited.
    """
    require_exact(model)
    couplings = Coupling.all_in(model)
    for coupling in couplings:
        block = coupling.block.relaxation = pyo.Block()
        block.product = pyo.Var(coupling.environment.pairs, within=pyo.NonNegativeReals)
        for pair in coupling.environment.mdp.pairs:
            coupling.block.product[pair].set_value(block.product[pair])
        Relaxed(block).declare()
    return couplings
