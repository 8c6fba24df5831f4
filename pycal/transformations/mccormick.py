"""The outer LP (24) of Aravind et al."""

from typing import Any

import pyomo.environ as pyo
from pyomo.common.config import ConfigDict, ConfigValue, In

from pycal.blocks.algebra import without_gc
from pycal.evaluation.visits import paper_bounds, tight_bounds
from pycal.transformations.base import add_envelope, options, replace_products


@pyo.TransformationFactory.register("pycal.mccormick", doc="The McCormick relaxation of pycal")
class McCormick(pyo.Transformation):
    """Replace each product π_c(s,a) y(s) by a variable within its McCormick envelope."""

    CONFIG = ConfigDict()
    CONFIG.declare(
        "bounds",
        ConfigValue(
            default="paper",
            domain=In(["paper", "tight"]),
            description="`paper`: ν(s) ≤ y(s) ≤ |A|/(1 − γ). `tight`: the fewest and most visits "
            "over all policies, and the products of a state sum to y(s).",
        ),
    )

    @without_gc
    def _apply_to(self, model: Any, **given: Any) -> None:
        tight = options(self.CONFIG, given).bounds == "tight"
        for coupling in replace_products(model):
            bounds = (tight_bounds if tight else paper_bounds)(coupling.environment.mdp)
            add_envelope(coupling, bounds, summed=tight)
