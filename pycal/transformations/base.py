"""What the transformations share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.centrality import Coupling
from pycal.blocks.metadata import Metadata, find_metadata, refuse_edits
from pycal.blocks.model import problem_of
from pycal.data import Candidate
from pycal.errors import InputError, unknown
from pycal.mdp.dynamics import shares

Reader = Callable[[Iterable[Any]], np.ndarray]
"""Gives the values of variables at one point; NaN for those that have none."""

_SOLVER_NOISE = 1e-10  # a state with fewer visits at a solver's point is not visited


class Replacement(Metadata):
    """A block that a transformation has put in the place of the exact centrality."""


class Relaxed(Replacement):
    """One that `replace_products` made. It keeps every feasible point."""


class Reformulation(pyo.Transformation):
    """A transformation that knows its own way back to policies.

    Subclass it and override `recover`, if a point of the new model holds them in another way. Any
    other Pyomo transformation is read as this class reads.
    """

    def recover(self, model: Any, read: Reader) -> Candidate:
        """The policies μ(s,a) / y(s) and the cross policy, at a point of the transformed model."""
        measures = [read_pairs(model, read, b.occupation) for b in model.environment.values()]
        policies = shares(np.array(measures), 0.0, _SOLVER_NOISE)
        return Candidate(policies, read_pairs(model, read, model.cross_policy))


def read_pairs(model: Any, read: Reader, variable: Any) -> np.ndarray:
    """The values of a nonnegative variable over the pairs, as an array `[state, action]`."""
    available = problem_of(model).available
    table = np.zeros(available.shape)
    table[available] = np.fmax(read(variable.values()), 0)
    return table


def transformation(name: str) -> Any:
    """The registered transformation of that name. `pycal.` may be left out."""
    for candidate in (name, f"pycal.{name}"):
        if candidate in pyo.TransformationFactory:
            return pyo.TransformationFactory(candidate)
    ours = [each for each in pyo.TransformationFactory if each.startswith("pycal.")]
    raise unknown("transformation", name, sorted(ours))


def refuse_options(others: dict[str, Any], *valid: str) -> None:
    """Refuse the keyword arguments that a transformation does not have."""
    for name in others:
        raise unknown("option", name, valid or ["none"])


def require_exact(model: Any) -> None:
    """Refuse a model that is already transformed, or whose built-in rows were edited."""
    if find_metadata(model, Replacement):
        raise InputError(
            "the model is already transformed, and the exact model is needed here; transform "
            "a copy with create_using, or solve this one with a Pyomo solver"
        )
    refuse_edits(model)


def replace_products(model: Any) -> list[Coupling]:
    """Put a variable in the place of each product π_c(s,a) y(s), with nothing to tie it yet.

    This is the first step of any relaxation. Each coupling's block gains a block `relaxation`,
    with the variables `relaxation.product[s, a]`; the relaxation adds its rows there.
    """
    require_exact(model)
    couplings = find_metadata(model, Coupling)
    for coupling in couplings:
        block = coupling.block.relaxation = pyo.Block()
        block.product = pyo.Var(coupling.environment.pairs, within=pyo.NonNegativeReals)
        for pair in coupling.environment.mdp.pairs:
            coupling.block.product[pair].set_value(block.product[pair])
        Relaxed(block).declare()
    return couplings
