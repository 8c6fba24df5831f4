"""The occupation measure of the cross policy itself, when it is deployed in an environment."""

from collections.abc import Callable
from typing import Any

import pyomo.environ as pyo

from pycal.blocks.centrality import add_centrality
from pycal.blocks.metadata import Metadata
from pycal.blocks.mismatch import add_mismatch
from pycal.blocks.occupation import add_occupation
from pycal.data import Mdp


class Deployment(Metadata):
    """The metadata of a block that `add_deployed` filled."""


def add_deployed(
    block: Any, mdp: Mdp, cross_policy: Any, mismatch: Callable[[Any, Any], None] = add_mismatch
) -> None:
    """Fill a block with the cross policy's own measure, which is centrality with ε = 0.

        μ(s,a) = π_c(s,a) y(s)

    The block gets what `add_occupation` adds, and the blocks `mismatch` and `centrality`.
    """
    add_occupation(block, mdp)
    block.mismatch, block.centrality = pyo.Block(), pyo.Block()
    mismatch(block.mismatch, block)
    add_centrality(block.centrality, block, cross_policy, 0)
    Deployment(block).declare()
