"""The components of the model as Pyomo blocks, and the function that assembles them.

Each `add_` function fills a block that you give it, in pycal's model or in your own.
"""

from pycal.blocks import cost_classes  # noqa: F401  (this registers them)
from pycal.blocks.centrality import Coupling, add_centrality, add_deviation
from pycal.blocks.mismatch import add_mismatch
from pycal.blocks.model import build_model
from pycal.blocks.objectives import CostObjective
from pycal.blocks.occupation import add_occupation, add_policy

__all__ = [
    "CostObjective",
    "Coupling",
    "add_centrality",
    "add_deviation",
    "add_mismatch",
    "add_occupation",
    "add_policy",
    "build_model",
]
