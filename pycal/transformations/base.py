"""What the transformations share."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks import algebra
from pycal.blocks.centrality import Coupling, couplings
from pycal.blocks.seal import first_edited
from pycal.errors import InputError
from pycal.registry import unknown


def transformation(name: str) -> Any:
    """The registered transformation of that name. `pycal.` may be left out."""
    for candidate in (name, f"pycal.{name}"):
        if candidate in pyo.TransformationFactory:
            return pyo.TransformationFactory(candidate)
    ours = [each for each in pyo.TransformationFactory if each.startswith("pycal.")]
    raise unknown("transformation", name, sorted(ours))


def options(config: Any, given: dict[str, Any]) -> Any:
    """A transformation's `CONFIG` with the caller's values."""
    try:
        return config(given)
    except ValueError as error:
        raise InputError(f"{error}\nThe options are: {', '.join(config)}") from error


def require_exact(model: Any) -> None:
    """Refuse a model that is already transformed, or whose built-in rows were edited."""
    for block in model.block_data_objects():
        if getattr(block, "replaces_centrality", False):
            raise InputError(
                "the model is already transformed, and the exact model is needed here; transform "
                "a copy with create_using, or solve this one with a Pyomo solver"
            )
    if name := first_edited(model):
        raise InputError(
            f"{name} is built in, and was changed or removed. Add rows of your own, deactivate "
            "those of centrality, or give build_model your own mismatch= or centrality="
        )


def replace_products(model: Any) -> list[Coupling]:
    """Put a variable in the place of each product π_c(s,a) y(s), with nothing to tie it yet.

    This is the first step of any relaxation. Each coupling's block gains a block `relaxation`,
    with the variables `relaxation.product[s, a]`; the relaxation adds its rows there.
    """
    require_exact(model)
    found = couplings(model)
    for coupling in found:
        block = coupling.block.relaxation = pyo.Block()
        block.replaces_centrality = True
        block.product = pyo.Var(coupling.environment.pairs, within=pyo.NonNegativeReals)
        for pair, variable in block.product.items():
            coupling.block.product[pair].set_value(variable)
    return found


def add_envelope(
    coupling: Coupling, bounds: tuple[np.ndarray, np.ndarray], summed: bool = True
) -> None:
    """Tie each w = π_c y by McCormick's rows, for l ≤ π_c ≤ u and L ≤ y ≤ U.

        envelope[0,s,a]   (π_c − l)(y − L) ≥ 0        envelope[2,s,a]   (u − π_c)(y − L) ≥ 0
        envelope[1,s,a]   (u − π_c)(U − y) ≥ 0        envelope[3,s,a]   (π_c − l)(U − y) ≥ 0
        total[s]          Σ_a w(s,a) = y(s),  if `summed`

    With l = 0 and u = 1 the envelope is (24g) to (24j) of Aravind et al.

    Args:
        coupling: One of those that `replace_products` returned.
        bounds: L and U for each state, as `paper_bounds` or `tight_bounds` give them.
        summed: Whether to add `total`, which the paper does not have.
    """
    environment, block = coupling.environment, coupling.block.relaxation
    mdp = environment.mdp
    least, most = (limit[np.nonzero(mdp.available)[0]].tolist() for limit in bounds)
    terms = list(zip(block.product.values(), coupling.centre, coupling.visits, strict=True))
    low, high = zip(*map(share_bounds, coupling.centre), strict=True)
    corners = [(1, low, least), (1, high, most), (-1, high, least), (-1, low, most)]
    rows = (
        algebra.linear((sign, -sign * y, -sign * p), variables, sign * p * y) >= 0
        for sign, shares, totals in corners
        for variables, p, y in zip(terms, shares, totals, strict=True)
    )
    block.envelope = algebra.over(pyo.Constraint, pyo.RangeSet(0, 3) * environment.pairs, rows)
    if summed:
        sums = algebra.linear_rows(algebra.sum_by_state(mdp), list(block.product.values()))
        rows = (row == y for row, y in zip(sums, environment.visits.values(), strict=True))
        block.total = algebra.over(pyo.Constraint, environment.states, rows)


def share_bounds(variable: Any) -> tuple[float, float]:
    """The range of one of the cross policy's probabilities."""
    lower, upper = (variable.value,) * 2 if variable.fixed else variable.bounds
    return max(lower or 0.0, 0.0), 1.0 if upper is None else min(upper, 1.0)
