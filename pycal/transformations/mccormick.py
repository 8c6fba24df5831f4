"""The McCormick relaxation, which is the outer LP (24) of Aravind et al."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pycal.blocks.algebra import family, without_gc
from pycal.blocks.centrality import Coupling, share_bounds
from pycal.blocks.metadata import Metadata
from pycal.errors import unknown
from pycal.mdp.visit_bounds import paper_bounds, tight_bounds
from pycal.transformations.base import Reformulation, refuse_options, replace_products


@dataclass(eq=False)
class Envelope(Metadata):
    """The metadata of a block that `add_envelope` filled, with the bounds on the visits it took."""

    visit_bounds: tuple[np.ndarray, np.ndarray]


@pyo.TransformationFactory.register("pycal.mccormick", doc="The McCormick relaxation of pycal")
class McCormickRelaxation(Reformulation):
    """Replace each product π_c(s,a) y(s) by a variable within its McCormick envelope.

    With `bounds="paper"`, ν(s) ≤ y(s) ≤ |A|/(1 − γ). With `"tight"`, y(s) lies between the fewest
    and most visits over all policies, and the products of a state sum to it.
    """

    @without_gc
    def _apply_to(self, model: Any, bounds: str = "paper", **others: Any) -> None:
        refuse_options(others, "bounds")
        choices = {"paper": paper_bounds, "tight": tight_bounds}
        if bounds not in choices:
            raise unknown("bounds", bounds, choices)
        for coupling in replace_products(model):
            add_envelope(coupling, choices[bounds](coupling.environment.mdp), bounds == "tight")


def add_envelope(
    coupling: Coupling, bounds: tuple[np.ndarray, np.ndarray], summed: bool = True
) -> None:
    """Bound each w = π_c y by its McCormick envelope, for l ≤ π_c ≤ u and L ≤ y ≤ U.

        envelope[0,s,a]   (π_c − l)(y − L) ≥ 0        envelope[2,s,a]   (u − π_c)(y − L) ≥ 0
        envelope[1,s,a]   (u − π_c)(U − y) ≥ 0        envelope[3,s,a]   (π_c − l)(U − y) ≥ 0
        total[s]          Σ_a w(s,a) = y(s),  if `summed` and `add_policy` made π_c

    The constraints go in `coupling.block.relaxation`, and l and u are the bounds of the variable
    π_c. With l = 0 and u = 1 the envelope is (24g) to (24j) of Aravind et al.

    Args:
        coupling: One of the couplings that `replace_products` returned.
        bounds: The arrays L and U, with a valid lower and upper bound on the visits of each state.
        summed: Whether to add the constraints `total`, which the paper does not have.
    """
    block, environment = coupling.block.relaxation, coupling.environment
    mdp, visits, cross_policy = environment.mdp, environment.visits, coupling.cross_policy
    fewest, most = map(mdp.by_state, bounds)
    limits = {pair: share_bounds(cross_policy[pair]) for pair in mdp.pairs}

    @family(block, [(corner, *pair) for corner in range(4) for pair in mdp.pairs])
    def envelope(corner: int, s: Hashable, a: Hashable) -> Any:
        share, total = limits[s, a][corner in (1, 2)], (fewest, most)[corner in (1, 3)][s]
        # (π_c − share)(y − total), multiplied out
        area = block.product[s, a] - total * cross_policy[s, a] - share * (visits[s] - total)
        return area >= 0 if corner < 2 else -area >= 0

    Envelope(block, bounds).declare()
    if summed and coupling.policy is not None:

        @family(block, mdp.choices)
        def total(s: Hashable) -> Any:
            return sum(block.product[s, a] for a in mdp.choices[s]) == visits[s]
